//! The stages that a request passes on its way to the app, one to a folder.

mod checks;
mod compression;
mod files;
mod forwarding;
mod https;
mod outage;
pub(crate) mod parking;
mod probe;
mod room;
mod rules;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use crate::app::App;
use crate::log::Log;
use crate::observe::health::Health;
use crate::observe::metrics::Metrics;
use crate::observe::record::Recorder;
use crate::settings::Settings;
use crate::spool::Spool;
use crate::transport::site::Site;
use crate::transport::stage::Chain;

/// What outlasts any one set of settings.
pub(crate) struct Shared {
    pub(crate) log: Log,
    pub(crate) metrics: Rc<RefCell<Metrics>>,
    pub(crate) health: Rc<Health>,
    pub(crate) parked: Rc<parking::registry::Registry>,
    pub(crate) spool: Rc<Spool>,
}

macro_rules! chain {
    ($last:expr,) => { $last };
    ($first:expr, $($rest:expr,)+) => { Chain($first, chain!($($rest,)+)) };
}

/// A request passes them from the top down, and its reply from the bottom up. A stage that the
/// settings leave off is `None`.
pub(crate) fn join(settings: &Settings, shared: &Shared) -> io::Result<Site> {
    let Shared { log, metrics, health, parked, spool } = shared;
    let stages = chain![
        forwarding::Forwarding::new(settings, log)?,
        Recorder::new(settings, metrics, log)?,
        compression::Compression::new(settings)?,
        checks::Checks,
        probe::Probe::new(settings, health)?,
        https::HttpsRedirect::new(settings)?,
        rules::Rules::new(settings)?,
        room::Room,
        files::Files::new(settings, log)?,
        outage::Outage::new(settings, &health.loading)?,
        parking::Parking::new(settings, parked, log, rules::Rules::new(settings)?)?,
        App::new(settings, &health.workers, &health.loading, spool)?,
    ];
    Site::new(settings, stages)
}

//! Builds the front's parts, and starts their tasks.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::Rc;

use forebay_sched::{Decision, REPLACING, UNRESPONSIVE};
use tokio::task::spawn_local;

use super::reports::Reporter;
use crate::app::sensing::budgets::watch_budgets;
use crate::app::workers::Workers;
use crate::app::{App, tasks};
use crate::control::Control;
use crate::log::app_output::AppOutput;
use crate::log::{Level, Log};
use crate::observe::admin::monitor::{Decisions, Monitor};
use crate::observe::health::Health;
use crate::observe::metrics::keep_history;
use crate::settings::Settings;
use crate::site::parking::lot::Lot;
use crate::site::{self, Shared};
use crate::spares::Spares;
use crate::spool::Spool;
use crate::transport::clients::Clients;
use crate::transport::listener::max_connections;
use crate::transport::site::Site;
use crate::transport::sweeper::sweep;

pub(super) struct Parts {
    pub(super) shared: Shared,
    pub(super) clients: Rc<Clients>,
    pub(super) workers: Rc<Workers>,
    pub(super) monitor: Rc<Monitor>,
    pub(super) reporter: Rc<Reporter>,
    pub(super) app_output: Rc<AppOutput>,
    pub(super) spares: Rc<Spares>,
    spool: Rc<Spool>,
}

impl Parts {
    pub(super) fn start(
        settings: &Settings,
        supervisor: Control,
        log: &Log,
        trim_memory: fn(),
    ) -> io::Result<Self> {
        let (spares, reporter) =
            (Rc::<Spares>::default(), Reporter::start(supervisor, log.clone()));
        let workers =
            Workers::new(settings.get("max_header_size")?, spares.clone(), log.clone(), {
                let reporter = reporter.clone();
                move |notice| reporter.handle_notice(notice)
            });
        let health = Health {
            workers: workers.clone(),
            loading: Rc::default(),
            is_stopping: Cell::new(false),
        };
        let lot = Rc::new(Lot::new(settings.get("max_parked")?, max_connections()));
        let shared = Shared {
            log: log.clone(),
            metrics: Rc::default(),
            health: health.into(),
            lot: lot.clone(),
        };
        let spool = Rc::new(Spool::new(settings.get("max_spool_size")?, log.clone()));
        let clients = Clients::new(build_site(settings, &shared, &spool)?, log.clone());
        let monitor = Rc::new(Monitor {
            about: settings.get("about")?,
            findings: RefCell::default(),
            decisions: Rc::default(),
            metrics: shared.metrics.clone(),
            health: shared.health.clone(),
            clients: clients.clone(),
            count_parked: Box::new(move || lot.len()),
            log: log.clone(),
        });

        let on_decision = announce(log.clone(), monitor.decisions.clone());
        spawn_local(tasks::ring_doorbells(workers.clone()));
        spawn_local(tasks::tick(workers.clone()));
        spawn_local(tasks::end_windows(workers.clone(), spares.clone(), trim_memory, on_decision));
        spawn_local(watch_budgets(
            workers.clone(),
            settings.get("cpu_limit")?,
            settings.get("memory_limit")?,
        ));
        spawn_local(keep_history(shared.metrics.clone(), workers.clone()));
        spawn_local(sweep(clients.clone()));
        let app_output = AppOutput::start(log.clone());
        Ok(Self { shared, clients, workers, monitor, reporter, app_output, spares, spool })
    }

    /// Requests that have begun keep the settings that they had.
    pub(super) fn swap_site(&self, settings: &Settings) -> io::Result<()> {
        self.clients.site.replace(build_site(settings, &self.shared, &self.spool)?.into());
        Ok(())
    }
}

fn build_site(settings: &Settings, shared: &Shared, spool: &Rc<Spool>) -> io::Result<Site> {
    let app = App::new(settings, &shared.health.workers, &shared.health.loading, spool)?;
    site::join(settings, shared, app)
}

fn announce(log: Log, decisions: Rc<RefCell<Decisions>>) -> impl Fn(Decision) {
    move |Decision { topic, text }| {
        match topic {
            REPLACING => log.write(Level::Info, &text),
            UNRESPONSIVE => log.write(Level::Warning, &text),
            _ => log.write_limited(topic, Level::Info, &text),
        }
        decisions.borrow_mut().add(text);
    }
}

//! What the front counts. It does so always, since `forebay status` needs no option.

mod histogram;
mod history;
mod record;
mod routes;

use std::collections::BTreeMap;
use std::time::SystemTime;

pub(crate) use histogram::Histogram;
pub(crate) use history::{History, keep_history};
pub(crate) use record::{Record, Recorded};
use routes::RouteCounts;
use serde::Deserialize;

use crate::refusal::SHED_REASONS;

pub(crate) struct Metrics {
    pub(crate) routes: RouteCounts,
    pub(crate) errors: u64,
    pub(crate) duration: Histogram,
    pub(crate) queue: Histogram,
    pub(crate) shed: BTreeMap<&'static str, u64>,
    pub(crate) history: History,
    pub(crate) tallies: Tallies,
}

/// What the supervisor counts, by label.
#[derive(Default, Deserialize)]
pub(crate) struct Tallies {
    pub(crate) worker_exits: BTreeMap<String, u64>,
    pub(crate) reloads: BTreeMap<String, u64>,
    pub(crate) cut_off: BTreeMap<String, u64>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            routes: RouteCounts::default(),
            errors: 0,
            duration: Histogram::default(),
            queue: Histogram::default(),
            // A rate needs a first sample, or it would miss the first that are shed.
            shed: SHED_REASONS.iter().map(|(_, reason)| (*reason, 0)).collect(),
            history: History::new(),
            tallies: Tallies::default(),
        }
    }
}

pub(crate) fn unix_time() -> f64 {
    rounded(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64())
}

/// To thousandths, which keeps the JSON short.
pub(crate) fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

//! The settings, already parsed and checked by the supervisor.

use std::collections::HashMap;
use std::time::Duration;

use forebay_sched::{Policy, Threads};
use serde::{Deserialize, Deserializer};

use crate::admin::About;
use crate::edge::{Proxy, Route, SchemeHeader};
use crate::log::{AccessPiece, Format, Level};
use crate::statics::Mount;

#[derive(Debug, Deserialize)]
pub(crate) struct Config {
    #[serde(deserialize_with = "seconds")]
    pub(crate) queue_timeout: Duration,
    #[serde(deserialize_with = "seconds")]
    graceful_timeout: Duration,
    /// Zero turns it off, as for the next two.
    #[serde(deserialize_with = "seconds")]
    pub(crate) timeout: Duration,
    #[serde(deserialize_with = "seconds")]
    pub(crate) slow_request: Duration,
    #[serde(deserialize_with = "seconds")]
    pub(crate) keep_alive: Duration,
    #[serde(deserialize_with = "seconds")]
    pub(crate) header_timeout: Duration,
    #[serde(deserialize_with = "seconds")]
    pub(crate) io_timeout: Duration,
    pub(crate) max_header_size: usize,
    pub(crate) max_body_size: u64,
    pub(crate) max_spool_size: u64,
    pub(crate) underscore_headers: Vec<String>,
    pub(crate) log_level: Level,
    pub(crate) log_format: Format,
    pub(crate) access_log: bool,
    pub(crate) access_log_format: Vec<AccessPiece>,
    pub(crate) health_path: Option<String>,
    pub(crate) about: About,
    pub(crate) reload: bool,
    pub(crate) park_compat: bool,
    pub(crate) max_parked: usize,
    pub(crate) upstream: HashMap<String, String>,
    pub(crate) redirect_to_https: bool,
    pub(crate) forwarded_allow_ips: Vec<Proxy>,
    /// The first that a request has decides.
    pub(crate) scheme_headers: Vec<SchemeHeader>,
    pub(crate) script_name_header: bool,
    pub(crate) proxy_protocol: bool,
    /// Decoded, with no final slash.
    pub(crate) root_path: String,
    #[serde(rename = "static")]
    pub(crate) mounts: Vec<Mount>,
    pub(crate) compress: bool,
    pub(crate) routes: Vec<Route>,
    max_concurrency: Option<usize>,
    pub(crate) cpu_limit: Option<f64>,
    pub(crate) memory_limit: Option<u64>,
}

/// What is settled only once the app has loaded.
#[derive(Debug, Deserialize)]
pub(crate) struct Plan {
    min_workers: usize,
    max_workers: Option<usize>,
    threads: Option<ThreadRange>,
    app_size: u64,
    is_preloaded: bool,
    /// The app runs one request at a time, and has threads only for its open streams.
    is_serial: bool,
    pub(crate) findings: Findings,
}

/// What the audit has found, in sentences for the status.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Findings {
    pub(crate) all: Vec<String>,
    pub(crate) one_process: Option<String>,
    pub(crate) one_at_a_time: Option<String>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
struct ThreadRange {
    min: usize,
    max: usize,
    total: Option<usize>,
}

impl Config {
    pub(crate) fn policy(&self, plan: &Plan) -> Policy {
        Policy {
            queue_timeout: self.queue_timeout,
            graceful_timeout: self.graceful_timeout,
            max_concurrency: if plan.is_serial { Some(1) } else { self.max_concurrency },
            min_workers: plan.min_workers,
            max_workers: plan.max_workers,
            threads: plan.threads.map(|ThreadRange { min, max, total }| Threads {
                min,
                max,
                total,
            }),
            app_size: plan.app_size,
            is_preloaded: plan.is_preloaded,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Interface {
    Wsgi,
    Asgi,
}

pub(crate) fn some_seconds<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    seconds(deserializer).map(Some)
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Duration::try_from_secs_f64(f64::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

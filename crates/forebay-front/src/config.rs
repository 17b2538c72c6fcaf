//! The settings, already parsed and checked by the supervisor.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::log::Level;

#[derive(Debug, Deserialize)]
pub(crate) struct Config {
    #[serde(deserialize_with = "seconds")]
    pub(crate) queue_timeout: Duration,
    /// Zero turns keep-alive off.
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
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Interface {
    Wsgi,
    Asgi,
}

fn seconds<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    Duration::try_from_secs_f64(f64::deserialize(deserializer)?).map_err(serde::de::Error::custom)
}

//! What to send, and the bounds on it. In JSON, every time is a number of seconds.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::Error;

const MAX_TIME: Duration = Duration::from_secs(3600);
const MAX_STREAMS: usize = 64;
const MAX_REQUESTS: usize = 1000;
const MAX_CONNECTIONS: usize = 100_000;
const MAX_COUNT: u64 = 100_000_000;
const MAX_KEPT_BODIES: usize = 10_000;
const MIN_RATE: f64 = 0.001;
const MAX_RATE: f64 = 1_000_000.0;

/// Streams of requests, sent side by side to one address.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    /// Must be a loopback address.
    pub address: SocketAddr,
    /// When the run ends, whatever is still unanswered. At most an hour.
    #[serde(deserialize_with = "seconds")]
    pub cut_off: Duration,
    /// The most connections open at once, over all streams. Default: 1,000.
    #[serde(default = "default_max_connections")]
    pub max_connections: usize,
    /// Brings the cut-off forward. Default: none.
    #[serde(default)]
    pub enough: Option<Enough>,
    pub streams: Vec<Stream>,
}

/// The run is cut off once `after` has passed and the streams have had `successes` between them.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Enough {
    #[serde(deserialize_with = "seconds")]
    pub after: Duration,
    pub successes: u64,
    /// Successes are counted in whole seconds of the run, from this one.
    pub from_second: usize,
}

/// Requests that are sent again and again until `duration` or `count` is reached.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stream {
    /// Names the stream in the report. Default: empty.
    pub name: String,
    /// They take turns, each as often as its weight says. Default: `GET /`.
    pub requests: Vec<Request>,
    /// The loopback address that connections come from. Default: the system's choice.
    pub source: Option<IpAddr>,
    /// Default: a closed loop of one client.
    pub arrivals: Arrivals,
    /// From the start of the run to the first request. Default: 0.
    #[serde(deserialize_with = "seconds")]
    pub start: Duration,
    /// For how long requests are begun. This or `count` is required.
    #[serde(deserialize_with = "some_seconds")]
    pub duration: Option<Duration>,
    /// How many requests are begun. At most, and by default, 100 million.
    pub count: Option<u64>,
    /// Whether connections are used again, where the server allows it. Default: true.
    pub keep_alive: bool,
    /// How long a client waits before it closes its connection. Default: until the cut-off.
    #[serde(deserialize_with = "some_seconds")]
    pub patience: Option<Duration>,
    /// How many successful replies have their first kilobyte put in the report. Default: 0.
    pub keep_bodies: usize,
    /// From `start`. Requests that are due sooner are left out of the total. Default: 0.
    #[serde(deserialize_with = "seconds")]
    pub warm_up: Duration,
    /// The latency up to which a success is counted as in time. Default: any.
    #[serde(deserialize_with = "some_seconds")]
    pub objective: Option<Duration>,
    /// After this many error statuses and connection errors, no more is begun. Default: no limit.
    pub most_errors: Option<u64>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    /// Default: `GET`.
    pub method: String,
    /// With any query. Default: `/`.
    pub path: String,
    /// `Host` is added if it is missing. Default: none.
    pub headers: BTreeMap<String, String>,
    /// Default: empty.
    pub body: String,
    /// It is read once, and sent in place of `body`. Default: none.
    pub body_file: Option<PathBuf>,
    /// Default: 1.
    pub weight: u32,
}

/// When requests are sent.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "loop", rename_all = "lowercase", deny_unknown_fields)]
pub enum Arrivals {
    /// Each client sends its next request as soon as its last one has ended.
    Closed {
        clients: u32,
        /// The clients join evenly over this time. Default: all at once.
        #[serde(default, deserialize_with = "seconds")]
        ramp: Duration,
    },
    /// `rate` evenly spaced requests a second, however slowly the server answers.
    Open { rate: f64 },
}

impl Plan {
    pub(crate) fn check(&self) -> Result<(), Error> {
        if !self.address.ip().is_loopback() {
            return Err(Error::NotLoopback(self.address));
        }
        self.check_bounds().map_err(Error::Plan)?;
        self.streams.iter().try_for_each(|stream| {
            stream.check_bounds(self.max_connections).map_err(|problem| stream.error(problem))
        })
    }

    fn check_bounds(&self) -> Result<(), String> {
        check_time("cut_off", self.cut_off)?;
        check_range("max_connections", self.max_connections, 1, MAX_CONNECTIONS)?;
        check_range("the number of streams", self.streams.len(), 1, MAX_STREAMS)
    }
}

impl Stream {
    pub(crate) fn most_requests(&self) -> u64 {
        self.count.unwrap_or(MAX_COUNT)
    }

    pub(crate) fn error(&self, problem: impl ToString) -> Error {
        Error::Stream { name: self.name.clone(), problem: problem.to_string() }
    }

    fn check_bounds(&self, max_connections: usize) -> Result<(), String> {
        if self.duration.is_none() && self.count.is_none() {
            return Err("needs a duration or a count".into());
        }
        if self.source.is_some_and(|source| !source.is_loopback()) {
            return Err("source must be a loopback address".into());
        }
        check_range("the number of requests", self.requests.len(), 1, MAX_REQUESTS)?;
        for request in &self.requests {
            if !request.path.starts_with('/') {
                return Err("path must start with /".into());
            }
            check_range("weight", request.weight, 1, u32::MAX)?;
        }
        check_range("count", self.most_requests(), 1, MAX_COUNT)?;
        check_range("keep_bodies", self.keep_bodies, 0, MAX_KEPT_BODIES)?;
        check_time("start", self.start)?;
        check_time("warm_up", self.warm_up)?;
        check_time("duration", self.duration.unwrap_or_default())?;
        check_time("patience", self.patience.unwrap_or_default())?;
        match self.arrivals {
            Arrivals::Closed { clients, ramp } => {
                check_range("clients", clients as usize, 1, max_connections)?;
                check_time("ramp", ramp)
            }
            Arrivals::Open { rate } => check_range("rate", rate, MIN_RATE, MAX_RATE),
        }
    }
}

impl Default for Stream {
    fn default() -> Self {
        Self {
            name: String::new(),
            requests: vec![Request::default()],
            source: None,
            arrivals: Arrivals::Closed { clients: 1, ramp: Duration::ZERO },
            start: Duration::ZERO,
            duration: None,
            count: None,
            keep_alive: true,
            patience: None,
            keep_bodies: 0,
            warm_up: Duration::ZERO,
            objective: None,
            most_errors: None,
        }
    }
}

impl Default for Request {
    fn default() -> Self {
        Self {
            method: "GET".into(),
            path: "/".into(),
            headers: BTreeMap::new(),
            body: String::new(),
            body_file: None,
            weight: 1,
        }
    }
}

fn check_time(name: &str, time: Duration) -> Result<(), String> {
    check_range(name, time.as_secs_f64(), 0.0, MAX_TIME.as_secs_f64())
}

fn check_range<T>(name: &str, value: T, least: T, most: T) -> Result<(), String>
where
    T: PartialOrd + std::fmt::Display,
{
    if least <= value && value <= most {
        return Ok(());
    }
    Err(format!("{name} is {value}, but must be from {least} to {most}"))
}

fn default_max_connections() -> usize {
    1000
}

fn seconds<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    Duration::try_from_secs_f64(f64::deserialize(input)?).map_err(serde::de::Error::custom)
}

fn some_seconds<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
    seconds(input).map(Some)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_sources_are_accepted() {
        let check = |source: &str| {
            let source = Some(source.parse().unwrap());
            Stream { count: Some(1), source, ..Stream::default() }.check_bounds(1)
        };

        assert!(check("127.0.0.2").is_ok());
        assert!(check("192.0.2.1").is_err());
    }

    /// Checked without being run, so that nothing is sent even if the check is broken.
    #[test]
    fn only_loopback_addresses_are_accepted() {
        let check = |address: &str| {
            let streams = vec![Stream { count: Some(1), ..Stream::default() }];
            let address = address.parse().unwrap();
            Plan { address, cut_off: MAX_TIME, max_connections: 1, enough: None, streams }.check()
        };

        assert!(check("127.0.0.1:8000").is_ok());
        assert!(check("[::1]:8000").is_ok());
        assert!(matches!(check("192.0.2.1:8000"), Err(Error::NotLoopback(_))));
        assert!(matches!(check("0.0.0.0:8000"), Err(Error::NotLoopback(_))));
    }
}

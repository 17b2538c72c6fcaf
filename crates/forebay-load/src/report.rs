//! What became of the requests.

use std::collections::BTreeMap;

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The Unix time, in seconds, from which the plan's times count.
    pub started_at: f64,
    /// Seconds until the last request ended, or until the cut-off.
    pub elapsed: f64,
    /// Whether the cut-off ended the run.
    pub cut_off: bool,
    /// In the plan's order.
    pub streams: Vec<StreamReport>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct StreamReport {
    pub name: String,
    pub total: Summary,
    /// Each second of the run, up to the stream's last event. A request's outcome counts in the
    /// second in which it ended.
    pub seconds: Vec<Summary>,
    /// Requests that were still waiting at the cut-off.
    pub unfinished: u64,
    /// Requests sent again because a kept connection closed without a reply, as browsers do.
    pub resent: u64,
    /// The cause of the first connection error or unsent request.
    pub first_error: Option<String>,
    /// See [`Stream::keep_bodies`](crate::Stream::keep_bodies).
    pub bodies: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Summary {
    pub begun: u64,
    /// Whole replies with a status under 400.
    pub successes: u64,
    /// All whole replies, by status.
    pub statuses: BTreeMap<u16, u64>,
    /// Clients whose patience ran out.
    pub left: u64,
    /// Connections that were refused or reset, or that closed before the reply's end.
    pub connection_errors: u64,
    /// Requests for which the generator had no connection to spare: not the server's fault.
    pub unsent: u64,
    /// Requests that the generator began more than 10 ms after they were due.
    pub late: u64,
    /// The longest that a request was begun after it was due.
    pub most_late_ms: f64,
    /// Of the successes, counted from when each was due, and so including any lateness.
    pub latency_ms: Option<Latency>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

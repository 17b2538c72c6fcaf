//! Counts one stream's outcomes, in total and second by second.

use std::mem;
use std::time::Duration;

use hdrhistogram::{CreationError, Histogram};
use http::StatusCode;
use tokio::time::Instant;

use crate::{Latency, Stream, StreamReport, Summary};

const LATE: Duration = Duration::from_millis(10);
const LONGEST_MICROS: u64 = 3_600_000_000;

/// How a request ended.
pub(crate) enum Outcome {
    Reply { status: StatusCode, body: Vec<u8> },
    Left,
    ConnectionError(String),
    Unsent(String),
}

pub(crate) struct Tally {
    began: Instant,
    keep_bodies: usize,
    total: Period,
    // Events come in order of time, so only the current second needs a histogram.
    second: Period,
    report: StreamReport,
}

impl Tally {
    pub(crate) fn new(stream: &Stream, began: Instant) -> Result<Self, CreationError> {
        Ok(Self {
            began,
            keep_bodies: stream.keep_bodies,
            total: Period::new()?,
            second: Period::new()?,
            report: StreamReport { name: stream.name.clone(), ..StreamReport::default() },
        })
    }

    pub(crate) fn wants_body(&self) -> bool {
        self.report.bodies.len() < self.keep_bodies
    }

    pub(crate) fn handle_begin(&mut self, due: Instant, now: Instant) {
        self.report.unfinished += 1;
        for period in self.periods(now) {
            period.handle_begin(now - due);
        }
    }

    pub(crate) fn handle_resend(&mut self) {
        self.report.resent += 1;
    }

    pub(crate) fn handle_end(&mut self, outcome: &Outcome, due: Instant, now: Instant) {
        self.report.unfinished -= 1;
        for period in self.periods(now) {
            period.handle_end(outcome, now - due);
        }
        match outcome {
            Outcome::Reply { status, body } if is_success(*status) && self.wants_body() => {
                self.report.bodies.push(String::from_utf8_lossy(body).into_owned());
            }
            Outcome::ConnectionError(cause) | Outcome::Unsent(cause) => {
                self.report.first_error.get_or_insert_with(|| cause.clone());
            }
            Outcome::Reply { .. } | Outcome::Left => {}
        }
    }

    pub(crate) fn take_report(&mut self) -> StreamReport {
        self.report.seconds.push(self.second.take_summary());
        self.report.total = self.total.take_summary();
        mem::take(&mut self.report)
    }

    fn periods(&mut self, now: Instant) -> [&mut Period; 2] {
        while (self.report.seconds.len() as u64) < (now - self.began).as_secs() {
            self.report.seconds.push(self.second.take_summary());
        }
        [&mut self.total, &mut self.second]
    }
}

struct Period {
    summary: Summary,
    micros: Histogram<u32>,
}

impl Period {
    fn new() -> Result<Self, CreationError> {
        Ok(Self {
            summary: Summary::default(),
            micros: Histogram::new_with_max(LONGEST_MICROS, 3)?,
        })
    }

    fn handle_begin(&mut self, lateness: Duration) {
        self.summary.begun += 1;
        self.summary.late += u64::from(lateness > LATE);
        self.summary.most_late_ms = self.summary.most_late_ms.max(lateness.as_secs_f64() * 1e3);
    }

    fn handle_end(&mut self, outcome: &Outcome, latency: Duration) {
        match outcome {
            Outcome::Reply { status, .. } => {
                *self.summary.statuses.entry(status.as_u16()).or_default() += 1;
                if is_success(*status) {
                    self.summary.successes += 1;
                    self.micros.saturating_record(latency.as_micros() as u64);
                }
            }
            Outcome::Left => self.summary.left += 1,
            Outcome::ConnectionError(_) => self.summary.connection_errors += 1,
            Outcome::Unsent(_) => self.summary.unsent += 1,
        }
    }

    fn take_summary(&mut self) -> Summary {
        if !self.micros.is_empty() {
            let [p50, p90, p99, max] = [0.5, 0.9, 0.99, 1.0]
                .map(|quantile| self.micros.value_at_quantile(quantile) as f64 / 1e3);
            self.summary.latency_ms = Some(Latency { p50, p90, p99, max });
            self.micros.reset();
        }
        mem::take(&mut self.summary)
    }
}

fn is_success(status: StatusCode) -> bool {
    status.as_u16() < 400
}

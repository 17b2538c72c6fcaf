//! The decisions taken, each as one line with its reason, and how often one may be taken again.

use std::collections::VecDeque;
use std::time::Instant;

use crate::constants::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// The operator has asked for these two or must see them, so none of their lines is left out.
    Replacing,
    Unresponsive,
    /// The same for all decisions of a kind, so that one kind cannot crowd out the others.
    Sizing(&'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    pub topic: Topic,
    pub text: String,
}

/// Those that have not been read yet.
#[derive(Default)]
pub(crate) struct Journal(VecDeque<Decision>);

impl Journal {
    pub(crate) fn write(&mut self, kind: &'static str, text: String) {
        self.write_on(Topic::Sizing(kind), text);
    }

    pub(crate) fn write_on(&mut self, topic: Topic, text: String) {
        if self.0.len() == DECISIONS_KEPT {
            self.0.pop_front();
        }
        self.0.push_back(Decision { topic, text });
    }

    pub(crate) fn next_unread(&mut self) -> Option<Decision> {
        self.0.pop_front()
    }
}

/// Lets a standing condition be mentioned once a minute.
#[derive(Default)]
pub(crate) struct Reminder(Option<Instant>);

impl Reminder {
    pub(crate) fn is_due(&mut self, now: Instant) -> bool {
        let is_due = self.0.is_none_or(|last| crate::seconds_between(last, now) >= MINUTE);
        if is_due {
            self.0 = Some(now);
        }
        is_due
    }
}

/// A pause that grows with each failure.
#[derive(Default)]
pub(crate) struct Backoff(Option<(Instant, f64)>);

impl Backoff {
    pub(crate) fn is_over(&self, now: Instant) -> bool {
        self.0.is_none_or(|(since, seconds)| crate::seconds_between(since, now) >= seconds)
    }

    pub(crate) fn handle_failure(&mut self, now: Instant) {
        self.handle_failure_with(now, LEASE, |last| (2.0 * last).min(LONGEST_PAUSE));
    }

    /// One that comes long after the last pause is a first again.
    pub(crate) fn handle_failure_with(&mut self, now: Instant, first: f64, next: fn(f64) -> f64) {
        let recent =
            self.0.filter(|(since, pause)| now < crate::after(*since, 2.0 * pause.max(LEASE)));
        self.0 = Some((now, recent.map_or(first, |(_, pause)| next(pause))));
    }
}

pub(crate) fn describe_bytes(bytes: u64) -> String {
    match bytes >> 20 {
        0 => format!("{} KB", bytes >> 10),
        megabytes @ ..1024 => format!("{megabytes} MB"),
        megabytes => format!("{:.1} GB", megabytes as f64 / 1024.0),
    }
}

pub(crate) fn describe_time(seconds: f64) -> String {
    if seconds < 1.0 { format!("{:.0} ms", seconds * 1000.0) } else { format!("{seconds:.1} s") }
}

pub(crate) fn count_of(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

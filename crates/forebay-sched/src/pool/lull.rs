//! Whether the load has fallen enough, for long enough, to do with one worker fewer.

use std::time::Instant;

use crate::{blend, seconds_between};

/// Each new pid leaves files behind for some metrics libraries, so workers go slowly.
const SECONDS: f64 = 60.0;
const IDLE: f64 = 0.02;

/// It is not enough that fewer would do: a steady load that now and then needs one more would have
/// it come and go for ever. The load must also be half of what it has been since the pool last grew.
pub(super) struct Lull {
    since: Instant,
    /// The load over the last ten seconds, in workers' worth.
    level: f64,
    peak: f64,
}

impl Lull {
    pub(super) fn new(now: Instant) -> Self {
        Self { since: now, level: 0.0, peak: 0.0 }
    }

    pub(super) fn handle_growth(&mut self, now: Instant) {
        (self.since, self.peak) = (now, self.level);
    }

    pub(super) fn restart(&mut self, now: Instant) {
        self.since = now;
    }

    pub(super) fn handle_window(&mut self, now: Instant, seconds: f64, load: f64, needs_all: bool) {
        blend(&mut self.level, load, seconds / 10.0);
        self.peak = self.peak.max(self.level);
        if needs_all {
            self.since = now;
        }
    }

    pub(super) fn has_lasted(&self, now: Instant) -> bool {
        seconds_between(self.since, now) >= SECONDS && self.level < (self.peak / 2.0).max(IDLE)
    }
}

//! Lets in a route that has not finished a request yet.
//!
//! A request that waits and then computes, or allocates, looks harmless at first. So only a few get
//! in, and more only as those go on looking harmless.

use std::time::Instant;

use crate::constants::{FIRST_DOUBLING, LEAST_LIMIT};

#[derive(Default)]
pub(crate) struct SlowStart {
    /// The time for which it has held requests back while nothing was full.
    seconds: f64,
    paused_until: Option<Instant>,
}

impl SlowStart {
    pub(crate) fn limit(&self) -> usize {
        (LEAST_LIMIT as f64 * (self.seconds / FIRST_DOUBLING).powi(2).exp2()) as usize
    }

    pub(crate) fn pause_until(&mut self, time: Instant) {
        self.paused_until = Some(time);
    }

    /// `in_flight` keeps it from running ahead of a load that comes slowly.
    pub(crate) fn advance(&mut self, now: Instant, seconds: f64, in_flight: usize) {
        if self.paused_until.is_none_or(|until| now >= until) && 2 * in_flight >= self.limit() {
            self.seconds += seconds;
        }
    }
}

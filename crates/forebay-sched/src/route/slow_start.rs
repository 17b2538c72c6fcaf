//! Lets in a route that is new, until a reply finds none of it waiting.
//!
//! A request that waits and then computes, or allocates, looks harmless at first. So only a few get
//! in, and more only as those go on looking harmless. Each reply lets in one more, so a service that
//! queues shows that too before it is flooded.

use std::time::Instant;

use crate::constants::{FIRST_DOUBLING, LEAST_LIMIT};

#[derive(Default)]
pub(crate) struct SlowStart {
    /// The time for which it has held requests back while nothing was full.
    seconds: f64,
    paused_until: Option<Instant>,
    replies: usize,
    pub(crate) is_over: bool,
}

impl SlowStart {
    pub(crate) fn limit(&self) -> usize {
        let by_time = LEAST_LIMIT as f64 * (self.seconds / FIRST_DOUBLING).powi(2).exp2();
        self.replies.saturating_add(by_time as usize)
    }

    #[inline]
    pub(crate) fn handle_reply(&mut self, queued: usize) {
        self.replies = self.replies.saturating_add(1);
        self.is_over |= queued == 0;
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

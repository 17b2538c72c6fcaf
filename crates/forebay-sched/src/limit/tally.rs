//! Counts of requests and failures over some time.

/// Fewer failures than this are never more than chance.
const FEWEST_FAILURES: f64 = 2.5;
/// A share of failures under this is not worth slowing anything for.
const LEAST_SHARE: f64 = 0.004;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Tally {
    pub(super) seconds: f64,
    pub(super) started: f64,
    pub(super) finished: f64,
    pub(super) failed: f64,
    /// The time that all requests spent in flight, that the finished did, and the failed.
    pub(super) slot_seconds: f64,
    pub(super) finished_seconds: f64,
    pub(super) failed_seconds: f64,
}

impl Tally {
    /// Starts count too, since failures often come back long before the first success does.
    pub(super) fn requests(&self) -> f64 {
        self.started.max(self.finished)
    }

    pub(super) fn share(&self) -> f64 {
        self.failed / self.requests().max(1.0)
    }

    /// Unlike the share, this still moves when nearly everything fails.
    pub(super) fn odds(&self) -> f64 {
        self.failed / (self.requests() - self.failed).max(0.5)
    }

    /// Three standard deviations above what is usual, and half as much again.
    pub(super) fn is_clearly_above(&self, usual_share: f64) -> bool {
        let expected = usual_share * self.requests();
        self.failed > expected + 3.0 * (expected * (1.0 - usual_share)).sqrt() + FEWEST_FAILURES
            && self.share() > (1.5 * usual_share).max(LEAST_SHARE)
    }

    pub(super) fn mean_in_flight(&self) -> f64 {
        self.slot_seconds / self.seconds.max(1e-3)
    }

    /// The mean number in flight that were not on their way to failing.
    pub(super) fn mean_succeeding(&self) -> f64 {
        // The first is right before any success is back, and the second while failures are uneven.
        let seconds = self.slot_seconds.max(self.finished_seconds) - self.failed_seconds;
        seconds.clamp(0.0, self.slot_seconds) / self.seconds.max(1e-3)
    }

    /// Whether fewer in flight gave about as many successes, which would not be so of a bug.
    pub(super) fn lost_little_since(&self, before: &Self) -> bool {
        let successes = |tally: &Self| tally.finished - tally.failed;
        let kept = self.mean_in_flight() / before.mean_in_flight();
        // Successes come in waves, so a rate means little over less than a couple of latencies.
        let is_long = |tally: &Self| {
            successes(tally) >= 8.0
                && tally.seconds * successes(tally)
                    >= 1.5 * (tally.finished_seconds - tally.failed_seconds)
        };
        is_long(before)
            && is_long(self)
            && kept < 0.9
            && successes(self) / self.seconds
                >= successes(before) / before.seconds * kept.midpoint(1.0)
    }

    /// Keeps this fraction of the counts.
    pub(super) fn fade(&mut self, kept: f64) {
        for count in [&mut self.started, &mut self.finished, &mut self.failed] {
            *count = if *count > 1e-6 { *count * kept } else { 0.0 };
        }
    }
}

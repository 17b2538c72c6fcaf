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
    /// The time that all requests spent in flight, and that the failed ones did.
    pub(super) slot_seconds: f64,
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
        (self.slot_seconds - self.failed_seconds).max(0.0) / self.seconds.max(1e-3)
    }

    /// Keeps this fraction of the counts.
    pub(super) fn fade(&mut self, kept: f64) {
        for count in [&mut self.started, &mut self.finished, &mut self.failed] {
            *count = if *count > 1e-6 { *count * kept } else { 0.0 };
        }
    }
}

//! Tells when a route has stopped answering. It names a bottleneck, and holds nothing back.

use crate::constants::{HUNG, LEASE, MINUTE};

#[derive(Default)]
pub(crate) struct Silence {
    /// Since the last success.
    seconds: f64,
    has_answered: bool,
    /// The longest success, fading. By the mean, each long poll among quick requests would hang.
    longest: Option<f64>,
    /// It lasts until a success, since requests that time out are replaced by young ones.
    pub(crate) is_hung: bool,
}

impl Silence {
    #[inline]
    pub(crate) fn handle_success(&mut self, wall: f64) {
        (self.has_answered, self.longest) = (true, Some(self.longest.unwrap_or(0.0).max(wall)));
    }

    /// The time in the app from which a request is worth an operator's notice.
    pub(crate) fn overdue_after(&self, mean: f64, long: f64) -> f64 {
        self.patience(mean, long).max(if self.is_hung { 0.0 } else { long })
    }

    fn patience(&self, mean: f64, long: f64) -> f64 {
        self.longest.map_or(long, |longest| LEASE.max(HUNG * mean).max(2.0 * longest))
    }

    /// `oldest` is the age of the route's oldest running request, or `None` if it has no requests.
    pub(crate) fn handle_second(
        &mut self,
        seconds: f64,
        mean: f64,
        long: f64,
        oldest: Option<f64>,
    ) {
        let has_answered = std::mem::take(&mut self.has_answered);
        self.longest = self.longest.map(|it| it * (1.0 - seconds / MINUTE).max(0.0));
        self.seconds = if has_answered { 0.0 } else { self.seconds + seconds };
        self.is_hung = (self.is_hung && !has_answered && oldest.is_some())
            || self.seconds.min(oldest.unwrap_or(0.0)) >= self.patience(mean, long);
    }
}

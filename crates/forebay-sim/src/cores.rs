//! A machine's cores, shared evenly among the busy workers, under a cgroup's quota.

use std::collections::BTreeSet;

const QUOTA_PERIOD: f64 = 0.1;
const ROUNDING: f64 = 1e-9;

pub(crate) struct Cores {
    count: f64,
    /// The CPU time allowed in each period, and what is left of it.
    quota: f64,
    quota_left: f64,
    period_end: f64,
    now: f64,
    /// The CPU time that a worker would have had, had it always been busy. All busy workers run
    /// at one speed, so a time on this clock stays right when that speed changes.
    pub(crate) clock: f64,
    /// When each busy worker must stop, by that clock.
    stops: BTreeSet<(u64, usize)>,
    pub(crate) throttled_seconds: f64,
}

impl Cores {
    pub(crate) fn new(count: usize, quota: Option<f64>) -> Self {
        let quota = quota.unwrap_or(f64::INFINITY) * QUOTA_PERIOD;
        Self {
            count: count as f64,
            quota,
            quota_left: quota,
            period_end: QUOTA_PERIOD,
            now: 0.0,
            clock: 0.0,
            stops: BTreeSet::new(),
            throttled_seconds: 0.0,
        }
    }

    pub(crate) fn throttled_until(&self) -> Option<f64> {
        (self.quota_left < ROUNDING).then_some(self.period_end)
    }

    pub(crate) fn start(&mut self, worker: usize, stop: f64) {
        self.stops.insert((stop.to_bits(), worker));
    }

    pub(crate) fn cancel(&mut self, worker: usize, stop: f64) {
        self.stops.remove(&(stop.to_bits(), worker));
    }

    pub(crate) fn next_time(&self) -> f64 {
        let Some(stop) = self.first_stop().filter(|_| self.throttled_until().is_none()) else {
            return self.period_end;
        };
        let (busy, in_use) = self.busy_and_in_use();
        let seconds = ((stop - self.clock).max(0.0) * busy).min(self.quota_left) / in_use;
        (self.now + seconds).min(self.period_end)
    }

    /// No further than [`Self::next_time`].
    pub(crate) fn advance(&mut self, now: f64) {
        let seconds = now - std::mem::replace(&mut self.now, now);
        if self.throttled_until().is_some() {
            self.throttled_seconds += seconds;
        } else if !self.stops.is_empty() {
            let (busy, in_use) = self.busy_and_in_use();
            self.clock += seconds * in_use / busy;
            self.quota_left -= seconds * in_use;
        }
        if now >= self.period_end {
            (self.period_end, self.quota_left) = (self.period_end + QUOTA_PERIOD, self.quota);
        }
    }

    /// A worker that has reached its stop.
    pub(crate) fn pop_due(&mut self) -> Option<usize> {
        self.first_stop().filter(|stop| *stop <= self.clock + ROUNDING)?;
        self.stops.pop_first().map(|(_, worker)| worker)
    }

    fn first_stop(&self) -> Option<f64> {
        self.stops.first().map(|(stop, _)| f64::from_bits(*stop))
    }

    fn busy_and_in_use(&self) -> (f64, f64) {
        let busy = self.stops.len() as f64;
        (busy, busy.min(self.count))
    }
}

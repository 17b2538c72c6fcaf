//! Backs off when more requests at once only wait longer, as at a lock or a saturated database.
//!
//! Latency alone proves nothing, since a downstream that has become slower needs more at once and
//! not fewer. So it only starts an experiment: change the limit, let it settle, measure, and keep
//! the change if the successes a second justify it.

use std::time::Instant;

use super::{Change, Load};
use crate::journal::describe_time;
use crate::{blend, seconds_between};

const NO_LIMIT: usize = usize::MAX;
/// The baseline is the latency of requests that were admitted among no more than this many.
const UNCROWDED: usize = 8;
/// A wrong experiment costs a few latencies, which is too much for slower routes.
const LONGEST_BASELINE: f64 = 2.0;
const LONGEST_LATENCY: f64 = 10.0;
const UNUSED_SECONDS: f64 = 30.0;

#[derive(Clone, Copy, Debug, Default)]
struct Measurement {
    seconds: f64,
    successes: f64,
    abandoned: f64,
    wall_seconds: f64,
    slot_seconds: f64,
    /// A limit kept requests waiting, or their number in flight was rising.
    is_pressed: bool,
}

impl Measurement {
    fn rate(&self) -> f64 {
        self.successes / self.seconds
    }

    /// Many clients left while their requests were inside the app.
    fn is_in_vain(&self) -> bool {
        self.abandoned > self.successes / 4.0
    }

    fn latency(&self) -> f64 {
        self.wall_seconds / self.successes
    }

    fn in_flight(&self) -> f64 {
        self.slot_seconds / self.seconds
    }
}

#[derive(Clone, Copy, Debug)]
struct Experiment {
    began: Instant,
    previous_limit: usize,
    before: Measurement,
}

/// Doubles the pause after each experiment in a row that is undone.
struct Backoff {
    since: Instant,
    failures: u32,
}

impl Backoff {
    fn is_over(&self, now: Instant, first_pause: f64) -> bool {
        self.failures == 0
            || seconds_between(self.since, now)
                >= first_pause * f64::from(1 << self.failures.min(5))
    }

    fn handle_result(&mut self, now: Instant, is_kept: bool) {
        *self = Self { since: now, failures: if is_kept { 0 } else { self.failures + 1 } };
    }
}

pub(super) struct LatencyBrake {
    limit: usize,
    baseline: f64,
    baseline_samples: u32,
    latency: f64,
    quick_share: f64,
    seconds_without_success: f64,
    measurement: Measurement,
    /// Measuring starts one latency after this.
    unsettled_at: Option<Instant>,
    experiment: Option<Experiment>,
    cuts: Backoff,
    raises: Backoff,
    held_at: Instant,
}

impl LatencyBrake {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            limit: NO_LIMIT,
            baseline: 0.0,
            baseline_samples: 0,
            latency: 0.0,
            quick_share: 0.0,
            seconds_without_success: 0.0,
            measurement: Measurement::default(),
            unsettled_at: None,
            experiment: None,
            cuts: Backoff { since: now, failures: 0 },
            raises: Backoff { since: now, failures: 0 },
            held_at: now,
        }
    }

    pub(super) fn limit(&self) -> usize {
        self.limit
    }

    /// The latency, if it has doubled.
    pub(super) fn when_slow(&self) -> Option<f64> {
        let has_baseline = self.baseline_samples >= 4 && self.baseline < LONGEST_BASELINE;
        let is_slow = self.latency > 2.0 * self.baseline && self.latency < LONGEST_LATENCY;
        // Behind a downstream that is full, every request is slow. Here some merely cost more.
        let is_mixed = self.quick_share > 0.25;
        (has_baseline && is_slow && !is_mixed).then_some(self.latency)
    }

    pub(super) fn handle_success(&mut self, wall: f64, company: usize) {
        if company <= UNCROWDED {
            self.baseline_samples = (self.baseline_samples + 1).min(32);
            blend(&mut self.baseline, wall, 1.0 / f64::from(self.baseline_samples));
        }
        blend(&mut self.latency, wall, 1.0 / 16.0);
        blend(&mut self.quick_share, (wall < 1.5 * self.baseline).into(), 1.0 / 16.0);
        self.seconds_without_success = 0.0;
        self.measurement.successes += 1.0;
        self.measurement.wall_seconds += wall;
    }

    pub(super) fn handle_abandoned(&mut self) {
        self.measurement.abandoned += 1.0;
    }

    /// Something else has changed the load.
    pub(super) fn restart(&mut self, now: Instant) {
        if let Some(experiment) = self.experiment.take() {
            self.limit = experiment.previous_limit;
        }
        self.unsettled_at = Some(now);
    }

    pub(super) fn handle_window(&mut self, now: Instant, load: Load) -> Option<Change> {
        if load.was_held {
            self.held_at = now;
        }
        if self.limit != NO_LIMIT && seconds_between(self.held_at, now) >= UNUSED_SECONDS {
            let limit = std::mem::replace(&mut self.limit, NO_LIMIT);
            self.experiment = None;
            return Some(Change::Other(format!(
                "no longer limited to {limit} at once: it has not been reached for 30 s"
            )));
        }
        if load.was_held {
            self.seconds_without_success += load.seconds;
        }
        if self.is_shut(now, load) {
            let (limit, was_told) =
                (self.limit, self.experiment.take().is_none_or(|it| it.previous_limit != NO_LIMIT));
            (self.limit, self.unsettled_at) = (NO_LIMIT, Some(now));
            self.baseline = self.baseline.max(self.latency / 1.5);
            self.cuts.handle_result(now, false);
            let text =
                format!("no longer limited to {limit} at once: long requests hold every place");
            return was_told.then_some(Change::Other(text));
        }
        let measured = self.measure(now, load)?;
        match self.experiment.take() {
            Some(experiment) => self.judge(now, experiment, measured),
            None => {
                let limit = self.next_experiment(now, measured)?;
                self.experiment =
                    Some(Experiment { began: now, previous_limit: self.limit, before: measured });
                (self.limit, self.unsettled_at, self.held_at) = (limit, Some(now), now);
                None
            }
        }
    }

    /// Requests that take far longer than the measured ones, such as long polls, can fill a limit.
    fn is_shut(&self, now: Instant, load: Load) -> bool {
        let has_not_drained =
            self.experiment.is_some_and(|Experiment { began, before, .. }| {
                let surplus = (load.in_flight as f64).max(before.in_flight()) - self.limit as f64;
                load.in_flight > self.limit
                    && seconds_between(began, now)
                        > 0.25 + before.latency() + 8.0 * surplus / before.rate()
            });
        let has_stopped = self.seconds_without_success > 0.25 + 3.0 * self.latency;
        self.limit != NO_LIMIT && load.was_held && (has_not_drained || has_stopped)
    }

    fn measure(&mut self, now: Instant, load: Load) -> Option<Measurement> {
        if let Some(since) = self.unsettled_at {
            self.measurement = Measurement::default();
            let since = if load.in_flight > self.limit { now } else { since };
            self.unsettled_at = (seconds_between(since, now) < self.latency).then_some(since);
            return None;
        }
        self.measurement.seconds += load.seconds;
        self.measurement.slot_seconds += load.seconds * load.in_flight as f64;
        self.measurement.is_pressed |=
            load.was_held || load.in_flight as f64 > 1.1 * self.measurement.in_flight();
        let Measurement { seconds, successes, .. } = self.measurement;
        let has_enough = successes >= 50.0 || (successes >= 8.0 && seconds >= 3.0);
        // Each moment spent measuring lets in more that will be served in vain.
        let is_urgent = self.experiment.is_none() && self.measurement.is_in_vain();
        (has_enough && seconds >= if is_urgent { 0.25 } else { self.latency.max(0.25) })
            .then(|| std::mem::take(&mut self.measurement))
    }

    fn next_experiment(&self, now: Instant, measured: Measurement) -> Option<usize> {
        let in_flight = measured.in_flight();
        let pause = if measured.is_in_vain() { 0.5 } else { 5.0 };
        // A level number in flight, far above what the replies account for, is other requests'.
        let is_explained =
            measured.is_pressed || in_flight < 3.0 * measured.rate() * measured.latency();
        if self.when_slow().is_some() && is_explained && self.cuts.is_over(now, pause) {
            // By Little's law, this many keep the downstream busy twice over.
            let enough = (2.0 * measured.rate() * self.baseline).max(in_flight / 8.0);
            let is_sure = self.limit != NO_LIMIT || measured.is_in_vain();
            let limit = if is_sure { enough } else { enough.max(0.7 * in_flight) };
            if limit.max(2.0 * UNCROWDED as f64) <= 0.75 * in_flight {
                return Some((limit as usize).max(UNCROWDED));
            }
        }
        let is_held =
            self.limit != NO_LIMIT && seconds_between(self.held_at, now) < measured.seconds;
        (is_held && self.raises.is_over(now, 1.0)).then(|| self.limit + self.limit / 2)
    }

    fn judge(
        &mut self,
        now: Instant,
        experiment: Experiment,
        after: Measurement,
    ) -> Option<Change> {
        let Experiment { previous_limit, before, .. } = experiment;
        let (limit, mut gain) = (self.limit, after.rate() / before.rate());
        let is_cut = limit < previous_limit;
        // Replies pause when a downstream slows, so the rate before may be too low. With a steady
        // number in flight, a cut that has shortened no wait has only cost replies.
        if is_cut && !before.is_pressed && after.latency() > 0.9 * before.latency() {
            gain = gain.min(after.in_flight() / before.in_flight());
        }
        // Replies that nobody waited for are no gain.
        if is_cut && before.is_in_vain() && !after.is_in_vain() {
            gain = gain.max(1.0);
        }
        // A cut that nobody ran into, because the load fell, has shown nothing.
        let was_reached = seconds_between(self.held_at, now) < after.seconds;
        let is_kept =
            if is_cut { gain >= 0.88 && was_reached } else { gain >= 1.12 && !after.is_in_vain() };
        if is_cut { &mut self.cuts } else { &mut self.raises }.handle_result(now, is_kept);
        // A raise would probably lose every reply while it lasted, so try one seldom.
        if before.is_in_vain() || after.is_in_vain() {
            self.raises = Backoff { since: now, failures: self.raises.failures.max(4) };
        }
        if !is_kept {
            (self.limit, self.unsettled_at) = (previous_limit, Some(now));
            if is_cut && gain < 0.88 && !before.is_in_vain() {
                // The route is simply slower than it was, and may well need more.
                self.baseline = self.baseline.max(after.latency() / 1.5);
                self.raises.failures = 0;
            }
            return None;
        }
        Some(Change::Other(if is_cut {
            format!(
                "limited to {limit} at once: {:.0} gave no more replies, and only waited longer than the usual {}",
                before.in_flight(),
                describe_time(self.baseline),
            )
        } else {
            format!("raised to {limit} at once: that serves {:.0}% more", 100.0 * (gain - 1.0))
        }))
    }
}

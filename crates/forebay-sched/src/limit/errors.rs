//! Backs off when errors come from too many requests at once, as at a database's connection limit.
//!
//! 1. When failures rise clearly above the usual share, hold the load steady and measure.
//! 2. Cut to 0.9 of what was succeeding.
//! 3. If that does not help, the errors are a bug and not load: undo it, and call them usual.
//! 4. Otherwise climb back in small steps. At the first errors, step down and stay for a while.

use std::time::Instant;

use super::tally::Tally;
use super::{Change, Load};
use crate::{Outcome, blend, seconds_between};

const NO_LIMIT: usize = usize::MAX;
const CUT: f64 = 0.9;
/// A share of failures that one step down is likely to cure.
const MILD: f64 = 0.1;
const DEEPER_CUT: f64 = 0.7;
/// Errors among fewer at once than this are not for lack of room.
const FEWEST_IN_FLIGHT: f64 = 3.0;
const LONGEST_MEASUREMENT: f64 = 10.0;
/// Each failure of a climb is paid for with this many requests before the next, or with some time.
const REQUESTS_PER_FAILURE: f64 = 400.0;
const LONGEST_STAY: f64 = 10.0;
/// Near the ceiling, a step waits for this many requests or this long.
const REQUESTS_PER_STEP: f64 = 150.0;
const LONGEST_STEP: f64 = 3.0;
const PROBES_TO_LIFT: u32 = 3;
const CLEAN_REQUESTS: f64 = 40.0;
/// A limit that has held nobody back for this long is lifted.
const UNUSED_SECONDS: f64 = 60.0;

#[derive(Clone, Copy, Debug)]
enum Phase {
    Off,
    Observing {
        first_in_flight: usize,
    },
    Testing(Cut),
    /// Nothing has ended since the cut, so nothing could start. Try one more than there are.
    Probing {
        cut: Cut,
        passed: u32,
    },
    Climbing {
        ceiling: usize,
        step: usize,
    },
    Staying {
        requests: f64,
    },
}

#[derive(Clone, Copy, Debug)]
struct Cut {
    limit: usize,
    ceiling: usize,
    before: Tally,
    /// How many deeper cuts may follow if this one does not help.
    tries: u32,
    failed_probes: u32,
}

pub(crate) struct ErrorBrake {
    phase: Phase,
    limit: usize,
    usual_share: f64,
    /// How long a failure takes, and so how soon a change shows.
    failure_seconds: f64,
    changed_at: Instant,
    held_at: Instant,
    /// What comes back before this is the result of the load before the change.
    is_settled: bool,
    /// Since it settled, and over the last few seconds.
    tally: Tally,
    recent: Tally,
    has_window_failed: bool,
    /// Cuts in a row that have not helped.
    false_alarms: u32,
    /// How long the last such verdict stands.
    trust_seconds: f64,
    /// It has been seen to work without errors, so they are more likely to be for load.
    has_run_clean: bool,
    /// A climb has run into errors since the last cut. Until then the ceiling is only a guess.
    has_met_ceiling: bool,
}

impl ErrorBrake {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            phase: Phase::Off,
            limit: NO_LIMIT,
            usual_share: 0.0,
            failure_seconds: 0.0,
            changed_at: now,
            held_at: now,
            is_settled: true,
            tally: Tally::default(),
            recent: Tally::default(),
            has_window_failed: false,
            false_alarms: 0,
            trust_seconds: 0.0,
            has_run_clean: false,
            has_met_ceiling: false,
        }
    }

    pub(crate) fn limit(&self) -> usize {
        self.limit
    }

    pub(super) fn is_measuring(&self) -> bool {
        matches!(self.phase, Phase::Observing { .. } | Phase::Testing(_) | Phase::Probing { .. })
    }

    pub(super) fn needs_steady_load(&self, now: Instant) -> bool {
        matches!(self.phase, Phase::Observing { .. })
            && seconds_between(self.changed_at, now) < 1.5 * self.period()
    }

    pub(crate) fn handle_start(&mut self) {
        self.tally.started += 1.0;
        self.recent.started += 1.0;
    }

    pub(crate) fn handle_finish(&mut self, outcome: Outcome, wall: f64) {
        let has_failed = outcome == Outcome::Failed;
        if has_failed {
            self.has_window_failed = true;
            let weight = if self.failure_seconds == 0.0 { 1.0 } else { 0.125 };
            blend(&mut self.failure_seconds, wall, weight);
        }
        for tally in [&mut self.tally, &mut self.recent] {
            tally.finished += 1.0;
            tally.finished_seconds += wall;
            if has_failed {
                tally.failed += 1.0;
                tally.failed_seconds += wall;
            }
        }
    }

    pub(crate) fn handle_window(&mut self, now: Instant, load: Load) -> Option<Change> {
        let has_failed = std::mem::take(&mut self.has_window_failed);
        if load.was_held {
            self.held_at = now;
        }
        if !self.is_settled {
            self.is_settled = seconds_between(self.changed_at, now) >= self.period() / 3.0;
            (self.tally, self.recent) = Default::default();
            return None;
        }
        // A lull between bursts would make the ceiling seem far lower than it is.
        let has_thinned = matches!(self.phase, Phase::Observing { first_in_flight }
            if load.in_flight < first_in_flight / 2);
        if has_failed || !has_thinned {
            self.tally.seconds += load.seconds;
            self.tally.slot_seconds += load.seconds * load.in_flight as f64;
        }
        self.recent.fade(1.0 - (load.seconds / 2.0).min(1.0));
        self.has_run_clean |= self.tally.finished >= CLEAN_REQUESTS && self.tally.failed == 0.0;
        if self.limit != NO_LIMIT && seconds_between(self.held_at, now) >= UNUSED_SECONDS {
            return self.lift(now, "it has not been reached for a minute");
        }
        match self.phase {
            Phase::Off => self.watch(now, load),
            Phase::Observing { first_in_flight } => self.observe(now, load, first_in_flight),
            Phase::Testing(cut) => self.test(now, load, cut),
            Phase::Probing { cut, passed } => self.probe(now, load, cut, passed),
            Phase::Climbing { ceiling, step } => self.climb(now, load, ceiling, step),
            Phase::Staying { .. } if self.is_mildly_alarmed() => self.step_down(now, 1),
            Phase::Staying { .. } if self.is_alarmed() => self.begin_observing(now, load),
            Phase::Staying { requests } => {
                if self.tally.finished >= requests || self.tally.seconds >= LONGEST_STAY {
                    self.begin_climbing(now, self.limit);
                }
                None
            }
        }
    }

    fn watch(&mut self, now: Instant, load: Load) -> Option<Change> {
        let in_flight = self.tally.mean_in_flight().max(load.in_flight as f64);
        if self.is_alarmed() && in_flight >= FEWEST_IN_FLIGHT {
            return self.begin_observing(now, load);
        }
        if self.recent.requests() >= 10.0 && self.recent.share() < 1.5 * self.usual_share {
            blend(&mut self.usual_share, self.recent.share(), load.seconds / 10.0);
        }
        if seconds_between(self.changed_at, now) >= self.trust_seconds {
            self.usual_share = 0.0;
        }
        if self.tally.seconds >= 30.0 {
            self.tally = Tally::default();
        }
        None
    }

    fn observe(&mut self, now: Instant, load: Load, first_in_flight: usize) -> Option<Change> {
        // While more and more get in, there is no telling where the ceiling is.
        if load.in_flight as f64 > 1.25 * first_in_flight as f64 + 2.0 {
            return self.begin_observing(now, load);
        }
        let has_enough =
            self.tally.failed >= 12.0 && self.tally.seconds >= self.period() * 2.0 / 3.0;
        if !has_enough && seconds_between(self.changed_at, now) < LONGEST_MEASUREMENT {
            return None;
        }
        if self.is_alarmed() && self.tally.mean_in_flight() >= FEWEST_IN_FLIGHT {
            // When most fail, what seems to be succeeding is a poor guess, so one cut proves little.
            let tries = if self.tally.share() > 0.4 || self.has_run_clean {
                2
            } else {
                u32::from(self.limit != NO_LIMIT)
            };
            return self.cut(now, CUT, tries);
        }
        match self.limit {
            NO_LIMIT => self.enter(now, Phase::Off, NO_LIMIT),
            // Too few are left to cut, and they still fail.
            _ if self.is_alarmed() && self.tally.share() > MILD => {
                return self.give_up(now, self.tally);
            }
            limit => self.begin_climbing(now, limit),
        }
        None
    }

    fn cut(&mut self, now: Instant, kept: f64, tries: u32) -> Option<Change> {
        let before = self.tally;
        let succeeding = before.mean_succeeding().min(self.limit as f64);
        // If the errors are a bug, each deeper cut would lose the failing share all over again.
        let least = if kept < CUT { self.limit / 2 } else { 0 };
        let limit = ((kept * succeeding) as usize).max(least).max(1);
        (self.held_at, self.has_met_ceiling) = (now, false);
        let cut = Cut { limit, ceiling: succeeding as usize, before, tries, failed_probes: 0 };
        self.enter(now, Phase::Testing(cut), limit);
        Some(Change::Cut(format!(
            "limited to {limit} at once: {:.0}% failed at {:.0}; --max-concurrency sets a hard cap",
            (100.0 * before.share()).max(1.0),
            before.mean_in_flight(),
        )))
    }

    fn probe(&mut self, now: Instant, load: Load, cut: Cut, passed: u32) -> Option<Change> {
        if self.tally.failed > 0.0 {
            let cut = Cut { failed_probes: cut.failed_probes + 1, ..cut };
            self.enter(now, Phase::Testing(cut), cut.limit);
        } else if self.tally.started > 0.0 && self.tally.seconds >= self.period() {
            if passed + 1 >= PROBES_TO_LIFT {
                return self.lift(now, "the errors have stopped");
            }
            self.begin_probing(now, load, cut, passed + 1);
        }
        None
    }

    fn begin_probing(&mut self, now: Instant, load: Load, cut: Cut, passed: u32) {
        self.enter(now, Phase::Probing { cut, passed }, load.in_flight + 1);
        self.is_settled = true;
    }

    fn test(&mut self, now: Instant, load: Load, cut: Cut) -> Option<Change> {
        let Cut { ceiling, before, tries, .. } = cut;
        let is_shut = load.was_held && self.tally.started == 0.0 && load.in_flight >= ceiling;
        if is_shut && self.tally.seconds >= self.period() * f64::from(1 << cut.failed_probes.min(5))
        {
            self.begin_probing(now, load, cut, 0);
            return None;
        }
        let requests = self.tally.requests();
        let has_enough = requests * before.share() >= 16.0
            || (self.tally.seconds >= LONGEST_MEASUREMENT && requests >= 4.0);
        if !has_enough || self.tally.seconds < self.period() * 2.0 / 3.0 {
            return None;
        }
        let has_helped = self.tally.odds() <= before.odds() / 2.0 && self.tally.share() < 0.95;
        if has_helped && self.is_mildly_alarmed() {
            return self.step_down(now, 1);
        }
        if has_helped && self.is_alarmed() && self.limit > 1 {
            return self.cut(now, CUT, tries.max(1));
        }
        if !has_helped && (tries > 0 || self.tally.lost_little_since(&before)) && self.limit > 1 {
            return self.cut(now, DEEPER_CUT, tries.saturating_sub(1));
        }
        if !has_helped {
            return self.give_up(now, before);
        }
        self.false_alarms = 0;
        self.begin_climbing(now, ceiling);
        None
    }

    fn climb(&mut self, now: Instant, load: Load, ceiling: usize, step: usize) -> Option<Change> {
        if self.is_alarmed() {
            return self.step_down(now, step);
        }
        let is_clean = self.tally.failed <= 1.5 * self.usual_share * self.tally.requests();
        let wait = if is_clean { self.period() } else { LONGEST_MEASUREMENT };
        let is_past_ceiling = self.limit > ceiling + ceiling / 8 + 2;
        // Few requests cannot show a small share of errors, and the next step would add to it.
        let has_enough = is_past_ceiling
            || (!self.has_met_ceiling
                && self.tally.finished >= (self.limit as f64).min(REQUESTS_PER_STEP))
            || self.tally.finished >= REQUESTS_PER_STEP
            || self.tally.seconds >= LONGEST_STEP;
        if !load.was_held || !has_enough || self.tally.seconds < wait || self.tally.started == 0.0 {
            return None;
        }
        if self.limit > 2 * ceiling + 16 {
            return self.lift(now, "the errors have stopped");
        }
        let step = if is_past_ceiling { 2 * step } else { step };
        self.enter(now, Phase::Climbing { ceiling, step }, self.limit + step);
        // Whatever fails from now on is this step's doing, or the last one's.
        self.is_settled = true;
        None
    }

    fn give_up(&mut self, now: Instant, before: Tally) -> Option<Change> {
        self.usual_share = self.tally.share().midpoint(before.share());
        self.false_alarms += 1;
        // A verdict can be wrong, and a test costs little if it is rare beside a request's time.
        let latency = (before.mean_in_flight() * before.seconds / before.requests().max(1.0))
            .max(self.tally.finished_seconds / self.tally.finished.max(1.0));
        self.trust_seconds = (20.0 * latency).max(7.0) * f64::from(1 << self.false_alarms.min(8));
        self.lift(now, "as many failed with fewer at once, so load is not the cause")
    }

    fn step_down(&mut self, now: Instant, step: usize) -> Option<Change> {
        let requests = REQUESTS_PER_FAILURE * self.tally.failed;
        let limit = self.limit.saturating_sub(step.max(self.limit / 25)).max(1);
        self.has_met_ceiling = true;
        self.enter(now, Phase::Staying { requests }, limit);
        None
    }

    fn begin_observing(&mut self, now: Instant, load: Load) -> Option<Change> {
        self.enter(now, Phase::Observing { first_in_flight: load.in_flight }, self.limit);
        None
    }

    fn begin_climbing(&mut self, now: Instant, ceiling: usize) {
        self.enter(now, Phase::Climbing { ceiling, step: (ceiling / 50).max(1) }, self.limit);
    }

    fn lift(&mut self, now: Instant, reason: &str) -> Option<Change> {
        let limit = self.limit;
        self.enter(now, Phase::Off, NO_LIMIT);
        Some(Change::Other(format!("no longer limited to {limit} at once: {reason}")))
    }

    fn enter(&mut self, now: Instant, phase: Phase, limit: usize) {
        (self.phase, self.limit, self.changed_at, self.is_settled) = (phase, limit, now, false);
        (self.tally, self.recent) = Default::default();
    }

    fn is_alarmed(&self) -> bool {
        let usual = self.usual_share.min(0.99);
        self.recent.is_clearly_above(usual) || self.tally.is_clearly_above(usual)
    }

    fn is_mildly_alarmed(&self) -> bool {
        self.is_alarmed() && self.recent.share() < self.usual_share + MILD
    }

    /// Long enough for a change to settle and then to show.
    fn period(&self) -> f64 {
        (4.0 * self.failure_seconds).clamp(0.18, LONGEST_MEASUREMENT)
    }
}

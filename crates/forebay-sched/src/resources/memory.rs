//! The memory that requests hold while they run.
//!
//! When the workers grow, each route that has requests running may be the cause, and is taken to
//! need that growth for each request that it has started lately. That errs on the high side, which
//! costs nothing until memory is nearly full, and little then: a request is charged only until it
//! has had time to take its memory, and from then on the workers' sizes speak for it.

use std::time::Instant;

use super::Hold;
use crate::constants::*;
use crate::route::{Route, Routes};
use crate::{Memory, after, blend, seconds_between};

/// What each request of one route holds.
#[derive(Default)]
pub(crate) struct Footprint {
    pub(crate) bytes: f64,
    /// How long a request may run before it takes them.
    delay: f64,
    /// Those that started in the present span of that length and in the one before, and its age.
    young: [f64; 2],
    span: f64,
    /// Over the time that a few requests take: the workers' growth, and the requests started.
    growth: f64,
    starts: f64,
}

/// All in bytes.
#[derive(Default)]
pub(crate) struct RequestMemory {
    /// What the running requests are seen to hold, and may yet take.
    pub(crate) held: f64,
    owed: f64,
    /// What they may hold. `None` if there is no reading.
    budget: Option<f64>,
    /// Of the workers in this window: of those that grew, and of all together.
    growth: f64,
    change: f64,
}

impl RequestMemory {
    /// A route that takes too little to matter is never held back.
    #[inline]
    pub(crate) fn admits(&self, route: &Route) -> bool {
        let bytes = route.footprint.bytes;
        self.budget.is_none_or(|most| {
            self.held + self.owed + bytes <= most
                || bytes * (route.in_flight + 1) as f64 <= (1.0 - SHORT_SHARE) * most
        })
    }

    #[inline]
    pub(crate) fn charge(&mut self, footprint: &mut Footprint) {
        let Footprint { young: [young, _], starts, .. } = footprint;
        (*young, *starts) = (*young + 1.0, *starts + 1.0);
        self.owed += footprint.bytes;
    }

    /// Of one worker's size.
    pub(crate) fn handle_change(&mut self, bytes: f64) {
        (self.growth, self.change) = (self.growth + bytes.max(0.0), self.change + bytes);
    }

    /// Returns how much the workers have changed, and the part of that which no request holds.
    pub(crate) fn handle_window(
        &mut self,
        now: Instant,
        seconds: f64,
        memory: Option<&Memory>,
        routes: &mut Routes,
    ) -> (f64, f64) {
        let (growth, change) = (std::mem::take(&mut self.growth), std::mem::take(&mut self.change));
        let (mut most, mut owed) = (0.0, 0.0);
        for route in routes.iter_mut() {
            self.learn(route, now, seconds, growth);
            most += route.footprint.bytes * route.in_flight as f64;
            let young: f64 = route.footprint.young.iter().sum();
            owed += route.footprint.bytes * young.min(route.in_flight as f64);
        }
        // What has outlasted its request is the worker's own.
        let before = self.held;
        self.held = (before + change).min(most).max(0.0);
        self.owed = owed.min(most - self.held);
        self.budget = memory.map(|memory| {
            let (limit, resting) = (memory.limit as f64, memory.used as f64 + change - self.held);
            (PLANNED_SHARE * limit - resting).max((limit - resting) / 2.0)
        });
        (change, change + before - self.held)
    }

    fn learn(&self, route: &mut Route, now: Instant, seconds: f64, growth: f64) {
        let (cpu, wall) = route.profile.means().unwrap_or((f64::INFINITY, f64::INFINITY));
        let (count, is_held) = (route.in_flight as f64, route.is_held_by(Hold::Memory));
        let (footprint, window) = (&mut route.footprint, WINDOW.as_secs_f64());
        let kept =
            if count > 0.0 { 1.0 - seconds.min(window) / (4.0 * wall).max(LATELY) } else { 0.0 };
        footprint.growth = kept * (footprint.growth + growth);
        footprint.starts *= kept;
        let seen = footprint.growth / footprint.starts.max(1.0);
        if growth > 0.0 && footprint.growth > NOTABLE_GROWTH && seen > footprint.bytes {
            let age = seconds_between(route.busy_since, now).min(wall);
            (footprint.bytes, footprint.delay) = (seen, footprint.delay.max(age));
            // The younger requests have yet to take theirs, so this may be far too little.
            if self.budget < Some(LEAST_LIMIT as f64 * seen * route.requests as f64) {
                route.slow_start.pause_until(after(now, age));
            }
        }
        let time_to_take = RISE * footprint.delay.min(wall) + window;
        // Some growth is hidden by what others free in the same window.
        let grown = footprint.starts - footprint.young.iter().sum::<f64>();
        let at_most = RISE * footprint.growth / grown;
        if is_held && grown > 0.0 && at_most < footprint.bytes {
            blend(&mut footprint.bytes, at_most, seconds / time_to_take);
        }
        footprint.bytes = footprint.bytes.min(cpu * FASTEST_ALLOCATION);
        footprint.span += seconds;
        if let [young, _] = footprint.young
            && footprint.span >= time_to_take
        {
            (footprint.young, footprint.span) = ([0.0, young], 0.0);
        }
    }
}

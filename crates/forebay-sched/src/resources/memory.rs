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
    /// How long a request may run before it takes them, and how many have yet to.
    delay: f64,
    young: f64,
    /// Over about the time that one request takes: the workers' growth, and the requests started.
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
        (footprint.young, footprint.starts) = (footprint.young + 1.0, footprint.starts + 1.0);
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
            owed += route.footprint.bytes * route.footprint.young;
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
        let kept = if count > 0.0 { 1.0 - seconds.min(window) / wall.max(LATELY) } else { 0.0 };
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
        let time_to_take = 2.0 * footprint.delay.min(wall) + window;
        // Some growth is hidden by what others free in the same window.
        if is_held && 2.0 * seen < footprint.bytes {
            blend(&mut footprint.bytes, 2.0 * seen, seconds / time_to_take);
        }
        footprint.bytes = footprint.bytes.min(cpu * FASTEST_ALLOCATION);
        footprint.young = (footprint.young * (1.0 - seconds / time_to_take)).clamp(0.0, count);
    }
}

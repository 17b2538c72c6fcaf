//! The memory that requests hold while they run.
//!
//! When a worker grows, each route that has requests running in it may be the cause, and is taken to
//! need that growth for each request that it has started lately. That errs on the high side, so it
//! is charged only for a rise in the route's number of requests, and only until those have had time
//! to take their memory. From then on the workers' sizes speak for them.

use std::time::Instant;

use rustc_hash::FxHashSet;

use super::Hold;
use crate::constants::*;
use crate::route::{Route, Routes};
use crate::{RouteId, after, blend, seconds_between};

/// What each request of one route holds.
#[derive(Default)]
pub(crate) struct Footprint {
    pub(crate) bytes: f64,
    /// How long a request may run before it takes them.
    delay: f64,
    /// The change in its number of requests, in the present span and in the one before.
    rise: (f64, f64),
    /// Over the time that a few requests take: the workers' growth, and the requests started.
    growth: f64,
    starts: f64,
    /// In this window.
    new_growth: f64,
    /// At the end of the last one.
    is_largest: bool,
    running: usize,
}

impl Footprint {
    /// Negative if fewer are running than were.
    #[inline]
    fn owed(&self) -> f64 {
        self.bytes * (self.rise.0 + self.rise.1)
    }

    /// One that was counted never ran.
    pub(crate) fn handle_false_start(&mut self) {
        self.starts = (self.starts - 1.0).max(0.0);
    }

    /// What it was blamed for before its CPU was known is to be learnt again.
    pub(crate) fn handle_first_cost(&mut self, cpu: f64) {
        if 2.0 * cpu < LONG_CPU {
            (self.bytes, self.growth, self.delay) = (0.0, 0.0, 0.0);
        }
    }

    fn time_to_take(&self) -> f64 {
        RISE * self.delay + WINDOW.as_secs_f64()
    }
}

/// In bytes.
#[derive(Default)]
pub(crate) struct RequestMemory {
    /// What the running requests are seen to hold, and may yet take.
    pub(crate) held: f64,
    owed: f64,
    /// What they would hold if each had its route's bytes.
    most: f64,
    /// The most that they held in the present span and in the one before. A span is long enough
    /// for any request to take its memory.
    peak: (f64, f64),
    span_seconds: f64,
    /// What they may hold: the route that has most, and others. `None` if there is no reading.
    budget: Option<(f64, f64)>,
    /// Of the workers' sizes in this window.
    change: f64,
}

impl RequestMemory {
    #[inline]
    pub(crate) fn admits(&self, Route { footprint, in_flight, .. }: &Route) -> bool {
        let Some((planned, at_most)) = self.budget.filter(|_| footprint.bytes > 0.0) else {
            return true;
        };
        let expected = self.peak.0.max(self.peak.1) + self.owed + footprint.owed().min(0.0);
        let needed = expected.min(self.most) + footprint.bytes;
        // The largest makes way, and the others may at least stay as they are.
        (needed <= if footprint.is_largest { planned } else { at_most }
            || (!footprint.is_largest && *in_flight < footprint.running))
            // They may all come to hold it at once.
            && footprint.bytes * (in_flight + 1) as f64 <= at_most
    }

    /// How much more than now the requests that are running may be about to hold.
    pub(crate) fn promised(&self) -> f64 {
        ((self.peak.0.max(self.peak.1) + self.owed).min(self.most) - self.held).max(0.0)
    }

    /// `count` is 1 for a request that starts, and -1 for one that ends.
    #[inline]
    pub(crate) fn charge(&mut self, footprint: &mut Footprint, count: f64) {
        let before = footprint.owed().max(0.0);
        self.most += footprint.bytes * count;
        footprint.rise.0 += count;
        footprint.starts += count.max(0.0);
        self.owed += footprint.owed().max(0.0) - before;
    }

    /// Of one worker's size, while these routes had requests running in it.
    pub(crate) fn handle_change(
        &mut self,
        bytes: f64,
        running: &FxHashSet<RouteId>,
        routes: &mut Routes,
    ) {
        self.change += bytes;
        let cpu = |route: &Route| route.profile.means().map_or(f64::INFINITY, |(cpu, _)| cpu);
        let most = running.iter().filter_map(|id| routes.get(*id)).map(cpu).fold(0.0, f64::max);
        for id in running {
            // Taking memory takes CPU, so one that uses very little is cleared by one that uses more.
            if let Some(route) =
                routes.get_mut(*id).filter(|it| 2.0 * cpu(it) >= most.min(LONG_CPU))
            {
                route.footprint.new_growth += bytes.max(0.0);
            }
        }
    }

    /// Returns how much the workers have changed, and the part of that which no request holds.
    pub(crate) fn handle_window(
        &mut self,
        now: Instant,
        seconds: f64,
        limit_and_used: Option<(u64, u64)>,
        routes: &mut Routes,
    ) -> (f64, f64) {
        let change = std::mem::take(&mut self.change);
        routes.iter_mut().for_each(|route| self.learn(route, now, seconds));
        let total = |route: &Route| route.footprint.bytes * route.in_flight as f64;
        // What has outlasted its request is the worker's own.
        let before = self.held;
        self.most = routes.iter().map(total).sum();
        self.held = (before + change).min(self.most).max(0.0);
        self.peak.0 = self.peak.0.max(self.held);

        let running = routes.iter().filter(|route| total(route) > 0.0);
        let span = running.map(|route| route.footprint.time_to_take()).fold(0.0, f64::max);
        self.span_seconds += seconds;
        let is_over = self.span_seconds >= span;
        if is_over {
            (self.peak, self.span_seconds) = ((self.held, self.peak.0), 0.0);
        }
        let largest = routes.iter().map(total).fold(0.0, f64::max);
        for route in routes.iter_mut() {
            route.footprint.is_largest = total(route) >= largest;
            route.footprint.running = route.in_flight;
            if is_over {
                route.footprint.rise = (0.0, route.footprint.rise.0);
            }
        }
        self.owed = routes.iter().map(|route| route.footprint.owed().max(0.0)).sum();
        self.budget = limit_and_used.map(|(limit, used)| {
            let (limit, resting) = (limit as f64, used as f64 + change - self.held);
            let below = |share: f64| (share * limit - resting).max((limit - resting) * share / 2.0);
            (below(PLANNED_SHARE), below(PLANNED_BRIEFLY))
        });
        (change, change + before - self.held)
    }

    fn learn(&self, route: &mut Route, now: Instant, seconds: f64) {
        // One that never ends must not be taken to hold all that others leak.
        let (cpu, wall) = route.profile.means().unwrap_or((f64::INFINITY, SETTLING.as_secs_f64()));
        let (is_running, is_held) = (route.in_flight > 0, route.is_held_by(Hold::Memory));
        let footprint = &mut route.footprint;
        let growth = std::mem::take(&mut footprint.new_growth);
        let fading = seconds.min(WINDOW.as_secs_f64()) / (4.0 * wall).max(LATELY);
        let kept = if is_running { 1.0 - fading } else { 0.0 };
        (footprint.growth, footprint.starts) =
            (kept * (footprint.growth + growth), kept * footprint.starts);
        let seen = (footprint.growth / footprint.starts.max(1.0)).min(cpu * FASTEST_ALLOCATION);
        if growth > 0.0 && footprint.growth > NOTABLE_GROWTH && seen > footprint.bytes {
            let age = seconds_between(route.busy_since, now);
            (footprint.bytes, footprint.delay) = (seen, footprint.delay.max(age));
            // The younger requests have yet to take theirs, so this may be far too little.
            let needed = LEAST_LIMIT as f64 * seen * route.requests as f64;
            if self.budget.is_some_and(|(planned, _)| planned < needed) {
                route.slow_start.pause_until(after(now, age));
            }
        }
        // Some growth is hidden by what others free in the same window.
        let grown = footprint.starts - (footprint.rise.0 + footprint.rise.1).max(0.0);
        let (at_most, weight) =
            (RISE * footprint.growth / grown, seconds / footprint.time_to_take());
        let is_in_vain = self.budget.is_some_and(|(planned, _)| 2.0 * self.peak.1 < planned);
        if is_held && is_in_vain && grown > 0.0 && at_most < footprint.bytes {
            blend(&mut footprint.bytes, at_most, weight);
        }
        footprint.bytes = footprint.bytes.min(cpu * FASTEST_ALLOCATION);
        footprint.delay = footprint.delay.min(wall);
    }
}

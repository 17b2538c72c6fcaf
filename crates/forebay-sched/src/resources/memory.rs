//! The memory that requests hold while they run.
//!
//! When the workers grow, each route that has requests running may be the cause, and is taken to
//! need that much. That errs on the high side, and costs nothing until memory is full. A route that
//! is then held back is watched, and soon cleared if its requests turn out to hold less.

use std::time::Instant;

use crate::constants::*;
use crate::route::Routes;
use crate::{Memory, after, seconds_between};

/// What each request of one route holds.
#[derive(Default)]
pub(crate) struct Footprint {
    pub(crate) bytes: f64,
    /// How long a request may run before it takes them.
    delay: f64,
    /// While the route is held back: since when, and the most that each can have held since.
    watch: Option<(Instant, f64)>,
}

impl Footprint {
    fn watch(&mut self, now: Instant, each: f64) {
        let (since, most) = self.watch.get_or_insert((now, 0.0));
        *most = most.max(each);
        if seconds_between(*since, now) > 2.0 * self.delay {
            self.bytes = self.bytes.min(most.max(self.bytes / 2.0));
            self.watch = None;
        }
    }
}

/// All in bytes.
#[derive(Default)]
pub(crate) struct RequestMemory {
    /// What the running requests are expected to hold, and what they are seen to.
    reserved: f64,
    pub(crate) held: f64,
    /// In about the last second.
    growth: f64,
    /// What they may hold. `None` if there is no reading.
    budget: Option<f64>,
}

impl RequestMemory {
    #[inline]
    pub(crate) fn admits(&self, bytes: f64) -> bool {
        bytes == 0.0 || self.budget.is_none_or(|most| self.reserved.max(self.held) + bytes <= most)
    }

    /// Negative for a request that has ended.
    #[inline]
    pub(crate) fn reserve(&mut self, bytes: f64) {
        self.reserved += bytes;
    }

    /// `growth` is that of the workers in this window, which `memory` includes.
    pub(crate) fn handle_window(
        &mut self,
        now: Instant,
        seconds: f64,
        growth: f64,
        memory: Option<&Memory>,
        routes: &mut Routes,
    ) {
        let reserved = |routes: &Routes| -> f64 {
            routes.iter().map(|route| route.in_flight as f64 * route.footprint.bytes).sum()
        };
        self.reserved = reserved(routes);
        self.growth = (self.growth * (1.0 - seconds).max(0.0) + growth).max(0.0);
        // What came slowly, or has outlasted its request, is the worker's own.
        self.held = (self.held + growth).clamp(0.0, self.reserved + self.growth);
        self.budget = memory.map(|memory| {
            let (limit, resting) = (memory.limit as f64, memory.used as f64 - self.held);
            (PLANNED_SHARE * limit - resting).max((limit - resting) / 2.0)
        });

        let unexplained = self.held - self.reserved;
        for route in routes.iter_mut().filter(|route| route.in_flight > 0) {
            let (count, is_held) = (route.in_flight as f64, route.is_held_by(super::Hold::Memory));
            let footprint = &mut route.footprint;
            if unexplained > NOTABLE_GROWTH {
                let age = seconds_between(route.busy_since, now);
                let age = route.profile.means().map_or(age, |(_, wall)| age.min(wall));
                footprint.bytes += unexplained / count;
                (footprint.delay, footprint.watch) = (footprint.delay.max(age), None);
                // The younger requests have yet to take theirs, so this may be far too little.
                if !self.admits(LEAST_LIMIT as f64 * footprint.bytes * route.requests as f64) {
                    route.slow_start.pause_until(after(now, age));
                }
            } else if is_held {
                footprint.watch(now, footprint.bytes + unexplained / count);
            }
        }
        if unexplained > NOTABLE_GROWTH {
            self.growth = 0.0;
        }
        self.reserved = reserved(routes);
    }
}

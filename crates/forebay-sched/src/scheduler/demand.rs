//! Gathers what the saturation is worked out from.

use std::time::Instant;

use super::{Placement, Scheduler};
use crate::gate::BRIEF_OVERHEAD;
use crate::saturation::{Capacity, Limit, SMOOTHING_SECONDS, Span};
use crate::{Brake, seconds_between};

impl Scheduler {
    /// Call once the gates have had the window. `sampled` is as much of it as its end can speak for.
    pub(super) fn note_window(&mut self, seconds: f64, sampled: f64, front_cpu: f64) {
        let span = &mut self.gauge.present;
        span.seconds += seconds;
        span.front_cpu += front_cpu;
        for window in self.workers.iter().map(|worker| worker.gate.last_window) {
            span.ran += window.ran;
            span.waited += window.waited;
            span.blocked += window.blocked;
        }
        for id in &self.waiting {
            let Some(route) = self.routes.get_mut(*id) else { continue };
            route.traffic.queued += sampled;
            let is_held = route.limit.is_holding(route.in_flight)
                || (route.limit.is_shared() && self.shared_brake.is_holding());
            if is_held && !self.policy.is_pinned() {
                route.traffic.held += sampled;
            }
        }
    }

    pub(super) fn note_crowding(&mut self, now: Instant) {
        let in_workers = self.requests - self.queued;
        let is_crowded =
            self.trial.slots().is_some() || 2.0 * in_workers as f64 > self.capacity(now).slots.0;
        self.routes.iter_mut().for_each(|route| route.note_crowding(is_crowded));
    }

    /// `began` is when the second did.
    pub(super) fn weigh_demand<'a>(
        &mut self,
        began: Instant,
        now: Instant,
        placements: impl Iterator<Item = &'a Placement>,
    ) {
        let (capacity, slots) = (self.capacity(now), self.policy.slots());
        let (census, was_on_trial) =
            (self.take_census(began, now, placements), self.trial.slots().is_some());
        let blame = self.blame_downstream(census, &capacity);
        let blame_before = std::mem::replace(&mut self.blame, blame);
        let span = &mut self.gauge.present;
        let is_short_of_cpu = span.is_short_of_cpu(&capacity);
        let mut has_found_a_limit = false;
        for route in self.routes.iter_mut() {
            let is_blamed = blame.is_some_and(|blame| blame.holds_all || route.hangs());
            let traffic = std::mem::take(&mut route.traffic);
            let is_held = traffic.held > traffic.queued / 4.0;
            let brake = self.shared_brake.brake_of(route);
            let was_braked = brake.is_some()
                && route.braked_at.is_some_and(|at| seconds_between(at, now) < SMOOTHING_SECONDS);
            // More replicas would only press its downstream harder, so what waits is no demand.
            if (is_held || was_braked || is_blamed) && !is_short_of_cpu {
                if let Some((_, brake)) = brake.filter(|_| is_held) {
                    has_found_a_limit |= brake == Brake::Errors && !was_braked;
                    route.braked_at = Some(now);
                }
                span.held = span.held.max(traffic.queued);
                continue;
            }
            let (cpu, wall) = route.profile.means().unwrap_or_default();
            let unserved = traffic.arrived - traffic.started;
            span.unserved_cpu += unserved * (cpu + BRIEF_OVERHEAD);
            span.unserved_slots += unserved * (wall + BRIEF_OVERHEAD);
            let service = route.service(route.profile.expected_cpu(route.profile.class()), slots);
            span.offered += traffic.arrived * service;
            span.started += traffic.started * service;
            span.queued = span.queued.max(traffic.queued);
        }
        if let Some(blame) = blame {
            span.in_slots *= 1.0 - blame.share_of_slots;
            span.held = span.seconds;
            if blame_before.is_none_or(|before| blame.holds_all && !before.holds_all) {
                self.gauge.forget_time_in_slots(blame.share_of_slots);
                has_found_a_limit = true;
            }
        } else if was_on_trial {
            // What half of the slots served says nothing of the capacity.
            *span = Span::default();
            return;
        }
        if has_found_a_limit {
            self.gauge.forget_the_unserved();
        }
        self.gauge.end_second(&capacity);
    }

    fn capacity(&self, now: Instant) -> Capacity {
        let (workers, workers_limit) = self.pool.most_workers(&self.policy, &self.workers, now);
        let threads = self.policy.threads.map_or(usize::MAX, |threads| {
            (threads.max * workers).min(threads.total.unwrap_or(usize::MAX))
        });
        let slots = match self.policy.max_concurrency.map(|most| most + self.streams) {
            Some(most) if most <= threads => (most as f64, Limit::MaxConcurrency),
            _ if threads == usize::MAX => (f64::INFINITY, Limit::Threads),
            _ if workers_limit == Limit::Memory => (threads as f64, Limit::Memory),
            _ => (threads as f64, Limit::Threads),
        };
        Capacity { cores: self.pool.cores(), workers: (workers as f64, workers_limit), slots }
    }
}

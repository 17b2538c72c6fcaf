//! Gathers what was asked for and not served. The pool and the saturation both go by it.

use std::time::Instant;

use super::{Placement, Scheduler};
use crate::constants::*;
use crate::resources::Hold;
use crate::route::{Class, Route};
use crate::saturation::{Capacity, Limit};
use crate::seconds_between;

impl Scheduler {
    /// Call once the interpreters have had the window.
    pub(super) fn note_demand(&mut self, seconds: f64, front_cpu: f64) {
        let span = &mut self.gauge.present;
        (span.seconds, span.front_cpu) = (span.seconds + seconds, span.front_cpu + front_cpu);
        for spent in self.workers.iter().map(|worker| worker.interpreter.last_window) {
            span.ran += spent.ran;
            span.waited += spent.waited;
            span.blocked += spent.blocked;
        }
        crate::blend(&mut self.demand.front_cpu, front_cpu / seconds, seconds / LATELY);
        // An arrival ends an idle window, and its moment in the queue must not stand for all of it.
        let seconds = seconds.min(LATELY);
        for id in &self.waiting {
            let Some(route) = self.routes.get_mut(*id) else { continue };
            let (demand, count) = (&mut self.demand, route.queue.len());
            match route.hold {
                Hold::Interpreter | Hold::Thread => {
                    let cpu = route
                        .profile
                        .means()
                        .map_or(GUESSED_CPU * f64::from(route.seems_long), |(cpu, _)| cpu);
                    demand.waiting += count;
                    demand.waiting_cpu += count as f64 * cpu;
                }
                Hold::Memory => demand.lacks_memory = true,
                Hold::SlowStart if route.profile.means().is_none() => {
                    demand.unmeasured += route.in_flight
                }
                Hold::Downstream => demand.queues_in_app |= route.probe.confirmed().is_some(),
                _ => {}
            }
            match route.hold {
                Hold::Interpreter if route.seems_long || route.profile.class() != Class::Short => {}
                Hold::Interpreter | Hold::Thread | Hold::SlowStart => demand.for_threads += count,
                _ => {}
            }
            match route.hold {
                Hold::Database => route.traffic.held += seconds,
                Hold::Downstream if route.probe.confirmed().is_some() => {
                    route.traffic.held += seconds
                }
                // Nothing has been found to be full.
                Hold::Downstream | Hold::SlowStart | Hold::EarlierWrite | Hold::Cap => {}
                Hold::Memory => route.traffic.for_memory += seconds,
                _ => route.traffic.queued += seconds,
            }
        }
    }

    /// `began` is when the second did, and `placements` are those of all requests in workers.
    pub(super) fn weigh_demand<'a>(
        &mut self,
        began: Instant,
        now: Instant,
        placements: impl Iterator<Item = &'a Placement>,
    ) {
        self.count_running(began, now, placements);
        let (capacity, slots) = (self.capacity(now), self.policy.slots());
        let (span, long) = (&mut self.gauge.present, self.policy.queue_timeout.as_secs_f64() / 2.0);
        let in_workers = self.requests - self.queued - self.streams;
        let mut hung = 0;
        for route in self.routes.iter_mut() {
            let oldest = (route.requests > route.streams).then_some(route.traffic.oldest);
            route.silence.handle_second(span.seconds, route.profile.wall, long, oldest);
            hung += if route.silence.is_hung { route.traffic.waiting_in_app } else { 0 };
        }
        // Where hung requests hold most of the slots, every route's queue is their doing.
        let is_jammed = 2 * hung > in_workers && in_workers as f64 >= FULL * capacity.slots.0;
        let hangs = |route: &Route| {
            let is_notable = hung >= LEAST_LIMIT || route.queue.len() > 0 || is_jammed;
            route.silence.is_hung && route.traffic.waiting_in_app > 0 && is_notable
        };
        let is_short_of_cpu = span.is_short_of_cpu(&capacity);
        let mut worst = (0, None);
        for route in self.routes.iter_mut() {
            let (hangs, traffic) = (hangs(route), std::mem::take(&mut route.traffic));
            crate::blend(&mut route.sent_per_second, traffic.started / span.seconds, 0.2);
            // More replicas would only press its downstream harder, so what waits is no demand.
            if !is_short_of_cpu && (hangs || traffic.held > traffic.queued) {
                span.held = span.held.max(if hangs { span.seconds } else { traffic.held });
                span.in_slots -= traffic.in_slots.min(span.in_slots);
                worst = worst.max((route.requests + 1, Some(route.name.clone())));
            } else if !is_jammed {
                let (cpu, wall) = route.profile.means().unwrap_or_default();
                let unserved = traffic.arrived - traffic.started;
                span.unserved_cpu += unserved * (cpu + OVERHEAD);
                span.unserved_slots += unserved * (wall + OVERHEAD);
                let service = route.service(cpu, slots);
                span.offered += traffic.arrived * service;
                span.started += traffic.started * service;
                span.queued = span.queued.max(traffic.queued + traffic.for_memory);
                span.for_memory = span.for_memory.max(traffic.for_memory);
            }
        }
        self.gauge.end_second(&capacity, worst.1);
    }

    /// Adds their part of the second to the time in the app.
    fn count_running<'a>(
        &mut self,
        began: Instant,
        now: Instant,
        placements: impl Iterator<Item = &'a Placement>,
    ) {
        let busy = self.workers.iter().filter(|worker| worker.interpreter.busy() > FULL);
        let busy: Vec<_> = busy.map(|worker| worker.id).collect();
        for placement in placements {
            let is_counted = placement.is_stream || placement.charge.class != Class::Brief;
            let since = if is_counted { placement.sent_at.max(began) } else { now };
            self.gauge.present.in_slots += seconds_between(since, now);
            let route = self.routes.get_mut(placement.route).filter(|_| !placement.is_stream);
            if let Some(Route { traffic, .. }) = route {
                traffic.in_slots += seconds_between(since, now);
                if placement.own_since <= since {
                    traffic.oldest = traffic.oldest.max(seconds_between(placement.own_since, now));
                    traffic.waiting_in_app += usize::from(!busy.contains(&placement.link.worker));
                }
            }
        }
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
        let cores = self.pool.budget.cores;
        let width = self.serving().map(|it| it.interpreter.most_width().min(cores));
        let interpreters = workers as f64 * width.fold(1.0, f64::max);
        Capacity { cores, workers: (interpreters, workers_limit), slots }
    }
}

//! What becomes of a request once it has been sent.

use std::time::{Duration, Instant};

use super::{Action, Overload, Placement, Scheduler, find};
use crate::constants::*;
use crate::link::Link;
use crate::queue::Waiting;
use crate::route::{Class, Cost, Reply};
use crate::worker::Stall;
use crate::{DatabaseSet, LinkId, Outcome, Report, RequestId, RouteId, WorkerId, seconds_between};

impl Scheduler {
    /// The request that the link should start next.
    #[inline]
    pub fn oldest_unstarted(&self, link: LinkId) -> Option<RequestId> {
        Some(self.link(link)?.oldest_unstarted()?.id)
    }

    pub fn newest_unstarted(&self, link: LinkId) -> Option<RequestId> {
        Some(self.link(link)?.newest_unstarted()?.id)
    }

    pub fn has_started_any(&self, link: LinkId) -> bool {
        self.link(link).is_some_and(|link| link.last_started.is_some())
    }

    pub fn links(&self, worker: WorkerId) -> Vec<LinkId> {
        let indexes = self.worker(worker).into_iter().flat_map(|worker| worker.link_indexes());
        indexes.map(|index| LinkId { worker, index }).collect()
    }

    #[inline]
    fn link(&self, link: LinkId) -> Option<&Link> {
        self.worker(link.worker)?.link(link.index)
    }

    #[inline]
    pub fn handle_started(&mut self, placement: &Placement) {
        if let Some(worker) = find(&mut self.workers, placement.link.worker) {
            worker.progress(placement.link.index, |link| {
                link.running += usize::from(link.take_unstarted(placement.id()));
                link.last_started = Some(placement.id());
            });
        }
    }

    pub fn handle_revoked(&mut self, placement: &Placement) {
        let Placement { link, route, request, .. } = *placement;
        self.release(placement, None);
        if let Some(worker) = find(&mut self.workers, link.worker) {
            worker
                .update(link.index, |it| it.revoked += usize::from(it.take_unstarted(request.id)));
        }
        if let Some(waiting) = self.routes.get_mut(route) {
            waiting.traffic.started -= 1.0;
            waiting.footprint.handle_false_start();
            waiting.usage -= waiting.service(placement.charge.cpu, self.policy.slots());
            self.line_up(route);
        }
        self.enqueue(route, Waiting { moves: request.moves.saturating_add(1), ..request });
        // A later write may have started meanwhile.
        if request.target.is_some() && self.is_stale(route, request) {
            let action = self.shed(route, request.id, Overload::Overtaken);
            self.due.push_back(action);
        }
    }

    /// The request could not be sent, or its worker is going without having finished it.
    pub fn handle_dropped(&mut self, placement: &Placement) {
        self.release(placement, None);
        self.forget(placement.route);
        if let Some(worker) = find(&mut self.workers, placement.link.worker) {
            worker.update(placement.link.index, |link| _ = link.take_unstarted(placement.id()));
        }
    }

    pub fn handle_skipped(&mut self, link: LinkId) {
        if let Some(worker) = find(&mut self.workers, link.worker) {
            worker.progress(link.index, |link| link.revoked = link.revoked.saturating_sub(1));
        }
    }

    /// The request has become an event stream or a WebSocket. It keeps its thread, but no longer
    /// counts towards `max_concurrency`, its route's limits or its interpreter.
    pub fn handle_stream(&mut self, placement: &mut Placement, is_resumable: bool, now: Instant) {
        if placement.is_stream || placement.is_written_off {
            return;
        }
        let wall = seconds_between(placement.sent_at, now);
        // Its CPU so far is not known, and is seldom more than a brief request's.
        let cost = Cost { wall, cpu: wall.min(BRIEF_WALL), waited: 0.0, needs_thread: true };
        self.learn(placement.route, Outcome::Served, wall, Some(cost));
        self.release_resources(placement, Some(cost.cpu));
        (placement.is_stream, placement.is_resumable) = (true, is_resumable);
        self.streams += 1;
        self.routes.get_mut(placement.route).into_iter().for_each(|route| route.streams += 1);
        if let Some(worker) = find(&mut self.workers, placement.link.worker) {
            worker.streams += 1;
            worker.resumable_streams += usize::from(is_resumable);
        }
    }

    /// One of the route's requests has asked for a connection to each of these.
    pub fn handle_database_user(&mut self, route: RouteId, databases: DatabaseSet) {
        self.routes.get_mut(route).into_iter().for_each(|route| route.databases |= databases);
    }

    #[inline]
    pub fn handle_finished(&mut self, placement: &Placement, report: Report, now: Instant) {
        let (wall, mut cpu) = (report.wall.as_secs_f64(), placement.charge.cpu);
        let is_brief = placement.charge.class == Class::Brief;
        let in_slot = match is_brief && !placement.is_stream {
            // It shared its thread with those that were sent ahead of it.
            true => wall + OVERHEAD,
            // Each second before this one has counted its own part.
            false => seconds_between(placement.sent_at.max(self.second_at), now),
        };
        self.gauge.present.in_slots += in_slot;
        self.demand.finished += 1;
        if !placement.is_stream {
            let cost = report.cpu.and_then(|_| self.cost(placement, report));
            cpu = cost.map_or(cpu, |cost| cost.cpu);
            self.learn(placement.route, report.outcome, wall, cost);
            if !is_brief {
                self.tell_probe(placement, report.outcome, in_slot, now);
            }
        }
        self.release(placement, Some(cpu));
        self.forget(placement.route);
        if let Some(worker) = find(&mut self.workers, placement.link.worker) {
            worker.progress(placement.link.index, |link| {
                link.running = link.running.saturating_sub(1)
            });
            if self.routes.get(placement.route).is_some_and(|it| it.databases != 0) {
                worker.handle_connected(placement.link.index);
            }
            self.starts.is_stale |= worker.life.handle_request(now);
        }
    }

    fn cost(&mut self, placement: &Placement, report: Report) -> Option<Cost> {
        let interpreter = &mut find(&mut self.workers, placement.link.worker)?.interpreter;
        // To others on a loop or a gevent hub, a call that blocks is no different from a computation.
        let blocked = interpreter.handle_blocking(report.blocked.as_secs_f64());
        let (wall, cpu) = (report.wall.as_secs_f64(), report.cpu?.as_secs_f64() + blocked);
        let waited = (wall - cpu).max(0.0) * (1.0 - interpreter.busy());
        let needs_thread = self.policy.threads.is_some() && wall > 2.0 * cpu + OVERHEAD;
        Some(Cost { wall, cpu, waited, needs_thread })
    }

    #[inline]
    fn learn(&mut self, route: RouteId, outcome: Outcome, wall: f64, cost: Option<Cost>) {
        if outcome == Outcome::Served {
            self.routes.handle_served(route);
        }
        self.routes
            .get_mut(route)
            .into_iter()
            .for_each(|it| it.handle_outcome(outcome, wall, cost));
    }

    /// A failure measures nothing, and a wait for a client, the GIL or a connection has a known cause.
    fn tell_probe(&mut self, placement: &Placement, outcome: Outcome, in_slot: f64, now: Instant) {
        // As the front saw it, since that is the time for which it counted against the limit.
        let wall = seconds_between(placement.sent_at, now);
        let is_explained = seconds_between(placement.sent_at, placement.own_since) > NOISE * wall
            || self.worker(placement.link.worker).is_none_or(|it| it.interpreter.busy() >= FULL)
            || self.databases.may_explain(placement.databases, wall, now);
        let Some(route) = self.routes.get_mut(placement.route) else { return };
        route.traffic.in_slots += in_slot;
        if outcome == Outcome::Served && !self.policy.is_pinned() {
            let (concurrency, is_good) = (placement.concurrency as usize, !placement.is_abandoned);
            route.probe.handle_reply(
                Reply { concurrency, wall, is_good },
                is_explained,
                route.in_flight,
                now,
            );
        }
    }

    /// Undoes a request's placement, except for its place on its link. `cpu` is what it took.
    #[inline]
    fn release(&mut self, placement: &Placement, cpu: Option<f64>) -> Option<()> {
        let route = self.routes.get_mut(placement.route)?;
        if let Some(count) = route.cap.and_then(|cap| self.capped.get_mut(&cap.route)) {
            *count = count.saturating_sub(1);
        }
        if !placement.is_stream {
            return self.release_resources(placement, cpu);
        }
        let worker = find(&mut self.workers, placement.link.worker)?;
        (route.streams, worker.streams) = (route.streams - 1, worker.streams - 1);
        worker.resumable_streams -= usize::from(placement.is_resumable);
        self.streams -= 1;
        Some(())
    }

    #[inline]
    fn release_resources(&mut self, placement: &Placement, cpu: Option<f64>) -> Option<()> {
        let worker = find(&mut self.workers, placement.link.worker)?;
        let route = self.routes.get_mut(placement.route)?;
        worker.written_off -= usize::from(placement.is_written_off);
        worker.interpreter.refund(placement.charge, cpu, placement.sent_at);
        if placement.charge.class != Class::Brief {
            route.in_flight -= 1;
            self.memory.charge(&mut route.footprint, -1.0);
            self.databases.charge(placement.databases, -1);
        }
        route.overstayers -= usize::from(placement.is_overstaying);
        Some(())
    }

    /// Tell the scheduler of every start and finish so far before calling this.
    pub fn handle_tick(&mut self, now: Instant) {
        let is_moving =
            |worker: &crate::worker::Worker| !worker.is_stuck() && !worker.is_draining();
        let moving = self.workers.iter().filter(|worker| is_moving(worker)).count();
        self.wants_ticks = false;
        for worker in &mut self.workers {
            let (id, is_another_moving) = (worker.id, moving > usize::from(is_moving(worker)));
            self.wants_ticks |= worker.watch(now, is_another_moving, |stall| match stall {
                Stall::Revoke(index) => {
                    self.due.push_back(Action::Revoke(LinkId { worker: id, index }))
                }
                Stall::Overstay(request) => self.due.push_back(Action::Overstay(request)),
            });
        }
    }

    pub fn handle_overstay(&mut self, placement: &mut Placement) {
        if let Some(route) = self.routes.get_mut(placement.route)
            && !placement.is_stream
            && !std::mem::replace(&mut placement.is_overstaying, true)
        {
            route.overstayers += 1;
        }
    }

    /// If the worker is picking up nothing, a number that stays the same for as long as that lasts.
    pub fn stall(&self, id: WorkerId) -> Option<u64> {
        let worker = self.worker(id)?;
        worker.is_stuck().then_some(worker.stalls)
    }

    /// Whether each thread that the worker may have is held by a request that was written off.
    pub fn is_out_of_threads_for_good(&self, id: WorkerId) -> bool {
        self.written_off(id) >= self.policy.slots()
    }

    /// Or greenlets, and not an event loop.
    pub fn has_threads(&self) -> bool {
        self.policy.threads.is_some()
    }

    /// Queued or in a worker, other than open streams.
    pub fn requests(&self) -> usize {
        self.requests - self.streams
    }

    pub fn has_one_core(&self) -> bool {
        self.pool.budget.cores <= 1.0
    }

    /// For how long the front may sleep through arrivals: they would only be queued, and it would
    /// take a core from a worker to do so.
    pub fn nap(&self) -> Option<Duration> {
        let ran: f64 = self.workers.iter().map(|worker| worker.interpreter.lately.ran).sum();
        let spare_cores = self.pool.budget.cores - ran - self.demand.front_cpu;
        Some(self.tick_period()).filter(|period| *period > TICK && spare_cores < 1.0 - FULL)
    }

    pub fn wants_ticks(&self) -> bool {
        self.wants_ticks
    }

    /// How soon to call [`Self::handle_tick`] again, while it [`Self::wants_ticks`].
    pub fn tick_period(&self) -> Duration {
        // A tick on a worker's core empties its caches, which costs a Flask app a few percent.
        let is_saturated = self.workers.iter().all(|worker| worker.is_supplied_for(2 * TICK));
        if is_saturated { 2 * TICK } else { TICK }
    }
}

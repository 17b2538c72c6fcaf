//! What becomes of a request once it has been sent.

use std::time::{Duration, Instant};

use super::{Action, Placement, Scheduler, TICK, find};
use crate::gate::BRIEF_OVERHEAD;
use crate::link::Link;
use crate::queue::Waiting;
use crate::route::{Class, Cost, Ending};
use crate::worker::Stall;
use crate::{LinkId, Outcome, Report, RequestId, WorkerId, seconds_between};

/// A tick on a worker's core empties its caches, which costs a Flask app a few percent.
const SATURATED_TICK: Duration = Duration::from_millis(2);
/// What a stream is taken to have cost by the time of its head, when there is no measurement yet.
const STREAM_CPU: f64 = 0.001;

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
        self.release(placement, false);
        if let Some(worker) = find(&mut self.workers, link.worker) {
            worker
                .update(link.index, |it| it.revoked += usize::from(it.take_unstarted(request.id)));
        }
        self.routes.get_mut(route).into_iter().for_each(|route| route.traffic.started -= 1.0);
        self.enqueue(route, Waiting { moves: request.moves.saturating_add(1), ..request });
    }

    /// The request could not be sent, or its worker is going without having finished it.
    pub fn handle_dropped(&mut self, placement: &Placement) {
        self.release(placement, false);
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
    /// counts towards `max_concurrency`, its route's limit or the gate.
    pub fn handle_stream(&mut self, placement: &mut Placement, is_resumable: bool, now: Instant) {
        if placement.is_stream || placement.is_written_off {
            return;
        }
        let wall = seconds_between(placement.sent_at, now);
        let cost = Cost { wall, cpu: wall.min(STREAM_CPU), has_waited: true };
        self.learn(placement, Outcome::Served, wall, Some(cost), now);
        self.release(placement, true);
        (placement.is_stream, placement.is_resumable) = (true, is_resumable);
        self.streams += 1;
        self.routes.get_mut(placement.route).into_iter().for_each(|route| route.streams += 1);
        if let Some(worker) = find(&mut self.workers, placement.link.worker) {
            worker.streams += 1;
            worker.resumable_streams += usize::from(is_resumable);
        }
    }

    #[inline]
    pub fn handle_finished(&mut self, placement: &Placement, report: Report, now: Instant) {
        self.gauge.present.in_slots += match placement.charge.class {
            // It shared its thread with those that were sent ahead of it.
            Class::Brief if !placement.is_stream => report.wall.as_secs_f64() + BRIEF_OVERHEAD,
            // Each second before this one has counted its own part.
            _ => seconds_between(placement.sent_at.max(self.second_at), now),
        };
        if !placement.is_stream {
            let wall = report.wall.as_secs_f64();
            let cost = report.cpu.and_then(|_| self.cost(placement, report, now));
            self.learn(placement, report.outcome, wall, cost, now);
        }
        self.release(placement, true);
        self.forget(placement.route);
        if let Some(worker) = find(&mut self.workers, placement.link.worker) {
            worker.progress(placement.link.index, |link| {
                link.running = link.running.saturating_sub(1)
            });
            self.starts.is_stale |= worker.life.handle_request(now);
        }
    }

    fn cost(&mut self, placement: &Placement, report: Report, now: Instant) -> Option<Cost> {
        let (wall, cpu) = (report.wall.as_secs_f64(), report.cpu?.as_secs_f64());
        let worker = find(&mut self.workers, placement.link.worker)?;
        // To others on a loop or a gevent hub, a call that blocks is no different from a computation.
        let blocked = worker.gate.handle_blocking(report.blocked.as_secs_f64());
        if self.policy.threads.is_some() {
            let cpu = cpu + blocked;
            return Some(Cost { wall, cpu, has_waited: wall > 2.0 * cpu + 20e-6 });
        }
        let ending = Ending {
            route: placement.route,
            opening: placement.opening,
            sent_at: placement.sent_at,
            wall,
            own_cpu: cpu,
            stray_cpu: report.stray_cpu.as_secs_f64(),
            has_hog: worker.gate.may_be_hogged(),
        };
        Some(Cost { wall, cpu: worker.shares.attribute(ending, now) + blocked, has_waited: false })
    }

    #[inline]
    fn learn(
        &mut self,
        placement: &Placement,
        outcome: Outcome,
        wall: f64,
        cost: Option<Cost>,
        now: Instant,
    ) {
        if outcome == Outcome::Served {
            self.routes.handle_served(placement.route);
        }
        let Some(route) = self.routes.get_mut(placement.route) else { return };
        route.handle_outcome(outcome, cost);
        if placement.charge.class != Class::Brief {
            // As the front saw it, since that is the time for which it counted against the limit.
            let wall = seconds_between(placement.sent_at, now);
            route.limit.handle_finish(outcome, wall, placement.company, now);
            if route.limit.is_shared() {
                self.shared_brake.handle_finish(outcome, wall);
            }
        } else if cost.is_none() {
            route.profile.handle_untimed(wall);
        }
    }

    /// Undoes a request's placement, except for its place on its link.
    #[inline]
    fn release(&mut self, placement: &Placement, has_run: bool) -> Option<()> {
        let worker = find(&mut self.workers, placement.link.worker)?;
        let route = self.routes.get_mut(placement.route)?;
        if placement.is_stream {
            route.streams -= 1;
            worker.streams -= 1;
            worker.resumable_streams -= usize::from(placement.is_resumable);
            self.streams -= 1;
            return Some(());
        }
        worker.written_off -= usize::from(placement.is_written_off);
        worker.gate.refund(placement.charge, has_run);
        if self.policy.threads.is_none() {
            worker.shares.leave(placement.route, placement.charge, has_run);
        }
        if placement.charge.class != Class::Brief {
            route.in_flight -= 1;
            if route.limit.is_shared() {
                self.shared_brake.handle_leave();
            }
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

    pub fn wants_ticks(&self) -> bool {
        self.wants_ticks
    }

    /// How soon to call [`Self::handle_tick`] again, while it [`Self::wants_ticks`].
    pub fn tick_period(&self) -> Duration {
        let is_saturated = self.workers.iter().all(|worker| worker.is_supplied_for(SATURATED_TICK));
        if is_saturated { SATURATED_TICK } else { TICK }
    }
}

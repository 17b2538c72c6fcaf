//! What becomes of a request once it has been sent.

use std::time::{Duration, Instant};

use super::{Action, Placement, Scheduler, TICK, find};
use crate::gate::BRIEF_OVERHEAD;
use crate::queue::Waiting;
use crate::route::{Class, Cost, Ending};
use crate::worker::Stall;
use crate::{LinkId, Outcome, Report, RequestId, WorkerId, seconds_between};

/// A tick on a worker's core empties its caches, which costs a Flask app a few percent.
const SATURATED_TICK: Duration = Duration::from_millis(2);
/// What a stream is taken to have cost by the time of its head, when there is no measurement yet.
const STREAM_CPU: f64 = 0.001;

impl Scheduler {
    #[inline]
    pub fn handle_started(&mut self, link: LinkId, id: RequestId) {
        if let Some(worker) = find(&mut self.workers, link.worker) {
            worker.progress(link.index, |link| {
                link.running += usize::from(link.take_unstarted(id));
                link.last_started = Some(id);
            });
        }
    }

    pub fn handle_revoked(&mut self, link: LinkId, id: RequestId) {
        if self.release(id, false).is_none() {
            return;
        }
        if let Some(worker) = find(&mut self.workers, link.worker) {
            worker.update(link.index, |link| link.revoked += usize::from(link.take_unstarted(id)));
        }
        let Some(request) = self.requests.get_mut(&id) else { return };
        request.moves = request.moves.saturating_add(1);
        let waiting = Waiting { id, arrived: request.arrived, may_go_ahead: request.may_go_ahead };
        let (route, bytes) = (request.route, request.bytes);
        self.routes.get_mut(route).into_iter().for_each(|route| route.traffic.started -= 1.0);
        self.enqueue(route, waiting, bytes);
    }

    pub fn handle_skipped(&mut self, link: LinkId) {
        if let Some(worker) = find(&mut self.workers, link.worker) {
            worker.progress(link.index, |link| link.revoked = link.revoked.saturating_sub(1));
        }
    }

    /// The request has become an event stream or a WebSocket. It keeps its thread, but no longer
    /// counts towards `max_concurrency`, its route's limit or the gate.
    pub fn handle_stream(&mut self, id: RequestId, is_resumable: bool, now: Instant) {
        let Some(placement) = self.placement(id).filter(|it| !it.is_stream && !it.is_written_off)
        else {
            return;
        };
        let wall = seconds_between(placement.sent_at, now);
        self.learn(
            id,
            Outcome::Served,
            wall,
            Some(Cost { wall, cpu: wall.min(STREAM_CPU), has_waited: true }),
            now,
        );
        self.release(id, true);
        if let Some(request) = self.requests.get_mut(&id)
            && let Some(route) = self.routes.get_mut(request.route)
        {
            route.streams += 1;
            request.placement = Some(Placement { is_stream: true, is_resumable, ..placement });
            self.streams += 1;
        }
        if let Some(worker) = find(&mut self.workers, placement.link.worker) {
            worker.streams += 1;
            worker.resumable_streams += usize::from(is_resumable);
        }
    }

    #[inline]
    pub fn handle_finished(&mut self, id: RequestId, report: Report, now: Instant) {
        let Some(placement) = self.placement(id) else { return };
        self.gauge.present.in_slots += match placement.charge.class {
            // It shared its thread with those that were sent ahead of it.
            Class::Brief if !placement.is_stream => report.wall.as_secs_f64() + BRIEF_OVERHEAD,
            // Each second before this one has counted its own part.
            _ => seconds_between(placement.sent_at.max(self.second_at), now),
        };
        if !placement.is_stream {
            let wall = report.wall.as_secs_f64();
            let cost = report.cpu.and_then(|_| self.cost(id, placement, report, now));
            self.learn(id, report.outcome, wall, cost, now);
        }
        self.release(id, true);
        self.forget(id);
        if let Some(worker) = find(&mut self.workers, placement.link.worker) {
            worker.progress(placement.link.index, |link| {
                link.running = link.running.saturating_sub(1)
            });
        }
    }

    #[inline]
    fn placement(&self, id: RequestId) -> Option<Placement> {
        self.requests.get(&id)?.placement
    }

    fn cost(
        &mut self,
        id: RequestId,
        placement: Placement,
        report: Report,
        now: Instant,
    ) -> Option<Cost> {
        let (wall, cpu) = (report.wall.as_secs_f64(), report.cpu?.as_secs_f64());
        let worker = find(&mut self.workers, placement.link.worker)?;
        // To others on a loop or a gevent hub, a call that blocks is no different from a computation.
        let blocked = worker.gate.handle_blocking(report.blocked.as_secs_f64());
        if self.policy.threads.is_some() {
            let cpu = cpu + blocked;
            return Some(Cost { wall, cpu, has_waited: wall > 2.0 * cpu + 20e-6 });
        }
        let ending = Ending {
            route: self.requests.get(&id)?.route,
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
        id: RequestId,
        outcome: Outcome,
        wall: f64,
        cost: Option<Cost>,
        now: Instant,
    ) {
        let Some(request) = self.requests.get(&id) else { return };
        let (Some(route), Some(placement)) =
            (self.routes.get_mut(request.route), &request.placement)
        else {
            return;
        };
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
    pub(super) fn release(&mut self, id: RequestId, has_run: bool) -> Option<()> {
        let request = self.requests.get_mut(&id)?;
        let placement = request.placement.take()?;
        let worker = find(&mut self.workers, placement.link.worker)?;
        let route = self.routes.get_mut(request.route)?;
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
            worker.shares.leave(request.route, placement.charge, has_run);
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
                Stall::Overstay(request) => {
                    if let Some(request) = self.requests.get_mut(&request)
                        && let Some(placement) = &mut request.placement
                        && let Some(route) = self.routes.get_mut(request.route)
                        && !placement.is_stream
                        && !std::mem::replace(&mut placement.is_overstaying, true)
                    {
                        route.overstayers += 1;
                    }
                }
            });
        }
    }

    /// If the worker is picking up nothing, a number that stays the same for as long as that lasts.
    pub fn stall(&self, id: WorkerId) -> Option<u64> {
        let worker = self.workers.iter().find(|worker| worker.id == id)?;
        worker.is_stuck().then_some(worker.stalls)
    }

    /// Whether each thread that the worker may have is held by a request that was written off.
    pub fn is_out_of_threads_for_good(&self, id: WorkerId) -> bool {
        let worker = self.workers.iter().find(|worker| worker.id == id);
        worker.is_some_and(|worker| worker.written_off >= self.policy.slots())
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

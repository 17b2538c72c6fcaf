//! Requests joining and leaving the queues.

use std::hash::BuildHasher;
use std::time::Instant;

use rustc_hash::FxBuildHasher;

use super::{Action, Arrival, Overload, Placement, Scheduler};
use crate::constants::*;
use crate::journal::count_of;
use crate::queue::Waiting;
use crate::{RequestId, RouteId, seconds_between};

impl Scheduler {
    #[inline]
    pub fn handle_arrival(&mut self, arrival: Arrival<'_>, now: Instant) -> RouteId {
        let Arrival { id, label, client, is_write, cap, bytes, may_go_ahead } = arrival;
        let route = self.routes.find(label, cap.map_or(0, |cap| cap.route + 1), now);
        if let Some(route) = self.routes.get_mut(route) {
            route.cap = cap;
            route.requests += 1;
            route.traffic.arrived += 1.0;
        }
        self.active_at = now;
        self.requests += 1;
        let path = || label.split_once(' ').map(|(_, path)| path);
        let target = is_write.then(|| FxBuildHasher.hash_one((client, path())));
        let bytes = bytes.try_into().unwrap_or(u32::MAX);
        self.enqueue(
            route,
            Waiting { id, arrived: now, client, target, bytes, may_go_ahead, moves: 0 },
        );
        while self.is_queue_overfull() && self.shed_for_room().is_some() {}
        route
    }

    /// Forgets a request that is in the queue.
    pub fn handle_departure(&mut self, route: RouteId, id: RequestId) {
        if let Some(request) = self.dequeue(route, id) {
            self.forget(route);
            self.note_departure(route, request);
        }
    }

    /// The same, when the server is the cause. That says nothing of how long clients will wait.
    pub fn handle_cut_off(&mut self, route: RouteId, id: RequestId) {
        if self.dequeue(route, id).is_some() {
            self.forget(route);
        }
    }

    /// The client of a running request has left before its reply. It still ends as any other does.
    pub fn handle_abandoned(&mut self, placement: &mut Placement, now: Instant) {
        placement.is_abandoned = true;
        // Unless it spent a good part of its time in the queue, the order is not to blame.
        let arrived = placement.request.arrived;
        if 4 * placement.sent_at.duration_since(arrived) >= now.duration_since(arrived) {
            self.note_departure(placement.route, placement.request);
        }
    }

    #[inline]
    pub(super) fn enqueue(&mut self, id: RouteId, waiting: Waiting) {
        let Some(route) = self.routes.get_mut(id) else { return };
        route.queue.insert(waiting);
        self.queued += 1;
        self.queued_bytes += waiting.bytes as usize;
        self.writes.extend(waiting.target.map(|target| ((target, waiting.id), id)));
        if route.queue.len() == 1 {
            route.usage = route.usage.max(self.usage_floor);
            self.line_up(id);
        }
    }

    #[inline]
    pub(super) fn dequeue(&mut self, route: RouteId, id: RequestId) -> Option<Waiting> {
        let queue = &mut self.routes.get_mut(route)?.queue;
        let request @ Waiting { bytes, target, .. } = queue.remove(id)?;
        target.and_then(|target| self.writes.remove(&(target, id)));
        self.queued_bytes -= bytes as usize;
        self.queued -= 1;
        if queue.len() == 0 {
            self.waiting.retain(|other| *other != route);
        }
        Some(request)
    }

    /// Puts a route that has a queue in its place by usage.
    #[inline]
    pub(super) fn line_up(&mut self, id: RouteId) {
        self.waiting.retain(|other| *other != id);
        let usage = |id| self.routes.get(id).map_or(0.0, |route| route.usage);
        let place = self.waiting.partition_point(|other| usage(*other) <= usage(id));
        self.waiting.insert(place, id);
    }

    /// For a request that is neither queued nor placed any more.
    #[inline]
    pub(super) fn forget(&mut self, route: RouteId) {
        self.requests -= 1;
        self.routes.get_mut(route).into_iter().for_each(|route| route.requests -= 1);
    }

    pub(super) fn shed(&mut self, route: RouteId, id: RequestId, cause: Overload) -> Action {
        let reason = match cause {
            Overload::Deadline => Some("requests are waiting past --queue-timeout"),
            Overload::QueueFull => Some("the queue is full"),
            // That follows from the order, and so must not keep it.
            Overload::Overtaken => None,
        };
        if let Some((request, reason)) = self.dequeue(route, id).zip(reason) {
            self.note_wait_in_vain(route, request, reason);
        }
        self.forget(route);
        Action::Shed(id, cause)
    }

    /// The oldest queued write from the same client to the same path, if that is another.
    #[inline]
    pub(super) fn earlier_write(&self, request: Waiting) -> Option<(Waiting, RouteId)> {
        let target = request.target?;
        let ((_, id), route) = self.writes.range((target, 0)..(target, request.id)).next()?;
        Some((self.routes.get(*route)?.queue.get(*id)?, *route))
    }

    pub(super) fn is_stale(&self, route: RouteId, request: Waiting) -> bool {
        let waited = seconds_between(request.arrived, self.window_at);
        self.routes.get(route).is_some_and(|route| route.queue.order.is_stale(waited))
    }

    fn note_departure(&mut self, route: RouteId, request: Waiting) {
        self.note_wait_in_vain(route, request, "clients are leaving before they are served");
    }

    fn note_wait_in_vain(&mut self, route: RouteId, request: Waiting, reason: &'static str) {
        let waited = seconds_between(request.arrived, self.window_at);
        // With no queue there is no order to speak of.
        if let Some(route) = self.routes.get_mut(route).filter(|route| route.queue.len() > 0) {
            route.queue.order.handle_wait_in_vain(waited, reason);
        }
    }

    /// Called once a second, so that the end of a load test is not taken for overload.
    pub(super) fn review_queue(&mut self, id: RouteId, now: Instant) -> Option<()> {
        let (route, timeout) = (self.routes.get_mut(id)?, self.policy.queue_timeout.as_secs_f64());
        let waited = seconds_between(route.queue.oldest()?.arrived, now);
        // Slow requests start in waves, so the rate alone would be too low between two.
        let rate =
            route.sent_per_second.max(route.in_flight as f64 / route.profile.wall.max(waited));
        if waited > timeout / 3.0 && route.queue.len() as f64 > RISE * rate * timeout {
            for _ in 0..(rate / 4.0).clamp(2.0, MAX_UNSTARTED as f64) as usize {
                route
                    .queue
                    .order
                    .handle_wait_in_vain(timeout, "the queue cannot drain within --queue-timeout");
            }
        }
        let reason = route.queue.order.reason.filter(|_| route.reminder.is_due(now))?;
        let text = format!(
            "{} is overloaded, so its newest requests go first: {reason}, with {} waiting",
            route.name,
            count_of(route.queue.len(), "request"),
        );
        self.journal.write("overload", text);
        Some(())
    }

    #[inline]
    fn is_queue_overfull(&self) -> bool {
        let most_bytes = (self.buffer_budget / 2).min(MAX_QUEUED_BYTES);
        self.queued > MAX_QUEUED || (self.queued > 1 && self.queued_bytes as u64 > most_bytes)
    }

    /// The longest queue loses one, so that a flood cannot refuse other routes or clients.
    #[cold]
    fn shed_for_room(&mut self) -> Option<()> {
        let queues = self.waiting.iter().filter_map(|id| Some((*id, &self.routes.get(*id)?.queue)));
        let (route, queue) = queues.max_by_key(|(_, queue)| queue.len())?;
        let action = self.shed(route, queue.least_missed()?, Overload::QueueFull);
        self.due.push_back(action);
        Some(())
    }
}

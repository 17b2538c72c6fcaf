//! Requests joining and leaving the queues.

use std::time::Instant;

use super::{Action, Arrival, MAX_QUEUED, Overload, Placement, Scheduler};
use crate::RequestId;
use crate::journal::count_of;
use crate::queue::Waiting;
use crate::route::RouteId;

/// Or an eighth of the memory limit, if that is less.
const MAX_QUEUED_BYTES: u64 = 256 << 20;
const CLIENTS_LEAVE: &str = "clients are leaving before they are served";

impl Scheduler {
    #[inline]
    pub fn handle_arrival(&mut self, arrival: Arrival<'_>, now: Instant) -> RouteId {
        let Arrival { id, label, bytes, may_go_ahead } = arrival;
        let route = self.routes.find(label, 0, now);
        if let Some(route) = self.routes.get_mut(route) {
            route.requests += 1;
            route.traffic.arrived += 1.0;
        }
        self.active_at = now;
        self.requests += 1;
        self.enqueue(route, Waiting { id, arrived: now, bytes, may_go_ahead, moves: 0 });
        while self.is_queue_overfull() && self.shed_for_room().is_some() {}
        route
    }

    /// Forgets a request that is in the queue.
    pub fn handle_departure(&mut self, route: RouteId, id: RequestId) {
        if self.dequeue(route, id).is_some() {
            self.forget(route);
            self.note_wait_in_vain(route, CLIENTS_LEAVE);
        }
    }

    /// The client of a running request has left before its reply. It still ends as any other does.
    pub fn handle_abandoned(&mut self, placement: &Placement, now: Instant) {
        if let Some(route) = self.routes.get_mut(placement.route) {
            route.limit.handle_abandoned();
        }
        // Unless it spent a good part of its time in the queue, the order is not to blame.
        let arrived = placement.request.arrived;
        if 4 * placement.sent_at.duration_since(arrived) >= now.duration_since(arrived) {
            self.note_wait_in_vain(placement.route, CLIENTS_LEAVE);
        }
    }

    #[inline]
    pub(super) fn enqueue(&mut self, id: RouteId, waiting: Waiting) {
        let Some(route) = self.routes.get_mut(id) else { return };
        route.queue.insert(waiting);
        self.queued += 1;
        self.queued_bytes += waiting.bytes;
        if route.queue.len() == 1 {
            route.usage = route.usage.max(self.usage_floor);
            self.line_up(id);
        }
    }

    #[inline]
    pub(super) fn dequeue(&mut self, route: RouteId, id: RequestId) -> Option<()> {
        let queue = &mut self.routes.get_mut(route)?.queue;
        self.queued_bytes -= queue.remove(id)?.bytes;
        self.queued -= 1;
        if queue.len() == 0 {
            self.waiting.retain(|other| *other != route);
        }
        Some(())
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
        self.dequeue(route, id);
        self.forget(route);
        let reason = match cause {
            Overload::Deadline => "requests are waiting past --queue-timeout",
            Overload::QueueFull => "the queue is full",
        };
        self.note_wait_in_vain(route, reason);
        Action::Shed(id, cause)
    }

    pub(super) fn note_wait_in_vain(&mut self, route: RouteId, reason: &'static str) {
        // With no queue there is no order to speak of.
        if let Some(route) = self.routes.get_mut(route).filter(|route| route.queue.len() > 0) {
            route.queue.order.handle_wait_in_vain(reason);
        }
    }

    /// Called once a second, so that the end of a load test is not taken for overload.
    pub(super) fn explain_overload(&mut self, route: RouteId, now: Instant) {
        if let Some(route) = self.routes.get_mut(route)
            && let Some(reason) = route.queue.order.reason()
            && route.overload_reminder.is_due(now)
        {
            let text = format!(
                "{} is overloaded, so its newest requests go first: {reason}, with {} waiting",
                route.name,
                count_of(route.queue.len(), "request"),
            );
            self.journal.write("overload", text);
        }
    }

    #[inline]
    fn is_queue_overfull(&self) -> bool {
        let most_bytes =
            || self.pool.memory_limit().map_or(u64::MAX, |limit| limit / 8).min(MAX_QUEUED_BYTES);
        self.queued > MAX_QUEUED || (self.queued > 1 && self.queued_bytes as u64 > most_bytes())
    }

    /// The longest queue loses its oldest, so that one flood cannot refuse other routes.
    #[cold]
    fn shed_for_room(&mut self) -> Option<()> {
        let queues = self.waiting.iter().filter_map(|id| Some((*id, &self.routes.get(*id)?.queue)));
        let (route, queue) = queues.max_by_key(|(_, queue)| queue.len())?;
        let action = self.shed(route, queue.oldest()?.id, Overload::QueueFull);
        self.due.push_back(action);
        Some(())
    }
}

//! Matches the queue with the workers.
//!
//! Each [`Action::Send`] is answered by one of:
//!
//! - `handle_started`, and later `handle_finished`;
//! - `handle_revoked`, which returns the request to the queue, and later `handle_skipped`.
//!
//! Before `handle_worker_gone`, each of that worker's requests must be started or revoked.

use std::time::{Duration, Instant};

use crate::link::Link;
use crate::queue::{Queue, Request};
use crate::route::Routes;
use crate::worker::Worker;
use crate::{Concurrency, Cost, LinkId, RequestId, RouteKey, WorkerId};

/// The usual time between ticks.
pub const TICK: Duration = Duration::from_millis(1);
/// A tick on a worker's core empties its caches, which costs a Flask app a few percent.
const SATURATED_TICK: Duration = Duration::from_millis(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Send {
        request: RequestId,
        link: LinkId,
        /// Whether to measure its [`Cost`], which takes two system calls.
        is_timed: bool,
    },
    /// Take back whatever the link has not started.
    Revoke(LinkId),
    /// The request has waited for too long, and has left the queue.
    Expire(RequestId),
}

pub struct Scheduler {
    queue: Queue,
    queue_timeout: Duration,
    routes: Routes,
    workers: Vec<Worker>,
    to_revoke: Vec<LinkId>,
    wants_ticks: bool,
}

impl Scheduler {
    pub fn new(queue_timeout: Duration) -> Self {
        Self {
            queue: Queue::default(),
            queue_timeout,
            routes: Routes::default(),
            workers: Vec::new(),
            to_revoke: Vec::new(),
            wants_ticks: false,
        }
    }

    pub fn handle_worker_ready(&mut self, worker: WorkerId, concurrency: Concurrency) {
        self.workers.push(Worker::new(worker, concurrency));
    }

    pub fn handle_worker_gone(&mut self, worker: WorkerId) {
        self.workers.retain(|other| other.id != worker);
        self.to_revoke.retain(|link| link.worker != worker);
    }

    /// A request with no route is never sent ahead to a thread.
    pub fn handle_arrival(&mut self, id: RequestId, route: Option<RouteKey>, now: Instant) {
        self.queue.insert(Request { id, route, deadline: now + self.queue_timeout, moves: 0 });
    }

    /// The client of a request in the queue has left.
    pub fn handle_departure(&mut self, request: RequestId) {
        self.queue.remove(request);
    }

    pub fn handle_started(&mut self, link: LinkId, request: RequestId) {
        self.update(link, |link| {
            link.running += usize::from(link.take_unstarted(request).is_some());
            link.handle_progress();
        });
    }

    pub fn handle_finished(&mut self, link: LinkId, sample: Option<(RouteKey, Cost)>) {
        if let Some((route, cost)) = sample {
            self.routes.handle_cost(route, cost);
        }
        self.update(link, |link| {
            link.running = link.running.saturating_sub(1);
            link.handle_progress();
        });
    }

    pub fn handle_revoked(&mut self, link: LinkId, request: RequestId) {
        let taken =
            self.update(link, |link| link.take_unstarted(request).inspect(|_| link.revoked += 1));
        if let Some(request) = taken.flatten() {
            self.queue.insert(Request { moves: request.moves.saturating_add(1), ..request });
        }
    }

    pub fn handle_skipped(&mut self, link: LinkId) {
        self.update(link, |link| {
            link.revoked = link.revoked.saturating_sub(1);
            link.handle_progress();
        });
        self.wants_ticks = true;
    }

    /// Tell the scheduler of every start and finish so far before calling this.
    pub fn handle_tick(&mut self, now: Instant) {
        let has_room = |worker: &Worker| worker.offer(false).is_some();
        let with_room = self.workers.iter().filter(|worker| has_room(worker)).count();
        self.wants_ticks = false;
        for worker in self.workers.iter_mut().filter(|worker| worker.load > 0) {
            let (id, another_has_room) = (worker.id, with_room > usize::from(has_room(worker)));
            let revoke = |index| self.to_revoke.push(LinkId { worker: id, index });
            self.wants_ticks |= worker.watch(now, another_has_room, revoke);
        }
    }

    pub fn wants_ticks(&self) -> bool {
        self.wants_ticks
    }

    /// How soon to call [`Self::handle_tick`] again, while it [`Self::wants_ticks`].
    pub fn tick_period(&self) -> Duration {
        let is_saturated = self.workers.iter().all(|worker| worker.is_supplied_for(SATURATED_TICK));
        if is_saturated { SATURATED_TICK } else { TICK }
    }

    /// Call after any event until it returns `None`, and now and then so that requests expire.
    pub fn poll_action(&mut self, now: Instant) -> Option<Action> {
        if let Some(link) = self.to_revoke.pop() {
            return Some(Action::Revoke(link));
        }
        let request = self.queue.oldest()?;
        if now >= request.deadline {
            self.queue.remove_oldest();
            return Some(Action::Expire(request.id));
        }
        let brief_cost = request.route.and_then(|route| self.routes.brief_cost(route));
        let (index, worker) = self
            .workers
            .iter_mut()
            .filter_map(|worker| Some((worker.offer(brief_cost.is_some())?, worker)))
            .min_by_key(|(_, worker)| worker.load)?;
        self.queue.remove_oldest();
        worker.accept(index, request, brief_cost);
        self.wants_ticks = true;
        let is_timed = brief_cost.is_none() || is_sampled(request.id);
        Some(Action::Send {
            request: request.id,
            link: LinkId { worker: worker.id, index },
            is_timed,
        })
    }

    fn update<T>(&mut self, link: LinkId, change: impl FnOnce(&mut Link) -> T) -> Option<T> {
        self.workers.iter_mut().find(|worker| worker.id == link.worker)?.update(link.index, change)
    }
}

/// One request in eight. The ids are scrambled, or a route that came in step might never be picked.
fn is_sampled(request: RequestId) -> bool {
    request.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 61 == 0
}

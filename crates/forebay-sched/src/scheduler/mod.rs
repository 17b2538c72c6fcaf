//! Matches the queues with the workers.
//!
//! Each [`Action::Send`] is answered by one of:
//!
//! - `handle_started`, and later `handle_finished`;
//! - `handle_revoked`, which returns the request to its queue, and later `handle_skipped`;
//! - `handle_dropped`, if it cannot be sent. That also takes the place of `handle_finished`.
//!
//! Before `handle_worker_gone` or `handle_link_lost`, no request may be left there.

mod demand;
mod draining;
mod placement;
mod queueing;
mod replacing;
mod running;
mod survey;
mod threads;
mod windows;

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use rustc_hash::FxHashMap;
pub use survey::{RouteView, WorkerView};

use crate::journal::Journal;
use crate::pool::{Demand, ExitReason, Life, Lifetime, Pool, Starts};
use crate::queue::Waiting;
use crate::resources::{Charge, DatabaseSet, Databases, RequestMemory};
use crate::route::Routes;
use crate::saturation::Gauge;
use crate::worker::Worker;
use crate::{Cap, CpuBudget, Decision, LinkId, Policy, RequestId, RouteId, WorkerId};

#[derive(Clone, Copy, Debug, Default)]
pub struct Arrival<'a> {
    pub id: RequestId,
    /// The method, a space and the path.
    pub label: &'a str,
    /// Tells its client from others, and cannot be guessed.
    pub client: u64,
    /// It may change something, and so must not pass an earlier one to its path.
    pub is_write: bool,
    pub cap: Option<Cap>,
    /// The memory that it takes while it waits.
    pub bytes: usize,
    pub may_go_ahead: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overload {
    Deadline,
    QueueFull,
    /// A later write from the same client to the same path goes first.
    Overtaken,
}

#[derive(Clone, Copy)]
pub enum Action {
    Send(Placement),
    /// The request is taking longer than its route usually does. Call `handle_overstay`.
    Overstay(RequestId),
    /// Take back whatever the link has not started.
    Revoke(LinkId),
    /// The request has left the queue unserved.
    Shed(RequestId, Overload),
    /// Give the worker another link, or else call `handle_link_lost` before polling again.
    Open(LinkId),
    /// Close an idle link, which ends its thread.
    Close(LinkId),
    /// [`Scheduler::start_order`] has changed.
    Start,
    /// The worker gets no more requests, and no longer counts towards those wanted.
    Drain(WorkerId, ExitReason),
    /// Close the worker's links, and call `handle_worker_gone`.
    Release(WorkerId),
}

/// What the scheduler must be told again of a request that it has sent.
#[derive(Clone, Copy)]
pub struct Placement {
    pub link: LinkId,
    pub route: RouteId,
    /// Whether to measure its CPU time, which takes two system calls.
    pub is_timed: bool,
    pub sent_at: Instant,
    request: Waiting,
    charge: Charge,
    /// How many of its route were in flight, itself included.
    concurrency: u32,
    /// Those that count it as a user.
    databases: DatabaseSet,
    /// When it last waited for its client. Its time until then says nothing of a downstream.
    own_since: Instant,
    is_abandoned: bool,
    is_overstaying: bool,
    is_stream: bool,
    is_resumable: bool,
    is_written_off: bool,
}

impl Placement {
    pub fn id(&self) -> RequestId {
        self.request.id
    }

    /// For its body, or to take its reply.
    pub fn handle_wait_for_client(&mut self, now: Instant) {
        self.own_since = now;
    }

    pub fn is_stream(&self) -> bool {
        self.is_stream
    }

    /// It is a stream whose client would connect again.
    pub fn is_resumable(&self) -> bool {
        self.is_resumable
    }
}

pub struct Scheduler {
    policy: Policy,
    /// Queued or in a worker.
    requests: usize,
    routes: Routes,
    /// The routes that have a queue, in the order of their usage.
    waiting: Vec<RouteId>,
    /// The usage of the route that was served last, from which a route that was idle starts.
    usage_floor: f64,
    queued: usize,
    queued_bytes: usize,
    /// What the front may hold for its clients.
    buffer_budget: u64,
    /// The writes that are queued, by their target.
    writes: BTreeMap<(u64, RequestId), RouteId>,
    /// The requests in workers under each of the user's caps.
    capped: FxHashMap<usize, usize>,
    /// Open event streams and WebSockets, which `max_concurrency` does not count.
    streams: usize,
    /// In the order in which they became ready.
    workers: Vec<Worker>,
    pool: Pool,
    starts: Starts,
    demand: Demand,
    gauge: Gauge,
    memory: RequestMemory,
    databases: Databases,
    threads: threads::ThreadCount,
    window_at: Instant,
    second_at: Instant,
    /// When a request last came.
    active_at: Instant,
    due: VecDeque<Action>,
    wants_ticks: bool,
    journal: Journal,
}

impl Scheduler {
    pub fn new(policy: Policy, budget: CpuBudget, now: Instant) -> Self {
        Self {
            policy,
            requests: 0,
            routes: Routes::new(now),
            waiting: Vec::new(),
            usage_floor: 0.0,
            queued: 0,
            queued_bytes: 0,
            buffer_budget: u64::MAX,
            writes: BTreeMap::new(),
            capped: FxHashMap::default(),
            streams: 0,
            workers: Vec::new(),
            pool: Pool::new(&policy, budget, now),
            starts: Starts::new(now),
            demand: Demand::default(),
            gauge: Gauge::default(),
            memory: RequestMemory::default(),
            databases: Databases::default(),
            threads: threads::ThreadCount::new(now),
            window_at: now,
            second_at: now,
            active_at: now,
            due: VecDeque::new(),
            wants_ticks: false,
            journal: Journal::default(),
        }
    }

    /// Workers that are already serving keep their range of threads.
    pub fn handle_policy(&mut self, policy: Policy) {
        self.policy = policy;
        self.pool.wanted = policy.clamp_workers(self.pool.wanted);
        self.starts.is_stale = true;
    }

    /// New settings, for a worker that is serving. One that was started with a single thread
    /// cannot take the policy's range.
    pub fn handle_retuning(
        &mut self,
        id: WorkerId,
        lifetime: Lifetime,
        takes_threads: bool,
        now: Instant,
    ) {
        let Some(worker) = find(&mut self.workers, id) else { return };
        worker.life.handle_lifetime(lifetime, now);
        if takes_threads {
            worker.threads = self.policy.threads_of_a_worker();
        }
        self.starts.is_stale = true;
        self.open_least_links(now);
    }

    pub fn handle_worker_ready(&mut self, id: WorkerId, lifetime: Lifetime, now: Instant) {
        self.replace_with(id, now);
        let threads = self.policy.threads_of_a_worker();
        self.workers.push(Worker::new(id, threads, Life::new(lifetime, now)));
        self.starts.handle_ready(now);
        // One that an earlier front asked for, or that was slow to come, must be able to retire.
        self.pool.wanted = self.pool.wanted.max(self.serving().count());
        self.open_least_links(now);
    }

    /// It still takes memory until [`Self::handle_worker_exited`].
    pub fn handle_worker_gone(&mut self, id: WorkerId) {
        for worker in self.workers.extract_if(.., |worker| worker.id == id) {
            self.starts.handle_gone(&worker);
            let sizes = worker.size.zip(worker.first_size);
            self.pool
                .memory
                .handle_gone(sizes.map_or(0, |(last, first)| last.saturating_sub(first)));
        }
        self.due.retain(|action| match action {
            Action::Revoke(link) | Action::Open(link) | Action::Close(link) => link.worker != id,
            Action::Release(worker) => *worker != id,
            _ => true,
        });
    }

    /// The link could not be opened, or its thread could not be started.
    pub fn handle_link_lost(&mut self, link: LinkId, now: Instant) {
        self.due.retain(|it| !matches!(it, Action::Revoke(of) | Action::Close(of) if *of == link));
        if let Some(worker) = find(&mut self.workers, link.worker) {
            worker.handle_link_lost(link.index, now);
        }
    }

    /// Call after any event until it returns `None`.
    #[inline]
    pub fn poll_action(&mut self, now: Instant) -> Option<Action> {
        if self.starts.is_stale {
            self.order_starts(now);
        }
        match self.due.pop_front() {
            None if self.waiting.is_empty() => None,
            None => self.serve_the_queues(now),
            action => action,
        }
    }

    /// The next decision that has not been polled yet.
    pub fn poll_decision(&mut self) -> Option<Decision> {
        self.journal.next_unread()
    }

    /// Whether to report that the request is slow, which is done once a minute for each route.
    pub fn may_report_slow(&mut self, route: RouteId, now: Instant) -> bool {
        self.routes.get_mut(route).is_some_and(|route| route.slow_reminder.is_due(now))
    }

    #[inline]
    fn serving(&self) -> impl Iterator<Item = &Worker> {
        self.workers.iter().filter(|worker| !worker.is_draining())
    }

    #[inline]
    fn worker(&self, id: WorkerId) -> Option<&Worker> {
        self.workers.iter().find(|worker| worker.id == id)
    }
}

#[inline]
fn find(workers: &mut [Worker], id: WorkerId) -> Option<&mut Worker> {
    workers.iter_mut().find(|worker| worker.id == id)
}

//! Workers that fail in every way, in virtual time, around the real dispatcher.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use forebay_dispatch::{Failure, Limits, Notice};
use forebay_sched::{
    CpuUse, Lifetime, LinkId, MAX_QUEUED, MAX_UNSTARTED, Memory, Policy, Report, Scheduler, TICK,
    WINDOW, WorkerId,
};
use forebay_sim::front::{Front, Offered, Seen};

pub const STEP: Duration = Duration::from_micros(100);
pub const QUEUE_TIMEOUT: Duration = Duration::from_secs(2);

/// `None` if it was served.
pub type Outcome = Option<Failure>;

pub struct Request {
    wall: Duration,
    cpu: Duration,
    is_timed: bool,
    pub arrived: Instant,
    pub started: Option<(Instant, LinkId)>,
    pub outcome: Option<Outcome>,
}

#[derive(Default)]
struct Link {
    inbox: VecDeque<Offered>,
    running: Vec<(usize, Instant)>,
}

struct Worker {
    links: BTreeMap<usize, Link>,
    frozen_until: Instant,
    is_draining: bool,
    /// In this window.
    cpu: Duration,
}

pub struct World {
    front: Front,
    policy: Policy,
    workers: BTreeMap<WorkerId, Worker>,
    /// How many the front has asked for in all.
    ordered: u64,
    next_worker: u32,
    next_tick: Instant,
    next_window: Instant,
    /// In each window.
    pub front_cpu: Duration,
    /// How long after its time each window ends.
    pub lateness: Duration,
    /// The requests with no outcome yet, and those of them that are on a link.
    open: usize,
    placed: usize,
    streams: BTreeSet<usize>,
    /// For workers that start from now on.
    pub lifetime: Lifetime,
    /// For requests that arrive from now on.
    pub limits: Limits,
    pub method: &'static str,
    pub client: u64,
    pub now: Instant,
    pub requests: Vec<Request>,
}

/// What happens to the server.
impl World {
    pub fn new(policy: Policy) -> Self {
        let (now, policy) = (Instant::now(), Policy { queue_timeout: QUEUE_TIMEOUT, ..policy });
        let mut world = Self {
            front: Front::new(policy, 4.0, now),
            policy,
            workers: BTreeMap::new(),
            ordered: 0,
            next_worker: 0,
            next_tick: now,
            next_window: now + WINDOW,
            front_cpu: Duration::ZERO,
            lateness: Duration::ZERO,
            open: 0,
            placed: 0,
            streams: BTreeSet::new(),
            lifetime: Lifetime::default(),
            limits: Limits::default(),
            method: "GET",
            client: 0,
            now,
            requests: Vec::new(),
        };
        world.act();
        world
    }

    pub fn arrive(&mut self, path: &str, wall: Duration, cpu: Duration) -> usize {
        self.arrive_with_bytes(path, wall, cpu, 100)
    }

    pub fn arrive_with_bytes(
        &mut self,
        path: &str,
        wall: Duration,
        cpu: Duration,
        bytes: usize,
    ) -> usize {
        let (id, arrived) = (self.requests.len(), self.now);
        self.requests.push(Request {
            wall,
            cpu,
            is_timed: false,
            arrived,
            started: None,
            outcome: None,
        });
        self.open += 1;
        self.front.submit(
            id,
            &format!("{} {path}", self.method),
            self.client,
            bytes,
            self.limits,
            self.now,
        );
        self.act();
        id
    }

    pub fn depart(&mut self, id: usize) {
        self.front.dispatcher.cancel(self.front.id(id), self.now);
        self.act();
    }

    pub fn become_stream(&mut self, id: usize) {
        if self.requests[id].started.is_some() && self.requests[id].outcome.is_none() {
            self.streams.insert(id);
            self.front.dispatcher.handle_event_stream(self.front.id(id), true, self.now);
            self.act();
        }
    }

    pub fn set_buffer_budget(&mut self, bytes: u64) {
        self.front.dispatcher.scheduler_mut().handle_buffer_budget(bytes);
    }

    pub fn change_spooling(&mut self, bytes: i64) {
        self.front.dispatcher.scheduler_mut().handle_spooling(bytes, self.now);
    }

    pub fn set_background_work(&mut self, has_any: bool) {
        for worker in self.workers() {
            self.front.dispatcher.scheduler_mut().handle_background_work(worker, has_any);
        }
    }

    pub fn freeze(&mut self, nth: usize, duration: Duration) {
        if let Some(worker) = self.nth_worker(nth) {
            self.workers.get_mut(&worker).unwrap().frozen_until = self.now + duration;
        }
    }

    pub fn crash_and_replace(&mut self, nth: usize) {
        if let Some(worker) = self.nth_worker(nth) {
            self.workers.get_mut(&worker).unwrap().is_draining = true;
            self.front.dispatcher.handle_worker_lost(worker, self.now);
            self.act();
        }
    }

    /// One arrives that was asked for earlier.
    pub fn start_worker(&mut self) {
        self.ordered += 1;
        self.act();
    }

    pub fn retire(&mut self, nth: usize) {
        if let Some(worker) = self.nth_worker(nth) {
            self.front.dispatcher.scheduler_mut().handle_retirement(worker, false, self.now);
            self.act();
        }
    }

    /// The thread of a link that has run nothing turns out not to have started.
    pub fn lose_link(&mut self, nth: usize) {
        let mut links = self.links();
        links.retain(|&link| !self.scheduler().has_started_any(link));
        let Some(&link) = links.get(nth % links.len().max(1)) else { return };
        *self.link(link) = Link::default();
        self.front.dispatcher.handle_link_closed(link, self.now);
        self.act();
    }

    pub fn fail_to_open(&mut self, count: usize) {
        self.front.dispatcher.links().failing_opens = count;
    }

    /// One worker grows until it must go, and the memory is free again after the next window.
    pub fn bloat(&mut self, nth: usize) {
        let Some(worker) = self.nth_worker(nth) else { return };
        let limit = 1 << 40;
        let memory = |used| Memory {
            limit,
            used,
            own: used,
            workers: vec![(worker, used)],
            ..Memory::default()
        };
        self.front.dispatcher.scheduler_mut().handle_memory(memory(0), self.now);
        self.front.dispatcher.scheduler_mut().handle_memory(memory(limit), self.now);
        self.run_for(WINDOW + STEP);
        self.front
            .dispatcher
            .scheduler_mut()
            .handle_memory(Memory { limit, ..Memory::default() }, self.now);
    }

    pub fn run_for(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.now < end {
            for link in self.links() {
                self.run_link(link);
            }
            if self.now >= self.next_tick && self.front.dispatcher.scheduler_mut().wants_ticks() {
                self.next_tick = self.now + TICK;
                self.front.dispatcher.scheduler_mut().handle_tick(self.now);
            }
            if self.now >= self.next_window {
                self.end_window();
            }
            self.act();
            let is_idle = self.open == 0 && !self.front.dispatcher.scheduler_mut().wants_ticks();
            self.now = if is_idle { self.next_window.min(end) } else { self.now + STEP };
        }
    }

    pub fn settle(&mut self) {
        let limit = self.now + QUEUE_TIMEOUT * 3;
        while self.open > 0 {
            assert!(self.now < limit, "a request never had an outcome");
            self.run_for(TICK);
        }
    }

    pub fn waited(&self, id: usize) -> Duration {
        self.requests[id].started.unwrap().0 - self.requests[id].arrived
    }

    pub fn link_of(&self, id: usize) -> LinkId {
        self.requests[id].started.unwrap().1
    }

    pub fn links(&self) -> Vec<LinkId> {
        let of = |(&worker, state): (&WorkerId, &Worker)| {
            state.links.keys().map(move |&index| LinkId { worker, index }).collect::<Vec<_>>()
        };
        self.workers.iter().flat_map(of).collect()
    }

    pub fn workers(&self) -> Vec<WorkerId> {
        self.workers.keys().copied().collect()
    }

    /// Whether the scheduler believes that it holds nothing.
    pub fn is_dozing(&mut self) -> bool {
        self.front.dispatcher.scheduler_mut().window_period() > WINDOW
            && !self.front.dispatcher.scheduler_mut().wants_ticks()
    }
}

/// What the workers and the front do.
impl World {
    pub fn scheduler(&mut self) -> &mut Scheduler {
        self.front.dispatcher.scheduler_mut()
    }

    fn nth_worker(&self, nth: usize) -> Option<WorkerId> {
        self.workers.keys().nth(nth % self.workers.len().max(1)).copied()
    }

    fn link(&mut self, id: LinkId) -> &mut Link {
        self.workers.get_mut(&id.worker).unwrap().links.get_mut(&id.index).unwrap()
    }

    fn run_link(&mut self, link: LinkId) {
        let now = self.now;
        if now < self.workers[&link.worker].frozen_until {
            return;
        }
        let done: Vec<_> = self.link(link).running.extract_if(.., |(_, end)| *end <= now).collect();
        for (id, _) in done {
            let Request { wall, cpu, is_timed, .. } = self.requests[id];
            self.workers.get_mut(&link.worker).unwrap().cpu += cpu;
            let outcome = forebay_sched::Outcome::Served;
            let report =
                Report { outcome, wall, cpu: is_timed.then_some(cpu), blocked: Duration::ZERO };
            self.front.finish(link, id, report, now);
            self.conclude(id, None);
        }
        while self.policy.threads.is_none() || self.link(link).running.is_empty() {
            let Some(offered) = self.link(link).inbox.pop_front() else { break };
            if self.front.claim(offered, now) {
                let (id, request) = (offered.request, &mut self.requests[offered.request]);
                assert_eq!(request.outcome, None, "request {id} started after its outcome");
                assert!(request.started.replace((now, link)).is_none(), "{id} started twice");
                let end = now + request.wall;
                self.link(link).running.push((id, end));
            }
        }
    }

    fn end_window(&mut self) {
        self.next_window = self.now + WINDOW + self.lateness;
        for (&id, worker) in &mut self.workers {
            let ran = std::mem::take(&mut worker.cpu).min(WINDOW);
            self.front
                .dispatcher
                .scheduler_mut()
                .handle_cpu(id, CpuUse { ran, waited: Duration::ZERO });
        }
        self.front.dispatcher.handle_window(self.now, self.front_cpu);
    }

    fn act(&mut self) {
        loop {
            while let Some(seen) = self.front.poll(self.now) {
                self.follow(seen);
            }
            assert!(self.open - self.placed <= MAX_QUEUED, "the queue is over its bound");
            if u64::from(self.next_worker) >= self.ordered {
                return;
            }
            let (id, links, cpu) = (WorkerId(self.next_worker), BTreeMap::new(), Duration::ZERO);
            self.next_worker += 1;
            self.workers
                .insert(id, Worker { links, frozen_until: self.now, is_draining: false, cpu });
            self.front.dispatcher.scheduler_mut().handle_worker_ready(id, self.lifetime, self.now);
        }
    }

    fn follow(&mut self, seen: Seen) {
        match seen {
            Seen::Offered(offered) => {
                self.requests[offered.request].is_timed = offered.is_timed;
                self.link(offered.link).inbox.push_back(offered);
                self.placed += 1;
                assert!(self.link(offered.link).inbox.len() <= MAX_UNSTARTED);
                let capped = self.placed - self.streams.len();
                assert!(capped <= self.policy.max_concurrency.unwrap_or(usize::MAX));
                assert!(!self.workers[&offered.link.worker].is_draining, "it is draining");
            }
            Seen::Withdrawn(_) => self.placed -= 1,
            Seen::Failed(request, failure) => self.conclude(request, Some(failure)),
            Seen::Opened(link) => {
                let links = &mut self.workers.get_mut(&link.worker).unwrap().links;
                assert!(links.insert(link.index, Link::default()).is_none(), "opened twice");
                assert!(links.len() <= self.policy.threads.map_or(1, |threads| threads.max));
            }
            Seen::Closed(link) => {
                let worker = self.workers.get_mut(&link.worker).unwrap();
                let closed = worker.links.remove(&link.index).unwrap();
                let is_idle = closed.inbox.is_empty() && closed.running.is_empty();
                assert!(is_idle || worker.is_draining, "closed while busy");
            }
            Seen::Notice(Notice::Start(order)) => {
                assert!(order.wanted <= self.policy.max_workers.unwrap_or(usize::MAX));
                self.ordered = order.total;
            }
            Seen::Notice(Notice::Retiring(worker, _)) => {
                self.workers.get_mut(&worker).unwrap().is_draining = true;
            }
            Seen::Notice(Notice::Retired(worker, _) | Notice::Lost(worker, ..)) => {
                self.workers.remove(&worker);
                self.front.dispatcher.scheduler_mut().handle_worker_exited(worker, self.now);
            }
            Seen::Notice(_) => {}
        }
    }

    fn conclude(&mut self, id: usize, outcome: Outcome) {
        let earlier = self.requests[id].outcome.replace(outcome);
        assert_eq!(earlier, None, "request {id} had a second outcome, {outcome:?}");
        self.streams.remove(&id);
        self.open -= 1;
        self.placed -= usize::from(self.requests[id].started.is_some());
    }
}

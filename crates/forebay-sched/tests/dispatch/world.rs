//! Workers and a front in virtual time, around the real scheduler.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use forebay_sched::{
    Action, Arrival, CpuBudget, CpuUse, LinkId, MAX_QUEUED, MAX_UNSTARTED, Memory, Overload,
    Policy, Report, RequestId, Scheduler, TICK, WINDOW, WorkerId,
};

pub const STEP: Duration = Duration::from_micros(100);
pub const QUEUE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Served,
    Crashed,
    /// It was running when its worker was released.
    CutOff,
    Shed(Overload),
    Departed,
}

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
    /// Each request, and whether it has been revoked.
    inbox: VecDeque<(RequestId, bool)>,
    running: Vec<(RequestId, Instant)>,
}

struct Worker {
    links: BTreeMap<usize, Link>,
    frozen_until: Instant,
    is_draining: bool,
    /// In this window.
    cpu: Duration,
}

pub struct World {
    scheduler: Scheduler,
    policy: Policy,
    workers: BTreeMap<WorkerId, Worker>,
    wanted: usize,
    next_worker: u32,
    next_tick: Instant,
    next_window: Instant,
    /// The requests with no outcome yet, and those of them that are on a link.
    open: usize,
    placed: usize,
    streams: BTreeSet<RequestId>,
    /// How many of the next links will fail to open.
    pub failing_opens: usize,
    pub now: Instant,
    pub requests: Vec<Request>,
}

/// What happens to the server.
impl World {
    pub fn new(policy: Policy) -> Self {
        let (now, policy) = (Instant::now(), Policy { queue_timeout: QUEUE_TIMEOUT, ..policy });
        let mut world = Self {
            scheduler: Scheduler::new(policy, CpuBudget { cores: 4.0, is_throttled: false }, now),
            policy,
            workers: BTreeMap::new(),
            wanted: policy.min_workers,
            next_worker: 0,
            next_tick: now,
            next_window: now + WINDOW,
            open: 0,
            placed: 0,
            streams: BTreeSet::new(),
            failing_opens: 0,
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
        let arrival =
            Arrival { id: id as u64, label: &format!("GET {path}"), bytes, may_go_ahead: true };
        self.scheduler.handle_arrival(arrival, self.now);
        self.act();
        id
    }

    pub fn depart(&mut self, id: usize) {
        if self.requests[id].outcome.is_some() {
            return;
        }
        if self.requests[id].started.is_none() {
            for link in self.links() {
                self.revoke(link, |other| other == id as u64);
            }
            self.conclude(id as u64, Outcome::Departed);
        }
        self.scheduler.handle_departure(id as u64, self.now);
        self.act();
    }

    pub fn become_stream(&mut self, id: usize) {
        if self.requests[id].started.is_some() && self.requests[id].outcome.is_none() {
            self.streams.insert(id as u64);
            self.scheduler.handle_stream(id as u64, true, self.now);
            self.act();
        }
    }

    pub fn set_background_work(&mut self, has_any: bool) {
        for worker in self.workers() {
            self.scheduler.handle_background_work(worker, has_any);
        }
    }

    pub fn freeze(&mut self, nth: usize, duration: Duration) {
        if let Some(worker) = self.nth_worker(nth) {
            self.workers.get_mut(&worker).unwrap().frozen_until = self.now + duration;
        }
    }

    pub fn crash_and_replace(&mut self, nth: usize) {
        if let Some(worker) = self.nth_worker(nth) {
            self.remove_worker(worker, Outcome::Crashed);
            self.act();
        }
    }

    pub fn retire(&mut self, nth: usize) {
        if let Some(worker) = self.nth_worker(nth) {
            self.scheduler.handle_retirement(worker, false, self.now);
            self.act();
        }
    }

    /// The thread of a link that is running nothing turns out not to have started.
    pub fn lose_link(&mut self, nth: usize) {
        let mut links = self.links();
        links.retain(|&link| self.link(link).running.is_empty());
        let Some(&link) = links.get(nth % links.len().max(1)) else { return };
        self.revoke(link, |_| true);
        self.workers.get_mut(&link.worker).unwrap().links.remove(&link.index);
        self.scheduler.handle_link_lost(link, self.now);
        self.act();
    }

    /// One worker grows until it must go, and the memory is free again after the next window.
    pub fn bloat(&mut self, nth: usize) {
        let Some(worker) = self.nth_worker(nth) else { return };
        let limit = 1 << 40;
        let memory = |used| Memory { limit, used, own: used, workers: vec![(worker, used)] };
        self.scheduler.handle_memory(memory(0), self.now);
        self.scheduler.handle_memory(memory(limit), self.now);
        self.run_for(WINDOW + STEP);
        self.scheduler.handle_memory(Memory { limit, ..Memory::default() }, self.now);
    }

    pub fn run_for(&mut self, duration: Duration) {
        let end = self.now + duration;
        while self.now < end {
            for link in self.links() {
                self.run_link(link);
            }
            if self.now >= self.next_tick && self.scheduler.wants_ticks() {
                self.next_tick = self.now + TICK;
                self.scheduler.handle_tick(self.now);
            }
            if self.now >= self.next_window {
                self.end_window();
            }
            self.act();
            let is_idle = self.open == 0 && !self.scheduler.wants_ticks();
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
    pub fn is_dozing(&self) -> bool {
        self.scheduler.window_period() > WINDOW && !self.scheduler.wants_ticks()
    }
}

/// What the workers and the front do.
impl World {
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
            let Request { wall, cpu, is_timed, .. } = self.requests[id as usize];
            self.workers.get_mut(&link.worker).unwrap().cpu += cpu;
            let outcome = forebay_sched::Outcome::Served;
            let report = Report {
                outcome,
                wall,
                cpu: is_timed.then_some(cpu),
                stray_cpu: Duration::ZERO,
                blocked: Duration::ZERO,
            };
            self.scheduler.handle_finished(id, report, now);
            self.placed -= 1;
            self.conclude(id, Outcome::Served);
        }
        while self.policy.threads.is_none() || self.link(link).running.is_empty() {
            match self.link(link).inbox.pop_front() {
                None => break,
                Some((_, true)) => self.scheduler.handle_skipped(link),
                Some((id, false)) => {
                    let request = &mut self.requests[id as usize];
                    assert_eq!(request.outcome, None, "request {id} started after its outcome");
                    assert!(request.started.replace((now, link)).is_none(), "{id} started twice");
                    let end = now + request.wall;
                    self.link(link).running.push((id, end));
                    self.scheduler.handle_started(link, id);
                }
            }
        }
    }

    fn end_window(&mut self) {
        self.next_window = self.now + WINDOW;
        for (&id, worker) in &mut self.workers {
            let ran = std::mem::take(&mut worker.cpu).min(WINDOW);
            self.scheduler.handle_cpu(id, CpuUse { ran, waited: Duration::ZERO });
        }
        self.scheduler.handle_window(self.now, Duration::ZERO);
    }

    fn act(&mut self) {
        loop {
            while let Some(action) = self.scheduler.poll_action(self.now) {
                self.obey(action);
            }
            assert!(self.open - self.placed <= MAX_QUEUED, "the queue is over its bound");
            if self.workers.values().filter(|worker| !worker.is_draining).count() >= self.wanted {
                return;
            }
            let (id, links, cpu) = (WorkerId(self.next_worker), BTreeMap::new(), Duration::ZERO);
            self.next_worker += 1;
            self.workers
                .insert(id, Worker { links, frozen_until: self.now, is_draining: false, cpu });
            self.scheduler.handle_worker_ready(id, self.now);
        }
    }

    fn obey(&mut self, action: Action) {
        match action {
            Action::Send { request, link, is_timed } => {
                self.requests[request as usize].is_timed = is_timed;
                self.link(link).inbox.push_back((request, false));
                self.placed += 1;
                assert!(self.link(link).inbox.len() <= MAX_UNSTARTED);
                let capped = self.placed - self.streams.len();
                assert!(capped <= self.policy.max_concurrency.unwrap_or(usize::MAX));
                assert!(!self.workers[&link.worker].is_draining, "sent to a draining worker");
            }
            Action::Revoke(link) => self.revoke(link, |_| true),
            Action::Shed(request, cause) => self.conclude(request, Outcome::Shed(cause)),
            Action::Open(link) if self.failing_opens > 0 => {
                self.failing_opens -= 1;
                self.scheduler.handle_link_lost(link, self.now);
            }
            Action::Open(link) => {
                let links = &mut self.workers.get_mut(&link.worker).unwrap().links;
                assert!(links.insert(link.index, Link::default()).is_none(), "opened twice");
                assert!(links.len() <= self.policy.threads.map_or(1, |threads| threads.max));
            }
            Action::Close(link) => {
                let links = &mut self.workers.get_mut(&link.worker).unwrap().links;
                let closed = links.remove(&link.index).unwrap();
                assert!(closed.inbox.is_empty() && closed.running.is_empty(), "closed while busy");
            }
            Action::Want(count) => {
                assert!(count <= self.policy.max_workers.unwrap_or(usize::MAX));
                self.wanted = count;
            }
            Action::Drain(worker) => self.workers.get_mut(&worker).unwrap().is_draining = true,
            Action::Release(worker) => self.remove_worker(worker, Outcome::CutOff),
        }
    }

    fn remove_worker(&mut self, worker: WorkerId, outcome: Outcome) {
        for link in self.links().into_iter().filter(|link| link.worker == worker) {
            self.revoke(link, |_| true);
            for (id, _) in std::mem::take(&mut self.link(link).running) {
                self.placed -= 1;
                self.conclude(id, outcome);
            }
        }
        self.workers.remove(&worker);
        self.scheduler.handle_worker_gone(worker);
    }

    fn revoke(&mut self, link: LinkId, wanted: impl Fn(RequestId) -> bool) {
        let links = &mut self.workers.get_mut(&link.worker).unwrap().links;
        let inbox = &mut links.get_mut(&link.index).unwrap().inbox;
        for (id, revoked) in inbox.iter_mut().filter(|(id, revoked)| !revoked && wanted(*id)) {
            *revoked = true;
            self.placed -= 1;
            self.scheduler.handle_revoked(link, *id);
        }
    }

    fn conclude(&mut self, id: RequestId, outcome: Outcome) {
        let earlier = self.requests[id as usize].outcome.replace(outcome);
        assert_eq!(earlier, None, "request {id} had a second outcome, {outcome:?}");
        self.streams.remove(&id);
        self.open -= 1;
    }
}

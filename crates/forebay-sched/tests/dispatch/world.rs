//! Workers and a front in virtual time, around the real scheduler.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use forebay_sched::*;

pub const STEP: Duration = Duration::from_micros(100);
pub const QUEUE_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Served,
    Crashed,
    Expired,
    Departed,
}

pub struct Request {
    route: RouteKey,
    cost: Cost,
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
    links: Vec<Link>,
    frozen_until: Instant,
}

pub struct World {
    scheduler: Scheduler,
    concurrency: Concurrency,
    workers: BTreeMap<u32, Worker>,
    next_worker: u32,
    next_tick: Instant,
    pub now: Instant,
    pub requests: Vec<Request>,
}

impl World {
    pub fn new(workers: usize, concurrency: Concurrency) -> Self {
        let now = Instant::now();
        let mut world = Self {
            scheduler: Scheduler::new(QUEUE_TIMEOUT),
            concurrency,
            workers: BTreeMap::new(),
            next_worker: 0,
            next_tick: now,
            now,
            requests: Vec::new(),
        };
        (0..workers).for_each(|_| world.add_worker());
        world
    }

    fn add_worker(&mut self) {
        let links = (0..self.concurrency.links()).map(|_| Link::default()).collect();
        self.workers.insert(self.next_worker, Worker { links, frozen_until: self.now });
        self.scheduler.handle_worker_ready(WorkerId(self.next_worker), self.concurrency);
        self.next_worker += 1;
    }

    fn nth_worker(&self, nth: usize) -> u32 {
        *self.workers.keys().nth(nth % self.workers.len()).unwrap()
    }

    fn link(&mut self, id: LinkId) -> &mut Link {
        &mut self.workers.get_mut(&id.worker.0).unwrap().links[id.index]
    }

    fn links(&self) -> Vec<LinkId> {
        let of = |(&id, worker): (&u32, &Worker)| {
            (0..worker.links.len()).map(move |index| LinkId { worker: WorkerId(id), index })
        };
        self.workers.iter().flat_map(of).collect()
    }

    pub fn arrive(&mut self, path: &str, wall: Duration, cpu: Duration) -> usize {
        let (id, route) = (self.requests.len(), RouteKey::new(b"GET", path.as_bytes()));
        let cost = Cost { wall, cpu };
        self.requests.push(Request {
            route,
            cost,
            arrived: self.now,
            started: None,
            outcome: None,
        });
        self.scheduler.handle_arrival(id as u64, Some(route), self.now);
        self.act();
        id
    }

    pub fn depart(&mut self, id: usize) {
        if self.requests[id].started.is_some() || self.requests[id].outcome.is_some() {
            return;
        }
        for link in self.links() {
            self.revoke(link, |other| other == id as u64);
        }
        self.scheduler.handle_departure(id as u64);
        self.conclude(id as u64, Outcome::Departed);
        self.act();
    }

    pub fn freeze(&mut self, nth: usize, duration: Duration) {
        self.workers.get_mut(&self.nth_worker(nth)).unwrap().frozen_until = self.now + duration;
    }

    pub fn crash_and_replace(&mut self, nth: usize) {
        let worker = WorkerId(self.nth_worker(nth));
        for link in self.links().into_iter().filter(|link| link.worker == worker) {
            self.revoke(link, |_| true);
            for (id, _) in std::mem::take(&mut self.link(link).running) {
                self.conclude(id, Outcome::Crashed);
            }
        }
        self.workers.remove(&worker.0);
        self.scheduler.handle_worker_gone(worker);
        self.add_worker();
        self.act();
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
            self.act();
            self.now += STEP;
        }
    }

    pub fn settle(&mut self) {
        let limit = self.now + QUEUE_TIMEOUT * 3;
        while self.requests.iter().any(|request| request.outcome.is_none()) {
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

    fn run_link(&mut self, link: LinkId) {
        let now = self.now;
        if now < self.workers[&link.worker.0].frozen_until {
            return;
        }
        let done: Vec<_> = self.link(link).running.extract_if(.., |(_, end)| *end <= now).collect();
        for (id, _) in done {
            let request = &self.requests[id as usize];
            self.scheduler.handle_finished(link, Some((request.route, request.cost)));
            self.conclude(id, Outcome::Served);
        }
        while self.concurrency == Concurrency::EventLoop || self.link(link).running.is_empty() {
            match self.link(link).inbox.pop_front() {
                None => break,
                Some((_, true)) => self.scheduler.handle_skipped(link),
                Some((id, false)) => {
                    let request = &mut self.requests[id as usize];
                    assert_eq!(request.outcome, None, "request {id} started after its outcome");
                    assert!(request.started.replace((now, link)).is_none(), "{id} started twice");
                    let end = now + request.cost.wall;
                    self.link(link).running.push((id, end));
                    self.scheduler.handle_started(link, id);
                }
            }
        }
    }

    fn act(&mut self) {
        while let Some(action) = self.scheduler.poll_action(self.now) {
            match action {
                Action::Send { request, link, .. } => {
                    self.link(link).inbox.push_back((request, false));
                    assert!(self.link(link).inbox.len() <= MAX_UNSTARTED);
                }
                Action::Revoke(link) => self.revoke(link, |_| true),
                Action::Expire(request) => self.conclude(request, Outcome::Expired),
            }
        }
    }

    fn revoke(&mut self, link: LinkId, wanted: impl Fn(RequestId) -> bool) {
        let inbox = &mut self.workers.get_mut(&link.worker.0).unwrap().links[link.index].inbox;
        for (id, revoked) in inbox.iter_mut().filter(|(id, revoked)| !revoked && wanted(*id)) {
            *revoked = true;
            self.scheduler.handle_revoked(link, *id);
        }
    }

    fn conclude(&mut self, id: RequestId, outcome: Outcome) {
        let earlier = self.requests[id as usize].outcome.replace(outcome);
        assert_eq!(earlier, None, "request {id} had a second outcome, {outcome:?}");
    }
}

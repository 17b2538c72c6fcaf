//! A request's way through the app, step by step.

use forebay_sched::{LinkId, Outcome, Report};

use super::threads::{Job, Role};
use super::{World, duration};
use crate::agenda::Event;
use crate::service::Query;
use crate::{Fate, Step};

/// The server's own work in the worker, for each request.
const OVERHEAD: f64 = 20e-6;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Place {
    #[default]
    Queued,
    Offered(LinkId),
    Running(LinkId),
    Over,
}

#[derive(Default)]
pub(super) struct Request {
    pub(super) load: usize,
    pub(super) replica: usize,
    pub(super) attempt: u32,
    pub(super) place: Place,
    pub(super) is_timed: bool,
    /// Its link's thread, or one from the pool.
    pub(super) thread: usize,
    pub(super) steps_done: usize,
    pub(super) has_failed: bool,
    pub(super) has_connection: bool,
    pub(super) has_asked_to_connect: bool,
    pub(super) cpu: f64,
    pub(super) bytes: u64,
}

impl World<'_> {
    /// Returns the CPU time that this takes.
    pub(super) fn begin(&mut self, id: usize, link: LinkId, thread: usize) -> f64 {
        let request = &mut self.requests[id];
        assert_eq!(request.place, Place::Offered(link), "a request started out of turn");
        (request.place, request.thread) = (Place::Running(link), thread);
        let replica = request.replica;
        self.history.records[id].started = self.now;
        self.workers[link.worker.0 as usize].requests_started += 1;
        self.threads[thread].requests += 1;
        self.threads[thread].jobs.push_front(Job::Resume(id));
        self.weigh(replica);
        OVERHEAD
    }

    /// Goes on until the request waits or ends, or else returns the CPU time that it needs next.
    pub(super) fn run_view(&mut self, id: usize) -> Option<f64> {
        let (app, now) = (self.scenario.app, self.now);
        loop {
            let request = &mut self.requests[id];
            let steps = &self.scenario.loads[request.load].steps;
            let Some(&step) = steps.get(request.steps_done).filter(|_| !request.has_failed) else {
                self.return_from_view(id);
                return None;
            };
            let thread = &mut self.threads[request.thread];
            let is_on_loop = thread.role == Role::Loop;
            if is_on_loop && app.uses_thread_pool {
                let worker = thread.worker;
                self.workers[worker].pool_backlog.push_back(id);
                self.feed_pool(worker);
                return None;
            }
            request.steps_done += 1;
            let (thread, worker, replica) = (request.thread, thread.worker, request.replica);
            match step {
                Step::SometimesCompute(share, _) if self.random.share() >= share => continue,
                Step::Compute(seconds) | Step::SometimesCompute(_, seconds) => {
                    let seconds = self.random.near(seconds);
                    request.cpu += seconds;
                    return Some(seconds);
                }
                Step::Wait(seconds) => self.wait(id, seconds),
                Step::Call(seconds) => {
                    let trouble =
                        self.scenario.trouble.as_ref().filter(|it| it.during.contains(&now));
                    request.has_failed =
                        trouble.is_some_and(|it| self.random.share() < it.share_failing);
                    self.wait(id, seconds * trouble.map_or(1.0, |it| it.times_as_slow));
                }
                Step::Query(seconds) => {
                    let query = (id, self.vary(id, seconds));
                    let begun = self.service.submit(query);
                    self.time_query(begun);
                }
                Step::Allocate(bytes) => {
                    request.bytes += bytes;
                    self.workers[worker].held_by_requests += bytes;
                    self.weigh(replica);
                    continue;
                }
                Step::Connect => {
                    if self.connect(id) {
                        continue;
                    }
                }
                Step::Fail(share) => {
                    request.has_failed = self.random.share() < share;
                    continue;
                }
            }
            self.threads[thread].is_blocked = !is_on_loop;
            return None;
        }
    }

    fn wait(&mut self, request: usize, seconds: f64) {
        let seconds = self.vary(request, seconds);
        self.agenda.add(self.now + seconds, Event::WaitOver { request });
    }

    fn vary(&mut self, request: usize, seconds: f64) -> f64 {
        match self.scenario.loads[self.requests[request].load].has_long_tail {
            true => self.random.gap(1.0 / seconds),
            false => self.random.near(seconds),
        }
    }

    pub(super) fn end_query(&mut self, request: usize) {
        let begun = self.service.finish();
        self.time_query(begun);
        self.resume(request);
    }

    fn time_query(&mut self, begun: Option<Query>) {
        if let Some((request, seconds)) = begun {
            self.agenda.add(self.now + seconds, Event::QueryOver { request });
        }
    }

    fn return_from_view(&mut self, id: usize) {
        let Request { place: Place::Running(link), thread, .. } = self.requests[id] else { return };
        self.threads[thread].requests -= 1;
        if thread != self.thread_of(link) {
            self.requests[id].thread = self.thread_of(link);
            self.resume(id);
            return self.feed_pool(self.threads[thread].worker);
        }
        let (request, now) = (&self.requests[id], self.instant());
        let (outcome, fate) = match request.has_failed {
            true => (Outcome::Failed, Fate::Failed),
            false => (Outcome::Served, Fate::Served),
        };
        let wall = duration(self.now - self.history.records[id].started);
        let cpu = request.is_timed.then(|| duration(request.cpu));
        let report = Report { outcome, wall, cpu, blocked: duration(0.0) };
        let front = &mut self.replicas[request.replica].front;
        if request.has_asked_to_connect {
            front.tell_of_database(link, id, now);
        }
        front.finish(link, id, report, now);
        self.conclude(id, fate);
    }

    pub(super) fn conclude(&mut self, id: usize, fate: Fate) {
        let request = &mut self.requests[id];
        let (replica, has_connection) = (request.replica, request.has_connection);
        request.place = Place::Over;
        self.replicas[replica].in_workers -= 1;
        self.workers[self.threads[request.thread].worker].held_by_requests -= request.bytes;
        if has_connection {
            self.disconnect(replica);
        }
        self.tell_client(id, fate);
    }
}

//! A request's way through the app, step by step.

use forebay_sched::{LinkId, Outcome, Report};

use super::threads::{Job, Role};
use super::{World, duration};
use crate::agenda::Event;
use crate::database::Query;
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
    /// On its link's own thread.
    pub(super) cpu: f64,
    pub(super) stray_cpu_before: f64,
}

impl World<'_> {
    /// Returns the CPU time that this takes.
    pub(super) fn begin(&mut self, id: usize, link: LinkId, thread: usize) -> f64 {
        let stray_cpu = self.stray_cpu(link);
        let request = &mut self.requests[id];
        assert_eq!(request.place, Place::Offered(link), "a request started out of turn");
        (request.place, request.thread) = (Place::Running(link), thread);
        request.stray_cpu_before = stray_cpu;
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
            thread.is_blocked = !is_on_loop && matches!(step, Step::Wait(_) | Step::Query(_));
            match step {
                Step::Compute(seconds) => {
                    let seconds = self.random.near(seconds);
                    if request.is_timed && (is_on_loop || !app.uses_thread_pool) {
                        request.cpu += seconds;
                        self.workers[thread.worker].timed_cpu += seconds;
                    }
                    return Some(seconds);
                }
                Step::Wait(seconds) => {
                    let slowdown = self.scenario.slowdown.filter(|(from, _)| now >= *from);
                    let seconds = seconds * slowdown.map_or(1.0, |(_, times)| times);
                    self.agenda
                        .add(now + self.random.near(seconds), Event::WaitOver { request: id });
                    return None;
                }
                Step::Query(seconds) => {
                    let begun = self.database.submit((id, self.random.near(seconds)));
                    self.time_query(begun);
                    return None;
                }
                Step::Connect => {
                    let has_connection = match app.keeps_connections && !is_on_loop {
                        true => &mut thread.has_connection,
                        false => &mut request.has_connection,
                    };
                    *has_connection = *has_connection || self.database.connect();
                    request.has_failed = !*has_connection;
                }
                Step::Fail(share) => request.has_failed = self.random.share() < share,
            }
        }
    }

    pub(super) fn end_query(&mut self, request: usize) {
        let begun = self.database.finish();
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
        let stray_cpu = match self.threads[thread].role {
            Role::Loop if request.is_timed => self.stray_cpu(link) - request.stray_cpu_before,
            _ => 0.0,
        };
        let (outcome, fate) = match request.has_failed {
            true => (Outcome::Failed, Fate::Failed),
            false => (Outcome::Served, Fate::Served),
        };
        let wall = duration(self.now - self.history.records[id].started);
        let cpu = request.is_timed.then(|| duration(request.cpu));
        let report =
            Report { outcome, wall, cpu, stray_cpu: duration(stray_cpu), blocked: duration(0.0) };
        self.replicas[request.replica].front.finish(link, id, report, now);
        self.conclude(id, fate);
    }

    pub(super) fn conclude(&mut self, id: usize, fate: Fate) {
        let request = &mut self.requests[id];
        request.place = Place::Over;
        self.replicas[request.replica].in_workers -= 1;
        if request.has_connection {
            self.database.disconnect();
        }
        self.tell_client(id, fate);
    }

    /// The process's CPU time that no timed request accounts for.
    fn stray_cpu(&self, link: LinkId) -> f64 {
        let worker = &self.workers[link.worker.0 as usize];
        let cores = &self.replicas[worker.replica].cores;
        worker.interpreter.ran_and_waited(cores, self.now).0 - worker.timed_cpu
    }
}

//! What each thread of a worker does when it has the GIL.

use std::collections::VecDeque;

use super::World;
use super::views::Place;
use crate::front::Offered;
use crate::interpreter::Interpreter;

/// Starting a thread takes the GIL several times, so it is slow beside one that computes.
const TURNS_TO_START: u32 = 3;
const WORK_PER_TURN: f64 = 25e-6;
/// As the worker sets it.
const POOL_THREADS: usize = 1024;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    /// Starts the others.
    Main,
    /// Runs one request at a time.
    Blocking,
    Loop,
}

#[derive(Clone, Copy)]
pub(super) enum Job {
    Claim(Offered),
    Resume(usize),
    Start { thread: usize, turns_left: u32 },
    LetOthersRun,
}

pub(super) struct Thread {
    pub(super) worker: usize,
    pub(super) role: Role,
    pub(super) jobs: VecDeque<Job>,
    /// The jobs that claim or skip a request.
    pub(super) offers: usize,
    /// Those that it has begun and not finished.
    pub(super) requests: usize,
    /// It has yet to start, or its request is waiting.
    pub(super) is_blocked: bool,
    /// It holds the GIL or is in line for it.
    is_awake: bool,
    pub(super) has_connection: bool,
}

impl Thread {
    pub(super) fn new(worker: usize, role: Role) -> Self {
        Self {
            worker,
            role,
            jobs: VecDeque::new(),
            offers: 0,
            requests: 0,
            is_blocked: role == Role::Blocking,
            is_awake: false,
            has_connection: false,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.offers + self.requests == 0
    }
}

impl World<'_> {
    pub(super) fn start_thread(&mut self, worker: usize, role: Role) -> usize {
        let thread = self.threads.len();
        self.threads.push(Thread::new(worker, role));
        if role == Role::Blocking {
            let job = Job::Start { thread, turns_left: TURNS_TO_START };
            self.give(self.workers[worker].main_thread, job);
        }
        thread
    }

    pub(super) fn end_thread(&mut self, thread: usize) {
        if std::mem::take(&mut self.threads[thread].has_connection) {
            self.disconnect(self.workers[self.threads[thread].worker].replica);
        }
    }

    pub(super) fn give(&mut self, thread: usize, job: Job) {
        self.threads[thread].jobs.push_back(job);
        self.wake(thread);
    }

    /// A request's wait is over.
    pub(super) fn resume(&mut self, request: usize) {
        if self.requests[request].place == Place::Over {
            return;
        }
        let thread = self.requests[request].thread;
        if self.threads[thread].role == Role::Loop {
            return self.give(thread, Job::Resume(request));
        }
        self.threads[thread].jobs.push_front(Job::Resume(request));
        self.threads[thread].is_blocked = false;
        self.wake(thread);
    }

    fn wake(&mut self, index: usize) {
        let thread = &mut self.threads[index];
        if !thread.is_awake && !thread.is_blocked && !thread.jobs.is_empty() {
            thread.is_awake = true;
            let worker = &mut self.workers[thread.worker];
            let id = self.scenario.app.free_threads.map_or(worker.main_thread, |_| index);
            let interpreter = worker.interpreters.entry(id).or_insert_with(|| Interpreter::new(id));
            interpreter.enter(index, &mut self.replicas[worker.replica].cores, self.now);
        }
    }

    /// It has reached its stop on the cores.
    pub(super) fn run_interpreter(&mut self, id: usize) {
        let worker = self.threads[id].worker;
        let (replica, now) = (self.workers[worker].replica, self.now);
        let cores = &mut self.replicas[replica].cores;
        let interpreter = self.workers[worker].interpreters.get_mut(&id);
        let Some(thread) = interpreter.and_then(|it| it.handle_stop(cores, now)) else { return };
        let work = self.next_work(thread);
        let interpreters = &mut self.workers[worker].interpreters;
        let is_contended =
            || interpreters.iter().any(|(other, it)| *other != id && it.is_running());
        let slowdown = self.scenario.app.free_threads.filter(|_| is_contended()).unwrap_or(1.0);
        let Some(interpreter) = interpreters.get_mut(&id) else { return };
        let cores = &mut self.replicas[replica].cores;
        match work {
            Some(work) => interpreter.go_on(thread, work * slowdown, cores, now),
            None => {
                interpreter.leave(cores, now);
                self.threads[thread].is_awake = false;
                self.wake(thread);
            }
        }
        self.act(replica);
    }

    /// Does the thread's jobs up to the next that takes CPU. `None` gives up the GIL.
    fn next_work(&mut self, thread: usize) -> Option<f64> {
        while !self.threads[thread].is_blocked {
            match self.threads[thread].jobs.pop_front()? {
                Job::Claim(offered) => {
                    self.threads[thread].offers -= 1;
                    let (now, replica) = (self.instant(), self.requests[offered.request].replica);
                    if self.replicas[replica].front.claim(offered, now) {
                        return Some(self.begin(offered.request, offered.link, thread));
                    }
                }
                Job::Resume(request) => {
                    if let Some(work) = self.run_view(request) {
                        self.threads[thread].jobs.push_front(Job::Resume(request));
                        return Some(work);
                    }
                }
                Job::Start { thread: new, turns_left: 0 } => {
                    self.threads[new].is_blocked = false;
                    self.wake(new);
                }
                Job::Start { thread: new, turns_left } => {
                    let jobs = &mut self.threads[thread].jobs;
                    jobs.push_front(Job::Start { thread: new, turns_left: turns_left - 1 });
                    jobs.push_front(Job::LetOthersRun);
                    return Some(WORK_PER_TURN);
                }
                Job::LetOthersRun => return None,
            }
        }
        None
    }

    /// Hands the views that wait for the worker's pool to its idle threads, or to new ones.
    pub(super) fn feed_pool(&mut self, worker: usize) {
        while let Some(&request) = self.workers[worker].pool_backlog.front() {
            let pool = &self.workers[worker].pool;
            let thread = match pool.iter().find(|thread| self.threads[**thread].is_idle()) {
                Some(&thread) => thread,
                None if pool.len() < POOL_THREADS => {
                    let thread = self.start_thread(worker, Role::Blocking);
                    self.workers[worker].pool.push(thread);
                    thread
                }
                None => return,
            };
            self.workers[worker].pool_backlog.pop_front();
            self.requests[request].thread = thread;
            self.threads[thread].requests += 1;
            self.give(thread, Job::Resume(request));
        }
    }
}

//! Workers starting and ending.

use std::collections::{BTreeMap, VecDeque};

use forebay_sched::{Lifetime, WorkerId};

use super::World;
use super::threads::{Role, Thread};
use crate::agenda::FrontEvent;
use crate::interpreter::Interpreter;

/// Of the CPU of a view that runs in a pool.
const LOOP_SHARE: f64 = 0.02;
const FORK_SECONDS: f64 = 0.03;
const IMPORT_SECONDS: f64 = 1.5;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    Starting,
    Serving,
    Draining,
}

#[derive(Default)]
pub(super) struct Worker {
    pub(super) replica: usize,
    pub(super) stage: Stage,
    /// By the thread that each is named after.
    pub(super) interpreters: BTreeMap<usize, Interpreter>,
    pub(super) main_thread: usize,
    /// The thread of each link.
    pub(super) links: BTreeMap<usize, usize>,
    /// The threads that run an event loop's synchronous views, and the views that wait for one.
    pub(super) pool: Vec<usize>,
    pub(super) pool_backlog: VecDeque<usize>,
    pub(super) requests_started: usize,
    pub(super) held_by_requests: u64,
    /// Its time on a core and waiting for one, at the last reading.
    pub(super) cpu_read: (f64, f64),
}

impl World<'_> {
    pub(super) fn start_workers(&mut self, replica: usize, total: u64) {
        let seconds = if self.scenario.policy.is_preloaded { FORK_SECONDS } else { IMPORT_SECONDS };
        while self.replicas[replica].started < total {
            self.replicas[replica].started += 1;
            let (worker, main_thread) = (self.workers.len(), self.threads.len());
            self.workers.push(Worker { replica, main_thread, ..Worker::default() });
            self.threads.push(Thread::new(worker, Role::Main));
            self.replicas[replica].workers.push(worker);
            self.history.worker_changes.push(self.now);
            // The server does not listen until its first workers are ready.
            let delay = if self.now == 0.0 { 0.0 } else { self.random.near(seconds) };
            self.tell_front(replica, delay, FrontEvent::Ready { worker });
        }
    }

    pub(super) fn add_worker(&mut self, worker: usize) {
        let (now, replica) = (self.instant(), self.workers[worker].replica);
        self.workers[worker].stage = Stage::Serving;
        let lifetime = Lifetime { fresh_size: self.private(worker), ..Lifetime::default() };
        self.replicas[replica].scheduler().handle_worker_ready(
            WorkerId(worker as u32),
            lifetime,
            now,
        );
        let (app, has_threads) = (self.scenario.app, self.scenario.policy.threads.is_some());
        if app.free_threads.is_some() && (has_threads || app.uses_thread_pool) {
            let share = if has_threads { 0.0 } else { LOOP_SHARE };
            self.replicas[replica].scheduler().handle_serial_share(WorkerId(worker as u32), share);
        }
    }

    pub(super) fn end_worker(&mut self, id: WorkerId) {
        let (worker, now) = (id.0 as usize, self.instant());
        let replica = self.workers[worker].replica;
        assert_eq!(self.workers[worker].stage, Stage::Draining, "released without draining");
        for thread in std::mem::take(&mut self.workers[worker].pool) {
            self.end_thread(thread);
        }
        let front = &mut self.replicas[replica];
        for interpreter in self.workers[worker].interpreters.values_mut() {
            interpreter.end(&mut front.cores, self.now);
        }
        front.workers.retain(|other| *other != worker);
        front.scheduler().handle_worker_exited(id, now);
        self.history.worker_changes.push(self.now);
    }
}

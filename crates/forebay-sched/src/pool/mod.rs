//! How many workers there should be.
//!
//! The pool doubles when requests lack an interpreter, up to one for each core and one more that
//! is kept for light routes. It goes further only while cores idle, for requests that lack a thread
//! or find the interpreters blocked.

mod life;
mod lull;
mod memory;
mod shortage;
mod starts;

use std::time::Instant;

pub(crate) use life::Life;
pub use life::{Due, ExitReason, Lifetime};
use lull::Lull;
use memory::MemoryGuard;
pub use memory::{PLANNED_SHARE, Room, expected_size};
use shortage::Shortage;
pub use starts::StartOrder;
pub(crate) use starts::Starts;

use crate::journal::{Journal, Reminder, describe_bytes};
use crate::worker::Worker;
use crate::{CpuBudget, Memory, Policy, WorkerId, seconds_between};

/// What went unserved in a window.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// Requests in the queue that no brake is holding back, and those of them that need a thread.
    pub(crate) waiting: usize,
    pub(crate) waiting_for_threads: usize,
    /// A request found every thread taken.
    pub(crate) lacked_a_thread: bool,
    /// A light request found heavy work in every interpreter.
    pub(crate) lacked_quiet: bool,
    pub(crate) had_light_requests: bool,
    /// The front's share of a core.
    pub(crate) front_cpu: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Resize {
    /// Only the number wanted has changed.
    Count,
    /// This worker is to go too, as fewer would do.
    Spare(WorkerId),
    /// This worker is to go, to free its memory.
    Evict(WorkerId),
}

pub(crate) struct Pool {
    /// Workers starting or serving. Those that are draining do not count.
    pub(crate) wanted: usize,
    budget: CpuBudget,
    memory: MemoryGuard,
    lull: Lull,
    /// When the present shortage began, and when it was last seen.
    shortage: Option<(Instant, Instant)>,
    short_seconds: f64,
    /// Means over about a second.
    busy: f64,
    threads_in_use: f64,
    light_seen_at: Instant,
    evicted_at: Option<Instant>,
    no_room: Reminder,
    no_cure: Reminder,
    no_threads: Reminder,
}

impl Pool {
    pub(crate) fn new(policy: &Policy, budget: CpuBudget, now: Instant) -> Self {
        Self {
            wanted: policy.min_workers,
            budget,
            memory: MemoryGuard::default(),
            lull: Lull::new(now),
            shortage: None,
            short_seconds: 0.0,
            busy: 0.0,
            threads_in_use: 0.0,
            light_seen_at: now,
            evicted_at: None,
            no_room: Reminder::default(),
            no_cure: Reminder::default(),
            no_threads: Reminder::default(),
        }
    }

    pub(crate) fn handle_budget(&mut self, budget: CpuBudget) {
        self.budget = budget;
    }

    pub(crate) fn handle_memory(&mut self, memory: Memory, now: Instant) {
        self.memory.handle_reading(memory, now);
    }

    pub(crate) fn is_short_of_memory(&self) -> bool {
        self.memory.is_short()
    }

    pub(crate) fn is_over_memory(&self) -> bool {
        self.memory.is_over()
    }

    pub(crate) fn memory_limit(&self) -> Option<u64> {
        self.memory.limit()
    }

    pub(crate) fn memory(&self) -> Option<&Memory> {
        self.memory.latest()
    }

    pub(crate) fn cores(&self) -> f64 {
        self.budget.cores
    }

    /// How many workers may compute at once.
    pub(crate) fn computing_workers(&self, policy: &Policy) -> usize {
        policy.clamp_workers((self.budget.cores.ceil() as usize).max(1))
    }

    pub(crate) fn handle_window(
        &mut self,
        now: Instant,
        seconds: f64,
        policy: &Policy,
        workers: &[Worker],
        demand: Demand,
        journal: &mut Journal,
    ) -> Option<Resize> {
        let serving: Vec<_> = workers.iter().filter(|worker| !worker.is_draining()).collect();
        self.watch_for_a_lull(now, seconds, policy, &serving, demand);
        if self.memory.is_short() {
            let is_draining = serving.len() < workers.len();
            return if is_draining { None } else { self.evict(now, policy, &serving, journal) };
        }
        if serving.is_empty() || serving.len() < self.wanted {
            return self.stop_waiting(now, policy, serving.len(), journal);
        }
        match self.shortage(policy, &serving, demand) {
            Some((shortage, most)) => {
                self.lull.restart(now);
                let since = self.lasting_shortage(now, seconds, shortage)?;
                let size = self.memory.full_grown(policy.app_size, policy.is_preloaded, since);
                let room = self.memory.room(workers.iter().map(|worker| worker.id), size);
                let doubled = 2 * self.wanted + usize::from(shortage == Shortage::Quiet);
                let more = (most.min(doubled) - self.wanted).min(room);
                self.explain_growth(now, shortage, demand, more, size, journal)?;
                (self.wanted, self.shortage, self.short_seconds) = (self.wanted + more, None, 0.0);
                self.lull.handle_growth(now);
                Some(Resize::Count)
            }
            None => {
                self.short_seconds = 0.0;
                if demand.lacked_a_thread && !policy.is_pinned() && self.no_threads.is_due(now) {
                    let count: usize = serving.iter().map(|worker| worker.busy_links()).sum();
                    let text = format!(
                        "requests are waiting for a thread, with {count} in use and no more workers to come; --threads and --workers set the limits"
                    );
                    journal.write("threads", text);
                }
                self.retire(now, policy, &serving, journal)
            }
        }
    }

    fn watch_for_a_lull(
        &mut self,
        now: Instant,
        seconds: f64,
        policy: &Policy,
        workers: &[&Worker],
        demand: Demand,
    ) {
        let sum = |of: fn(&Worker) -> f64| workers.iter().map(|worker| of(worker)).sum::<f64>();
        let threads = sum(|worker| worker.gate.blocked)
            + policy.threads.map_or(0.0, |threads| {
                sum(|worker| worker.busy_links() as f64) / threads.max.max(1) as f64
            });
        crate::blend(&mut self.busy, sum(|worker| worker.gate.busy), seconds);
        crate::blend(&mut self.threads_in_use, threads, seconds);
        if demand.had_light_requests {
            self.light_seen_at = now;
        }
        let needs_quiet = self.busy > 0.5 && seconds_between(self.light_seen_at, now) < 60.0;
        let cores = self.computing_workers(policy) as f64;
        let for_cpu = (self.busy / 0.6).min(cores) + f64::from(u8::from(needs_quiet));
        let needs_all = for_cpu.max(self.threads_in_use / 0.6) > self.wanted as f64 - 1.0;
        self.lull.handle_window(now, seconds, sum(|worker| worker.gate.cpu) + threads, needs_all);
    }

    /// Some apps cannot run twice at once, and a worker that is no longer needed is not tried again.
    fn stop_waiting(
        &mut self,
        now: Instant,
        policy: &Policy,
        serving: usize,
        journal: &mut Journal,
    ) -> Option<Resize> {
        let (before, count) = (self.wanted, serving.max(policy.min_workers));
        if count >= before || !self.lull.has_lasted(now) {
            return None;
        }
        journal.write(
            "workers",
            format!(
                "workers stay at {count}: the other {} never started, and the load has fallen",
                before - count
            ),
        );
        self.wanted = count;
        Some(Resize::Count)
    }

    fn retire(
        &mut self,
        now: Instant,
        policy: &Policy,
        workers: &[&Worker],
        journal: &mut Journal,
    ) -> Option<Resize> {
        if self.wanted <= policy.min_workers || !self.lull.has_lasted(now) {
            return None;
        }
        let worker = workers.iter().rev().find(|it| it.load == 0 && !it.has_background_work)?;
        let count = self.wanted;
        journal.write(
            "workers",
            format!("workers {count} -> {}: fewer would have done for a minute", count - 1),
        );
        self.wanted -= 1;
        self.lull.restart(now);
        Some(Resize::Spare(worker.id))
    }

    fn evict(
        &mut self,
        now: Instant,
        policy: &Policy,
        workers: &[&Worker],
        journal: &mut Journal,
    ) -> Option<Resize> {
        if self
            .evicted_at
            .is_some_and(|at| !self.memory.is_read_since(at + std::time::Duration::from_secs(1)))
        {
            return None;
        }
        let (id, size, has_grown) =
            self.memory.largest_of(workers.iter().map(|worker| worker.id))?;
        let (count, size, memory) = (self.wanted, describe_bytes(size), self.memory.describe());
        let text = if count > policy.min_workers {
            format!(
                "workers {count} -> {}: only {memory}, so the largest, of {size}, must go",
                count - 1
            )
        } else if has_grown {
            let waiting =
                if count == 1 && !policy.is_preloaded { "; requests wait meanwhile" } else { "" };
            format!("replacing a worker that has grown to {size}: only {memory}{waiting}")
        } else {
            if self.no_cure.is_due(now) {
                let fix = "give it more memory, raise --memory-limit or lower --workers";
                journal.write(
                    "memory",
                    format!("only {memory}, and a new worker would be no smaller; {fix}"),
                );
            }
            return None;
        };
        journal.write("memory", text);
        // A fork is small at first. A worker that imports the app must wait for the old one to go.
        if count > policy.min_workers || !policy.is_preloaded {
            self.wanted = count.saturating_sub(1);
        }
        self.evicted_at = Some(now);
        Some(Resize::Evict(id))
    }
}

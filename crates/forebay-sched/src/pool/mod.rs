//! How many workers there should be.
//!
//! The pool doubles when requests lack an interpreter, up to one for each core and one more that
//! is kept for light routes. It goes further only for requests that lack a thread while cores idle.

mod lull;
mod memory;

use std::time::Instant;

use lull::Lull;
use memory::MemoryGuard;

use crate::gate::FULL;
use crate::journal::{Journal, Reminder, count_of, describe_bytes};
use crate::worker::Worker;
use crate::{CpuBudget, Memory, Policy, WorkerId, seconds_between};

/// Shorter shortages are over before a new worker could help.
const CPU_SHORTAGE_SECONDS: f64 = 0.03;
const THREAD_SHORTAGE_SECONDS: f64 = 0.03;
/// A shortage that pauses for no longer than this is still the same one.
const SHORTAGE_GAP: f64 = 0.5;
/// For workers of few threads, whose number the cores do not bound.
const MOST_WORKERS_PER_CORE: usize = 16;
const MOST_THREADS: usize = 1024;
const BLOCKED: f64 = 0.6;
const BLOCKED_SHORTAGE_SECONDS: f64 = 0.1;
const FRONT_IS_FULL: f64 = 0.9;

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
    Grow,
    /// It may take as long as it likes to finish.
    Retire(WorkerId),
    /// It must go soon.
    Evict(WorkerId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shortage {
    Cpu,
    Quiet,
    Threads,
    Blocked,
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

    pub(crate) fn memory_limit(&self) -> Option<u64> {
        self.memory.limit()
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
        let serving: Vec<_> = workers.iter().filter(|worker| !worker.is_draining).collect();
        self.watch_for_a_lull(now, seconds, policy, &serving, demand);
        if self.memory.is_short() {
            let is_draining = serving.len() < workers.len();
            return if is_draining { None } else { self.evict(now, policy, &serving, journal) };
        }
        if serving.is_empty() || serving.len() < self.wanted {
            return None;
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
                Some(Resize::Grow)
            }
            None => {
                self.short_seconds = 0.0;
                if demand.lacked_a_thread && !policy.is_pinned() && self.no_threads.is_due(now) {
                    let count: usize = serving.iter().map(|worker| worker.busy_links()).sum();
                    let text = format!(
                        "requests are waiting for a thread, with {count} in use and no more workers to come; --threads and --workers set the limits"
                    );
                    journal.write(now, "threads", text);
                }
                self.retire(now, policy, &serving, journal)
            }
        }
    }

    /// What is lacking, and up to how many workers would help.
    fn shortage(
        &self,
        policy: &Policy,
        workers: &[&Worker],
        demand: Demand,
    ) -> Option<(Shortage, usize)> {
        let cores = self.computing_workers(policy);
        let requests = demand.waiting + workers.iter().map(|w| w.load - w.streams).sum::<usize>();
        let full = workers.iter().filter(|worker| worker.gate.busy >= FULL).count();
        let cpu: f64 = workers.iter().map(|worker| worker.gate.cpu).sum();
        let has_spare_cpu = !self.budget.is_throttled && demand.front_cpu < FRONT_IS_FULL;

        let blocked = workers.iter().filter(|worker| worker.gate.blocked >= BLOCKED).count();
        let has_idle_cores = cpu < FULL * self.budget.cores.max(cores as f64 - 1.0);
        let most_waiting = policy.max_workers.unwrap_or(MOST_WORKERS_PER_CORE * cores);

        // The last may be the one that is kept quiet.
        let (shortage, most) = if blocked >= (workers.len() - 1).max(1)
            && (demand.waiting > 0 || workers.iter().any(|worker| worker.has_unstarted()))
        {
            let most = most_waiting.min(requests + 1);
            (Shortage::Blocked, if has_spare_cpu && has_idle_cores { most } else { 0 })
        } else if full == workers.len() && demand.lacked_quiet {
            (
                Shortage::Quiet,
                requests.clamp(self.wanted + 1, cores.max(self.wanted) + 1).min(cores + 1),
            )
        } else if full == workers.len() {
            (Shortage::Cpu, if has_spare_cpu && requests > workers.len() { cores } else { 0 })
        } else {
            let threads = policy.threads?;
            let in_use: usize = workers.iter().map(|worker| worker.busy_links()).sum();
            let needed = (in_use + demand.waiting_for_threads)
                .min(policy.max_concurrency.unwrap_or(usize::MAX));
            let most = if !has_spare_cpu || !has_idle_cores || full >= cores {
                0
            } else if demand.lacked_a_thread {
                let total = threads.total.unwrap_or(MOST_THREADS).div_ceil(threads.max.max(1));
                policy.max_workers.unwrap_or(total.min(most_waiting).max(cores))
            } else if needed > threads.max * workers.len() && full == 0 {
                // The threads are bound to run out, so have the next worker ready by then.
                cores.max(2)
            } else {
                0
            };
            (Shortage::Threads, most.min(needed))
        };
        Some((shortage, policy.clamp_workers(most))).filter(|(_, most)| *most > self.wanted)
    }

    /// When the shortage began, if it has lasted long enough to act on.
    fn lasting_shortage(
        &mut self,
        now: Instant,
        seconds: f64,
        shortage: Shortage,
    ) -> Option<Instant> {
        let recent = self.shortage.filter(|(_, last)| seconds_between(*last, now) <= SHORTAGE_GAP);
        let since = recent.map_or(now, |(since, _)| since);
        self.shortage = Some((since, now));
        self.short_seconds += seconds.min(crate::WINDOW.as_secs_f64());
        let patience = match shortage {
            Shortage::Cpu => CPU_SHORTAGE_SECONDS,
            Shortage::Quiet => 0.0,
            Shortage::Blocked => BLOCKED_SHORTAGE_SECONDS,
            Shortage::Threads => THREAD_SHORTAGE_SECONDS,
        };
        (self.short_seconds >= patience).then_some(since)
    }

    /// `None` if there is no room for any more.
    fn explain_growth(
        &mut self,
        now: Instant,
        shortage: Shortage,
        demand: Demand,
        more: usize,
        size: u64,
        journal: &mut Journal,
    ) -> Option<()> {
        let (count, memory) = (self.wanted, self.memory.describe());
        let mut reason = String::from(match shortage {
            Shortage::Cpu if count == 1 => "interpreter full",
            Shortage::Cpu => "every interpreter full",
            Shortage::Quiet => "light requests are held up by heavy ones",
            Shortage::Blocked => "the app blocks its event loop or holds the GIL while it waits",
            Shortage::Threads => "too few threads, with CPU to spare",
        });
        if demand.waiting > 0 {
            reason += &format!(", {} waiting", count_of(demand.waiting, "request"));
        }
        if more > 0 {
            journal.write(
                now,
                "workers",
                format!("workers {count} -> {}: {reason}, {memory}", count + more),
            );
        } else if self.no_room.is_due(now) {
            let size = describe_bytes(size);
            let text = format!(
                "workers stay at {count}: {reason}, but each may grow to {size}, with {memory}; \
                 more memory or a higher --memory-limit would allow another"
            );
            journal.write(now, "memory", text);
        }
        (more > 0).then_some(())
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
        let worker = workers.iter().rev().find(|worker| worker.streams == 0)?;
        let count = self.wanted;
        journal.write(
            now,
            "workers",
            format!("workers {count} -> {}: fewer would have done for a minute", count - 1),
        );
        self.wanted -= 1;
        self.lull.restart(now);
        Some(Resize::Retire(worker.id))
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
            format!("replacing a worker that has grown to {size}: only {memory}")
        } else {
            if self.no_cure.is_due(now) {
                let fix = "give it more memory, raise --memory-limit or lower --workers";
                journal.write(
                    now,
                    "memory",
                    format!("only {memory}, and a new worker would be no smaller; {fix}"),
                );
            }
            return None;
        };
        journal.write(now, "memory", text);
        // A fork is small at first. A worker that imports the app must wait for the old one to go.
        if count > policy.min_workers || !policy.is_preloaded {
            self.wanted = count.saturating_sub(1);
        }
        self.evicted_at = Some(now);
        Some(Resize::Evict(id))
    }
}

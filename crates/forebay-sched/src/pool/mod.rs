//! How many workers there should be.
//!
//! The pool doubles while a shortage lasts that more workers would help with, as far as memory has
//! room for them. It shrinks by one a minute once the load has halved.

mod life;
mod memory;
mod shortage;
mod starts;
mod trial;

use std::time::Instant;

pub(crate) use life::Life;
pub use life::{Due, ExitReason, Lifetime};
use memory::WorkerMemory;
pub use memory::{Room, expected_size};
pub(crate) use shortage::Demand;
use shortage::Shortage;
pub use starts::StartOrder;
pub(crate) use starts::Starts;
use trial::{Round, Trial};

use crate::constants::*;
use crate::journal::{Journal, Reminder, count_of, describe_bytes};
use crate::worker::Worker;
use crate::{CpuBudget, Limit, Policy, WorkerId, blend, seconds_between};

pub(crate) struct Pool {
    /// Workers starting or serving. Those that are draining do not count.
    pub(crate) wanted: usize,
    pub(crate) budget: CpuBudget,
    pub(crate) memory: WorkerMemory,
    /// What each worker was given room for, when the pool last grew.
    planned_size: u64,
    /// How many the databases have connections for, and how many may be starting at once.
    pub(crate) most_connected: usize,
    pub(crate) most_starting: usize,
    /// When the present shortage began and was last seen, and for how long it has been unbroken.
    shortage: Option<(Instant, Instant)>,
    short_seconds: f64,
    /// The workers that the load needs, over about a second.
    needed: f64,
    /// The load in workers' worth, over a longer time, and its peak since the pool last grew.
    load: f64,
    peak_load: f64,
    needed_all_at: Instant,
    had_short_at: Instant,
    /// How long a worker is spare before it makes way for requests, and when one last did.
    patience_for_memory: f64,
    made_way_at: Option<Instant>,
    trial: Trial,
    /// How many to go back to, after a trial.
    enough: Option<usize>,
    no_room: Reminder,
    no_threads: Reminder,
}

impl Pool {
    pub(crate) fn new(policy: &Policy, budget: CpuBudget, now: Instant) -> Self {
        Self {
            wanted: policy.min_workers,
            budget,
            memory: WorkerMemory::default(),
            planned_size: 0,
            most_connected: usize::MAX,
            most_starting: usize::MAX,
            shortage: None,
            short_seconds: 0.0,
            needed: 0.0,
            load: 0.0,
            peak_load: 0.0,
            needed_all_at: now,
            had_short_at: now,
            patience_for_memory: LEASE,
            made_way_at: None,
            trial: Trial::default(),
            enough: None,
            no_room: Reminder::default(),
            no_threads: Reminder::default(),
        }
    }

    /// How many workers may compute at once.
    #[inline]
    pub(crate) fn computing_workers(&self, policy: &Policy) -> usize {
        policy.clamp_workers((self.budget.cores.ceil() as usize).max(1))
    }

    /// How many there could be under any load, and what stops more.
    pub(crate) fn most_workers(
        &self,
        policy: &Policy,
        workers: &[Worker],
        now: Instant,
    ) -> (usize, Limit) {
        let size = self.memory.full_grown(policy, self.shortage.map_or(now, |(since, _)| since));
        let room = self.memory.room(workers.iter().map(|worker| worker.id), size);
        let (fitting, most) =
            (room.saturating_add(self.wanted.max(1)), self.most_waiting_workers(policy));
        match policy.clamp_workers(most) {
            allowed if fitting < allowed => (fitting, Limit::Memory),
            allowed if allowed < most => (allowed, Limit::MaxConcurrency),
            allowed => (allowed, Limit::Workers),
        }
    }

    /// What workers that are starting or young have yet to take. Their sizes show it too late.
    pub(crate) fn promised_memory(
        &self,
        policy: &Policy,
        workers: &[Worker],
        can_start: bool,
        now: Instant,
    ) -> u64 {
        let size = match policy.is_preloaded {
            true => self.planned_size.min(policy.app_size),
            false => policy.app_size,
        };
        let serving = workers.iter().filter(|worker| !worker.is_draining());
        let starting = self.wanted.saturating_sub(serving.clone().count()) * usize::from(can_start);
        let young = serving.filter(|worker| now < worker.life.ready_at + 2 * SETTLING);
        self.memory.to_come(young.map(|worker| worker.id), size) + size * starting as u64
    }

    /// Returns a worker that is to go.
    pub(crate) fn handle_window(
        &mut self,
        now: Instant,
        seconds: f64,
        policy: &Policy,
        workers: &[Worker],
        demand: Demand,
        journal: &mut Journal,
    ) -> Option<(WorkerId, ExitReason)> {
        let serving: Vec<_> = workers.iter().filter(|worker| !worker.is_draining()).collect();
        self.weigh_load(now, seconds, policy, &serving, demand);
        self.compare_with_processes(seconds, &serving, demand, journal);
        self.wanted = policy.clamp_workers(self.wanted.min(self.most_connected.max(serving.len())));
        let is_complete = serving.len() >= self.wanted.max(1);
        let shortage = is_complete.then(|| self.shortage(policy, &serving, demand)).flatten();
        self.enough = self.enough.filter(|enough| shortage.is_none() && *enough < self.wanted);
        if let Some(shortage) = shortage {
            self.short_seconds += seconds.min(WINDOW.as_secs_f64());
            self.grow(now, policy, workers, shortage, demand, journal);
            return None;
        }
        self.short_seconds = 0.0;
        let is_last = is_complete && demand.lacked_a_thread && !policy.is_pinned();
        if is_last && self.no_threads.is_due(now) {
            let count: usize = serving.iter().map(|worker| worker.busy_links()).sum();
            let text = format!(
                "requests are waiting for a thread, with {count} in use and no more workers to come; --threads and --workers set the limits"
            );
            journal.write("threads", text);
        }
        self.shrink(now, policy, &serving, demand, journal).map(|id| (id, ExitReason::Spare))
    }

    fn compare_with_processes(
        &mut self,
        seconds: f64,
        workers: &[&Worker],
        demand: Demand,
        journal: &mut Journal,
    ) {
        let interpreters = || workers.iter().map(|worker| &worker.interpreter);
        let is_busy = interpreters().map(|it| it.busy_cores()).sum::<f64>() >= COMFORTABLE;
        if !is_busy || !interpreters().all(|it| it.is_free_threaded()) {
            return self.trial.handle_lull();
        }
        let running: usize = workers.iter().map(|worker| worker.load - worker.streams).sum();
        let window = Round {
            workers: workers.len(),
            seconds,
            in_server: (running + demand.waiting) as f64 * seconds,
            replies: demand.finished as f64,
            cpu: interpreters().map(|it| it.last_window.ran).sum(),
        };
        if let Some(verdict) = self.trial.handle_window(window) {
            journal.write("workers", verdict.text);
            self.enough = verdict.workers;
        }
    }

    fn weigh_load(
        &mut self,
        now: Instant,
        seconds: f64,
        policy: &Policy,
        workers: &[&Worker],
        demand: Demand,
    ) {
        let sum = |of: &dyn Fn(&Worker) -> f64| workers.iter().map(|it| of(it)).sum::<f64>();
        let most_threads = policy.threads.map_or(f64::INFINITY, |it| it.max.max(1) as f64);
        let waiting =
            sum(&|it| it.interpreter.lately.blocked + it.busy_links() as f64 / most_threads);
        if demand.had_short {
            self.had_short_at = now;
        }
        let busy = sum(&|worker| worker.interpreter.busy_cores());
        let needs_quiet = busy > 0.5 && seconds_between(self.had_short_at, now) < MINUTE;
        let for_cpu = (busy / COMFORTABLE).min(self.computing_workers(policy) as f64);
        let needed = (for_cpu + f64::from(u8::from(needs_quiet))).max(waiting / COMFORTABLE);
        blend(&mut self.needed, needed, seconds);
        let load = sum(&|worker| worker.interpreter.lately.ran) + waiting;
        blend(&mut self.load, load, 2.0 * seconds / MINUTE);
        self.peak_load = self.peak_load.max(self.load);
        if self.needed > self.wanted as f64 - 1.0 {
            self.needed_all_at = now;
        }
    }

    fn grow(
        &mut self,
        now: Instant,
        policy: &Policy,
        workers: &[Worker],
        shortage: Shortage,
        Demand { waiting, waiting_cpu, .. }: Demand,
        journal: &mut Journal,
    ) {
        let recent = self.shortage.filter(|(_, last)| seconds_between(*last, now) < 1.0);
        let since = recent.map_or(now, |(since, _)| since);
        (self.shortage, self.needed_all_at) = (Some((since, now)), now);
        if self.short_seconds < shortage.seconds {
            return;
        }
        let size = self.memory.full_grown(policy, since);
        let room = self.memory.room(workers.iter().map(|worker| worker.id), size);
        let (count, memory) = (self.wanted, self.memory.describe());
        // Each doubling may take an import, so a long queue gets a worker for each long request.
        let step = count.max((waiting_cpu / GUESSED_CPU) as usize);
        self.wanted += (shortage.workers.min(count + step) - count).min(room);
        let mut reason = shortage.reason.to_owned();
        if waiting > 0 {
            reason += &format!(", {} waiting", count_of(waiting, "request"));
        }
        if self.wanted > count {
            journal.write(
                "workers",
                format!("workers {count} -> {}: {reason}, {memory}", self.wanted),
            );
            (self.shortage, self.short_seconds, self.peak_load) = (None, 0.0, self.load);
            self.planned_size = size;
            // A load that comes in waves would have the same worker come and go with each.
            let was_missed = self.made_way_at.is_some_and(|at| seconds_between(at, now) < MINUTE);
            self.patience_for_memory = if was_missed { MINUTE } else { LEASE };
        } else if self.no_room.is_due(now) {
            let text = format!(
                "workers stay at {count}: {reason}, but each may grow to {}, with {memory}; \
                 more memory or a higher --memory-limit would allow another",
                describe_bytes(size),
            );
            journal.write("memory", text);
        }
    }

    /// Why a worker should go, and whether it is in the way, so that even a busy one will do.
    fn surplus(
        &self,
        now: Instant,
        serving: usize,
        demand: Demand,
    ) -> Option<(&'static str, bool)> {
        let (spare_for, is_complete) =
            (seconds_between(self.needed_all_at, now), serving == self.wanted);
        // Otherwise a steady load that now and then needs one more would have it come and go.
        let has_halved = self.load < self.peak_load / 2.0 + TICK.as_secs_f64();
        if is_complete && self.wanted > self.most_connected {
            Some(("the database has no room for all of their pools", true))
        } else if is_complete && self.enough.is_some() {
            Some(("threads serve as many", true))
        } else if is_complete && demand.lacks_memory && spare_for >= self.patience_for_memory {
            Some(("fewer would do, and requests wait for memory", true))
        } else {
            (has_halved && spare_for >= MINUTE)
                .then_some(("fewer would have done for a minute", false))
        }
    }

    fn shrink(
        &mut self,
        now: Instant,
        policy: &Policy,
        workers: &[&Worker],
        demand: Demand,
        journal: &mut Journal,
    ) -> Option<WorkerId> {
        let count = self.wanted;
        if count <= policy.min_workers {
            return None;
        }
        let (why, is_in_the_way) = self.surplus(now, workers.len(), demand)?;
        // Some apps cannot run twice at once, and a worker that is not needed is not tried again.
        if workers.len() < count {
            self.wanted = workers.len().max(policy.min_workers);
            let (left, lost) = (self.wanted, count - self.wanted);
            let text = format!(
                "workers stay at {left}: the other {lost} never started, and the load has fallen"
            );
            journal.write("workers", text);
            return None;
        }
        let may_go = |it: &&&Worker| !it.has_background_work && (it.load == 0 || is_in_the_way);
        let worker = workers.iter().rev().filter(may_go).min_by_key(|it| it.load)?;
        journal.write("workers", format!("workers {count} -> {}: {why}", count - 1));
        self.wanted = count - 1;
        match is_in_the_way {
            true => self.made_way_at = Some(now),
            false => self.needed_all_at = now,
        }
        Some(worker.id)
    }

    /// The last resort. Call it only with a reading from after the last worker came or went.
    pub(crate) fn evict(
        &mut self,
        now: Instant,
        policy: &Policy,
        workers: &[Worker],
        journal: &mut Journal,
    ) -> Option<(WorkerId, ExitReason)> {
        let (id, size, has_grown) = self.memory.largest(workers.iter().map(|worker| worker.id))?;
        let (count, size, memory) = (self.wanted, describe_bytes(size), self.memory.describe());
        let memory = memory + &self.memory.describe_leak();
        let text = if count > policy.min_workers {
            let left = count - 1;
            format!("workers {count} -> {left}: only {memory}, so the largest, of {size}, must go")
        } else if has_grown {
            let has_room = self.memory.latest()?.room().planned >= policy.app_size as f64;
            let is_alone = count == 1 && !policy.is_preloaded && !has_room;
            let waiting = if is_alone { "; requests wait meanwhile" } else { "" };
            format!("replacing a worker that has grown to {size}: only {memory}{waiting}")
        } else {
            if self.no_room.is_due(now) {
                let fix = "give it more memory, raise --memory-limit or lower --workers";
                let text = format!("only {memory}, and a new worker would be no smaller; {fix}");
                journal.write("memory", text);
            }
            return None;
        };
        journal.write("memory", text);
        self.wanted = policy.clamp_workers(count - 1);
        Some((id, ExitReason::Memory))
    }
}

//! What requests are short of, and whether more workers would give it to them.

use std::time::Instant;

use super::{Demand, Pool};
use crate::gate::FULL;
use crate::journal::{Journal, count_of, describe_bytes};
use crate::worker::Worker;
use crate::{Limit, Policy, seconds_between};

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shortage {
    Cpu,
    Quiet,
    Threads,
    Blocked,
}

impl Pool {
    fn most_waiting_workers(&self, policy: &Policy) -> usize {
        policy.max_workers.unwrap_or(MOST_WORKERS_PER_CORE * self.computing_workers(policy))
    }

    /// How many there could be under any load, and what stops more.
    pub(crate) fn most_workers(
        &self,
        policy: &Policy,
        workers: &[Worker],
        now: Instant,
    ) -> (usize, Limit) {
        let since = self.shortage.map_or(now, |(since, _)| since);
        let size = self.memory.full_grown(policy.app_size, policy.is_preloaded, since);
        let room = self.memory.room(workers.iter().map(|worker| worker.id), size);
        let (fitting, most) =
            (room.saturating_add(self.wanted.max(1)), self.most_waiting_workers(policy));
        match policy.clamp_workers(most) {
            allowed if fitting < allowed => (fitting, Limit::Memory),
            allowed if allowed < most => (allowed, Limit::MaxConcurrency),
            allowed => (allowed, Limit::Workers),
        }
    }

    /// What is lacking, and up to how many workers would help.
    pub(super) fn shortage(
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
        let has_idle_cores =
            cpu + demand.front_cpu < FULL * self.budget.cores.max(cores as f64 - 1.0);
        let most_waiting = self.most_waiting_workers(policy);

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
            let streams: usize = workers.iter().map(|worker| worker.streams).sum();
            let allowed = policy.max_concurrency.unwrap_or(usize::MAX).saturating_add(streams);
            let needed = (in_use + demand.waiting_for_threads).min(allowed);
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
    pub(super) fn lasting_shortage(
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
    pub(super) fn explain_growth(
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
                "workers",
                format!("workers {count} -> {}: {reason}, {memory}", count + more),
            );
        } else if self.no_room.is_due(now) {
            let size = describe_bytes(size);
            let text = format!(
                "workers stay at {count}: {reason}, but each may grow to {size}, with {memory}; \
                 more memory or a higher --memory-limit would allow another"
            );
            journal.write("memory", text);
        }
        (more > 0).then_some(())
    }
}

//! What requests are short of, and how many workers would give it to them.

use super::Pool;
use crate::Policy;
use crate::constants::*;
use crate::resources::Contention;
use crate::worker::Worker;

/// What went unserved in a window.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Demand {
    /// Requests that wait for an interpreter or a thread.
    pub(crate) waiting: usize,
    /// The CPU that they are expected to take.
    pub(crate) waiting_cpu: f64,
    /// Queued requests that will each take a thread, and little else.
    pub(crate) for_threads: usize,
    /// Running requests of routes whose cost is not known, and which have more to come.
    pub(crate) unmeasured: usize,
    /// A probe has found a queue inside the app.
    pub(crate) queues_in_app: bool,
    pub(crate) lacks_memory: bool,
    pub(crate) lacked_a_thread: bool,
    /// A short request found no room but beside long ones.
    pub(crate) lacked_quiet: bool,
    pub(crate) had_short: bool,
    pub(crate) finished: usize,
    /// The front's share of a core.
    pub(crate) front_cpu: f64,
}

pub(super) struct Shortage {
    pub(super) workers: usize,
    pub(super) reason: &'static str,
    /// How long it must last before it is believed.
    pub(super) seconds: f64,
}

impl Pool {
    pub(super) fn most_waiting_workers(&self, policy: &Policy) -> usize {
        policy.max_workers.unwrap_or(MOST_WORKERS_PER_CORE * self.computing_workers(policy))
    }

    /// The first that more workers would help with.
    pub(super) fn shortage(
        &self,
        policy: &Policy,
        workers: &[&Worker],
        demand: Demand,
    ) -> Option<Shortage> {
        let (count, cores) = (workers.len(), self.computing_workers(policy));
        let those = |is: &dyn Fn(&Worker) -> bool| workers.iter().filter(|it| is(it)).count();
        let sum = |of: fn(&Worker) -> usize| workers.iter().map(|it| of(it)).sum::<usize>();
        let requests = demand.waiting + sum(|worker| worker.load - worker.streams);
        let is_full = |worker: &Worker| worker.interpreter.busy() >= FULL;
        let is_taken = |worker: &Worker| worker.interpreter.contention() == Contention::Taken;
        let (full, taken) = (those(&is_full), those(&is_taken));
        let blocked = those(&|worker| worker.interpreter.lately.blocked >= COMFORTABLE);
        let cpu: f64 = workers.iter().map(|worker| worker.interpreter.lately.ran).sum();
        // A front that is full cannot feed more workers, unless it is full of other work than theirs.
        let are_never_idle = those(&|worker| worker.interpreter.busy() >= NEVER_IDLE) == count;
        let has_cpu = !self.budget.is_throttled && (demand.front_cpu < REACHED || are_never_idle);
        let has_idle_cores =
            has_cpu && cpu + demand.front_cpu < FULL * self.budget.cores.max(cores as f64 - 1.0);

        // The last may be the one that is kept quiet.
        let is_blocked = blocked >= (count - 1).max(1)
            && (demand.waiting > 0 || workers.iter().any(|worker| worker.has_unstarted()));
        // Requests that wait for part of their time leave gaps, although they meet one another.
        let busy: f64 = workers.iter().map(|worker| worker.interpreter.busy_cores()).sum();
        let is_busy =
            busy >= COMFORTABLE * count as f64 || (count == 1 && taken == 1 && demand.waiting > 0);
        let lacks_quiet = demand.lacked_quiet
            && those(&|worker| is_taken(worker) || is_full(worker)) == count
            && count - taken < cores;
        let for_threads =
            policy.threads.filter(|_| has_idle_cores && full < cores).map_or(0, |it| {
                let allowed = policy.max_concurrency.unwrap_or(usize::MAX);
                let allowed = allowed.saturating_add(sum(|worker| worker.streams));
                let needed = (sum(Worker::busy_links) + demand.for_threads).min(allowed);
                let by_total =
                    it.total.map_or(usize::MAX, |total| total.div_ceil(it.max).max(cores));
                match demand.lacked_a_thread {
                    true => policy.max_workers.unwrap_or(by_total).min(needed),
                    // The threads are bound to run out, so have the next worker ready by then.
                    false => needed.div_ceil(it.max).min(cores.max(2)),
                }
            });
        let is_free_threaded = workers.iter().all(|it| it.interpreter.is_free_threaded());
        let has_threads_for_cores = is_free_threaded && !self.trial.wants_processes();
        let only = |is_so: bool, workers: usize| if is_so { workers } else { 0 };
        let shortages = [
            (
                only(is_blocked && has_idle_cores, requests + 1),
                "the app blocks its event loop or holds the GIL while it waits",
                LATELY,
            ),
            (
                only(
                    lacks_quiet && !is_blocked,
                    requests.min(cores).max(count + 1).min(2 * cores + 1),
                ),
                "short requests are held up by long ones",
                0.0,
            ),
            (
                only(has_cpu && is_busy && requests > count && !has_threads_for_cores, cores),
                match count {
                    _ if is_free_threaded => "processes may serve more than threads do",
                    1 => "interpreter full",
                    _ => "every interpreter full",
                },
                FORK_TIME.as_secs_f64(),
            ),
            (for_threads, "too few threads, with CPU to spare", FORK_TIME.as_secs_f64()),
            // If they turn out to compute, it will be too late to move them.
            (
                only(!is_free_threaded, demand.unmeasured.isqrt().min(cores)),
                "a burst on a route that is not known yet",
                LATELY,
            ),
            // It may be for a pool or a lock, of which each worker has its own.
            (
                only(demand.queues_in_app, cores.min(LEAST_LIMIT)),
                "requests queue inside the app",
                FORK_TIME.as_secs_f64(),
            ),
        ];
        let most = self.most_waiting_workers(policy).min(self.most_connected);
        let shortages = shortages.into_iter().map(|(workers, reason, seconds)| Shortage {
            workers: policy.clamp_workers(workers.min(most)),
            reason,
            seconds,
        });
        shortages.into_iter().find(|shortage| shortage.workers > self.wanted)
    }
}

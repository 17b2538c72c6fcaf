//! Automatic sizing beside the best fixed setting, by good replies.

use crate::{Fate, Scenario};

const THREADS: [usize; 5] = [64, 16, 4, 1, 256];
/// No scenario has use for more threads in all, and such settings are slow to simulate.
const MOST_THREADS: usize = 2200;

pub struct Comparison {
    pub seed: u64,
    pub scenario: Scenario,
    /// Workers and threads.
    pub best_setting: (usize, usize),
    /// Of the best setting's good replies.
    pub share: f64,
}

impl Comparison {
    pub fn of(seed: u64) -> Self {
        let scenario = Scenario::drawn(seed);
        let (best, best_setting) = best_fixed(&scenario, seed);
        let share = (good_replies(&scenario, seed) + 1) as f64 / (best + 1) as f64;
        Self { seed, scenario, best_setting, share }
    }

    /// For these seeds, the worst first.
    pub fn all(seeds: std::ops::Range<u64>) -> Vec<Self> {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        let part = |nth| seeds.clone().skip(nth).step_by(threads).map(Self::of).collect::<Vec<_>>();
        let mut all: Vec<_> = std::thread::scope(|scope| {
            let parts: Vec<_> = (0..threads).map(|nth| scope.spawn(move || part(nth))).collect();
            let joined = parts.into_iter().map(|part| part.join());
            joined
                .flat_map(|it| it.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        });
        all.sort_by(|one, other| one.share.total_cmp(&other.share));
        all
    }
}

pub fn good_replies(scenario: &Scenario, seed: u64) -> usize {
    scenario.run_within_memory(seed).all().count(Fate::Served)
}

/// Fixed settings run on threads, with the same queue and the same wait for a full database.
pub fn best_fixed(scenario: &Scenario, seed: u64) -> (usize, (usize, usize)) {
    let (cores, mut threaded) = (scenario.cpus().ceil() as usize, scenario.clone());
    threaded.app.uses_thread_pool = false;
    threaded.app.keeps_connections &= scenario.policy.threads.is_some();
    let mut counts = vec![1, cores.div_ceil(2), cores, 2 * cores + 1];
    counts.dedup();
    let grid = counts.into_iter().flat_map(|workers| THREADS.map(|threads| (workers, threads)));
    let grid =
        grid.filter(|(workers, threads)| scenario.replicas * workers * threads <= MOST_THREADS);
    let tried = grid.map(|it| (good_replies(&threaded.clone().pinned(it.0, it.1), seed), it));
    tried
        .max_by_key(|(replies, setting)| (*replies, std::cmp::Reverse(*setting)))
        .unwrap_or_default()
}

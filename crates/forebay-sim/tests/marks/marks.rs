//! Runs a scenario in every way that an app can run, and reports all its misses together.

use std::ops::RangeBounds;

use forebay_sim::{History, Scenario};

const SEEDS: u64 = 3;

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Threads,
    EventLoop,
    /// An event loop whose views run in a pool of threads.
    ThreadPool,
}

pub const ALL: &[Kind] = &[Kind::Threads, Kind::EventLoop, Kind::ThreadPool];
/// For loads that need more at once than a pool has threads.
pub const UNPOOLED: &[Kind] = &[Kind::Threads, Kind::EventLoop];
pub const THREADS: &[Kind] = &[Kind::Threads];

/// Fails the test when it is dropped, if any mark was missed.
#[derive(Default)]
pub struct Marks {
    case: String,
    misses: Vec<String>,
    log_of_first_miss: Vec<String>,
}

impl Marks {
    pub fn run(
        &mut self,
        case: &str,
        kinds: &[Kind],
        scenario: &Scenario,
        judge: impl Fn(&mut Self, &History),
    ) {
        for kind in kinds {
            let scenario = match kind {
                Kind::Threads => scenario.clone(),
                Kind::EventLoop => scenario.clone().on_event_loop(),
                Kind::ThreadPool => scenario.clone().on_thread_pool(),
            };
            for seed in 0..SEEDS {
                self.case = format!("{case} [{kind:?}, {} CPUs, seed {seed}]", scenario.cpus());
                let (history, was_clean) = (scenario.run(seed), self.misses.is_empty());
                judge(self, &history);
                if was_clean && !self.misses.is_empty() {
                    self.log_of_first_miss = history.decisions.into_iter().take(40).collect();
                }
            }
        }
    }

    pub fn expect(
        &mut self,
        what: &str,
        value: f64,
        mark: impl RangeBounds<f64> + std::fmt::Debug,
    ) {
        if !mark.contains(&value) {
            self.misses.push(format!("{}: {what} is {value:.3}, not in {mark:?}", self.case));
        }
    }
}

impl Drop for Marks {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return eprintln!("the last case was {}", self.case);
        }
        let (misses, log) = (self.misses.join("\n"), self.log_of_first_miss.join("\n"));
        assert!(self.misses.is_empty(), "\n{misses}\n\nThe log of the first:\n{log}");
    }
}

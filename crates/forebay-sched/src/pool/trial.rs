//! Whether free threads serve as well as processes do.
//!
//! With no GIL, one worker can fill every core, with one copy of the app. But its threads contend
//! for shared objects and locks, at a cost that no sensor shows. So the same load is measured on
//! threads, and then on more processes. Those stay unless they are seen to gain nothing.

use crate::constants::*;

/// A stretch of load on one number of workers.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Round {
    pub(super) workers: usize,
    /// Negative while the workers warm up.
    pub(super) seconds: f64,
    /// The seconds that requests spent in the server, queued or running.
    pub(super) in_server: f64,
    pub(super) replies: f64,
    pub(super) cpu: f64,
}

impl Round {
    fn new(workers: usize) -> Self {
        Self { workers, seconds: -WARMING_UP, ..Self::default() }
    }

    fn rate(self) -> f64 {
        self.replies / self.seconds
    }

    fn concurrency(self) -> f64 {
        self.in_server / self.seconds
    }

    /// Under a load that leaves cores idle, only the CPU for each reply shows a gain.
    fn gain_over(self, other: Self) -> f64 {
        (self.rate() / other.rate()).max((other.cpu / other.replies) / (self.cpu / self.replies))
    }

    fn describe(self) -> String {
        format!(
            "{:.0} requests a second at {:.2} ms of CPU each",
            self.rate(),
            1e3 * self.cpu / self.replies
        )
    }
}

#[derive(Clone, Copy, Debug, Default)]
enum Stage {
    #[default]
    Untried,
    /// Each has what the threads did.
    Trying(Round),
    Threads(Round),
    Processes,
}

pub(super) struct Verdict {
    /// How many to go back to, if the others gained nothing.
    pub(super) workers: Option<usize>,
    pub(super) text: String,
}

#[derive(Default)]
pub(super) struct Trial {
    stage: Stage,
    round: Round,
}

impl Trial {
    pub(super) fn wants_processes(&self) -> bool {
        matches!(self.stage, Stage::Trying(_) | Stage::Processes)
    }

    /// A lull in the load measures nothing.
    pub(super) fn handle_lull(&mut self) {
        self.round = Round::new(0);
    }

    pub(super) fn handle_window(&mut self, window: Round) -> Option<Verdict> {
        let Round { workers, seconds, in_server, replies, cpu } = window;
        let round = &mut self.round;
        if round.workers != workers {
            *round = Round::new(workers);
        }
        if round.seconds < 0.0 {
            round.seconds = (round.seconds + seconds).min(0.0);
            return None;
        }
        (round.seconds, round.in_server) = (round.seconds + seconds, round.in_server + in_server);
        (round.replies, round.cpu) = (round.replies + replies, round.cpu + cpu);
        // Time on processes costs no replies, so their round is the longer.
        let is_on_processes = matches!(self.stage, Stage::Trying(it) if it.workers < workers);
        let length = if is_on_processes { 2.0 } else { 1.0 };
        if round.seconds < length * TRIAL_SECONDS || round.replies < length * TRIAL_REPLIES {
            return None;
        }
        let round = std::mem::replace(round, Round { workers, ..Round::default() });
        match self.stage {
            Stage::Trying(threads) if is_on_processes => return Some(self.decide(threads, round)),
            // What was found holds for as long as the load is much the same.
            Stage::Threads(threads)
                if round.gain_over(threads).max(threads.gain_over(round)) < RISE
                    && round.concurrency() < RISE * threads.concurrency() => {}
            Stage::Processes => {}
            _ if round.concurrency() > workers as f64 + 0.5 => self.stage = Stage::Trying(round),
            _ => self.stage = Stage::Untried,
        }
        None
    }

    fn decide(&mut self, threads: Round, processes: Round) -> Verdict {
        let has_gained = processes.gain_over(threads) >= 1.0 + WORTH_PROCESSES;
        self.stage = if has_gained { Stage::Processes } else { Stage::Threads(threads) };
        let text = format!(
            "{} do better: {} workers served {}, and {} served {}",
            if has_gained {
                "processes"
            } else {
                "processes take more memory than threads, and hardly"
            },
            processes.workers,
            processes.describe(),
            threads.workers,
            threads.describe(),
        );
        Verdict { workers: (!has_gained).then_some(threads.workers), text }
    }
}

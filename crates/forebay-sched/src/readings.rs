//! What the scheduler is told of the world.

use std::time::Duration;

use crate::WorkerId;

/// What a worker's threads did since its last reading.
#[derive(Clone, Copy, Debug, Default)]
pub struct CpuUse {
    pub ran: Duration,
    /// Ready to run, but with no core.
    pub waited: Duration,
}

#[derive(Clone, Copy, Debug)]
pub struct CpuBudget {
    pub cores: f64,
    /// The quota ran out since the last reading.
    pub is_throttled: bool,
}

/// The limit that has least room.
#[derive(Clone, Debug, Default)]
pub struct Memory {
    pub limit: u64,
    /// All that counts against the limit, which may include other programs and cached files.
    pub used: u64,
    /// The server's own processes.
    pub own: u64,
    /// The private memory of each worker.
    pub workers: Vec<(WorkerId, u64)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Served,
    NotFound,
    /// The app raised, or replied with a 5xx.
    Failed,
}

/// How a request went in its worker.
#[derive(Clone, Copy, Debug)]
pub struct Report {
    pub outcome: Outcome,
    pub wall: Duration,
    /// Only for a timed request: the CPU time of its thread, or on an event loop of its own task.
    pub cpu: Option<Duration>,
    /// On an event loop, what the process used meanwhile outside every timed request's own task:
    /// in thread pools, in child tasks, and for untimed requests.
    pub stray_cpu: Duration,
    /// How long its task held an event loop without computing, as a call that blocks does.
    pub blocked: Duration,
}

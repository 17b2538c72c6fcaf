//! What the scheduler is told of the world.

use std::rc::Rc;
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
    /// All that counts against the limit, which may include other programs.
    pub used: u64,
    /// The server's own processes.
    pub own: u64,
    /// The part of that which the front holds for its clients.
    pub buffers: u64,
    /// The private memory of each worker.
    pub workers: Vec<(WorkerId, u64)>,
    /// What `Scheduler::handle_size` would have been told of each at that moment.
    pub resident: Vec<(WorkerId, u64)>,
}

/// The connections of all workers to one database server.
#[derive(Clone, Debug, Default)]
pub struct DatabaseUse {
    pub name: Rc<str>,
    /// Tells it from the others, and is less than 64.
    pub column: usize,
    /// Open, or being opened.
    pub held: usize,
    /// The workers that are opening one. At a full server, each has one try under way.
    pub opening: usize,
    /// In workers: for a place, or to try again.
    pub waiting: usize,
    /// By the server, for being full, since the last reading.
    pub refusals: u64,
    /// The most that one request has held at once.
    pub most_per_request: usize,
    /// The most that one worker keeps in pools, which ending its threads would not free.
    pub most_pooled: usize,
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
    /// Only for a timed request: the CPU time of its thread, or of its tasks and their threads.
    pub cpu: Option<Duration>,
    /// How long its task held an event loop without computing, as a call that blocks does.
    pub blocked: Duration,
}

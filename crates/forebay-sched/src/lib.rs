//! Decides which request runs where and when, and how many workers and threads there are.
//!
//! This crate does no I/O and reads no clock: `handle_*` methods take events, and
//! [`Scheduler::poll_action`] gives what to do about them. A request starts when four parts agree:
//!
//! | Part | Question |
//! |---|---|
//! | `queue` | Who goes next, and who is refused? |
//! | `limit` | Would one more of this route at once give more successes? |
//! | `gate` | Has some interpreter spare CPU? |
//! | `pool` | If not, would another process help, and does it fit? |
//!
//! It keeps no table of requests. Its caller holds each one's [`RouteId`] or [`Placement`].
//!
//! Inside the crate, an `f64` that stands for a time is in seconds.

mod gate;
mod journal;
mod limit;
mod link;
mod policy;
mod pool;
mod queue;
mod readings;
mod route;
mod saturation;
mod scheduler;
mod worker;

pub use journal::{Decision, REPLACING, UNRESPONSIVE};
pub use limit::Brake;
pub use link::MAX_UNSTARTED;
pub use policy::{Policy, Threads};
pub use pool::{Due, ExitReason, Lifetime, PLANNED_SHARE, Room, StartOrder, expected_size};
pub use readings::{CpuBudget, CpuUse, Memory, Outcome, Report};
pub use route::{OTHER_ROUTES, RouteId};
pub use saturation::{Limit, Saturation};
pub use scheduler::{
    Action, Arrival, MAX_QUEUED, Overload, Placement, RouteView, Scheduler, TICK, WINDOW,
    WorkerView,
};

/// Must grow with each arrival, since it also gives the order of service.
pub type RequestId = u64;

/// Its process id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct WorkerId(pub u32);

/// One of a worker's links: a thread, or its event loop. A closed link's index is used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LinkId {
    pub worker: WorkerId,
    pub index: usize,
}

fn seconds_between(earlier: std::time::Instant, later: std::time::Instant) -> f64 {
    later.saturating_duration_since(earlier).as_secs_f64()
}

/// Moves a running mean towards a sample.
fn blend(mean: &mut f64, sample: f64, weight: f64) {
    // A mean left to decay would reach the subnormal floats, which are slow.
    *mean = (*mean + (sample - *mean) * weight.min(1.0)).max(1e-12);
}

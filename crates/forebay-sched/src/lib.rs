//! Decides which request runs where and when, and how many workers and threads there are.
//!
//! There is one rule: a request is held back only for a resource that is measured to be full.
//!
//! | Resource | Measured in |
//! |---|---|
//! | An interpreter | `resources::interpreter` |
//! | Memory | `resources::memory` |
//! | Database connections | `resources::databases` |
//! | Threads, and the user's caps | `worker`, by counting |
//! | Anything else behind the app | `route::probe` |
//!
//! A route that has not been measured yet comes in by `route::slow_start`. `queue` says who goes
//! next, `pool` whether another process would help, and `constants` has every number.
//!
//! This crate does no I/O and reads no clock: `handle_*` methods take events, and
//! [`Scheduler::poll_action`] gives what to do about them. It keeps no table of requests: its
//! caller holds each one's [`RouteId`] or [`Placement`]. An `f64` that is a time is in seconds.

mod constants;
mod journal;
mod link;
mod policy;
mod pool;
mod queue;
mod readings;
mod resources;
mod route;
mod saturation;
mod scheduler;
mod worker;

pub use constants::{MAX_QUEUED, MAX_UNSTARTED, PLANNED_SHARE, TICK, WINDOW};
pub use forebay_routes::{OTHER_ROUTES, Pattern, RouteId};
pub use journal::{Decision, Topic};
pub use policy::{Cap, Policy, Threads};
pub use pool::{Due, ExitReason, Lifetime, Room, StartOrder, expected_size};
pub use readings::{CpuBudget, CpuUse, DatabaseUse, Memory, Outcome, Report};
pub use resources::{DatabaseSet, DatabaseView, Hold};
pub use saturation::{Limit, Saturation};
pub use scheduler::{Action, Arrival, Overload, Placement, RouteView, Scheduler, WorkerView};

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

fn after(time: std::time::Instant, seconds: f64) -> std::time::Instant {
    time + std::time::Duration::try_from_secs_f64(seconds).unwrap_or_default()
}

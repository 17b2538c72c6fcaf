//! Decides which request runs where, and when. This crate does no I/O and reads no clock:
//! `handle_*` methods take events, and [`Scheduler::poll_action`] gives what to do about them.

mod link;
mod queue;
mod route;
mod scheduler;
mod worker;

pub use link::MAX_UNSTARTED;
pub use route::{Cost, RouteKey};
pub use scheduler::{Action, Scheduler, TICK};
pub use worker::Concurrency;

/// Must grow with each arrival, since it also gives the order of service.
pub type RequestId = u64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WorkerId(pub u32);

/// One of a worker's links: a thread, or its event loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkId {
    pub worker: WorkerId,
    pub index: usize,
}

//! What is being done elsewhere for a client's request.

use std::rc::Rc;
use std::time::{Duration, Instant};

use forebay_dispatch::Spent;

use crate::message::refusal::Refusal;

pub(crate) trait Work {
    /// The client sends no more. It may have left, or may still be reading.
    fn handle_half_close(&self);
    /// The client is not taking its reply as fast as it comes.
    fn handle_blocked(self: Rc<Self>);
    /// Nobody will take the reply any more.
    fn cancel(&self, cause: Refusal);
    /// Whether all of the reply has been made.
    fn is_complete(&self) -> bool;
    fn timing(&self, now: Instant) -> Timing;
    /// For one whose timing has no `spent` yet. It is never called if the worker is lost first.
    fn call_at_end(&self, call: Box<dyn FnOnce(Spent)>);
}

#[derive(Clone)]
pub(crate) struct Timing {
    pub(crate) route: Option<Rc<str>>,
    pub(crate) request_id: Option<Rc<str>>,
    pub(crate) submitted: Instant,
    pub(crate) queue: Duration,
    /// The worker's pid and the time in the app, if it has reached one.
    pub(crate) app: Option<(u32, Duration)>,
    /// Once the app is done with it.
    pub(crate) spent: Option<Spent>,
}

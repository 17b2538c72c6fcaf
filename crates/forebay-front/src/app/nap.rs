//! Leaves a core to the workers while they all have enough to do.
//!
//! Otherwise each arrival would wake the front, and empty a worker's caches, only to be queued.

use std::cell::Cell;
use std::time::{Duration, Instant};

thread_local! {
    static UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

pub(super) fn allow(time: Duration) {
    UNTIL.set(Some(Instant::now() + time));
}

/// Call when there is nothing to do but wait for events.
pub(crate) fn take_if_allowed() {
    if let Some(until) = UNTIL.take() {
        std::thread::sleep(until.saturating_duration_since(Instant::now()));
    }
}

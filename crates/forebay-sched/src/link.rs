//! What one link holds, and whether it is getting on with it.

use std::collections::VecDeque;
use std::time::Instant;

use crate::RequestId;
use crate::constants::*;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Pace {
    #[default]
    Moving,
    /// A thread's request is taking longer than its route usually does.
    Overstaying,
    /// It is not picking up what it was sent: the GIL is held, or the event loop is blocked.
    Stuck,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Offer {
    pub(crate) id: RequestId,
    /// Its expected CPU, if it is brief.
    pub(crate) work: f64,
    pub(crate) deadline: Instant,
    pub(crate) moves: u32,
    /// It is long, and others of its route were waiting. Any free place would go to those, while
    /// here it can begin its own waits as soon as the present computation ends.
    pub(crate) is_next_in_line: bool,
}

/// Time without progress. It is counted from a tick, and not from the progress itself, so that a
/// front that was busy on the worker's own core does not blame it.
#[derive(Default)]
pub(crate) struct Quiet(Option<Instant>);

impl Quiet {
    pub(crate) fn end(&mut self) {
        self.0 = None;
    }

    /// Whether it has outlasted the usual patience, doubled this many times.
    pub(crate) fn outlasts(&mut self, now: Instant, doublings: u32) -> bool {
        crate::seconds_between(*self.0.get_or_insert(now), now)
            >= BRIEF_WALL * f64::from(2 << doublings.min(2 * SLOW_PICK_UP))
    }
}

#[derive(Default)]
pub(crate) struct Link {
    unstarted: VecDeque<Offer>,
    /// The CPU that the unstarted brief requests are expected to take.
    pub(crate) work_ahead: f64,
    pub(crate) running: usize,
    pub(crate) last_started: Option<RequestId>,
    pub(crate) revoked: usize,
    pub(crate) pace: Pace,
    pub(crate) quiet: Quiet,
    pub(crate) is_watched: bool,
    /// Its thread may be keeping a database connection.
    pub(crate) has_connected: bool,
    /// The first window that found it idle.
    pub(crate) idle_since: Option<Instant>,
}

impl Link {
    pub(crate) fn not_picked_up(&self) -> usize {
        self.unstarted.len() + self.revoked
    }

    pub(crate) fn load(&self) -> usize {
        self.not_picked_up() + self.running
    }

    pub(crate) fn oldest_unstarted(&self) -> Option<Offer> {
        self.unstarted.front().copied()
    }

    pub(crate) fn newest_unstarted(&self) -> Option<Offer> {
        self.unstarted.back().copied()
    }

    /// The fewest doublings of the usual patience before its requests are taken back.
    pub(crate) fn least_patience(&self) -> u32 {
        if self.unstarted.iter().all(|offer| offer.is_next_in_line) { 2 * SLOW_PICK_UP } else { 0 }
    }

    pub(crate) fn push(&mut self, offer: Offer) {
        self.work_ahead += offer.work;
        self.unstarted.push_back(offer);
        self.idle_since = None;
    }

    /// Returns whether the request was there.
    pub(crate) fn take_unstarted(&mut self, id: RequestId) -> bool {
        let place = self.unstarted.iter().position(|offer| offer.id == id);
        let Some(offer) = place.and_then(|place| self.unstarted.remove(place)) else {
            return false;
        };
        self.work_ahead =
            if self.unstarted.is_empty() { 0.0 } else { self.work_ahead - offer.work };
        true
    }
}

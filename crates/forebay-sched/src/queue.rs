//! The requests of one route that no worker has.

use std::collections::VecDeque;
use std::time::Instant;

use crate::{RequestId, blend};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Waiting {
    pub(crate) id: RequestId,
    pub(crate) arrived: Instant,
    pub(crate) bytes: usize,
    pub(crate) may_go_ahead: bool,
    /// How often it has been taken back from a worker.
    pub(crate) moves: u32,
}

#[derive(Default)]
pub(crate) struct Queue {
    /// Oldest first.
    waiting: VecDeque<Waiting>,
    pub(crate) order: ServingOrder,
}

impl Queue {
    pub(crate) fn len(&self) -> usize {
        self.waiting.len()
    }

    /// A request that was taken back regains its place.
    pub(crate) fn insert(&mut self, request: Waiting) {
        if self.waiting.back().is_none_or(|newest| newest.id < request.id) {
            self.waiting.push_back(request);
        } else {
            let place = self.waiting.partition_point(|other| other.id < request.id);
            self.waiting.insert(place, request);
        }
    }

    pub(crate) fn remove(&mut self, id: RequestId) -> Option<Waiting> {
        if self.waiting.front()?.id == id {
            return self.waiting.pop_front();
        }
        self.waiting.remove(self.waiting.binary_search_by_key(&id, |request| request.id).ok()?)
    }

    pub(crate) fn oldest(&self) -> Option<Waiting> {
        self.waiting.front().copied()
    }

    pub(crate) fn next(&self) -> Option<Waiting> {
        if self.order.reason.is_some() { self.waiting.back().copied() } else { self.oldest() }
    }
}

/// Chooses which end of a queue to serve.
///
/// Oldest first is fair, but under overload it always starts the request that is about to be
/// abandoned. So serve the newest while a good share of the requests is seen waiting in vain.
/// Length is no evidence: clients that each wait for a reply make a long queue that is healthy.
#[derive(Default)]
pub(crate) struct ServingOrder {
    share_in_vain: f64,
    /// Why the newest goes first, if it does.
    reason: Option<&'static str>,
}

impl ServingOrder {
    const WEIGHT: f64 = 1.0 / 32.0;
    const NEWEST_ABOVE: f64 = 0.12;
    const OLDEST_BELOW: f64 = 0.005;

    pub(crate) fn reason(&self) -> Option<&'static str> {
        self.reason
    }

    pub(crate) fn handle_served(&mut self) {
        blend(&mut self.share_in_vain, 0.0, Self::WEIGHT);
        self.reason = self.reason.filter(|_| self.share_in_vain > Self::OLDEST_BELOW);
    }

    /// A request was left, refused, or is bound to be.
    pub(crate) fn handle_wait_in_vain(&mut self, reason: &'static str) {
        blend(&mut self.share_in_vain, 1.0, Self::WEIGHT);
        if self.share_in_vain > Self::NEWEST_ABOVE {
            self.reason = Some(reason);
        }
    }
}

//! The requests that no worker has, oldest first.

use std::collections::VecDeque;
use std::time::Instant;

use crate::{RequestId, RouteKey};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub(crate) id: RequestId,
    /// `None` if it must never be sent ahead.
    pub(crate) route: Option<RouteKey>,
    pub(crate) deadline: Instant,
    /// How often it has been taken back from a worker.
    pub(crate) moves: u32,
}

/// Holds at most one request for each connection, since a departed client's is removed.
#[derive(Default)]
pub(crate) struct Queue(VecDeque<Request>);

impl Queue {
    /// A request that was taken back regains its place.
    pub(crate) fn insert(&mut self, request: Request) {
        if self.0.back().is_none_or(|newest| newest.id < request.id) {
            self.0.push_back(request);
        } else {
            let place = self.0.partition_point(|other| other.id < request.id);
            self.0.insert(place, request);
        }
    }

    pub(crate) fn remove(&mut self, id: RequestId) {
        if let Ok(place) = self.0.binary_search_by_key(&id, |request| request.id) {
            self.0.remove(place);
        }
    }

    pub(crate) fn oldest(&self) -> Option<Request> {
        self.0.front().copied()
    }

    pub(crate) fn remove_oldest(&mut self) {
        self.0.pop_front();
    }
}

//! Holds back requests that are beyond their route's `max-concurrency`.
//!
//! The scheduler hears of one only once it is admitted. It keeps its place until the app is done.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use forebay_sched::RequestId;
use rustc_hash::{FxHashMap, FxHashSet};

/// For each route, with each request counted as its own bytes and this many more.
const MAX_HELD_BYTES: usize = 64 * 1024 * 1024;
const REQUEST_COST: usize = 2048;
/// While clients wait in vain, the oldest request is the likeliest to be abandoned next.
const NEWEST_FIRST: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Cap {
    /// Tells it from the caps of other routes.
    pub route: usize,
    pub most: usize,
}

#[derive(Default)]
pub(crate) struct Caps(FxHashMap<usize, Line>);

#[derive(Default)]
struct Line {
    admitted: FxHashSet<RequestId>,
    /// Oldest first, each with its cost.
    held: BTreeMap<RequestId, usize>,
    held_bytes: usize,
    newest_first_until: Option<Instant>,
}

impl Caps {
    /// Returns false if too much is held already.
    pub(crate) fn hold(&mut self, cap: Cap, id: RequestId, bytes: usize) -> bool {
        let line = self.0.entry(cap.route).or_default();
        let has_room = line.held_bytes < MAX_HELD_BYTES;
        if has_room {
            line.held_bytes += bytes + REQUEST_COST;
            line.held.insert(id, bytes + REQUEST_COST);
        }
        has_room
    }

    pub(crate) fn handle_gone(&mut self, cap: Cap, id: RequestId, now: Instant) {
        let line = self.0.entry(cap.route).or_default();
        line.admitted.remove(&id);
        if let Some(cost) = line.held.remove(&id) {
            line.held_bytes -= cost;
            line.newest_first_until = Some(now + NEWEST_FIRST);
        }
    }

    pub(crate) fn admit_next(&mut self, cap: Cap, now: Instant) -> Option<RequestId> {
        let line = self.0.get_mut(&cap.route).filter(|line| line.admitted.len() < cap.most)?;
        let (id, cost) = match line.newest_first_until > Some(now) {
            true => line.held.pop_last()?,
            false => line.held.pop_first()?,
        };
        line.held_bytes -= cost;
        line.admitted.insert(id);
        Some(id)
    }

    /// The time that a request was held counts towards `--queue-timeout`.
    pub(crate) fn expired(&self, has_expired: impl Fn(&RequestId) -> bool) -> Vec<RequestId> {
        let mut expired = Vec::new();
        for line in self.0.values() {
            expired.extend(line.held.keys().copied().take_while(&has_expired));
            expired.extend(line.admitted.iter().copied().filter(&has_expired));
        }
        expired
    }
}

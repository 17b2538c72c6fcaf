//! What one link holds, and whether it is getting on with it.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use crate::RequestId;
use crate::queue::Request;

/// The most requests that one link holds unstarted, counting revoked ones that it has yet to skip.
pub const MAX_UNSTARTED: usize = 256;

/// How long a link may make no progress before what waits on it is moved.
const PATIENCE: Duration = Duration::from_millis(3);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Pace {
    #[default]
    Moving,
    /// A thread's request is taking longer than its route usually does.
    Overstaying,
    /// It is not picking up what it was sent: the GIL is held, or the event loop is blocked.
    Stuck,
}

#[derive(Default)]
pub(crate) struct Link {
    unstarted: VecDeque<(Request, Duration)>,
    /// The CPU that the unstarted requests are expected to take.
    pub(crate) work_ahead: Duration,
    pub(crate) running: usize,
    pub(crate) revoked: usize,
    pub(crate) pace: Pace,
    /// The first tick since it last made progress. Time is counted from a tick, and not from the
    /// progress itself, so that a front that was busy on the worker's own core does not blame it.
    quiet_since: Option<Instant>,
}

impl Link {
    pub(crate) fn not_picked_up(&self) -> usize {
        self.unstarted.len() + self.revoked
    }

    pub(crate) fn load(&self) -> usize {
        self.not_picked_up() + self.running
    }

    pub(crate) fn oldest_unstarted(&self) -> Option<&Request> {
        self.unstarted.front().map(|(request, _)| request)
    }

    pub(crate) fn push(&mut self, request: Request, expected: Duration) {
        self.work_ahead += expected;
        self.unstarted.push_back((request, expected));
    }

    pub(crate) fn take_unstarted(&mut self, id: RequestId) -> Option<Request> {
        let place = self.unstarted.iter().position(|(request, _)| request.id == id)?;
        let (request, expected) = self.unstarted.remove(place)?;
        self.work_ahead -= expected;
        Some(request)
    }

    pub(crate) fn handle_progress(&mut self) {
        self.quiet_since = None;
        self.pace = Pace::Moving;
    }

    /// Whether it has been quiet for longer than a request that has moved this often will wait.
    /// Patience doubles with each move, or two slow workers could pass a request back and forth.
    pub(crate) fn has_stalled(&mut self, now: Instant, moves: u32) -> bool {
        let since = *self.quiet_since.get_or_insert(now);
        now.saturating_duration_since(since) >= PATIENCE * (1 << moves.min(8))
    }
}

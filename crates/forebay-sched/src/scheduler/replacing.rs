//! Orders to start workers, and to retire those that they replace.

use std::time::Instant;

use super::{Action, Scheduler, find};
use crate::journal::Topic;
use crate::pool::Starts;
use crate::{Due, ExitReason, StartOrder, WorkerId};

impl Scheduler {
    pub fn start_order(&self) -> &StartOrder {
        &self.starts.order
    }

    pub fn handle_due(&mut self, id: WorkerId, due: Due, now: Instant) {
        find(&mut self.workers, id).into_iter().for_each(|it| it.life.handle_due(due, now));
        self.starts.is_stale = true;
    }

    /// It has timed out, and can serve nothing else either.
    pub fn handle_unresponsive(&mut self, id: WorkerId) {
        find(&mut self.workers, id).into_iter().for_each(|it| it.life.is_unresponsive = true);
    }

    pub fn handle_worker_exited(&mut self, id: WorkerId, now: Instant) {
        self.starts.handle_exited(id, now);
    }

    /// `reserved` is the memory that new code needs, while any is loading.
    pub fn handle_loading(&mut self, reserved: Option<u64>, is_failing: bool) {
        (self.starts.reserved, self.starts.is_failing) = (reserved, is_failing);
        self.starts.is_stale = true;
    }

    pub fn handle_stop(&mut self) {
        (self.starts.is_stopping, self.starts.is_stale) = (true, true);
    }

    /// Whether a decision is waiting for [`Self::handle_memory`].
    #[inline]
    pub fn needs_memory_reading(&self) -> bool {
        self.starts.needs_reading
    }

    /// Whether a worker is to be replaced for its own size, so that memory must be read often.
    pub fn watches_sizes(&self) -> bool {
        self.serving().any(|worker| worker.life.has_memory_limit())
    }

    /// Call before the new worker is counted.
    pub(super) fn replace_with(&mut self, new: WorkerId, now: Instant) {
        let due = Starts::due(&self.workers);
        let is_full = self.serving().count() >= self.policy.clamp_workers(self.pool.wanted);
        if let Some(&(old, why)) = due.first().filter(|_| is_full) {
            self.journal
                .write_on(Topic::Replacing, format!("worker {} replaces {}: {why}", new.0, old.0));
            let awaits_streams = due.iter().all(|(_, due)| *due != Due::OldCode);
            self.drain(old, awaits_streams, why.exit_reason(), now);
        }
    }

    #[cold]
    pub(super) fn order_starts(&mut self, now: Instant) {
        if self.starts.is_stopping {
            (self.starts.is_stale, self.starts.needs_reading) = (false, false);
            return;
        }
        self.workers.iter_mut().for_each(|worker| worker.life.handle_time(now));
        // It may be what keeps its own replacement from starting, by holding a port or a lock.
        let unresponsive = self.serving().find(|it| it.life.is_unresponsive).map(|it| it.id);
        if let Some(id) = unresponsive.filter(|_| self.starts.is_failing) {
            let text =
                format!("retiring worker {} before it is replaced, as it can serve nothing", id.0);
            self.journal.write_on(Topic::Unresponsive, text);
            self.drain(id, false, ExitReason::Timeout, now);
        }
        let before = std::mem::take(&mut self.starts.order);
        self.starts.is_stale = false;
        if let Some((id, why)) = self.starts.update(now, &self.policy, &self.pool, &self.workers) {
            let cause = match self.policy.cannot_overlap {
                true => "the app cannot run twice",
                false => "memory has no room for both",
            };
            let waiting =
                if self.serving().count() == 1 { "; requests wait meanwhile" } else { "" };
            let text = format!(
                "retiring worker {} before its replacement starts, as {cause}: {why}{waiting}",
                id.0
            );
            self.journal.write_on(Topic::Replacing, text);
            self.drain(id, false, why.exit_reason(), now);
        }
        if self.starts.order != before {
            self.due.push_back(Action::Start);
        }
    }
}

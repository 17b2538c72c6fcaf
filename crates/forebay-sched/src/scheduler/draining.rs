//! Workers that get no more requests, and when they have finished with those they have.

use std::time::Instant;

use super::{Action, Placement, Scheduler, find};
use crate::constants::*;
use crate::worker::{Drain, Worker};
use crate::{ExitReason, WorkerId};

impl Scheduler {
    /// Drains the worker. The number wanted stays as it is, so another is expected in its place.
    pub fn handle_retirement(&mut self, id: WorkerId, awaits_streams: bool, now: Instant) {
        self.drain(id, awaits_streams, ExitReason::Reload, now);
    }

    /// While it has any, the worker is not the one to go when fewer would do.
    pub fn handle_background_work(&mut self, id: WorkerId, has_any: bool) {
        if let Some(worker) = find(&mut self.workers, id) {
            worker.has_background_work = has_any;
        }
    }

    pub(super) fn drain(
        &mut self,
        id: WorkerId,
        awaits_streams: bool,
        reason: ExitReason,
        now: Instant,
    ) {
        let Some(worker) = find(&mut self.workers, id) else { return };
        if let Some(drain) = &mut worker.drain {
            drain.awaits_streams &= awaits_streams;
            return;
        }
        let deadline = now + self.policy.graceful_timeout;
        worker.drain = Some(Drain { deadline, awaits_streams, reason });
        self.due.push_back(Action::Drain(id, reason));
        self.starts.is_stale = true;
    }

    /// The request may never end, so no drain waits for it. It keeps its place until it does.
    pub fn handle_written_off(&mut self, placement: &mut Placement) {
        if let Some(worker) = find(&mut self.workers, placement.link.worker)
            && !placement.is_stream
            && !std::mem::replace(&mut placement.is_written_off, true)
        {
            worker.written_off += 1;
        }
    }

    /// How many of its requests have been written off and have not ended.
    pub fn written_off(&self, id: WorkerId) -> usize {
        self.worker(id).map_or(0, |worker| worker.written_off)
    }

    pub fn is_draining(&self, id: WorkerId) -> bool {
        self.worker(id).is_some_and(Worker::is_draining)
    }

    pub(super) fn has_draining(&self) -> bool {
        self.workers.iter().any(Worker::is_draining)
    }

    pub(super) fn release_drained(&mut self, now: Instant) {
        let is_nobody_coming = self.serving().next().is_none() && self.starts.is_blocked;
        for worker in &mut self.workers {
            let Some(drain) = &mut worker.drain else { continue };
            drain.awaits_streams &= !self.pool.memory.is_short(&self.policy);
            if self.pool.memory.is_over() {
                drain.deadline = drain.deadline.min(now + SETTLING);
            }
            // The queue needs the rest of its time for a new import.
            if is_nobody_coming && drain.reason == ExitReason::Memory {
                drain.deadline = drain.deadline.min(now + self.policy.queue_timeout / 3);
            }
            if worker.has_drained(now) {
                self.due.push_back(Action::Release(worker.id));
            }
        }
    }
}

//! How many workers to start now: those that are missing, and replacements for those that are due.
//!
//! A replacement starts before the worker that it replaces goes, if memory has room for both.

use std::time::Instant;

use super::Pool;
use super::life::{Due, ExitReason};
use super::memory::expected_size;
use crate::constants::*;
use crate::worker::Worker;
use crate::{Policy, WorkerId};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StartOrder {
    /// How many workers the scheduler is to have been given in its whole life. Unlike a number to
    /// add, it stays right when it crosses with a worker that was started for another reason.
    pub total: u64,
    /// How many should be serving.
    pub wanted: usize,
    /// Those whose places the next to be ready will take.
    pub replacing: Vec<WorkerId>,
}

pub(crate) struct Starts {
    pub(crate) order: StartOrder,
    /// Something has happened that may change it.
    pub(crate) is_stale: bool,
    /// Bytes kept free for new code, while that is loading.
    pub(crate) reserved: Option<u64>,
    /// The latest worker did not get as far as serving.
    pub(crate) is_failing: bool,
    /// Nothing more will be started, so nothing may be retired for it either.
    pub(crate) is_stopping: bool,
    pub(crate) needs_reading: bool,
    /// There is no room for any of those that are missing.
    pub(crate) is_blocked: bool,
    received: u64,
    starting: usize,
    /// Those whose links are closed but which have not exited, and whether each was only spare.
    exiting: Vec<(WorkerId, bool)>,
    changed_at: Instant,
    read_at: Option<Instant>,
    reading: Reading,
}

/// Whether the latest reading of memory can be gone by.
#[derive(Clone, Copy)]
enum Reading {
    Outdated,
    New,
    GoodUntil(Instant),
}

fn is_spare(worker: &Worker) -> bool {
    worker.drain.is_some_and(|drain| drain.reason == ExitReason::Spare)
}

impl Starts {
    pub(crate) fn new(now: Instant) -> Self {
        Self {
            order: StartOrder::default(),
            is_stale: true,
            reserved: None,
            is_failing: false,
            is_stopping: false,
            needs_reading: false,
            is_blocked: false,
            received: 0,
            starting: 0,
            exiting: Vec::new(),
            changed_at: now,
            read_at: None,
            reading: Reading::Outdated,
        }
    }

    pub(crate) fn handle_ready(&mut self, now: Instant) {
        self.received += 1;
        self.starting = self.starting.saturating_sub(1);
        (self.changed_at, self.reading, self.is_stale) = (now, Reading::Outdated, true);
    }

    pub(crate) fn handle_reading(&mut self, read_at: Instant) {
        self.reading = if read_at >= self.changed_at { Reading::New } else { Reading::Outdated };
        (self.read_at, self.is_stale) = (Some(read_at), true);
    }

    /// Whether memory has been read since the last worker came or went.
    pub(crate) fn is_reading_current(&self) -> bool {
        let is_changing = !self.exiting.is_empty() || (self.starting > 0 && !self.is_failing);
        !is_changing && self.read_at >= Some(self.changed_at)
    }

    pub(crate) fn handle_gone(&mut self, worker: &Worker) {
        self.exiting.push((worker.id, is_spare(worker)));
        self.is_stale = true;
    }

    pub(crate) fn handle_exited(&mut self, id: WorkerId, now: Instant) {
        self.exiting.retain(|(other, _)| *other != id);
        (self.changed_at, self.reading, self.is_stale) = (now, Reading::Outdated, true);
    }

    /// The serving workers to replace: first those that are stuck, then those due longest.
    pub(crate) fn due(workers: &[Worker]) -> Vec<(WorkerId, Due)> {
        let serving = workers.iter().filter(|worker| !worker.is_draining());
        let mut due: Vec<_> = serving.filter_map(|it| Some((it.id, it.life.due?))).collect();
        due.sort_by_key(|(_, (due, since))| (!due.is_urgent(), *since));
        due.into_iter().map(|(id, (due, _))| (id, due)).collect()
    }

    /// Brings the order up to date. Returns a worker that must go before its replacement can start.
    pub(crate) fn update(
        &mut self,
        now: Instant,
        policy: &Policy,
        pool: &Pool,
        workers: &[Worker],
    ) -> Option<(WorkerId, Due)> {
        self.reading = match self.reading {
            Reading::New => Reading::GoodUntil(now + SETTLING / 4),
            Reading::GoodUntil(end) if now <= end => self.reading,
            _ => Reading::Outdated,
        };
        let mut due = Self::due(workers);
        due.retain(|(_, due)| self.reserved.is_none() || !due.can_wait());
        let draining = workers.iter().filter(|worker| worker.is_draining()).map(is_spare);
        let going: Vec<_> = draining.chain(self.exiting.iter().map(|(_, it)| *it)).collect();
        let serving = workers.iter().filter(|worker| !worker.is_draining()).count();
        let wanted = policy.clamp_workers(pool.wanted);
        let finishing = going.iter().filter(|it| !**it).count();

        // One at a time, unless they are stuck.
        let at_once = due.iter().filter(|(_, due)| due.is_urgent()).count().max(1).min(due.len());
        // Each that is finishing still takes memory.
        let at_once = if finishing < wanted + LEAST_LIMIT { at_once } else { 0 };
        let missing = wanted.saturating_sub(serving) + at_once;
        let is_crowded = !going.is_empty()
            || self.reserved.is_some_and(|bytes| bytes > 0)
            || due.iter().any(|(_, due)| *due == Due::OldCode);
        let needs_no_room = |count: usize| match count {
            _ if policy.cannot_overlap => count == 0 && going.is_empty(),
            // A fork is small at first, and there is nobody else to serve.
            0 => policy.is_preloaded || going.is_empty(),
            // The pool has made sure of room for the workers that it wants, but for no others.
            _ => {
                !is_crowded
                    && (count < wanted || (count == 1 && wanted == 1 && policy.is_preloaded))
            }
        };
        self.starting = self.starting.min(missing);
        self.needs_reading = false;
        while self.starting < missing.min(pool.most_starting)
            && (needs_no_room(serving + self.starting)
                || (!policy.cannot_overlap && self.has_room(policy, pool, workers)))
        {
            self.starting += 1;
        }
        let replacing = due.iter().take(at_once).map(|(id, _)| *id).collect();
        self.order = StartOrder { total: self.received + self.starting as u64, wanted, replacing };
        self.is_blocked = missing > 0 && self.starting == 0 && !self.needs_reading;
        due.first().copied().filter(|_| self.is_blocked && going.is_empty())
    }

    /// For one more, beside those that are starting or have yet to grow.
    fn has_room(&mut self, policy: &Policy, pool: &Pool, workers: &[Worker]) -> bool {
        let Some(memory) = pool.memory.latest() else { return true };
        self.needs_reading = matches!(self.reading, Reading::Outdated);
        let is_old = |it: &&Worker| matches!(it.life.due, Some((Due::OldCode, _)));
        let (old, mut young): (Vec<_>, Vec<_>) =
            workers.iter().filter(|worker| !worker.is_draining()).partition(is_old);
        let grown = if old.is_empty() { std::mem::take(&mut young) } else { old };
        let sizes: Vec<_> = grown.iter().map(|worker| worker.life.sizes()).collect();
        let size = expected_size(policy.app_size, policy.is_preloaded, &sizes);
        let to_come: u64 = young.iter().map(|it| size.saturating_sub(it.life.sizes().1)).sum();
        let needed = size * (self.starting as u64 + 1) + to_come + self.reserved.unwrap_or(0);
        !self.needs_reading && memory.room().planned >= needed as f64
    }
}

//! Whether another worker fits, and which must go when memory runs short.

use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::journal::describe_bytes;
use crate::{Memory, WorkerId, seconds_between};

/// Workers are added only while all of them, fully grown, would fit in this share of the limit.
pub const PLANNED_SHARE: f64 = 0.85;
/// A replacement or a reload is brief, and so may plan for more. One that passes the second stops.
const PLANNED_BRIEFLY: f64 = 0.90;
const TOO_FULL: f64 = 0.94;
/// From here on, a worker is evicted.
const SHORT: f64 = 0.95;
/// A busy worker that has not grown for this long is fully grown.
const SETTLING_SECONDS: f64 = 2.0;
const REMEMBERED_SECONDS: f64 = 600.0;

/// The bytes that are free for a second process where one would do. They are negative if memory
/// is already past that mark.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub planned: f64,
    pub at_most: f64,
}

impl Memory {
    pub fn room(&self) -> Room {
        let [limit, used, own] = [self.limit, self.used, self.own].map(|bytes| bytes as f64);
        // Cached files count against a cgroup too, but give way. So the server may always have half.
        let below = |share: f64| (share * limit - used).max(limit / 2.0 - own);
        Room { planned: below(PLANNED_BRIEFLY), at_most: below(TOO_FULL) }
    }
}

/// What a new worker will take, by the present ones' sizes when they were ready and now.
pub fn expected_size(app_size: u64, is_forked: bool, workers: &[(u64, u64)]) -> u64 {
    let fresh = workers.iter().map(|(fresh, _)| *fresh).max().unwrap_or(0);
    let usual = workers.iter().map(|(_, now)| now).sum::<u64>() / workers.len().max(1) as u64;
    // A fork may come to copy the whole app. What has grown beyond that was not there at first.
    if is_forked { usual.min(fresh + app_size) } else { app_size.max(fresh) }
}

struct Growth {
    first: u64,
    private: u64,
    /// The size at which it last grew noticeably, and when.
    mark: (u64, Instant),
}

#[derive(Default)]
pub(super) struct MemoryGuard {
    /// `None` if nothing can be read.
    reading: Option<(Memory, Instant)>,
    workers: FxHashMap<WorkerId, Growth>,
    largest: Option<(u64, Instant)>,
}

impl MemoryGuard {
    pub(super) fn handle_reading(&mut self, memory: Memory, now: Instant) {
        self.workers.retain(|id, _| memory.workers.iter().any(|(other, _)| other == id));
        self.largest =
            self.largest.filter(|(_, at)| seconds_between(*at, now) < REMEMBERED_SECONDS);
        for &(id, private) in &memory.workers {
            let growth = self.workers.entry(id).or_insert(Growth {
                first: private,
                private,
                mark: (private, now),
            });
            growth.private = private;
            if private > growth.mark.0 + growth.mark.0 / 50 + (1 << 20) {
                growth.mark = (private, now);
            }
            if self.largest.is_none_or(|(largest, _)| private >= largest) {
                self.largest = Some((private, now));
            }
        }
        self.reading = Some((memory, now));
    }

    pub(super) fn latest(&self) -> Option<&Memory> {
        self.reading.as_ref().map(|(memory, _)| memory)
    }

    pub(super) fn limit(&self) -> Option<u64> {
        self.latest().map(|memory| memory.limit)
    }

    /// Merely reading an object copies its page, so a forked worker may grow to the app's whole
    /// size. Assume that it will, until one has stopped growing under the load that wants another.
    pub(super) fn full_grown(&self, app_size: u64, is_forked: bool, busy_since: Instant) -> u64 {
        let largest = self.largest.map_or(0, |(size, _)| size);
        let has_settled = self.reading.as_ref().is_some_and(|(_, read_at)| {
            let flat_for =
                |growth: &Growth| seconds_between(growth.mark.1.max(busy_since), *read_at);
            !self.workers.is_empty()
                && self.workers.values().all(|growth| flat_for(growth) >= SETTLING_SECONDS)
        });
        if is_forked && has_settled { largest } else { largest.max(app_size) }.max(1)
    }

    /// How many more workers of this size fit beside the present ones, once those have grown to it.
    pub(super) fn room(&self, workers: impl Iterator<Item = WorkerId>, size: u64) -> usize {
        let Some((memory, _)) = &self.reading else { return usize::MAX };
        let private = |id| self.workers.get(&id).map_or(0, |growth| growth.private);
        let to_come: u64 = workers.map(|id| size.saturating_sub(private(id))).sum();
        (((memory.limit as f64 * PLANNED_SHARE) as u64).saturating_sub(memory.used + to_come)
            / size) as usize
    }

    /// Cached files and other programs can fill the limit too, and ending a worker is no cure for that.
    pub(super) fn is_short(&self) -> bool {
        self.reading.as_ref().is_some_and(|(memory, _)| {
            memory.used as f64 >= SHORT * memory.limit as f64 && memory.own >= memory.limit / 2
        })
    }

    pub(super) fn is_over(&self) -> bool {
        self.reading.as_ref().is_some_and(|(memory, _)| memory.own >= memory.limit)
    }

    pub(super) fn is_read_since(&self, time: Instant) -> bool {
        self.reading.as_ref().is_some_and(|(_, read_at)| *read_at > time)
    }

    /// The largest worker, its size, and whether a new one would be much smaller.
    pub(super) fn largest_of(
        &self,
        workers: impl Iterator<Item = WorkerId>,
    ) -> Option<(WorkerId, u64, bool)> {
        let known = workers.filter_map(|id| Some((id, self.workers.get(&id)?)));
        let (id, growth) = known.max_by_key(|(_, growth)| growth.private)?;
        Some((
            id,
            growth.private,
            growth.private.saturating_sub(growth.first) >= self.limit()? / 20,
        ))
    }

    /// Such as "1.4 GB of 2.0 GB free".
    pub(super) fn describe(&self) -> String {
        let Some((memory, _)) = &self.reading else { return "memory unknown".into() };
        let free = memory.limit.saturating_sub(memory.used);
        format!("{} of {} free", describe_bytes(free), describe_bytes(memory.limit))
    }
}

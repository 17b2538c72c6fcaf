//! Whether another worker fits, and which must go when memory runs short.

use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::constants::*;
use crate::journal::describe_bytes;
use crate::{Memory, Policy, WorkerId};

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
        // Other programs may fill the limit too, and the server may always have half.
        let below = |share: f64| (share * limit - used).max(limit / 2.0 - own);
        Room { planned: below(PLANNED_BRIEFLY), at_most: below(SHORT_SHARE) }
    }

    pub(crate) fn grow(&mut self, bytes: f64) {
        [self.used, self.own] =
            [self.used, self.own].map(|it| it.saturating_add_signed(bytes as i64));
    }
}

/// What a new worker will take, by the present ones' sizes when they were ready and now.
pub fn expected_size(app_size: u64, is_forked: bool, workers: &[(u64, u64)]) -> u64 {
    let fresh = workers.iter().map(|(fresh, _)| *fresh).max().unwrap_or(0);
    let usual = workers.iter().map(|(_, now)| now).sum::<u64>() / workers.len().max(1) as u64;
    // A fork may come to copy the whole app. What has grown beyond that was not there at first.
    if is_forked { usual.min(fresh + app_size) } else { app_size.max(fresh) }
}

/// Of one worker's private memory, without what its requests hold.
struct Growth {
    first: u64,
    size: u64,
    /// The size at which it last grew noticeably, and when.
    mark: (u64, Instant),
}

#[derive(Default)]
pub(crate) struct WorkerMemory {
    /// `None` if nothing can be read.
    reading: Option<(Memory, Instant)>,
    /// What counted against the limit then, but for what requests and the front's buffers held.
    resting: f64,
    workers: FxHashMap<WorkerId, Growth>,
    /// How long the present second is and its growth so far, and the growth in the last few.
    second: (f64, f64),
    rates: [f64; 5],
    /// How long the running requests may take.
    pub(crate) time_to_drain: f64,
    /// What they may yet take.
    pub(crate) promised_to_requests: f64,
}

impl WorkerMemory {
    /// `held` is what running requests hold.
    pub(crate) fn handle_reading(&mut self, memory: Memory, held: f64, now: Instant) {
        self.workers.retain(|id, _| memory.workers.iter().any(|(other, _)| other == id));
        let total: u64 = memory.workers.iter().map(|(_, size)| size).sum();
        let own_share = (1.0 - held / total.max(1) as f64).max(0.0);
        for &(id, size) in &memory.workers {
            let size = (own_share * size as f64) as u64;
            let growth =
                self.workers.entry(id).or_insert(Growth { first: size, size, mark: (size, now) });
            growth.size = size;
            if size as f64 > growth.mark.0 as f64 + NOTABLE_GROWTH {
                growth.mark = (size, now);
            }
        }
        self.resting = memory.used.saturating_sub(memory.buffers) as f64 - held;
        self.reading = Some((memory, now));
    }

    /// Keeps the reading up to date until the next. `kept` is the part that no request holds.
    pub(crate) fn handle_growth(&mut self, seconds: f64, bytes: f64, kept: f64) {
        self.reading.iter_mut().for_each(|(memory, _)| memory.grow(bytes));
        self.resting += kept;
        self.second = (self.second.0 + seconds, self.second.1 + kept);
        if let ((seconds @ 1.0.., kept), [_, a, b, c, d]) = (self.second, self.rates) {
            (self.second, self.rates) = ((0.0, 0.0), [a, b, c, d, kept / seconds]);
        }
    }

    /// What a worker had `grown` by goes with it. Otherwise memory that its allocator kept from
    /// requests, and that the next worker keeps in turn, would look like a leak.
    pub(crate) fn handle_gone(&mut self, grown: u64) {
        self.second.1 -= grown as f64;
    }

    pub(crate) fn latest(&self) -> Option<&Memory> {
        self.reading.as_ref().map(|(memory, _)| memory)
    }

    /// Merely reading an object copies its page, so a forked worker may grow to the app's whole
    /// size. Assume that it will, until one has stopped growing under the load that wants another.
    pub(super) fn full_grown(&self, policy: &Policy, busy_since: Instant) -> u64 {
        let largest = self.workers.values().max_by_key(|growth| (growth.size, growth.mark.1));
        let has_settled = largest
            .zip(self.reading.as_ref())
            .is_some_and(|(largest, (_, at))| *at >= busy_since.max(largest.mark.1) + SETTLING);
        let least = if policy.is_preloaded && has_settled { 1 } else { policy.app_size.max(1) };
        largest.map_or(policy.app_size.max(1), |largest| largest.size.max(least))
    }

    /// How many more workers of this size fit beside the present ones, once those have grown to it.
    /// Requests make way for them as they end, so what those hold may pass the planned share.
    pub(super) fn room(&self, workers: impl Iterator<Item = WorkerId>, size: u64) -> usize {
        let Some(memory) = self.latest() else { return usize::MAX };
        let planned = PLANNED_SHARE * memory.limit as f64 - self.resting - memory.buffers as f64;
        let used = memory.used as f64 + self.promised_to_requests;
        let free = planned.min(SHORT_SHARE * memory.limit as f64 - used);
        ((free - self.to_come(workers, size) as f64) / size as f64) as usize
    }

    /// What these will take, if each grows to that size.
    pub(super) fn to_come(&self, workers: impl Iterator<Item = WorkerId>, size: u64) -> u64 {
        let private = |id| self.workers.get(&id).map_or(0, |growth| growth.size);
        workers.map(|id| size.saturating_sub(private(id))).sum()
    }

    /// Whether the workers themselves have filled the limit, or will before one could drain.
    /// Other programs can fill it too, and ending a worker is no cure for that.
    pub(crate) fn is_short(&self, policy: &Policy) -> bool {
        let leaked = self.leak() * self.time_to_drain;
        // Its replacement grows meanwhile too.
        let to_come = leaked + leaked.min(policy.app_size as f64 / 2.0);
        self.is_over()
            || self.latest().is_some_and(|memory| {
                let (limit, used) =
                    (memory.limit as f64, memory.used.saturating_sub(memory.buffers));
                used as f64 + to_come >= SHORT_SHARE * limit
                    && self.resting + 2.0 * to_come >= PLANNED_SHARE * limit
                    && memory.own >= memory.limit / 2
            })
    }

    /// In bytes a second. One jump is no leak, so it is a median.
    fn leak(&self) -> f64 {
        let mut rates = self.rates;
        rates.sort_by(f64::total_cmp);
        let [_, _, leak, ..] = rates;
        leak.max(0.0)
    }

    pub(super) fn describe_leak(&self) -> String {
        match self.leak() as u64 >> 20 {
            0 => String::new(),
            megabytes => format!(" and falling by {megabytes} MB a second"),
        }
    }

    pub(crate) fn is_over(&self) -> bool {
        self.latest().is_some_and(|it| it.own.saturating_sub(it.buffers) >= it.limit)
    }

    /// The largest worker, its size, and whether a new one would be much smaller.
    pub(super) fn largest(
        &self,
        ids: impl Iterator<Item = WorkerId>,
    ) -> Option<(WorkerId, u64, bool)> {
        let (memory, ids): (_, Vec<_>) = (self.latest()?, ids.collect());
        let sizes = memory.workers.iter().filter(|(id, _)| ids.contains(id));
        let &(id, size) = sizes.max_by_key(|(_, size)| size)?;
        let growth = size.saturating_sub(self.workers.get(&id)?.first) as f64;
        Some((id, size, growth >= (1.0 - SHORT_SHARE) * memory.limit as f64))
    }

    /// Such as "1.4 GB of 2.0 GB free".
    pub(super) fn describe(&self) -> String {
        let Some(memory) = self.latest() else { return "memory unknown".into() };
        let free = memory.limit.saturating_sub(memory.used);
        format!("{} of {} free", describe_bytes(free), describe_bytes(memory.limit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn memory_that_goes_with_its_workers_is_no_leak_but_a_replaced_leak_still_is() {
        let leak_with = |departures: [u64; 5]| {
            let mut memory = WorkerMemory::default();
            for grown in departures {
                memory.handle_gone(grown);
                memory.handle_growth(1.0, 30e6, 30e6);
            }
            memory.leak()
        };

        assert_eq!(leak_with([30_000_000; 5]), 0.0);
        assert_eq!(leak_with([0, 0, 150_000_000, 0, 0]), 30e6);
    }
}

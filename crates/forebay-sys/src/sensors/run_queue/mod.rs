//! The time that a process's threads spend ready to run, but without a core.
//!
//! Linux keeps that for each thread, and there may be a thousand. So each call reads a few: the
//! busiest, those never read, and others in turn. Few threads of one interpreter are busy at once.

use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};
use std::io;
use std::time::{Duration, Instant};

use super::threads::{PAGE, TaskDirectory, Threads, Times};

/// These are read at every call, through files that stay open.
const MOST_BUSY: usize = 10;
/// Each of these costs the opening of a file.
const MOST_OTHERS: usize = 6;
const FEWEST_IN_TURN: usize = 2;
/// One thread can replace another and leave their count as it was.
const LIST_AGAIN_AFTER: Duration = Duration::from_secs(10);

/// It holds one descriptor, and one for each of up to ten busy threads.
#[derive(Default)]
pub struct RunQueue {
    pid: u32,
    directory: Option<TaskDirectory>,
    called_at: Option<Instant>,
    listing: Listing,
    known: HashSet<u32>,
    busy: Vec<Thread>,
    unread: Vec<Thread>,
    resting: VecDeque<Thread>,
}

impl RunQueue {
    pub fn new(pid: u32) -> Self {
        Self { pid, ..Self::default() }
    }

    /// The wait since the last call, summed over threads, so it can exceed the time that passed.
    /// The first call gives zero. With more than six threads it errs on the low side.
    pub fn waited(&mut self) -> io::Result<Duration> {
        let mut directory =
            self.directory.take().map_or_else(|| TaskDirectory::open(self.pid), Ok)?;
        let waited = self.sample(&mut directory, Instant::now());
        directory.close_files_except(|id| self.busy.iter().any(|thread| thread.id == id));
        self.directory = Some(directory);
        waited
    }

    fn sample(&mut self, threads: &mut impl Threads, now: Instant) -> io::Result<Duration> {
        let listed = self.listing.advance(threads, now)?;
        self.unread.extend(listed.into_iter().filter(|id| self.known.insert(*id)).map(Thread::new));
        let window = self.called_at.replace(now).map_or(Duration::ZERO, |last| now - last);

        let (mut waited, mut outcome) = (Duration::ZERO, Ok(()));
        let mut batch = self.take_batch();
        batch.retain_mut(|thread| {
            match threads.times(thread.id) {
                Ok(Some(times)) => {
                    waited = waited.saturating_add(thread.update(times, now, window))
                }
                Ok(None) => return !self.known.remove(&thread.id),
                Err(error) => outcome = Err(error),
            }
            true
        });
        batch.sort_by_key(|thread| Reverse(thread.activity));
        let busy = batch.iter().take(MOST_BUSY).take_while(|thread| thread.activity > 0).count();
        self.resting.extend(batch.drain(busy..));
        self.busy = batch;
        outcome.map(|()| waited)
    }

    fn take_batch(&mut self) -> Vec<Thread> {
        let mut batch = std::mem::take(&mut self.busy);
        let new = self.unread.len().min(MOST_OTHERS - FEWEST_IN_TURN.min(self.resting.len()));
        batch.extend(self.unread.drain(self.unread.len() - new..));
        batch.extend(self.resting.drain(..self.resting.len().min(MOST_OTHERS - new)));
        batch
    }
}

struct Thread {
    id: u32,
    last_reading: Option<(Instant, Times)>,
    /// Nanoseconds run or waited in a window, fading so that a short pause costs it no place.
    activity: u64,
}

impl Thread {
    fn new(id: u32) -> Self {
        Self { id, last_reading: None, activity: 0 }
    }

    /// Returns its wait in the window. Of a backlog that is only the window's share.
    fn update(&mut self, times: Times, now: Instant, window: Duration) -> Duration {
        let Some((read_at, before)) = self.last_reading.replace((now, times)) else {
            // Its age is unknown, so this only earns it a second reading.
            self.activity = times.ran.saturating_add(times.waited).min(1_000_000);
            return Duration::ZERO;
        };
        let share = window.div_duration_f64(now - read_at).min(1.0);
        let recent = |total: u64, before| (total.saturating_sub(before) as f64 * share) as u64;
        let (ran, waited) = (recent(times.ran, before.ran), recent(times.waited, before.waited));
        self.activity = (self.activity / 4).saturating_add(ran).saturating_add(waited);
        Duration::from_nanos(waited)
    }
}

/// Goes through the threads a page to a call. It goes from the end, where new ones are, and so
/// also misses none when an exit moves the later ones up.
#[derive(Default)]
struct Listing {
    /// When the latest pass began, and how many threads there were.
    began: Option<(Instant, usize)>,
    remaining: usize,
}

impl Listing {
    fn advance(&mut self, threads: &impl Threads, now: Instant) -> io::Result<Vec<u32>> {
        if self.remaining == 0 {
            let count = threads.count()?;
            if self.began.is_some_and(|(at, then)| then == count && now - at < LIST_AGAIN_AFTER) {
                return Ok(Vec::new());
            }
            (self.began, self.remaining) = (Some((now, count)), count);
        }
        let skip = self.remaining.saturating_sub(PAGE);
        let ids = threads.page(skip)?;
        self.remaining = skip;
        Ok(ids)
    }
}

#[cfg(test)]
mod tests;

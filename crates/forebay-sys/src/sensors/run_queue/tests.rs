use std::cell::Cell;
use std::collections::BTreeMap;

use super::*;

const WINDOW: Duration = Duration::from_millis(20);
const WAIT: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Process {
    threads: BTreeMap<u32, Times>,
    reads: Cell<usize>,
    pages: Cell<usize>,
}

impl Threads for Process {
    fn count(&self) -> io::Result<usize> {
        Ok(self.threads.len())
    }

    fn page(&self, skip: usize) -> io::Result<Vec<u32>> {
        self.pages.set(self.pages.get() + 1);
        Ok(self.threads.keys().copied().skip(skip).take(PAGE).collect())
    }

    fn times(&mut self, id: u32) -> io::Result<Option<Times>> {
        self.reads.set(self.reads.get() + 1);
        Ok(self.threads.get(&id).copied())
    }
}

struct Watched {
    process: Process,
    queue: RunQueue,
    now: Instant,
}

impl Watched {
    /// Every thread has been read by the time that this returns.
    fn new(threads: u32) -> Self {
        let count = threads as usize;
        let threads = (1..=threads).map(|id| (id, Times::default())).collect();
        let process = Process { threads, ..Process::default() };
        let mut watched = Self { process, queue: RunQueue::new(1), now: Instant::now() };
        watched.windows(count, &[]);
        watched
    }

    /// Passes `count` windows, in each of which these threads wait, and returns the readings.
    fn windows(&mut self, count: usize, waiting: &[u32]) -> Vec<Duration> {
        let window = |_| {
            for id in waiting {
                self.process.threads.entry(*id).or_default().waited += WAIT.as_nanos() as u64;
            }
            self.now += WINDOW;
            let waited = self.queue.sample(&mut self.process, self.now).unwrap();
            assert!(self.process.reads.take() <= 16);
            waited
        };
        (0..count).map(window).collect()
    }
}

#[test]
fn a_few_threads_are_read_exactly() {
    let mut watched = Watched::new(6);
    let all: Vec<u32> = (1..=6).collect();

    assert_eq!(watched.windows(3, &all), [6 * WAIT; 3]);
    assert_eq!(watched.windows(1, &[]), [Duration::ZERO]);
}

#[test]
fn busy_threads_among_a_thousand_are_found_and_followed() {
    let mut watched = Watched::new(1000);

    let readings = watched.windows(180, &[3, 500, 998]);

    assert!(readings.iter().all(|waited| *waited <= 3 * WAIT), "a backlog counted as recent");
    assert_eq!(readings[170..], [3 * WAIT; 10]);
}

#[test]
fn a_new_thread_counts_from_its_second_window() {
    let mut watched = Watched::new(400);

    assert_eq!(watched.windows(3, &[2000]), [Duration::ZERO, WAIT, WAIT]);
}

#[test]
fn a_thread_that_replaces_another_is_found() {
    let mut watched = Watched::new(4);
    watched.process.threads.remove(&4);

    assert_eq!(watched.windows(510, &[5]).last(), Some(&WAIT));
    assert!(!watched.queue.known.contains(&4));
}

#[test]
fn unchanged_threads_are_seldom_listed() {
    let mut watched = Watched::new(20);
    watched.process.pages.take();

    watched.windows(500, &[1]);

    assert_eq!(watched.process.pages.get(), 1);
}

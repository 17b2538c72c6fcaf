//! Has the C library give back what the app has freed. Of those that matter, only glibc hoards it.

use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::sensors::SizeMeter;

const PERIOD: Timespec = Timespec { tv_sec: 3, tv_nsec: 0 };
/// A process that is within this of its size after the last trim has little to give back.
const WORTH_TRIMMING: u64 = 16 * 1024 * 1024;

/// Trims a process when it has grown, and then ever more rarely: what was still in use at the first
/// trim may be freed later, which its size does not show.
#[derive(Default)]
pub struct Trimmer {
    least_size: Option<u64>,
    periods_since_growth: Option<u64>,
}

impl Trimmer {
    /// Waits for input or a signal, and trims meanwhile. `trim_more` is for another allocator.
    pub fn trim_until_readable(&mut self, socket: BorrowedFd<'_>, trim_more: fn()) {
        self.least_size = self.least_size.or_else(resident_bytes);
        while poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&PERIOD)) == Ok(0) {
            if resident_bytes().is_some_and(|size| self.is_due(size)) {
                trim_malloc();
                trim_more();
                self.least_size = resident_bytes();
            }
        }
    }

    fn is_due(&mut self, size: u64) -> bool {
        let least = self.least_size.map_or(size, |least| least.min(size));
        self.least_size = Some(least);
        let has_grown = size - least > WORTH_TRIMMING;
        self.periods_since_growth =
            if has_grown { Some(1) } else { self.periods_since_growth.map(|it| it + 1) };
        self.periods_since_growth.is_some_and(u64::is_power_of_two)
    }
}

/// What one arena has free is of no use to the threads of another, and trimming leaves up to
/// 64 MB in each. So there should be few more than there are threads that can compute at once.
#[allow(unused_variables)]
pub fn limit_arenas(count: u16) {
    #[cfg(all(linux_calls, target_env = "gnu"))]
    if ["MALLOC_ARENA_MAX", "GLIBC_TUNABLES"].iter().all(|it| std::env::var_os(it).is_none()) {
        // SAFETY: it takes integers, and locks what it changes.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, count.into()) };
    }
}

pub fn trim_malloc() {
    // SAFETY: it takes an integer, and locks each arena while it works on it.
    #[cfg(all(linux_calls, target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0)
    };
}

fn resident_bytes() -> Option<u64> {
    SizeMeter::new(std::process::id()).and_then(|meter| meter.read()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_that_stays_large_is_trimmed_ever_more_rarely() {
        let (mut trimmer, large) = (Trimmer::default(), 4 * WORTH_TRIMMING);
        assert!((0..10).all(|_| !trimmer.is_due(WORTH_TRIMMING)));

        assert!(trimmer.is_due(large));
        trimmer.least_size = Some(large);

        let due: Vec<_> = (2..100).filter(|_| trimmer.is_due(large)).collect();
        assert_eq!(due, [2, 4, 8, 16, 32, 64]);
        assert!(trimmer.is_due(2 * large));
    }
}

//! Has the C library give back what the app has freed. Of those that matter, only glibc hoards it.

use std::os::fd::BorrowedFd;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

const PERIOD: Timespec = Timespec { tv_sec: 3, tv_nsec: 0 };
/// A process that is within this of its smallest size has little to give back.
const WORTH_TRIMMING: u64 = 16 * 1024 * 1024;

/// Trimming leaves the free end of each thread's arena, which glibc lets grow to 64 MB once it has
/// seen a large block freed. This holds it to 4 MB, unless the user has tuned malloc.
pub fn limit_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        const MOST: libc::c_int = 4 * 1024 * 1024;
        let is_tuned = ["MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "GLIBC_TUNABLES"]
            .into_iter()
            .any(|name| std::env::var_os(name).is_some());
        for option in
            [libc::M_TRIM_THRESHOLD, libc::M_MMAP_THRESHOLD].into_iter().filter(|_| !is_tuned)
        {
            // SAFETY: it takes integers, and locks what it changes.
            unsafe { libc::mallopt(option, MOST) };
        }
    }
}

/// Waits for input or a signal, and meanwhile trims a process that has grown beyond `least_size`,
/// which it keeps up to date. `trim_more` is for another allocator.
pub fn trim_until_readable(socket: BorrowedFd<'_>, least_size: &mut u64, trim_more: fn()) {
    loop {
        let size = resident_bytes().unwrap_or(*least_size);
        *least_size = size.min(*least_size);
        if poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&PERIOD)) != Ok(0) {
            return;
        }
        if size - *least_size > WORTH_TRIMMING {
            trim_malloc();
            trim_more();
        }
    }
}

pub fn trim_malloc() {
    // SAFETY: it takes an integer, and locks each arena while it works on it.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    unsafe {
        libc::malloc_trim(0)
    };
}

fn resident_bytes() -> Option<u64> {
    let pages = std::fs::read_to_string("/proc/self/statm").ok()?;
    Some(pages.split(' ').nth(1)?.parse::<u64>().ok()? * rustix::param::page_size() as u64)
}

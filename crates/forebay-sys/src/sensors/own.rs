//! What this process holds, as far as the kernel says without `/proc`.

use std::mem::zeroed;
use std::os::fd::RawFd;

/// Living or not. It reaps none. Python has no `waitid` on macOS before 3.13.
pub fn has_children() -> bool {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: all zeros is a valid `siginfo_t`, and the call writes one.
    unsafe { libc::waitid(libc::P_ALL, 0, &mut zeroed(), options) == 0 }
}

/// Whether the file has a lock for writing that is, or may be, this process's.
///
/// A query shows only the locks of other owners, so it is made both as the process and as the open
/// file. On macOS the former shows those of `flock` too, though not whose they are.
pub fn may_hold_write_lock(descriptor: RawFd) -> bool {
    [libc::F_GETLK, libc::F_OFD_GETLK].into_iter().any(|query| {
        // SAFETY: all zeros is a valid `flock`, for the whole file.
        let mut lock: libc::flock = unsafe { zeroed() };
        lock.l_type = libc::F_RDLCK as _;
        // SAFETY: the query reads and writes one `flock`, and fails for a number that is not open.
        let is_answered = unsafe { libc::fcntl(descriptor, query, &raw mut lock) } == 0;
        is_answered
            && lock.l_type == libc::F_WRLCK as libc::c_short
            && [-1, std::process::id() as i32].contains(&lock.l_pid)
    })
}

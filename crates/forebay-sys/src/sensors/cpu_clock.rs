//! CPU time. A process's is that of all its threads, living or not, and of none of its children.

use std::io;
use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

#[inline]
pub fn thread_cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap_or_default()
}

#[inline]
pub fn own_cpu_time() -> Duration {
    clock_gettime(ClockId::ProcessCPUTime).try_into().unwrap_or_default()
}

/// While the process runs, its clock moves in steps of a scheduler tick.
#[cfg(linux_calls)]
pub fn process_cpu_time(pid: u32) -> io::Result<Duration> {
    const CPUCLOCK_SCHED: libc::clockid_t = 2;
    // Zero would mean this process, and a larger number would wrap round to another.
    if !(1..1 << 28).contains(&pid) {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // What `clock_getcpuclockid` gives, without the system call that it spends on a check.
    let clock = (!(pid as libc::clockid_t) << 3) | CPUCLOCK_SCHED;
    let mut time = std::mem::MaybeUninit::<libc::timespec>::zeroed();
    // SAFETY: the call writes one timespec, or nothing if it fails.
    if unsafe { libc::clock_gettime(clock, time.as_mut_ptr()) } != 0 {
        let error = io::Error::last_os_error();
        let text = format!("cannot read the CPU clock of pid {pid}: {error}");
        return Err(io::Error::new(error.kind(), text));
    }
    // SAFETY: it was zeroed, and any integers are a valid timespec.
    let time = unsafe { time.assume_init() };
    Ok(Duration::from_secs(time.tv_sec as u64)
        .saturating_add(Duration::from_nanos(time.tv_nsec as u64)))
}

#[cfg(not(linux_calls))]
pub fn process_cpu_time(_pid: u32) -> io::Result<Duration> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "only Linux shows another process's CPU clock"))
}

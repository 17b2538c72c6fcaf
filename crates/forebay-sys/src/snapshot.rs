//! Runs a signal's handler in a copy of the process, where it can do the original no harm.
//!
//! A handler that reads what other threads are changing may follow a stale pointer. In the copy
//! those threads stand still, and a fault ends only the copy.

use std::io::{self, Read};
use std::mem::{transmute, zeroed};
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use libc::c_int;

const FAULTS: [c_int; 5] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGABRT];
/// The copy holds the process's descriptors, so it must not linger.
const MOST_SECONDS: u32 = 2;

type Handler = extern "C" fn(c_int);

static WRAPPED: AtomicUsize = AtomicUsize::new(0);

/// Wraps the present handler of `signal`, which must be a plain function. It serves one signal in
/// a process. If no copy can be made, the handler does not run.
pub fn handle_in_a_snapshot(signal: c_int) -> io::Result<()> {
    // Elsewhere a copy takes `fork`, whose handlers may not run inside a signal's.
    if !crate::LINUX_CALLS {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let mut action = remember_handler(signal)?;
    action.sa_sigaction = handle as Handler as libc::sighandler_t;
    // SAFETY: only the handler has changed, and `handle` is async-signal-safe on Linux.
    match unsafe { libc::sigaction(signal, &action, ptr::null_mut()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// For systems that cannot signal one thread of another process: runs that handler for each byte
/// that is read, until the input ends. No signal is sent, so no thread is interrupted.
pub fn handle_in_a_snapshot_when_asked(signal: c_int, mut asks: impl Read) -> io::Result<()> {
    remember_handler(signal)?;
    while asks.read_exact(&mut [0]).is_ok() {
        handle(signal);
    }
    Ok(())
}

fn remember_handler(signal: c_int) -> io::Result<libc::sigaction> {
    // SAFETY: all zeros is a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { zeroed() };
    // SAFETY: it writes one `sigaction`, or nothing if it fails.
    unsafe { libc::sigaction(signal, ptr::null(), &mut action) };
    if matches!(action.sa_sigaction, libc::SIG_DFL | libc::SIG_IGN)
        || action.sa_flags & libc::SA_SIGINFO != 0
    {
        return Err(io::Error::other("the signal has no plain handler"));
    }
    if action.sa_sigaction != handle as Handler as libc::sighandler_t {
        WRAPPED.store(action.sa_sigaction, SeqCst);
    }
    Ok(action)
}

#[cfg(linux_calls)]
extern "C" fn handle(signal: c_int) {
    const NONE: libc::c_long = 0;
    // SAFETY: these are plain system calls, and errno is this thread's own. With no flags `clone`
    // is a fork that runs no fork handlers, sends no SIGCHLD and is hidden from the app's `wait`.
    unsafe {
        let errno = *libc::__errno_location();
        match libc::syscall(libc::SYS_clone, NONE, NONE, NONE, NONE, NONE) as libc::pid_t {
            0 => run_in_the_copy(signal),
            -1 => {}
            copy => {
                while libc::waitpid(copy, ptr::null_mut(), libc::__WALL) < 0
                    && *libc::__errno_location() == libc::EINTR
                {}
            }
        }
        *libc::__errno_location() = errno;
    }
}

#[cfg(not(linux_calls))]
extern "C" fn handle(signal: c_int) {
    // SAFETY: the copy makes only async-signal-safe calls, and never returns.
    unsafe {
        match libc::fork() {
            0 => run_in_the_copy(signal),
            -1 => {}
            copy => _ = libc::waitpid(copy, ptr::null_mut(), 0),
        }
    }
}

fn run_in_the_copy(signal: c_int) -> ! {
    // SAFETY: the calls are async-signal-safe, and `WRAPPED` was stored before `handle` was set.
    unsafe {
        let mut endings: libc::sigset_t = zeroed();
        libc::sigemptyset(&mut endings);
        // Caught, so that a fault leaves neither a core file nor a report of a crash.
        for ending in FAULTS.into_iter().chain([libc::SIGALRM]) {
            libc::signal(ending, exit as Handler as libc::sighandler_t);
            libc::sigaddset(&mut endings, ending);
        }
        libc::sigprocmask(libc::SIG_UNBLOCK, &endings, ptr::null_mut());
        libc::alarm(MOST_SECONDS);
        transmute::<usize, Handler>(WRAPPED.load(SeqCst))(signal);
        libc::_exit(0)
    }
}

extern "C" fn exit(_: c_int) {
    // SAFETY: it is async-signal-safe and takes no pointers.
    unsafe { libc::_exit(1) }
}

#[cfg(all(test, linux_calls))]
mod tests {
    use std::os::fd::AsRawFd;
    use std::sync::atomic::AtomicI32;

    use super::*;

    static OUTPUT: AtomicI32 = AtomicI32::new(-1);

    extern "C" fn write_and_crash(_: c_int) {
        // SAFETY: the buffer is as long as it is said to be.
        unsafe {
            libc::write(OUTPUT.swap(-1, SeqCst), c"ran".as_ptr().cast(), 3);
            libc::raise(libc::SIGSEGV);
        }
    }

    #[test]
    fn a_handler_that_crashes_leaves_the_process_as_it_was() {
        let signal = libc::SIGRTMAX();
        let (mut reader, writer) = io::pipe().unwrap();
        OUTPUT.store(writer.as_raw_fd(), SeqCst);
        assert!(handle_in_a_snapshot(signal).is_err());

        // SAFETY: nothing else uses this signal, and the handler is async-signal-safe.
        unsafe { libc::signal(signal, write_and_crash as Handler as libc::sighandler_t) };
        for _ in 0..2 {
            handle_in_a_snapshot(signal).unwrap();
            // SAFETY: it takes no pointers.
            unsafe { libc::raise(signal) };
        }

        drop(writer);
        let mut written = String::new();
        reader.read_to_string(&mut written).unwrap();
        assert_eq!(written, "ranran");
    }
}

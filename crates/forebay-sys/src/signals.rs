//! Lets a worker outlast the signals that a terminal or a platform sends to a whole group.
//!
//! `SIG_IGN` would pass to every child of the app. A Python handler would swallow a signal that
//! reaches a forked child before the child has reset it, which `Process.terminate()` can do.

use std::io;
use std::mem::zeroed;
use std::ptr;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;

use libc::c_int;

const STOP_SIGNALS: [c_int; 5] =
    [libc::SIGTERM, libc::SIGINT, libc::SIGQUIT, libc::SIGHUP, libc::SIGUSR1];

static IGNORING_PID: AtomicI32 = AtomicI32::new(0);

/// Makes this process, and none that it forks or executes, ignore the supervisor's signals.
/// A signal for which the app has its own handler is left alone, except TERM and INT.
pub fn ignore_stop_signals() -> io::Result<()> {
    IGNORING_PID.store(std::process::id() as i32, SeqCst);
    for signal in STOP_SIGNALS {
        // SAFETY: all zeros is a valid `sigaction`, and the handler is async-signal-safe.
        let result = unsafe {
            let mut action: libc::sigaction = zeroed();
            libc::sigaction(signal, ptr::null(), &mut action);
            if action.sa_sigaction != libc::SIG_DFL
                && !matches!(signal, libc::SIGTERM | libc::SIGINT)
            {
                continue;
            }
            action.sa_sigaction = handle as extern "C" fn(c_int) as libc::sighandler_t;
            action.sa_flags = libc::SA_RESTART;
            libc::sigaction(signal, &action, ptr::null_mut())
        };
        if result < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}

extern "C" fn handle(signal: c_int) {
    // SAFETY: these three calls are async-signal-safe and take no pointers.
    unsafe {
        if libc::getpid() != IGNORING_PID.load(SeqCst) {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        }
    }
}

//! Keeps the server's descriptors out of the children that an app forks.
//!
//! A child that held a link open would hide its worker's death from the front.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

/// One bit for each descriptor up to Linux's default ceiling. A fork handler may take no lock.
static MARKED: [AtomicU64; (1 << 20) / 64] = [const { AtomicU64::new(0) }; (1 << 20) / 64];
static WORDS_IN_USE: AtomicUsize = AtomicUsize::new(0);
static IS_FORKED_CHILD: AtomicBool = AtomicBool::new(false);

/// True in a process that was forked after a [`NotInherited`] was made.
/// It still maps its parent's links, and must not touch them.
#[inline]
pub fn is_forked_child() -> bool {
    IS_FORKED_CHILD.load(Relaxed)
}

/// Ends a child of the app that has found its way back into the server's code.
#[inline]
pub fn exit_if_forked_child() {
    if is_forked_child() {
        // SAFETY: it takes no pointer and does not return.
        unsafe { libc::_exit(0) }
    }
}

/// A descriptor that turns into `/dev/null` in a forked child.
/// It is not closed there, since its owner may still close that number.
pub struct NotInherited(OwnedFd);

impl NotInherited {
    pub fn new(descriptor: OwnedFd) -> Self {
        static HANDLER: Once = Once::new();
        // SAFETY: the handler makes only async-signal-safe calls, and its code is never unloaded.
        HANDLER.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(after_fork)) });
        let number = descriptor.as_raw_fd() as usize;
        WORDS_IN_USE.fetch_max(number / 64 + 1, SeqCst);
        if let Some(word) = MARKED.get(number / 64) {
            word.fetch_or(1 << (number % 64), SeqCst);
        }
        Self(descriptor)
    }
}

impl AsFd for NotInherited {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for NotInherited {
    fn drop(&mut self) {
        let number = self.0.as_raw_fd() as usize;
        if let Some(word) = MARKED.get(number / 64) {
            word.fetch_and(!(1 << (number % 64)), SeqCst);
        }
    }
}

extern "C" fn after_fork() {
    IS_FORKED_CHILD.store(true, Relaxed);
    // SAFETY: the path is a valid C string.
    let null = unsafe { libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC) };
    if null < 0 {
        return;
    }
    for (index, word) in MARKED.iter().enumerate().take(WORDS_IN_USE.load(SeqCst)) {
        let marked = word.swap(0, SeqCst);
        for bit in (0..64).filter(|bit| marked >> bit & 1 == 1) {
            let number = (index * 64 + bit) as libc::c_int;
            // SAFETY: a `NotInherited` owns this number, and it stays open.
            unsafe {
                libc::dup2(null, number);
                libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC);
            }
        }
    }
    // SAFETY: it was opened above.
    unsafe { libc::close(null) };
}

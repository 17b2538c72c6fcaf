//! Counts what the kernel holds for a client's socket, since a cgroup is charged for that too.
//!
//! Asking takes a system call, so a socket is asked only once it may hold much, or by the sweeper.

use std::cell::Cell;
use std::os::fd::BorrowedFd;

use crate::budget;

/// So much may be written before the kernel is asked what it has kept.
const UNCOUNTED_OUTPUT: usize = 64 * 1024;

#[derive(Default)]
pub(super) struct KernelBuffers {
    input: Count,
    output: Count,
    /// Since the output was counted.
    written: Cell<usize>,
    is_output_limited: Cell<bool>,
}

impl KernelBuffers {
    /// A read that leaves room has emptied the socket.
    #[inline]
    pub(super) fn handle_read(&self, socket: BorrowedFd<'_>, may_have_more: bool) {
        if may_have_more {
            self.count_input(socket);
        } else if self.input() > 0 {
            self.input.set(0);
        }
    }

    /// The kernel would take megabytes for a client that has stopped reading. With a limit, the
    /// rest of a reply stays with the front, which can spool it or hold the app back.
    #[inline]
    pub(super) fn prepare_to_write(&self, socket: BorrowedFd<'_>) {
        if budget::are_sockets_tight() && !self.is_output_limited.replace(true) {
            forebay_sys::limit_unsent_bytes(socket, budget::SMALL as u32);
        }
    }

    #[inline]
    pub(super) fn handle_written(&self, socket: BorrowedFd<'_>, bytes: usize) {
        self.written.update(|written| written + bytes);
        if self.written.get() > UNCOUNTED_OUTPUT {
            self.count_output(socket);
        }
    }

    /// The client sends and reads without the front's hearing of it.
    pub(super) fn handle_sweep(&self, socket: BorrowedFd<'_>, is_left_unread: bool) {
        if is_left_unread || self.input() > 0 {
            self.count_input(socket);
        }
        if self.written.get() > 0 || self.output() > 0 {
            self.count_output(socket);
        }
    }

    /// As last counted.
    #[inline]
    pub(super) fn input(&self) -> u64 {
        self.input.0.get()
    }

    pub(super) fn output(&self) -> u64 {
        self.output.0.get()
    }

    pub(super) fn count_input(&self, socket: BorrowedFd<'_>) {
        self.input.set(rustix::io::ioctl_fionread(socket).unwrap_or(0));
    }

    fn count_output(&self, socket: BorrowedFd<'_>) {
        self.written.set(0);
        self.output.set(forebay_sys::unsent_bytes(socket));
    }
}

/// Bytes that the budget has been told of.
#[derive(Default)]
struct Count(Cell<u64>);

impl Count {
    fn set(&self, bytes: u64) {
        budget::recount_socket(self.0.replace(bytes), bytes);
    }
}

impl Drop for Count {
    fn drop(&mut self) {
        self.set(0);
    }
}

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
    unread: Cell<u64>,
    /// The budget has been told of these two.
    input_memory: Cell<u64>,
    output: Cell<u64>,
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
        } else if self.unread() > 0 {
            self.unread.set(0);
            self.set_input_memory(0);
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
        if is_left_unread || self.unread() > 0 {
            self.count_input(socket);
        }
        if self.written.get() > 0 || self.output() > 0 {
            self.count_output(socket);
        }
    }

    /// As last counted.
    #[inline]
    pub(super) fn unread(&self) -> u64 {
        self.unread.get()
    }

    pub(super) fn input_memory(&self) -> u64 {
        self.input_memory.get()
    }

    pub(super) fn output(&self) -> u64 {
        self.output.get()
    }

    pub(super) fn count_input(&self, socket: BorrowedFd<'_>) {
        let unread = rustix::io::ioctl_fionread(socket).unwrap_or(0);
        self.unread.set(unread);
        // Only Linux says more, and not for a Unix socket.
        let charged = if unread > 0 { forebay_sys::input_memory(socket) } else { 0 };
        self.set_input_memory(charged.max(unread));
    }

    fn count_output(&self, socket: BorrowedFd<'_>) {
        self.written.set(0);
        self.set_output(forebay_sys::unsent_bytes(socket));
    }

    fn set_input_memory(&self, bytes: u64) {
        budget::recount_socket_input(self.input_memory.replace(bytes), bytes);
    }

    fn set_output(&self, bytes: u64) {
        budget::recount_socket(self.output.replace(bytes), bytes);
    }
}

impl Drop for KernelBuffers {
    fn drop(&mut self) {
        self.set_input_memory(0);
        self.set_output(0);
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::io::Write;
    use std::net::{TcpListener, TcpStream};
    use std::os::fd::AsFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    /// The bytes that are unread, and what the budget is told.
    fn count(socket: BorrowedFd<'_>) -> (u64, u64) {
        let buffers = KernelBuffers::default();
        buffers.count_input(socket);
        (buffers.unread(), budget::in_sockets())
    }

    #[test]
    fn a_packet_counts_with_all_that_the_kernel_keeps_for_it() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (socket, _) = listener.accept().unwrap();

        client.write_all(b"x").unwrap();
        socket.peek(&mut [0]).unwrap();

        let (unread, counted) = count(socket.as_fd());
        assert_eq!(unread, 1);
        assert!(counted > 100, "{counted}");
    }

    #[test]
    fn input_that_is_charged_to_its_sender_counts_by_its_bytes() {
        let (mut client, socket) = UnixStream::pair().unwrap();

        client.write_all(b"hello").unwrap();

        assert_eq!(count(socket.as_fd()), (5, 5));
    }
}

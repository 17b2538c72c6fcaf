//! A client's socket, TCP or Unix.
//!
//! It keeps its own note of readiness. That lets it watch for a hang-up without reading, even
//! while unread input waits, which hyper does not do for a connection that may be half-closed.

use std::cell::{Cell, RefCell};
use std::io::{self, IoSlice};
use std::os::fd::{AsFd, OwnedFd};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use forebay_sys::Watched;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendAncillaryBuffer, SendFlags, Shutdown, sockopt};
use tokio::io::Interest;
use tokio::task::coop;

use super::kernel_buffers::KernelBuffers;
use crate::budget::{self, Pressure};

const READ_SIZE: usize = 128 * 1024;
/// hyper doubles its buffer after a read that fills it, and begins with 8 KB.
const TIGHT_READ_SIZE: usize = 8 * 1024 - 1;

thread_local! {
    /// Reads land here first, so that a connection's own buffer is touched only as far as it fills.
    static SCRATCH: RefCell<Box<[u8]>> = RefCell::new(vec![0; READ_SIZE].into());
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Hangup {
    /// It sends no more, but may still be reading.
    HalfClosed,
    Gone,
}

pub(crate) struct Socket {
    socket: Watched,
    /// Read, and put back to be read again.
    unread: Cell<Option<Vec<u8>>>,
    may_have_input: Cell<bool>,
    has_yielded: Cell<bool>,
    is_write_blocked: Cell<bool>,
    bytes_moved: Cell<u64>,
    in_kernel: KernelBuffers,
}

impl Socket {
    pub(crate) fn new(socket: OwnedFd) -> io::Result<Self> {
        Ok(Self {
            socket: Watched::new(socket, Interest::READABLE | Interest::WRITABLE)?,
            unread: Cell::new(None),
            may_have_input: Cell::new(false),
            has_yielded: Cell::new(false),
            is_write_blocked: Cell::new(false),
            bytes_moved: Cell::new(0),
            in_kernel: KernelBuffers::default(),
        })
    }

    pub(crate) fn is_write_blocked(&self) -> bool {
        self.is_write_blocked.get()
    }

    /// Counts what the client has taken, since the kernel's buffer can hide minutes of slow reading.
    pub(super) fn bytes_moved(&self) -> u64 {
        self.bytes_moved.get().saturating_sub(self.unsent_bytes())
    }

    pub(super) fn unsent_bytes(&self) -> u64 {
        forebay_sys::unsent_bytes(self.socket.as_fd())
    }

    #[inline]
    pub(super) fn may_have_input(&self) -> bool {
        self.may_have_input.get()
    }

    /// As last counted.
    pub(crate) fn unread_bytes(&self) -> u64 {
        self.in_kernel.unread()
    }

    /// As last counted.
    pub(super) fn kept_output(&self) -> u64 {
        self.in_kernel.output()
    }

    pub(super) fn count_unread(&self) {
        self.in_kernel.count_input(self.socket.as_fd());
    }

    /// Returns the memory that it was counted for.
    pub(super) fn forget_unread(&self) -> u64 {
        let counted = self.in_kernel.input_memory();
        self.in_kernel.handle_read(self.socket.as_fd(), false);
        counted
    }

    /// `awaits_room` says that its input is being left unread.
    pub(super) fn handle_sweep(&self, awaits_room: bool) {
        self.in_kernel.handle_sweep(self.socket.as_fd(), awaits_room || self.may_have_input.get());
    }

    /// Passes up to `limit` bytes to `deliver`; none at the end of the input.
    pub(crate) fn poll_read<T>(
        &self,
        context: &mut Context<'_>,
        limit: usize,
        deliver: impl FnOnce(&[u8]) -> T,
    ) -> Poll<io::Result<T>> {
        if let Some(mut unread) = self.unread.take() {
            let later = unread.split_off(limit.min(unread.len()));
            self.put_back(later);
            return Poll::Ready(Ok(deliver(&unread)));
        }
        let most = if budget::is_input_tight() { TIGHT_READ_SIZE } else { READ_SIZE };
        if self.may_have_input.get() {
            // One read to a turn, since only between turns can a client be cut off.
            if budget::pressure() == Pressure::Over
                && !self.has_yielded.replace(!self.has_yielded.get())
            {
                context.waker().wake_by_ref();
                return Poll::Pending;
            }
            // A client that never pauses must not keep the thread to itself.
            ready!(coop::poll_proceed(context)).made_progress();
        }
        SCRATCH.with_borrow_mut(|scratch| {
            let (space, _) = scratch.split_at_mut(limit.min(most));
            loop {
                if !self.may_have_input.get() {
                    ready!(self.socket.poll_read_ready(context))?.clear_ready();
                }
                let result =
                    rustix::net::recv(self.socket.get_ref(), &mut *space, RecvFlags::empty());
                // A short read has emptied the socket, which saves a call that would only say so.
                self.may_have_input.set(result.is_ok_and(|(count, _)| count == space.len()));
                self.in_kernel.handle_read(self.socket.as_fd(), self.may_have_input.get());
                match result {
                    Ok((count, _)) => {
                        self.bytes_moved.set(self.bytes_moved.get() + count as u64);
                        return Poll::Ready(Ok(deliver(space.get(..count).unwrap_or_default())));
                    }
                    Err(Errno::AGAIN) => {}
                    Err(error) => return Poll::Ready(Err(error.into())),
                }
            }
        })
    }

    pub(super) fn put_back(&self, bytes: Vec<u8>) {
        self.unread.set(Some(bytes).filter(|bytes| !bytes.is_empty()));
    }

    /// Has the next read ask the kernel, even if the event loop has yet to hear of any input.
    pub(crate) fn expect_input(&self) {
        self.may_have_input.set(true);
    }

    pub(crate) fn poll_write(
        &self,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        loop {
            if self.is_write_blocked.get() {
                ready!(self.socket.poll_write_ready(context))?.clear_ready();
            }
            self.in_kernel.prepare_to_write(self.socket.as_fd());
            let result = self.try_write(parts);
            self.set_write_blocked(result == Err(Errno::AGAIN));
            if result != Err(Errno::AGAIN) {
                self.bytes_moved.set(self.bytes_moved.get() + result.unwrap_or(0) as u64);
                self.in_kernel.handle_written(self.socket.as_fd(), result.unwrap_or(0));
                return Poll::Ready(Ok(result?));
            }
        }
    }

    #[inline]
    fn set_write_blocked(&self, is_blocked: bool) {
        if self.is_write_blocked.replace(is_blocked) != is_blocked {
            budget::count_blocked_socket(if is_blocked { 1 } else { -1 });
        }
    }

    fn try_write(&self, parts: &[IoSlice<'_>]) -> rustix::io::Result<usize> {
        let (socket, flags) = (self.socket.get_ref(), SendFlags::empty());
        match parts {
            [only] => rustix::net::send(socket, only, flags),
            _ => rustix::net::sendmsg(socket, parts, &mut SendAncillaryBuffer::default(), flags),
        }
    }

    /// Also arranges a wake-up for the next change. Call it after reading and writing.
    pub(crate) fn check_hangup(&self, context: &mut Context<'_>) -> Option<Hangup> {
        loop {
            let Poll::Ready(Ok(mut event)) = self.socket.poll_read_ready(context) else {
                return None;
            };
            if event.ready().is_read_closed() {
                break;
            }
            event.clear_ready();
            self.may_have_input.set(true);
        }
        // A blocked write is already waiting for this readiness, and will fail by itself.
        while !self.is_write_blocked.get()
            && let Poll::Ready(Ok(mut event)) = self.socket.poll_write_ready(context)
        {
            if event.ready().is_write_closed() {
                return Some(Hangup::Gone);
            }
            event.clear_ready();
        }
        Some(Hangup::HalfClosed)
    }

    pub(super) fn has_input(&self) -> bool {
        rustix::io::ioctl_fionread(self.socket.get_ref()).is_ok_and(|bytes| bytes > 0)
    }

    pub(super) fn finish_sending(&self) {
        let _ = rustix::net::shutdown(self.socket.get_ref(), Shutdown::Write);
    }

    pub(super) fn reset_on_close(&self) {
        let _ = sockopt::set_socket_linger(self.socket.get_ref(), Some(Duration::ZERO));
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.set_write_blocked(false);
    }
}

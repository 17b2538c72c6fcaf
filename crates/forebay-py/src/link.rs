//! A worker's end of one link.
//!
//! A link that fails in any way counts as closed: the front treats that as the worker's loss.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::Duration;

use forebay_link::Frame;
use forebay_sys::{Endpoint, Ticket, exit_if_forked_child};
use pyo3::prelude::*;

#[derive(Clone, Copy, Default)]
pub(crate) struct CpuTime {
    pub(crate) own: Duration,
    /// How long it held a loop without computing.
    pub(crate) blocked: Duration,
}

pub(crate) struct Link {
    endpoint: Endpoint,
    is_closed: bool,
    /// A wait may have swallowed the doorbell for frames that are still in the inbox.
    pub(crate) has_waited: bool,
}

impl Link {
    /// Takes over both descriptors.
    pub(crate) fn open(socket: RawFd, memory: RawFd) -> io::Result<Self> {
        // SAFETY: the caller has just received them from the front, and gives them up.
        let (socket, memory) =
            unsafe { (forebay_sys::adopt(socket)?, forebay_sys::adopt(memory)?) };
        let endpoint = Endpoint::open(forebay_link::VERSION, socket, memory)?;
        Ok(Self { endpoint, is_closed: false, has_waited: false })
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.endpoint.as_fd().as_raw_fd()
    }

    /// Whether the request may run. If not, the front has been told that it was skipped.
    #[inline]
    pub(crate) fn claim(&mut self, py: Python<'_>, request: u64, ticket: u64) -> bool {
        exit_if_forked_child();
        let is_ours = self.endpoint.claims().start(Ticket(ticket));
        if !is_ours {
            self.send(py, request, Frame::Skipped);
        }
        is_ours
    }

    /// Waits if the outbox is full, which is never for long: the front empties it whatever its
    /// clients do. The front is not woken.
    #[inline]
    pub(crate) fn send(&mut self, py: Python<'_>, request: u64, frame: Frame<'_>) {
        exit_if_forked_child();
        let encoded = frame.encode(request);
        while !self.is_closed {
            match self.endpoint.try_send(&encoded.parts()) {
                Ok(true) => return,
                Ok(false) => self.wait_for_doorbell(py),
                Err(_) => self.is_closed = true,
            }
        }
    }

    pub(crate) fn send_end(&mut self, py: Python<'_>, request: u64, wall: Duration, cpu: CpuTime) {
        let micros = |time: Duration| u32::try_from(time.as_micros()).unwrap_or(u32::MAX);
        let [wall_micros, cpu_micros, blocked_micros] = [wall, cpu.own, cpu.blocked].map(micros);
        self.send(py, request, Frame::End { wall_micros, cpu_micros, blocked_micros });
    }

    pub(crate) fn send_descriptor(
        &mut self,
        py: Python<'_>,
        file: BorrowedFd<'_>,
    ) -> io::Result<()> {
        exit_if_forked_child();
        let endpoint = &mut self.endpoint;
        py.detach(move || endpoint.send_descriptor(file, true))
    }

    /// Wakes the front if it is asleep.
    #[inline]
    pub(crate) fn ring(&self) {
        self.endpoint.announce_sent();
    }

    /// Rings, unless the front will look within a tick anyway. Returns whether it was put off.
    #[inline]
    pub(crate) fn ring_unless_polled(&self) -> bool {
        let is_put_off = self.endpoint.is_polled();
        if !is_put_off {
            self.ring();
        }
        is_put_off
    }

    /// Replaces `into` with the next frame; false if there is none.
    #[inline]
    pub(crate) fn receive(&mut self, into: &mut Vec<u8>) -> bool {
        exit_if_forked_child();
        let received = self.endpoint.try_receive(into);
        self.is_closed |= received.is_err();
        let has_frame = !self.is_closed && matches!(received, Ok(true));
        if !has_frame {
            self.endpoint.announce_room();
        }
        has_frame
    }

    /// The file that holds the body of the request just received, unless it was lost on the way.
    pub(crate) fn take_file(&mut self) -> Option<File> {
        self.endpoint.take_descriptor().ok().flatten().map(File::from)
    }

    /// Asks for the doorbell at the next frame. False if one has come already.
    #[must_use]
    pub(crate) fn prepare_to_sleep(&self) -> bool {
        self.is_closed || self.endpoint.prepare_to_sleep()
    }

    /// May return early, as it does for a signal.
    pub(crate) fn wait_for_frames(&mut self, py: Python<'_>) {
        if self.prepare_to_sleep() && !self.is_closed {
            self.wait_for_doorbell(py);
        }
    }

    fn wait_for_doorbell(&mut self, py: Python<'_>) {
        self.has_waited = true;
        py.detach(|| {
            self.ring();
            self.answer_doorbell(true);
        });
    }

    pub(crate) fn answer_doorbell(&mut self, wait: bool) {
        if let Err(error) = self.endpoint.answer_doorbell(wait) {
            self.is_closed |=
                !matches!(error.kind(), ErrorKind::Interrupted | ErrorKind::WouldBlock);
        }
    }

    /// For a frame that makes no sense.
    pub(crate) fn close(&mut self) {
        self.is_closed = true;
    }
}

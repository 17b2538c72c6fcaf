//! A write that has been taken from hyper, and has yet to go to the wire.

use std::cell::{Cell, RefCell};
use std::io::{self, ErrorKind, IoSlice};
use std::task::{Context, Poll, ready};

use super::wire::Wire;

/// Nothing else may go to the wire until it is empty.
#[derive(Default)]
pub(super) struct Outbox {
    bytes: RefCell<Vec<u8>>,
    pub(super) is_in_batch: Cell<bool>,
}

impl Outbox {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.bytes.borrow().is_empty()
    }

    #[inline]
    pub(super) fn fill(&self, parts: &[IoSlice<'_>], length: usize) {
        let bytes = &mut *self.bytes.borrow_mut();
        bytes.reserve_exact(length);
        parts.iter().for_each(|part| bytes.extend_from_slice(part));
    }

    /// What the batch could not send is left to the connection's own task.
    #[inline]
    pub(super) fn poll_flush(
        &self,
        wire: &Wire,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        match self.is_in_batch.get() && !self.is_empty() {
            true => Poll::Ready(Ok(())),
            false => self.poll_send(wire, context),
        }
    }

    #[inline]
    pub(super) fn poll_send(&self, wire: &Wire, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let bytes = &mut *self.bytes.borrow_mut();
        while !bytes.is_empty() {
            match ready!(wire.poll_write(context, &[IoSlice::new(bytes)]))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                count if count < bytes.len() => drop(bytes.drain(..count)),
                _ => *bytes = Vec::new(),
            }
        }
        wire.poll_flush(context)
    }
}

//! The reply to the request that a thread has in hand.
//!
//! Its head is held until the first body bytes, so that `start_response` can still replace it.
//! It is complete once its last piece is sent; one that ends before then was cut off.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use forebay_link::{BodyLength, Frame, HeadWriter, Piece, status_allows_body};
use pyo3::prelude::*;

use super::inbox::Inbox;
use crate::errors::{misuse, too_short};

/// How long an app may go on calling `write` with a body that is thrown away.
const DISCARD_GRACE: Duration = Duration::from_secs(1);

enum Stage {
    Unstarted,
    Held(HeadWriter),
    Streaming(BodyLength),
    Complete,
    /// Complete at its head, because of its method or status.
    Bodyless {
        first_write: Option<Instant>,
    },
    /// The app is done with the request.
    Over,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    WantsMore,
    /// Any more of the body would be thrown away.
    Satisfied,
    ClientGone,
}

pub(super) struct Reply {
    pub(super) inbox: Inbox,
    is_for_head: bool,
    stage: Stage,
}

impl Reply {
    pub(super) fn new(inbox: Inbox) -> Self {
        Self { inbox, is_for_head: false, stage: Stage::Over }
    }

    pub(super) fn begin(&mut self, request: u64, is_for_head: bool) {
        self.inbox.begin(request);
        (self.is_for_head, self.stage) = (is_for_head, Stage::Unstarted);
    }

    pub(super) fn end(&mut self) {
        self.stage = Stage::Over;
    }

    /// Returns false if it is too late to replace the head.
    pub(super) fn start(&mut self, head: HeadWriter, is_for_error: bool) -> PyResult<bool> {
        match (&self.stage, is_for_error) {
            (Stage::Unstarted, _) | (Stage::Held(_), true) => self.stage = Stage::Held(head),
            (_, true) => return Ok(false),
            (_, false) => return Err(misuse("start_response was called twice without exc_info")),
        }
        Ok(true)
    }

    /// Gives a reply that declared no length the one that its whole body turns out to have.
    pub(super) fn suggest_length(&mut self, length: u64) {
        // An app that leaves out the body of a HEAD does not mean that it is empty.
        if let Stage::Held(head) = &mut self.stage
            && head.content_length().is_none()
            && (length > 0 || !self.is_for_head)
        {
            head.set_content_length(length);
        }
    }

    pub(super) fn offer_ranges(&mut self) {
        if let Stage::Held(head) = &mut self.stage {
            head.offer_ranges();
        }
    }

    /// Sends the head first, even if `chunk` is empty. `is_buffered` promises that the next chunk
    /// follows with no app code between.
    #[inline]
    pub(super) fn write(
        &mut self,
        py: Python<'_>,
        chunk: &[u8],
        is_buffered: bool,
    ) -> PyResult<Flow> {
        self.send_head(py)?;
        let Stage::Streaming(length) = &mut self.stage else {
            return match self.stage {
                Stage::Complete if chunk.is_empty() => Ok(Flow::WantsMore),
                Stage::Complete => Err(too_long()),
                _ => Ok(Flow::Satisfied),
            };
        };
        let (bytes, excess) = chunk.split_at(length.take(chunk.len() as u64) as usize);
        let last = length.remaining() == Some(0);
        if !self.send_body(py, bytes, last)? {
            return Ok(Flow::ClientGone);
        }
        if !last && !is_buffered {
            self.inbox.link.ring();
            self.inbox.catch_up(py)?;
        }
        match (excess.is_empty(), self.inbox.is_client_gone) {
            (false, _) => Err(too_long()),
            (true, true) => Ok(Flow::ClientGone),
            (true, false) => Ok(Flow::WantsMore),
        }
    }

    /// Call for each `write` that is thrown away. Only an exception can stop an endless series,
    /// and the client, which has its whole reply, may never leave.
    pub(super) fn has_discarded_enough(&mut self) -> bool {
        let Stage::Bodyless { first_write } = &mut self.stage else { return false };
        first_write.get_or_insert_with(Instant::now).elapsed() > DISCARD_GRACE
    }

    /// An app yields an empty chunk when it has nothing to send yet.
    pub(super) fn idle(&mut self, py: Python<'_>) -> PyResult<Flow> {
        self.inbox.catch_up(py)?;
        Ok(if self.inbox.is_client_gone { Flow::ClientGone } else { Flow::WantsMore })
    }

    /// The app's iterable is exhausted.
    #[inline]
    pub(super) fn finish(&mut self, py: Python<'_>) -> PyResult<()> {
        if let Stage::Held(head) = &self.stage {
            let missing = head.content_length().filter(|_| self.allows_body(head.status()));
            check_nothing_missing(missing)?;
            self.suggest_length(0);
        }
        self.send_head(py)?;
        if let Stage::Streaming(length) = self.stage {
            check_nothing_missing(length.remaining())?;
            self.send_body(py, b"", true)?;
        }
        Ok(())
    }

    /// Hands the whole body to the front as a range of a file. False if it must be read instead.
    pub(super) fn send_file(
        &mut self,
        py: Python<'_>,
        file: BorrowedFd<'_>,
        offset: u64,
        size: u64,
    ) -> PyResult<bool> {
        self.suggest_length(size);
        let Stage::Held(head) = &self.stage else { return Ok(false) };
        let length = head.content_length().unwrap_or(size);
        if !self.allows_body(head.status())
            || length > size
            || self.inbox.link.send_descriptor(py, file).is_err()
        {
            return Ok(false);
        }
        self.send_head(py)?;
        self.inbox.send(py, Frame::File { offset, length });
        self.inbox.link.ring();
        self.stage = Stage::Complete;
        Ok(true)
    }

    fn allows_body(&self, status: u16) -> bool {
        !self.is_for_head && status_allows_body(status)
    }

    #[inline]
    fn send_head(&mut self, py: Python<'_>) -> PyResult<()> {
        let head = match &self.stage {
            Stage::Held(head) => head,
            Stage::Unstarted => {
                return Err(misuse("the app gave a body without calling start_response"));
            }
            _ => return Ok(()),
        };
        self.inbox.send(py, Frame::Head(head.as_bytes()));
        if self.allows_body(head.status()) {
            self.stage = Stage::Streaming(BodyLength::new(head.content_length()));
        } else {
            self.send_body(py, b"", true)?;
            self.stage = Stage::Bodyless { first_write: None };
        }
        Ok(())
    }

    /// False if the client has gone.
    #[inline]
    fn send_body(&mut self, py: Python<'_>, bytes: &[u8], ends_reply: bool) -> PyResult<bool> {
        let whole = Piece { bytes, last: ends_reply, text: false };
        for part in whole.split() {
            if !self.inbox.send_piece(py, part)? {
                return Ok(false);
            }
        }
        if ends_reply {
            self.stage = Stage::Complete;
            self.inbox.link.ring_unless_polled();
        }
        Ok(true)
    }
}

fn too_long() -> PyErr {
    misuse("the body is longer than its Content-Length; the rest was dropped")
}

fn check_nothing_missing(missing: Option<u64>) -> PyResult<()> {
    match missing {
        Some(missing @ 1..) => Err(too_short(missing)),
        _ => Ok(()),
    }
}

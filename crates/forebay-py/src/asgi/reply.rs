//! An HTTP reply: to a request, or in place of a WebSocket.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use forebay_link::{BodyLength, Frame, HeadWriter, SendWindow, status_allows_body};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use super::channel::Wire;
use super::message::ReplyPart;
use crate::errors::{client_gone, misuse, too_short};

/// How long an app has to finish a body that is thrown away, even if its client has moved on.
const DISCARD_GRACE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) enum Reply {
    Unstarted {
        is_for_head: bool,
    },
    Streaming(BodyLength),
    /// Its Content-Length has been met, but the app has yet to say that it is done.
    Full,
    /// Complete at its head, because of its method or status. The body is thrown away.
    Bodyless(Discard),
    Complete,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sent {
    Yes,
    /// Send it again after the next change.
    NotYet,
    /// Send it again once the loop has turned.
    AfterTurn,
}

impl Reply {
    /// Whether the client has all that it will get, once the backlog has gone.
    pub(super) fn is_delivered(self) -> bool {
        !matches!(self, Self::Unstarted { .. } | Self::Streaming(_))
    }

    /// Whether the app is in the middle of a body, even one that is thrown away.
    pub(super) fn is_midway(self) -> bool {
        matches!(self, Self::Streaming(_) | Self::Bodyless(_))
    }

    #[inline]
    pub(super) fn send(&mut self, wire: &mut Wire<'_>, part: ReplyPart) -> PyResult<Sent> {
        if wire.channel.is_gone && !self.is_delivered() {
            return Err(client_gone());
        }
        match (*self, part) {
            (Self::Unstarted { is_for_head }, ReplyPart::Head(head)) => {
                self.start(wire, &head, is_for_head)
            }
            (Self::Unstarted { .. }, _) => {
                return Err(misuse("a body was sent before the reply's start"));
            }
            (Self::Complete, _) => return Err(misuse("the reply is already complete")),
            (_, ReplyPart::Head(_)) => return Err(misuse("the reply has already started")),
            (Self::Streaming(_), _) if wire.channel.has_backlog() => return Ok(Sent::NotYet),
            (Self::Streaming(length), ReplyPart::Body { bytes, more }) => {
                self.stream(wire, length, bytes, more)?
            }
            (Self::Streaming(length), ReplyPart::File { file, size }) => {
                // A file that has grown since the app measured it is sent as far as the app said.
                let length = length.remaining().unwrap_or(size);
                if size < length {
                    return Err(too_short(length - size));
                }
                wire.link.send_descriptor(wire.py, file.as_fd())?;
                wire.send(Frame::File { offset: 0, length });
                *self = Self::Complete;
            }
            (Self::Full, ReplyPart::Body { bytes, .. }) if !bytes.is_empty() => {
                return Err(too_long());
            }
            (_, ReplyPart::Body { more: false, .. } | ReplyPart::File { .. }) => {
                *self = Self::Complete
            }
            (Self::Full, _) => {}
            (Self::Bodyless(mut discard), ReplyPart::Body { bytes, .. }) => {
                let sent = discard.take(bytes.len(), wire.channel.is_gone);
                *self = Self::Bodyless(discard);
                return sent;
            }
        }
        Ok(Sent::Yes)
    }

    #[inline]
    fn start(&mut self, wire: &mut Wire<'_>, head: &HeadWriter, is_for_head: bool) {
        wire.send(Frame::Head(head.as_bytes()));
        *self = match head.content_length() {
            _ if is_for_head || !status_allows_body(head.status()) => {
                Self::Bodyless(Discard::new())
            }
            Some(0) => Self::Full,
            length => Self::Streaming(BodyLength::new(length)),
        };
        if self.is_delivered() {
            wire.send_empty_last_piece();
        }
    }

    #[inline]
    fn stream(
        &mut self,
        wire: &mut Wire<'_>,
        mut length: BodyLength,
        bytes: PyBackedBytes,
        more: bool,
    ) -> PyResult<()> {
        if length.take(bytes.len() as u64) < bytes.len() as u64 {
            return Err(too_long());
        }
        *self = match (length.remaining(), more) {
            (Some(0), true) => Self::Full,
            (_, true) => Self::Streaming(length),
            (None | Some(0), false) => Self::Complete,
            (Some(missing), false) => return Err(too_short(missing)),
        };
        wire.send_bytes(bytes, self.is_delivered(), false);
        Ok(())
    }
}

/// Nothing holds back a body that is thrown away, so an endless one must be made to yield to the
/// loop, and be stopped when its client has moved on.
#[derive(Clone, Copy)]
pub(super) struct Discard {
    began: Instant,
    window: SendWindow,
}

impl Discard {
    pub(super) fn new() -> Self {
        Self { began: Instant::now(), window: SendWindow::OPEN }
    }

    pub(super) fn take(&mut self, bytes: usize, is_client_gone: bool) -> PyResult<Sent> {
        if is_client_gone && self.began.elapsed() > DISCARD_GRACE {
            return Err(client_gone());
        }
        if !self.window.is_open() {
            self.window = SendWindow::OPEN;
            return Ok(Sent::AfterTurn);
        }
        self.window.handle_sent(bytes);
        Ok(Sent::Yes)
    }
}

fn too_long() -> PyErr {
    misuse("the body is longer than its Content-Length")
}

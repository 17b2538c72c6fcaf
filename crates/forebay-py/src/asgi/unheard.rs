//! A reply that the app goes on sending after its client has left.
//!
//! It is thrown away, as in uvicorn, since frameworks run a reply's background tasks only if its
//! last `send` returns. Only a stream that may be endless is stopped by an error.

use pyo3::prelude::*;

use super::message::ReplyPart;
use super::reply::{Discard, Reply, Sent};
use crate::errors::client_gone;

#[derive(Clone, Copy)]
pub(super) struct Unheard {
    has_length: bool,
    discard: Discard,
    pub(super) has_ended: bool,
}

impl Unheard {
    pub(super) fn of(reply: Reply) -> Self {
        let has_length = matches!(reply, Reply::Streaming(length) if length.remaining().is_some());
        Self { has_length, discard: Discard::new(), has_ended: false }
    }

    /// An app that `is_listening` for the departure is given a moment to stop by itself.
    pub(super) fn take(&mut self, part: &ReplyPart, is_listening: bool) -> PyResult<Sent> {
        match part {
            ReplyPart::Head(head) => self.has_length = head.content_length().is_some(),
            ReplyPart::Body { more: false, .. } | ReplyPart::File { .. } => self.has_ended = true,
            ReplyPart::Body { bytes, .. } if self.has_length || is_listening => {
                return self.discard.take(bytes.len(), !self.has_length);
            }
            ReplyPart::Body { .. } => return Err(client_gone()),
        }
        Ok(Sent::Yes)
    }
}

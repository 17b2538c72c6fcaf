//! One request's share of the link: bytes each way, each under its window.

use std::collections::VecDeque;

use forebay_link::{Frame, Piece, ReceiveWindow, SendWindow, WINDOW};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::link::Link;

/// Part of a body, or of a WebSocket message.
pub(super) struct Received {
    /// The frame that it ends.
    frame: Vec<u8>,
    start: usize,
    pub(super) last: bool,
    pub(super) text: bool,
}

impl Received {
    pub(super) fn new(frame: Vec<u8>, length: usize, last: bool, text: bool) -> Self {
        Self { start: frame.len().saturating_sub(length), frame, last, text }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        self.frame.get(self.start..).unwrap_or_default()
    }
}

/// The app's own object, of which the window has let only some through.
struct Backlog {
    bytes: PyBackedBytes,
    sent: usize,
    last: bool,
    text: bool,
}

#[derive(Default)]
pub(super) struct Channel {
    inbox: VecDeque<Received>,
    receive_window: ReceiveWindow,
    has_asked: bool,
    /// At most one message: the next is not accepted until this has gone.
    backlog: Option<Backlog>,
    send_window: SendWindow,
    pub(super) is_half_closed: bool,
    pub(super) is_gone: bool,
}

impl Channel {
    pub(super) fn new(is_half_closed: bool) -> Self {
        Self { send_window: SendWindow::OPEN, is_half_closed, ..Self::default() }
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.backlog.is_some()
    }

    pub(super) fn handle_gone(&mut self) {
        (self.is_gone, self.backlog) = (true, None);
    }

    pub(super) fn handle_piece(&mut self, piece: Received) {
        self.inbox.push_back(piece);
    }

    pub(super) fn has_whole_message(&self) -> bool {
        self.inbox.iter().any(|piece| piece.last)
    }
}

/// A request's channel, joined to the link for as long as the hub is locked.
pub(super) struct Wire<'a> {
    pub(super) py: Python<'a>,
    pub(super) request: u64,
    pub(super) channel: &'a mut Channel,
    pub(super) link: &'a mut Link,
    pub(super) has_sent: &'a mut bool,
}

impl Wire<'_> {
    #[inline]
    pub(super) fn send(&mut self, frame: Frame<'_>) {
        self.link.send(self.py, self.request, frame);
        *self.has_sent = true;
    }

    pub(super) fn send_empty_last_piece(&mut self) {
        self.send(Frame::Piece(Piece { bytes: b"", last: true, text: false }));
    }

    #[inline]
    pub(super) fn send_bytes(&mut self, bytes: PyBackedBytes, last: bool, text: bool) {
        self.flush(Backlog { bytes, sent: 0, last, text });
    }

    /// Keeps the backlog if the window closes before all has gone.
    #[inline]
    fn flush(&mut self, mut backlog: Backlog) {
        let bytes = backlog.bytes.get(backlog.sent..).unwrap_or_default();
        let mut is_held_back = false;
        for part in (Piece { bytes, last: backlog.last, text: backlog.text }).split() {
            is_held_back = !self.channel.send_window.is_open();
            if is_held_back {
                break;
            }
            self.send(Frame::Piece(part));
            self.channel.send_window.handle_sent(part.bytes.len());
            backlog.sent += part.bytes.len();
        }
        if is_held_back {
            self.channel.backlog = Some(backlog);
        }
    }

    pub(super) fn handle_credit(&mut self, credit: u32) {
        self.channel.send_window.handle_credit(credit);
        if let Some(backlog) = self.channel.backlog.take() {
            self.flush(backlog);
        }
    }

    /// Lets the front begin to send.
    pub(super) fn ask(&mut self) {
        if !std::mem::replace(&mut self.channel.has_asked, true) {
            self.send(Frame::Credit(WINDOW));
        }
    }

    /// All that has come, up to the end of the body or of one message.
    pub(super) fn take(&mut self) -> Option<Received> {
        let mut taken = self.take_piece()?;
        while !taken.last
            && let Some(next) = self.take_piece()
        {
            taken.frame.extend_from_slice(next.bytes());
            taken.last = next.last;
        }
        Some(taken)
    }

    fn take_piece(&mut self) -> Option<Received> {
        let piece = self.channel.inbox.pop_front()?;
        if let Some(credit) = self.channel.receive_window.handle_consumed(piece.bytes().len()) {
            self.send(Frame::Credit(credit));
        }
        Some(piece)
    }
}

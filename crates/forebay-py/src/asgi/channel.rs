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

pub(super) struct Channel {
    request: u64,
    inbox: VecDeque<Received>,
    receive_window: ReceiveWindow,
    has_asked: bool,
    /// At most one message: the next is not accepted until this has gone.
    backlog: Option<Backlog>,
    send_window: SendWindow,
    pub(super) is_half_closed: bool,
    pub(super) is_gone: bool,
}

/// The link, with what is needed to wait on it.
pub(super) struct Wire<'a, 'py> {
    pub(super) py: Python<'py>,
    pub(super) link: &'a mut Link,
    pub(super) has_sent: &'a mut bool,
}

impl Channel {
    pub(super) fn new(request: u64, is_half_closed: bool) -> Self {
        Self {
            request,
            inbox: VecDeque::new(),
            receive_window: ReceiveWindow::default(),
            has_asked: false,
            backlog: None,
            send_window: SendWindow::OPEN,
            is_half_closed,
            is_gone: false,
        }
    }

    #[inline]
    pub(super) fn send(&self, wire: &mut Wire<'_, '_>, frame: Frame<'_>) {
        wire.link.send(wire.py, self.request, frame);
        *wire.has_sent = true;
    }

    pub(super) fn send_empty_last_piece(&self, wire: &mut Wire<'_, '_>) {
        self.send(wire, Frame::Piece(Piece { bytes: b"", last: true, text: false }));
    }

    #[inline]
    pub(super) fn send_bytes(
        &mut self,
        wire: &mut Wire<'_, '_>,
        bytes: PyBackedBytes,
        last: bool,
        text: bool,
    ) {
        self.flush(wire, Backlog { bytes, sent: 0, last, text });
    }

    #[inline]
    fn flush(&mut self, wire: &mut Wire<'_, '_>, mut backlog: Backlog) {
        if !self.send_rest(wire, &mut backlog) {
            self.backlog = Some(backlog);
        }
    }

    /// False if the window closed before all had gone.
    #[inline]
    fn send_rest(&mut self, wire: &mut Wire<'_, '_>, backlog: &mut Backlog) -> bool {
        let bytes = backlog.bytes.get(backlog.sent..).unwrap_or_default();
        let rest = Piece { bytes, last: backlog.last, text: backlog.text };
        for part in rest.split() {
            if !self.send_window.is_open() {
                return false;
            }
            self.send(wire, Frame::Piece(part));
            self.send_window.handle_sent(part.bytes.len());
            backlog.sent += part.bytes.len();
        }
        true
    }

    pub(super) fn has_backlog(&self) -> bool {
        self.backlog.is_some()
    }

    pub(super) fn handle_credit(&mut self, wire: &mut Wire<'_, '_>, credit: u32) {
        self.send_window.handle_credit(credit);
        if let Some(backlog) = self.backlog.take() {
            self.flush(wire, backlog);
        }
    }

    pub(super) fn handle_gone(&mut self) {
        (self.is_gone, self.backlog) = (true, None);
    }

    pub(super) fn handle_piece(&mut self, piece: Received) {
        self.inbox.push_back(piece);
    }

    /// Lets the front begin to send.
    pub(super) fn ask(&mut self, wire: &mut Wire<'_, '_>) {
        if !std::mem::replace(&mut self.has_asked, true) {
            self.send(wire, Frame::Credit(WINDOW));
        }
    }

    pub(super) fn has_whole_message(&self) -> bool {
        self.inbox.iter().any(|piece| piece.last)
    }

    /// All that has come, up to the end of the body or of one message.
    pub(super) fn take(&mut self, wire: &mut Wire<'_, '_>) -> Option<Received> {
        let mut taken = self.take_piece(wire)?;
        while !taken.last
            && let Some(next) = self.take_piece(wire)
        {
            taken.frame.extend_from_slice(next.bytes());
            taken.last = next.last;
        }
        Some(taken)
    }

    fn take_piece(&mut self, wire: &mut Wire<'_, '_>) -> Option<Received> {
        let piece = self.inbox.pop_front()?;
        if let Some(credit) = self.receive_window.handle_consumed(piece.bytes().len()) {
            self.send(wire, Frame::Credit(credit));
        }
        Some(piece)
    }
}

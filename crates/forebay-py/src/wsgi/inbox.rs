//! Sorts what arrives on a thread's link: requests for later, and news of the one in hand.

use std::collections::VecDeque;
use std::fs::File;

use forebay_link::{Body, Frame, Opening, Piece, SendWindow};
use pyo3::prelude::*;

use super::greenlet::Turns;
use crate::link::Link;

pub(super) struct Inbox {
    pub(super) link: Link,
    /// Requests that were passed over in a search for news. The front bounds their number.
    sent_ahead: VecDeque<Vec<u8>>,
    /// Only if a greenlet serves the link.
    turns: Option<Turns>,
    /// The request in hand. The next two are what the front has said of it.
    request: u64,
    window: SendWindow,
    pub(super) is_client_gone: bool,
}

pub(super) struct Claimed<'a> {
    pub(super) request: u64,
    pub(super) is_timed: bool,
    pub(super) opening: Opening<'a>,
    pub(super) body_file: Option<File>,
}

impl Inbox {
    pub(super) fn new(link: Link, turns: Option<Turns>) -> Self {
        let (sent_ahead, window) = (VecDeque::new(), SendWindow::default());
        Self { link, sent_ahead, turns, request: 0, window, is_client_gone: true }
    }

    pub(super) fn begin(&mut self, request: u64) {
        (self.request, self.window, self.is_client_gone) = (request, SendWindow::OPEN, false);
    }

    #[inline]
    pub(super) fn send(&mut self, py: Python<'_>, frame: Frame<'_>) {
        self.link.send(py, self.request, frame);
    }

    /// Reads one frame into `buffer`, or sleeps if there is none. `None` means call again.
    #[inline]
    pub(super) fn next_request<'a>(
        &mut self,
        py: Python<'_>,
        buffer: &'a mut Vec<u8>,
    ) -> PyResult<Option<Claimed<'a>>> {
        if let Some(frame) = self.sent_ahead.pop_front() {
            *buffer = frame;
        } else if !self.link.receive(buffer) {
            return self.wait_for_frames(py).map(|()| None);
        }
        // Before the claim, so that the front can take the request back if the turn is a long one.
        if let Some(Err(error)) = self.turns.as_mut().map(|turns| turns.give_way_if_due(py)) {
            self.sent_ahead.push_front(std::mem::take(buffer));
            return Err(error);
        }
        Ok(self.claim(py, buffer))
    }

    #[inline]
    fn claim<'a>(&mut self, py: Python<'_>, buffer: &'a [u8]) -> Option<Claimed<'a>> {
        let (request, ticket, is_timed, opening) = match Frame::decode(buffer) {
            Ok((request, Frame::Request { ticket, is_timed, opening })) => {
                (request, ticket, is_timed, Opening::decode(opening))
            }
            // Late news of a request that has ended.
            Ok(_) => return None,
            Err(error) => (0, 0, false, Err(error)),
        };
        let opening = opening.inspect_err(|_| self.link.close()).ok()?;
        let has_descriptor = matches!(opening.body, Body::File | Body::Socket);
        let body_file = if has_descriptor { self.link.take_file() } else { None };
        let claimed = Claimed { request, is_timed, opening, body_file };
        self.link.claim(py, request, ticket).then_some(claimed)
    }

    /// Takes in the news so far, without waiting.
    fn update(&mut self) {
        let mut buffer = Vec::new();
        while self.link.receive(&mut buffer) {
            match Frame::decode(&buffer) {
                Ok((_, Frame::Request { .. })) => {
                    self.sent_ahead.push_back(std::mem::take(&mut buffer))
                }
                Ok((request, _)) if request != self.request => {}
                Ok((_, Frame::Credit(credit))) => self.window.handle_credit(credit),
                Ok((_, Frame::Gone | Frame::TimedOut)) => self.is_client_gone = true,
                Ok(_) => {}
                Err(_) => self.link.close(),
            }
        }
        self.is_client_gone |= self.link.is_closed();
    }

    /// Waits for the window to open. Returns false if the client has gone instead.
    #[inline]
    pub(super) fn send_piece(&mut self, py: Python<'_>, piece: Piece<'_>) -> PyResult<bool> {
        while !self.window.is_open() && !self.is_client_gone {
            self.update();
            if !self.window.is_open() && !self.is_client_gone {
                // Part of a chunk is lost, so nothing may follow, even if the app catches this.
                self.wait_for_frames(py).inspect_err(|_| self.is_client_gone = true)?;
            }
        }
        if !self.is_client_gone {
            self.window.handle_sent(piece.bytes.len());
            self.send(py, Frame::Piece(piece));
        }
        Ok(!self.is_client_gone)
    }

    /// Between two chunks: lets other greenlets run if that is due, and takes in the news.
    #[inline]
    pub(super) fn catch_up(&mut self, py: Python<'_>) -> PyResult<()> {
        if let Some(turns) = &mut self.turns {
            turns.share_if_due(py)?;
        }
        self.update();
        Ok(())
    }

    fn wait_for_frames(&mut self, py: Python<'_>) -> PyResult<()> {
        match &mut self.turns {
            Some(turns) => turns.wait_for_frames(py, &mut self.link)?,
            None => self.link.wait_for_frames(py),
        }
        Ok(())
    }
}

//! The order of an HTTP request's messages.

use forebay_link::Frame;
use pyo3::prelude::*;

use super::channel::{Channel, Received, Wire};
use super::event::Event;
use super::message::Message;
use super::reply::{Reply, Sent};
use super::unheard::Unheard;
use crate::errors::misuse;

pub(super) struct Http {
    /// What came of the body with the request.
    beginning: Option<Received>,
    has_whole_body: bool,
    /// The front may be holding more of the body for the app.
    is_upload_open: bool,
    pub(super) reply: Reply,
    was_told_of_departure: bool,
    /// It has waited in `receive`, and so will hear if its client leaves.
    is_listening: bool,
    /// What it has sent since its client left.
    unheard: Option<Unheard>,
}

impl Http {
    pub(super) fn new(beginning: Option<Received>, is_for_head: bool) -> Self {
        let reply = Reply::Unstarted { is_for_head };
        let is_upload_open = !beginning.as_ref().is_some_and(|piece| piece.last);
        Self {
            beginning,
            has_whole_body: false,
            is_upload_open,
            reply,
            was_told_of_departure: false,
            is_listening: false,
            unheard: None,
        }
    }

    pub(super) fn receive(&mut self, wire: &mut Wire<'_>) -> Option<Event> {
        if matches!(self.reply, Reply::Complete) {
            // Any sooner, and Django would cancel the task that is in its last `send`.
            return (!wire.channel.has_backlog()).then_some(Event::HttpDisconnect);
        }
        if let Some(piece) = self.beginning.take().or_else(|| wire.take()) {
            self.has_whole_body = piece.last;
            return Some(Event::Request(piece));
        }
        if wire.channel.is_gone || (wire.channel.is_half_closed && self.has_whole_body) {
            self.was_told_of_departure = true;
            // A reply that begins after this is still written, in case the client is reading.
            if matches!(self.reply, Reply::Streaming(_)) {
                wire.channel.handle_gone();
            }
            return Some(Event::HttpDisconnect);
        }
        if !self.has_whole_body {
            wire.ask();
        }
        self.is_listening = true;
        None
    }

    #[inline]
    pub(super) fn send(&mut self, wire: &mut Wire<'_>, message: Message) -> PyResult<Sent> {
        let Message::Reply(part) = message else {
            return Err(misuse("a WebSocket message was sent in reply to an HTTP request"));
        };
        if wire.channel.is_gone && !self.reply.is_delivered() {
            let unheard = self.unheard.get_or_insert_with(|| Unheard::of(self.reply));
            return unheard.take(&part, self.is_listening || self.was_told_of_departure);
        }
        let sent = self.reply.send(wire, part)?;
        // The connection must not wait for background tasks to be rid of the body.
        if self.is_upload_open && matches!(self.reply, Reply::Complete) {
            self.is_upload_open = false;
            wire.send(Frame::Declined);
        }
        Ok(sent)
    }

    pub(super) fn is_midway(&self) -> bool {
        self.reply.is_midway() && !self.unheard.is_some_and(|unheard| unheard.has_ended)
    }

    pub(super) fn is_deserted(&self, channel: &Channel) -> bool {
        (channel.is_gone || self.was_told_of_departure)
            && !matches!(self.reply, Reply::Full | Reply::Complete)
    }

    #[inline]
    pub(super) fn finish(&self, wire: &mut Wire<'_>) {
        if self.was_told_of_departure && !self.reply.is_delivered() {
            wire.send(Frame::Gone);
        }
    }
}

//! The order of an HTTP request's messages.

use forebay_link::Frame;
use pyo3::prelude::*;

use super::channel::{Channel, Received, Wire};
use super::message::{Event, Message};
use super::reply::{Reply, Sent, misuse};

pub(super) struct Http {
    /// What came of the body with the request.
    beginning: Option<Received>,
    has_whole_body: bool,
    pub(super) reply: Reply,
    was_told_of_departure: bool,
}

impl Http {
    pub(super) fn new(beginning: Option<Received>, is_for_head: bool) -> Self {
        let reply = Reply::Unstarted { is_for_head };
        Self { beginning, has_whole_body: false, reply, was_told_of_departure: false }
    }

    pub(super) fn receive(
        &mut self,
        channel: &mut Channel,
        wire: &mut Wire<'_, '_>,
    ) -> Option<Event> {
        if matches!(self.reply, Reply::Complete) {
            return Some(Event::HttpDisconnect);
        }
        if let Some(piece) = self.beginning.take().or_else(|| channel.take(wire)) {
            self.has_whole_body = piece.last;
            return Some(Event::Request(piece));
        }
        if channel.is_gone || (channel.is_half_closed && self.has_whole_body) {
            self.was_told_of_departure = true;
            // A reply that begins after this is still written, in case the client is reading.
            if matches!(self.reply, Reply::Streaming(_)) {
                channel.handle_gone();
            }
            return Some(Event::HttpDisconnect);
        }
        if !self.has_whole_body {
            channel.ask(wire);
        }
        None
    }

    #[inline]
    pub(super) fn send(
        &mut self,
        channel: &mut Channel,
        wire: &mut Wire<'_, '_>,
        message: Message,
    ) -> PyResult<Sent> {
        match message {
            Message::Reply(part) => self.reply.send(channel, wire, part),
            _ => Err(misuse("a WebSocket message was sent in reply to an HTTP request")),
        }
    }

    #[inline]
    pub(super) fn finish(&self, channel: &Channel, wire: &mut Wire<'_, '_>) {
        if self.was_told_of_departure && !self.reply.is_delivered() {
            channel.send(wire, Frame::Gone);
        }
    }
}

//! The order of a WebSocket's messages.

use forebay_link::{Frame, HeadWriter};
use pyo3::prelude::*;

use super::channel::Wire;
use super::event::Event;
use super::message::Message;
use super::reply::{Reply, Sent};
use crate::errors::{bad_head, client_gone, misuse};

const NORMAL: u16 = 1000;
pub(super) const ABNORMAL: u16 = 1006;
const APP_FAILED: u16 = 1011;
pub(super) const SERVICE_RESTART: u16 = 1012;

enum Stage {
    Connecting,
    Denied(Reply),
    Open,
    ClosedByApp,
}

pub(super) struct WebSocket {
    stage: Stage,
    is_announced: bool,
    /// The code and reason of whichever side closed first.
    ending: Option<(u16, String)>,
}

impl WebSocket {
    pub(super) fn new() -> Self {
        Self { stage: Stage::Connecting, is_announced: false, ending: None }
    }

    pub(super) fn handle_close(&mut self, code: u16, reason: &str) {
        self.ending.get_or_insert_with(|| (code, reason.into()));
    }

    pub(super) fn receive(&mut self, wire: &mut Wire<'_>) -> Option<Event> {
        if !std::mem::replace(&mut self.is_announced, true) {
            return Some(Event::Connect);
        }
        let is_over = match self.stage {
            Stage::Open if wire.channel.has_whole_message() => {
                return wire.take().map(Event::Data);
            }
            Stage::Open => false,
            Stage::Denied(Reply::Complete) | Stage::ClosedByApp => true,
            Stage::Connecting | Stage::Denied(_) => wire.channel.is_half_closed,
        };
        (is_over || wire.channel.is_gone).then(|| {
            let (code, reason) = self.ending.clone().unwrap_or((ABNORMAL, String::new()));
            Event::Disconnect { code, reason }
        })
    }

    pub(super) fn send(&mut self, wire: &mut Wire<'_>, message: Message) -> PyResult<Sent> {
        match (&mut self.stage, message) {
            (_, Message::Reply(_)) => {
                return Err(misuse("an HTTP message was sent on a WebSocket"));
            }
            (Stage::Denied(reply), Message::Denial(part)) => {
                return reply.send(wire, part);
            }
            // Apps often close in a `finally`, whatever has happened.
            (Stage::Denied(_) | Stage::ClosedByApp, Message::Close { .. }) => {}
            (_, Message::Close { .. }) if wire.channel.is_gone => {}
            (Stage::Denied(_) | Stage::ClosedByApp, _) => {
                return Err(misuse("the app has closed this WebSocket"));
            }
            _ if wire.channel.is_gone => return Err(client_gone()),

            (Stage::Connecting, Message::Accept(head)) => {
                wire.send(Frame::Head(head.as_bytes()));
                wire.ask();
                self.stage = Stage::Open;
            }
            (Stage::Connecting, Message::Close { .. }) => {
                let forbidden = HeadWriter::from_code(403).map_err(bad_head)?;
                wire.send(Frame::Head(forbidden.as_bytes()));
                wire.send_empty_last_piece();
                self.stage = Stage::Denied(Reply::Complete);
            }
            (Stage::Connecting, Message::Denial(part)) => {
                let mut reply = Reply::Unstarted { is_for_head: false };
                reply.send(wire, part)?;
                self.stage = Stage::Denied(reply);
            }
            (Stage::Connecting, Message::Data { .. }) => {
                return Err(misuse("the WebSocket has not been accepted"));
            }

            (Stage::Open, Message::Accept(_) | Message::Denial(_)) => {
                return Err(misuse("the WebSocket has already been accepted"));
            }
            (Stage::Open, _) if wire.channel.has_backlog() => return Ok(Sent::NotYet),
            (Stage::Open, Message::Data { bytes, text }) => wire.send_bytes(bytes, true, text),
            (Stage::Open, Message::Close { code, reason }) => {
                wire.send(Frame::Close { code, reason: &reason });
                (self.stage, self.ending) = (Stage::ClosedByApp, Some((code, reason)));
            }
        }
        Ok(Sent::Yes)
    }

    pub(super) fn is_midway(&self) -> bool {
        match self.stage {
            Stage::Open => true,
            Stage::Denied(reply) => reply.is_midway(),
            Stage::Connecting | Stage::ClosedByApp => false,
        }
    }

    pub(super) fn is_closed_by_app(&self) -> bool {
        matches!(self.stage, Stage::Denied(Reply::Complete) | Stage::ClosedByApp)
    }

    pub(super) fn finish(&self, wire: &mut Wire<'_>, has_failed: bool) {
        match self.stage {
            Stage::Open => {
                let code = if has_failed { APP_FAILED } else { NORMAL };
                wire.send(Frame::Close { code, reason: "" });
            }
            Stage::Connecting if wire.channel.is_half_closed => wire.send(Frame::Gone),
            _ => {}
        }
    }
}

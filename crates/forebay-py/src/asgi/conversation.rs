//! HTTP and WebSocket behind one face.

use pyo3::prelude::*;

use super::channel::{Channel, Wire};
use super::event::Event;
use super::http::Http;
use super::message::Message;
use super::reply::{Reply, Sent};
use super::websocket::WebSocket;

pub(super) enum Conversation {
    Http(Http),
    WebSocket(WebSocket),
}

impl Conversation {
    #[inline]
    pub(super) fn receive(&mut self, wire: &mut Wire<'_>) -> Option<Event> {
        match self {
            Self::Http(http) => http.receive(wire),
            Self::WebSocket(websocket) => websocket.receive(wire),
        }
    }

    #[inline]
    pub(super) fn send(&mut self, wire: &mut Wire<'_>, message: Message) -> PyResult<Sent> {
        match self {
            Self::Http(http) => http.send(wire, message),
            Self::WebSocket(websocket) => websocket.send(wire, message),
        }
    }

    #[inline]
    pub(super) fn finish(&self, wire: &mut Wire<'_>, has_failed: bool) {
        match self {
            Self::Http(http) => http.finish(wire),
            Self::WebSocket(websocket) => websocket.finish(wire, has_failed),
        }
    }

    pub(super) fn handle_close(&mut self, channel: &mut Channel, code: u16, reason: &str) {
        channel.handle_gone();
        if let Self::WebSocket(websocket) = self {
            websocket.handle_close(code, reason);
        }
    }

    pub(super) fn is_midway(&self) -> bool {
        match self {
            Self::Http(http) => http.is_midway(),
            Self::WebSocket(websocket) => websocket.is_midway(),
        }
    }

    pub(super) fn is_ended_by_app(&self) -> bool {
        match self {
            Self::Http(http) => matches!(http.reply, Reply::Complete),
            Self::WebSocket(websocket) => websocket.is_closed_by_app(),
        }
    }

    /// Whether the client left before the app had finished with it.
    pub(super) fn is_deserted(&self, channel: &Channel) -> bool {
        match self {
            Self::Http(http) => http.is_deserted(channel),
            Self::WebSocket(_) => channel.is_gone,
        }
    }
}

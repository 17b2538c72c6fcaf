//! WebSockets. For an ASGI app the front does the framing, the pings and the closing handshake.
//! A WSGI app's library does its own, on a socket that the front splices to the client.

mod buffers;
mod closing;
mod frames;
mod handover;
mod handshake;
mod heartbeat;
mod session;
mod splice;

use std::rc::Rc;
use std::sync::Arc;

use handover::Handover;
use handshake::Handshake;

use super::exchange::Exchange;
use super::loading::Interface;
use crate::message::refusal::Refusal;
use crate::spool::BodyFile;
use crate::transport::client::Client;
use crate::transport::request::Request;

/// Who will speak WebSocket, if the app accepts.
pub(super) enum Opener {
    Front(Handshake),
    App(Box<Handover>),
}

impl Opener {
    /// `None` if the request does not ask for one. Also returns a WSGI app's end of its socket.
    #[inline]
    pub(super) fn of(
        request: &mut Request,
        interface: Interface,
    ) -> Result<(Option<Self>, Option<Arc<BodyFile>>), Refusal> {
        Ok(match (Handshake::detect(&request.parts, request.body.is_none()), interface) {
            (Ok(Some(_)), Interface::Wsgi) => {
                let offer = Handover::offer(&mut request.parts.headers);
                let (handover, socket) = offer.map_err(|_| Refusal::NoResources)?;
                (Some(Self::App(handover)), Some(socket))
            }
            (_, Interface::Wsgi) => (None, None),
            (handshake, Interface::Asgi) => (handshake?.map(Self::Front), None),
        })
    }
}

pub(super) fn relay_after_reply(client: &Client, exchange: Rc<Exchange>) {
    client.upgrade.replace(Some(Box::new(|client, unread| {
        Box::pin(async move { session::serve(&client, &exchange, unread).await })
    })));
}

pub(super) fn splice_after_reply(client: &Client, exchange: Rc<Exchange>, app: Box<Handover>) {
    client.upgrade.replace(Some(Box::new(|client, unread| {
        Box::pin(async move { splice::serve(&client, &exchange, *app, unread).await })
    })));
}

//! WebSockets. For an ASGI app the front does the framing, the pings and the closing handshake.
//! A WSGI app's library does its own, on a socket that the front splices to the client.

mod frames;
mod handover;
mod handshake;
mod heartbeat;
mod session;
mod splice;

use std::fmt::Display;
use std::rc::Rc;

use bytes::Bytes;
pub(crate) use handover::Handover;
pub(crate) use handshake::Handshake;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use crate::client::{Busy, Client};
use crate::exchange::Exchange;
use crate::front::Front;
use crate::log::Level;
use crate::refusal::Refusal;

const MAX_MESSAGE: usize = 16 * 1024 * 1024;
const STOPPING: (CloseCode, &str) = (CloseCode::Away, "the server is stopping");

pub(crate) enum Upgrade {
    Messages,
    Splice(Box<Handover>),
}

/// `unread` is what hyper had read beyond the handshake.
pub(crate) async fn serve(front: &Front, client: &Rc<Client>, upgrade: Upgrade, unread: Bytes) {
    let Some(exchange) = client.exchange.borrow().clone() else { return };
    let _busy = Busy::new(client);
    client.activity.handle_reply();
    match upgrade {
        Upgrade::Messages => session::serve(front, client, &exchange, unread).await,
        Upgrade::Splice(app) => splice::serve(front, client, &exchange, *app, unread).await,
    }
}

/// How to close when the app has ended without doing so.
fn closing_for(failure: Option<Refusal>) -> (CloseCode, &'static str) {
    match failure {
        Some(Refusal::Replaced) => (CloseCode::Restart, "the server is restarting"),
        _ => (CloseCode::Error, ""),
    }
}

fn log_clients_fault(front: &Front, exchange: &Exchange, code: CloseCode, fault: impl Display) {
    let message = format_args!("closed the WebSocket {} with {code}: {fault}", exchange.label);
    front.log.write_limited("websocket", Level::Info, message);
}

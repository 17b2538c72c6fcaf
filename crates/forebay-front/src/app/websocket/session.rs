//! Relays messages between an open WebSocket and its ASGI worker.

use std::future::poll_fn;
use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use forebay_link::Piece;
use futures_util::{FutureExt, SinkExt, StreamExt};
use tokio::sync::futures::OwnedNotified;
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::protocol::frame::Frame as WireFrame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::buffers::Buffers;
use super::closing::{MAX_MESSAGE, STOPPING, closing_for, log_clients_fault};
use super::heartbeat::Heartbeat;
use crate::app::exchange::Exchange;
use crate::app::mailbox::Part;
use crate::budget;
use crate::log::Level;
use crate::message::refusal::Refusal;
use crate::transport::client::Client;
use crate::transport::socket::Hangup;
use crate::transport::wire_io::WireIo;

/// How long a client has to answer a close.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

enum Ending {
    /// The client closed, with this code and reason.
    ByClient(CloseCode, String),
    /// The app or the front closes.
    ByServer(CloseCode, String),
    Lost,
}

impl From<(CloseCode, &str)> for Ending {
    fn from((code, reason): (CloseCode, &str)) -> Self {
        Self::ByServer(code, reason.into())
    }
}

struct Session<'a> {
    client: &'a Rc<Client>,
    exchange: &'a Exchange,
    socket: WebSocketStream<WireIo<Buffers>>,
    is_mid_message: bool,
    heartbeat: Heartbeat,
    /// While the link is backed up, messages are better left with the kernel.
    congestion: Option<Pin<Box<OwnedNotified>>>,
}

pub(super) async fn serve(client: &Rc<Client>, exchange: &Exchange, unread: Bytes) {
    let Some(socket) = open(client, unread) else { return };
    let heartbeat = Heartbeat::new();
    let mut session =
        Session { client, exchange, socket, is_mid_message: false, heartbeat, congestion: None };
    let ending =
        poll_fn(|context| session.relay(context).break_value().map_or(Poll::Pending, Poll::Ready));
    let ending = ending.await;
    session.close(ending).await;
}

/// Always succeeds: with no handshake to make, there is nothing to wait for.
fn open(client: &Rc<Client>, unread: Bytes) -> Option<WebSocketStream<WireIo<Buffers>>> {
    let config = WebSocketConfig::default()
        .read_buffer_size(4096)
        .write_buffer_size(16 * 1024)
        .max_write_buffer_size(1024 * 1024)
        .max_message_size(Some(MAX_MESSAGE))
        .max_frame_size(Some(MAX_MESSAGE));
    let transport = WireIo { wire: client.wire.clone(), observer: Buffers::new(unread) };
    WebSocketStream::from_raw_socket(transport, Role::Server, Some(config)).now_or_never()
}

impl Session<'_> {
    /// Does all that can be done without waiting.
    fn relay(&mut self, context: &mut Context<'_>) -> ControlFlow<Ending> {
        let is_drained = self.receive(context)?;
        let buffers = &self.socket.get_ref().observer;
        let is_listening = is_drained && !buffers.awaits_room();
        self.client.activity.is_awaiting_body.set(is_listening && buffers.is_reading_much());
        if is_drained && !is_listening {
            self.wait_for_room();
        }
        if !self.heartbeat.is_alive(context, is_listening) {
            return Break(Ending::Lost);
        }
        let is_flushed = self.transmit(context)?;
        if self.client.is_draining.get() {
            return Break(STOPPING.into());
        }
        if !is_listening && self.client.check_hangup(context) == Some(Hangup::Gone) {
            return Break(Ending::Lost);
        }
        if is_drained
            && is_flushed
            && let Some(unread) = self.socket.get_ref().observer.input_for_replacement()
            && let Some(socket) = open(self.client, unread)
        {
            self.socket = socket;
            // The old one had arranged the wake-ups.
            context.waker().wake_by_ref();
        }
        Continue(())
    }

    fn wait_for_room(&self) {
        self.client.awaits_room.set(true);
        budget::note_shortage();
        let message = format_args!("large WebSocket messages must wait: {}", Refusal::BuffersFull);
        self.exchange.log().write_once_a_minute("messages wait", Level::Warning, message);
    }

    /// Continues with whether the app has room for more.
    fn receive(&mut self, context: &mut Context<'_>) -> ControlFlow<Ending, bool> {
        loop {
            self.congestion.take_if(|drained| drained.poll_unpin(context).is_ready());
            if self.congestion.is_some()
                || self.exchange.mailbox().poll_upload_wanted(context) != Poll::Ready(true)
            {
                return Continue(false);
            }
            let Poll::Ready(message) = self.socket.poll_next_unpin(context) else {
                return Continue(true);
            };
            self.heartbeat.handle_input();
            let (bytes, text) = match message {
                Some(Ok(Message::Text(text))) => (text.into(), true),
                Some(Ok(Message::Binary(bytes))) => (bytes, false),
                Some(Ok(Message::Close(Some(CloseFrame { code, reason })))) => {
                    return Break(Ending::ByClient(code, reason.as_str().into()));
                }
                Some(Ok(Message::Close(None))) => {
                    return Break(Ending::ByClient(CloseCode::Status, String::new()));
                }
                Some(Ok(_)) => continue,
                Some(Err(error)) => return Break(self.ending_for(&error)),
                None => return Break(Ending::Lost),
            };
            let congestion = self.exchange.upload(Piece { bytes: &bytes, last: true, text });
            self.congestion = congestion.map(Box::pin);
            self.socket.get_mut().observer.handle_message();
        }
    }

    /// Continues with whether all output has been written.
    fn transmit(&mut self, context: &mut Context<'_>) -> ControlFlow<Ending, bool> {
        while let Poll::Ready(ready) = self.socket.poll_ready_unpin(context) {
            let Some(message) = self.next_message(context)? else { break };
            if ready.and_then(|()| self.socket.start_send_unpin(message)).is_err() {
                return Break(Ending::Lost);
            }
        }
        match self.socket.poll_flush_unpin(context) {
            Poll::Ready(Err(_)) => Break(Ending::Lost),
            flushed => Continue(flushed.is_ready()),
        }
    }

    fn next_message(&mut self, context: &mut Context<'_>) -> ControlFlow<Ending, Option<Message>> {
        if self.heartbeat.take_ping() {
            return Continue(Some(Message::Ping(Bytes::new())));
        }
        match self.exchange.poll_part(context) {
            Poll::Pending => Continue(None),
            Poll::Ready(Ok(Some(Part::Piece { bytes, last, text }))) => {
                let kind = match (std::mem::replace(&mut self.is_mid_message, !last), text) {
                    (true, _) => Data::Continue,
                    (false, true) => Data::Text,
                    (false, false) => Data::Binary,
                };
                Continue(Some(Message::Frame(WireFrame::message(bytes, OpCode::Data(kind), last))))
            }
            Poll::Ready(Ok(Some(Part::Close { code, reason }))) => {
                Break(Ending::ByServer(code.into(), reason))
            }
            Poll::Ready(other) => Break(closing_for(other.err()).into()),
        }
    }

    fn ending_for(&self, error: &Error) -> Ending {
        let code = match error {
            Error::Protocol(ProtocolError::ResetWithoutClosingHandshake) => return Ending::Lost,
            Error::Protocol(_) => CloseCode::Protocol,
            Error::Utf8(_) => CloseCode::Invalid,
            Error::Capacity(_) => CloseCode::Size,
            _ => return Ending::Lost,
        };
        log_clients_fault(self.exchange, code, error);
        self.client.has_unread_input.set(true);
        Ending::ByServer(code, String::new())
    }

    async fn close(mut self, ending: Ending) {
        match ending {
            Ending::Lost => self.exchange.close_websocket(CloseCode::Abnormal.into(), ""),
            Ending::ByClient(code, reason) => {
                self.exchange.close_websocket(code.into(), &reason);
                // tungstenite has the answer ready.
                let _ = timeout(CLOSE_TIMEOUT, self.socket.flush()).await;
            }
            // The messages before the close may take as long as the I/O timeout allows.
            Ending::ByServer(code, reason) => {
                self.exchange.close_websocket(code.into(), &reason);
                let frame = code.is_allowed().then(|| CloseFrame { code, reason: reason.into() });
                if self.socket.send(Message::Close(frame)).await.is_ok() {
                    let answered = async { while let Some(Ok(_)) = self.socket.next().await {} };
                    let _ = timeout(CLOSE_TIMEOUT, answered).await;
                }
            }
        }
    }
}

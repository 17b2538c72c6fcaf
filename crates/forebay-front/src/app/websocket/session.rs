//! Relays messages between an open WebSocket and its ASGI worker.

use std::future::poll_fn;
use std::io::IoSlice;
use std::ops::ControlFlow::{self, Break, Continue};
use std::rc::Rc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use forebay_link::Piece;
use futures_util::{FutureExt, SinkExt, StreamExt};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::protocol::frame::Frame as WireFrame;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::closing::{MAX_MESSAGE, STOPPING, closing_for, log_clients_fault};
use super::frames::Frames;
use super::heartbeat::Heartbeat;
use crate::app::exchange::Exchange;
use crate::app::mailbox::Part;
use crate::transport::client::Client;
use crate::transport::socket::Hangup;
use crate::transport::wire_io::{Observer, WireIo};

/// A buffer that has held more than this is worth replacing.
const LARGE: usize = 32 * 1024;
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

/// tungstenite's buffers grow to the largest frame and never shrink, and it does not say whether
/// they hold part of a message. This knows when they can be thrown away.
#[derive(Default)]
struct Buffers {
    input: Frames,
    has_written_much: bool,
}

impl Buffers {
    /// Ask once tungstenite has handed over every whole message and flushed its output.
    fn are_worth_replacing(&self) -> bool {
        (self.input.largest_size > LARGE as u64 || self.has_written_much)
            && self.input.is_between_messages()
    }
}

impl Observer for Buffers {
    fn handle_input(&mut self, bytes: &[u8]) {
        self.input.handle_input(bytes);
    }

    fn handle_output(&mut self, parts: &[IoSlice<'_>]) {
        self.has_written_much |= parts.iter().any(|part| part.len() > LARGE);
    }
}

struct Session<'a> {
    client: &'a Rc<Client>,
    exchange: &'a Exchange,
    socket: WebSocketStream<WireIo<Buffers>>,
    is_mid_message: bool,
    heartbeat: Heartbeat,
}

pub(super) async fn serve(client: &Rc<Client>, exchange: &Exchange, unread: Bytes) {
    let Some(socket) = open(client, &unread) else { return };
    drop(unread);
    let heartbeat = Heartbeat::new();
    let mut session = Session { client, exchange, socket, is_mid_message: false, heartbeat };
    let ending =
        poll_fn(|context| session.relay(context).break_value().map_or(Poll::Pending, Poll::Ready));
    let ending = ending.await;
    session.close(ending).await;
}

/// Always succeeds: with no handshake to make, there is nothing to wait for.
fn open(client: &Rc<Client>, unread: &[u8]) -> Option<WebSocketStream<WireIo<Buffers>>> {
    let config = WebSocketConfig::default()
        .read_buffer_size(4096)
        .write_buffer_size(16 * 1024)
        .max_write_buffer_size(1024 * 1024)
        .max_message_size(Some(MAX_MESSAGE))
        .max_frame_size(Some(MAX_MESSAGE));
    let mut transport = WireIo { wire: client.wire.clone(), observer: Buffers::default() };
    transport.observer.handle_input(unread);
    WebSocketStream::from_partially_read(transport, unread.into(), Role::Server, Some(config))
        .now_or_never()
}

impl Session<'_> {
    /// Does all that can be done without waiting.
    fn relay(&mut self, context: &mut Context<'_>) -> ControlFlow<Ending> {
        let is_listening = self.receive(context)?;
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
        if is_listening
            && is_flushed
            && self.socket.get_ref().observer.are_worth_replacing()
            && let Some(socket) = open(self.client, &[])
        {
            self.socket = socket;
            // The old one had arranged the wake-ups.
            context.waker().wake_by_ref();
        }
        Continue(())
    }

    /// Continues with whether the app has room for more.
    fn receive(&mut self, context: &mut Context<'_>) -> ControlFlow<Ending, bool> {
        while self.exchange.mailbox().poll_upload_wanted(context) == Poll::Ready(true) {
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
            self.exchange.upload(Piece { bytes: &bytes, last: true, text });
        }
        Continue(false)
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

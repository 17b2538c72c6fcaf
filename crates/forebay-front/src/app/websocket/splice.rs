//! Copies bytes between a client and a WSGI app's socket, with at most one read held each way.
//!
//! Between the app's frames it puts in pings and closes of its own, as the front does under ASGI.

use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::closing::{MAX_MESSAGE, STOPPING, closing_for, log_clients_fault};
use super::frames::Frames;
use super::handover::Handover;
use super::heartbeat::Heartbeat;
use crate::app::exchange::Exchange;
use crate::transport::client::Client;
use crate::transport::socket::{Hangup, Socket};

const READ_SIZE: usize = 64 * 1024;
const PING: &[u8] = &[0x89, 0];

struct Splice<'a> {
    client: &'a Client,
    exchange: &'a Exchange,
    app: Socket,
    to_app: Bytes,
    to_client: Bytes,
    from_app: Frames,
    from_client: Frames,
    heartbeat: Heartbeat,
    /// To be sent at the end of the app's present frame.
    closing: Option<(CloseCode, &'static str)>,
    /// Nothing follows what is in `to_client`.
    is_over: bool,
}

pub(super) async fn serve(client: &Client, exchange: &Exchange, app: Handover, unread: Bytes) {
    let mut splice = Splice {
        client,
        exchange,
        app: app.socket,
        to_app: Bytes::new(),
        to_client: app.output.into(),
        from_app: Frames::default(),
        from_client: Frames::default(),
        heartbeat: Heartbeat::new(),
        closing: None,
        is_over: false,
    };
    splice.from_app.handle_input(&splice.to_client);
    splice.take_input(unread);
    poll_fn(|context| splice.poll_relay(context)).await;
    // The client may yet answer the close.
    client.has_unread_input.set(splice.is_over);
}

impl Splice<'_> {
    fn poll_relay(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let Some(is_listening) = self.pass_to_app(context) else { return Poll::Ready(()) };
        if !self.heartbeat.is_alive(context, is_listening)
            || (!is_listening && self.client.check_hangup(context) == Some(Hangup::Gone))
        {
            return Poll::Ready(());
        }
        self.watch_worker(context);
        self.poll_pass_to_client(context).map(|_| ())
    }

    /// Returns whether the app has room for more, or `None` once the client has gone.
    fn pass_to_app(&mut self, context: &mut Context<'_>) -> Option<bool> {
        while self.closing.is_none() {
            if !self.to_app.is_empty() {
                match self.app.poll_write(context, &[IoSlice::new(&self.to_app)]) {
                    Poll::Ready(Ok(count)) => self.to_app.advance(count),
                    // An app that has closed may still have frames to be read.
                    Poll::Ready(Err(_)) | Poll::Pending => break,
                }
                continue;
            }
            match self.client.wire.poll_read(context, READ_SIZE, Bytes::copy_from_slice) {
                Poll::Ready(Ok(bytes)) if !bytes.is_empty() => self.take_input(bytes),
                Poll::Ready(_) => return None,
                Poll::Pending => return Some(true),
            }
        }
        Some(false)
    }

    fn take_input(&mut self, bytes: Bytes) {
        self.heartbeat.handle_input();
        self.from_client.handle_input(&bytes);
        self.to_app = bytes;
        if self.from_client.largest_size > MAX_MESSAGE as u64 {
            let fault = format_args!("a message is over {MAX_MESSAGE} bytes");
            log_clients_fault(self.exchange, CloseCode::Size, fault);
            self.closing = Some((CloseCode::Size, ""));
        }
    }

    /// The app's ordinary reply is thrown away. A worker that is lost shows as the socket's end.
    fn watch_worker(&mut self, context: &mut Context<'_>) {
        while let Poll::Ready(Ok(Some(_))) = self.exchange.poll_part(context) {}
        let closing = closing_for(self.exchange.mailbox().failure());
        if self.client.is_draining.get() {
            self.closing.get_or_insert(STOPPING);
        } else if closing.0 == CloseCode::Restart {
            self.closing.get_or_insert(closing);
        }
    }

    /// Ready when the WebSocket is at its end.
    fn poll_pass_to_client(&mut self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        let wire = &self.client.wire;
        loop {
            while !self.to_client.is_empty() {
                let count = ready!(wire.poll_write(context, &[IoSlice::new(&self.to_client)]))?;
                self.to_client.advance(count);
            }
            ready!(wire.poll_flush(context))?;
            let rest_of_frame = self.from_app.rest_of_frame();
            let limit = match self.closing {
                _ if self.is_over => return Poll::Ready(Ok(())),
                Some(closing) if rest_of_frame == 0 => {
                    self.close(closing);
                    continue;
                }
                Some(_) => rest_of_frame.min(READ_SIZE as u64) as usize,
                None if rest_of_frame == 0 && self.heartbeat.take_ping() => {
                    self.to_client = PING.into();
                    continue;
                }
                None => READ_SIZE,
            };
            let read = ready!(self.app.poll_read(context, limit, Bytes::copy_from_slice));
            self.to_client = read.unwrap_or_default();
            self.from_app.handle_input(&self.to_client);
            if self.to_client.is_empty() {
                self.close(match self.exchange.mailbox().failure() {
                    // The app's handler may return before its library has answered the close.
                    None if self.from_client.has_seen_close => (CloseCode::Normal, ""),
                    failure => closing_for(failure),
                });
            }
        }
    }

    fn close(&mut self, (code, reason): (CloseCode, &str)) {
        self.is_over = true;
        if self.from_app.rest_of_frame() == 0 && !self.from_app.has_seen_close {
            let header = [0x88, 2 + reason.len() as u8];
            let code = u16::from(code).to_be_bytes();
            self.to_client = [&header, &code, reason.as_bytes()].concat().into();
        }
    }
}

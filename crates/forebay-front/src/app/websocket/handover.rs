//! Offers a WSGI app one end of a socket pair, and reads the head that it may write there.

use std::future::poll_fn;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::header::{CONTENT_LENGTH, SEC_WEBSOCKET_EXTENSIONS, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use crate::app::exchange::Exchange;
use crate::message::headers::drop_reserved;
use crate::message::refusal::Refusal;
use crate::message::response::{self, Response};
use crate::spool::BodyFile;
use crate::transport::socket::Socket;

const MAX_HEAD: usize = 64 * 1024;
const MAX_HEADERS: usize = 100;

pub(crate) struct Handover {
    pub(super) socket: Socket,
    /// What the app has written, and then what of that follows its head.
    pub(super) output: Vec<u8>,
}

impl Handover {
    /// Also returns the app's end. The request loses its extensions, as the size of a compressed
    /// message could not be limited.
    pub(crate) fn offer(headers: &mut HeaderMap) -> io::Result<(Box<Self>, Arc<BodyFile>)> {
        headers.remove(SEC_WEBSOCKET_EXTENSIONS);
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let handover = Self { socket: Socket::new(ours.into())?, output: Vec::new() };
        Ok((Box::new(handover), BodyFile::outside_the_spool(theirs)))
    }

    /// `None` if the app has answered in the ordinary way.
    pub(in crate::app) async fn wait(
        &mut self,
        exchange: &Exchange,
    ) -> Result<Option<Response>, Refusal> {
        let response = poll_fn(|context| {
            let is_answered = exchange.mailbox().poll_answered(context).is_ready();
            // A short conversation may be over before the event loop has heard of its start.
            if is_answered {
                self.socket.expect_input();
            }
            match self.poll_head(context)? {
                None if !is_answered => Poll::Pending,
                response => Poll::Ready(Ok::<_, Refusal>(response)),
            }
        });
        let response = tokio::task::coop::unconstrained(response).await?;
        Ok(response.inspect(|_| exchange.handle_websocket()))
    }

    fn poll_head(&mut self, context: &mut Context<'_>) -> Result<Option<Response>, Refusal> {
        while self.output.len() < MAX_HEAD {
            let keep = |bytes: &[u8]| {
                self.output.extend(bytes);
                bytes.len()
            };
            let Poll::Ready(Ok(1..)) = self.socket.poll_read(context, MAX_HEAD, keep) else {
                return Ok(None);
            };
            if let Some((response, length)) = parse_head(&self.output)? {
                self.output.drain(..length);
                return Ok(Some(response));
            }
        }
        Err(Refusal::BadReply)
    }
}

/// Only a 101 may be written on the socket.
fn parse_head(bytes: &[u8]) -> Result<Option<(Response, usize)>, Refusal> {
    let mut fields = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut head = httparse::Response::new(&mut fields);
    let length = match (head.parse(bytes), head.code) {
        (Ok(httparse::Status::Partial), _) => return Ok(None),
        (Ok(httparse::Status::Complete(length)), Some(101)) => length,
        _ => return Err(Refusal::BadReply),
    };
    let mut response = response::empty(StatusCode::SWITCHING_PROTOCOLS);
    let headers = response.headers_mut();
    for field in head.headers {
        let name = HeaderName::try_from(field.name).map_err(|_| Refusal::BadReply)?;
        let value = HeaderValue::try_from(field.value).map_err(|_| Refusal::BadReply)?;
        if name != CONTENT_LENGTH && name != TRANSFER_ENCODING {
            headers.append(name, value);
        }
    }
    drop_reserved(headers);
    Ok(Some((response, length)))
}

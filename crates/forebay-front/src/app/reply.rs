//! Turns what a worker sent into a response.

use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use forebay_link::{Head, status_allows_body};
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::request::Parts;
use http::{HeaderName, HeaderValue, StatusCode};
use hyper::ext::ReasonPhrase;

use super::exchange::Exchange;
use super::mailbox::Part;
use crate::log::Level;
use crate::message::body::{Body, Chunk, Chunks};
use crate::message::file::FileSender;
use crate::message::refusal::Refusal;
use crate::message::response::{AppError, Response};
use crate::spool::FileRange;

/// It uses the room of the request's header map, which must be empty.
#[inline]
pub(super) fn decode(
    encoded: &Bytes,
    request: &mut Parts,
    exchange: &Rc<Exchange>,
) -> Result<Response, Refusal> {
    let head = Head::decode(encoded).map_err(|_| Refusal::BadReply)?;
    let mut response = Response::default();
    *response.headers_mut() = std::mem::take(&mut request.headers);
    copy_head(&head, encoded, &mut response).ok_or(Refusal::BadReply)?;
    if response.status().is_server_error() {
        response.extensions_mut().insert(AppError);
    }
    let length = head.content_length;
    if head.status == 101 || !status_allows_body(head.status) {
        return Ok(response);
    }
    if exchange.is_head {
        response.headers_mut().extend(length.map(|length| (CONTENT_LENGTH, length.into())));
        return Ok(response);
    }
    let whole = exchange.mailbox().take_whole_body();
    *response.body_mut() = match whole {
        Some(bytes) => Body::Whole(bytes),
        None => {
            exchange.handle_streamed_reply(length);
            Body::Stream(Box::new(Stream { exchange: exchange.clone(), length, file: None }))
        }
    };
    Ok(response)
}

#[inline]
fn copy_head(head: &Head<'_>, encoded: &Bytes, response: &mut Response) -> Option<()> {
    let status = StatusCode::from_u16(head.status).ok()?;
    *response.status_mut() = status;
    if !head.reason.is_empty() && Some(head.reason) != status.canonical_reason().map(str::as_bytes)
    {
        let reason = ReasonPhrase::try_from(encoded.slice_ref(head.reason)).ok()?;
        response.extensions_mut().insert(reason);
    }
    for header in head.headers() {
        let (name, value) = header.ok()?;
        let name = HeaderName::from_bytes(name).ok()?;
        // An app may end the connection, but whether it stays open is not the app's to promise.
        if name != CONNECTION || !value.eq_ignore_ascii_case(b"keep-alive") {
            let value = HeaderValue::from_maybe_shared(encoded.slice_ref(value)).ok()?;
            response.headers_mut().try_append(name, value).ok()?;
        }
    }
    Some(())
}

/// An app's body, read as fast as the client takes it.
struct Stream {
    exchange: Rc<Exchange>,
    length: Option<u64>,
    file: Option<FileSender>,
}

impl Chunks for Stream {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        Poll::Ready(ready!(self.poll_bytes(context)).inspect_err(|failure| {
            let log = self.exchange.log();
            let message =
                format_args!("the reply to {} was cut off: {failure}", self.exchange.name);
            match failure {
                // A slow client's connection logs that, once for all of its streams.
                Refusal::Departed | Refusal::Replaced | Refusal::TooSlow => {
                    log.write(Level::Debug, message);
                }
                Refusal::BuffersFull => log.write_limited("overfull", Level::Warning, message),
                _ => log.write(Level::Error, message),
            }
        }))
    }

    fn length(&self) -> Option<u64> {
        self.length
    }

    fn poll_file(&mut self, context: &mut Context<'_>) -> Poll<Option<FileRange>> {
        self.exchange.mailbox().poll_whole_file(context)
    }
}

impl Stream {
    fn poll_bytes(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        loop {
            if let Some(file) = &mut self.file {
                match ready!(file.poll_next(context))? {
                    None => self.file = None,
                    block => return Poll::Ready(Ok(block)),
                }
            }
            self.exchange.spool_if_memory_is_tight();
            match ready!(self.exchange.poll_part(context))? {
                Some(Part::Piece { bytes, .. }) => return Poll::Ready(Ok(Some(bytes))),
                Some(Part::File(range)) => self.file = Some(FileSender::new(range)),
                Some(_) => return Poll::Ready(Err(Refusal::BadReply)),
                None => return Poll::Ready(Ok(None)),
            }
        }
    }
}

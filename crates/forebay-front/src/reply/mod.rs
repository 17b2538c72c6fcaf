//! Turns what a worker sent into a response for hyper.

mod body;
mod spooling;

use std::rc::Rc;

pub(crate) use body::ReplyBody;
use body::Stream;
use bytes::Bytes;
use forebay_link::{Head, status_allows_body};
use http::header::{CONNECTION, CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, Version};
use hyper::ext::ReasonPhrase;
pub(crate) use spooling::spool_backlog;

use crate::client::Client;
use crate::exchange::{Exchange, Kind};
use crate::front::Front;
use crate::refusal::Refusal;

/// `headers` is an empty map whose room can be used.
pub(crate) fn response(
    front: &Rc<Front>,
    client: &Rc<Client>,
    exchange: &Rc<Exchange>,
    encoded: &Bytes,
    mut headers: HeaderMap,
    version: Version,
) -> Result<Response<ReplyBody>, Refusal> {
    let head = Head::decode(encoded).map_err(|_| Refusal::BadReply)?;
    let status = StatusCode::from_u16(head.status).map_err(|_| Refusal::BadReply)?;
    copy_headers(&head, encoded, &mut headers).ok_or(Refusal::BadReply)?;

    let body = if status == StatusCode::SWITCHING_PROTOCOLS || !status_allows_body(head.status) {
        ReplyBody::Whole(Bytes::new())
    } else if exchange.kind == Kind::Head {
        headers.extend(head.content_length.map(|length| (CONTENT_LENGTH, length.into())));
        note_event_stream(exchange, &headers);
        ReplyBody::Whole(Bytes::new())
    } else if let Some(bytes) = exchange.take_whole_body() {
        ReplyBody::Whole(bytes)
    } else {
        note_event_stream(exchange, &headers);
        if exchange.is_event_stream.get() {
            front.dispatcher.borrow_mut().handle_stream(exchange.id);
        }
        ReplyBody::Stream(Box::new(Stream::new(
            front,
            client,
            exchange,
            head.content_length,
            version,
        )))
    };
    let is_close_delimited = version == Version::HTTP_10
        && head.content_length.is_none()
        && matches!(body, ReplyBody::Stream(_));

    let mut response = Response::new(body);
    *response.status_mut() = status;
    *response.headers_mut() = headers;
    if is_close_delimited {
        // Otherwise hyper would promise keep-alive to a client that asked for it.
        *response.version_mut() = Version::HTTP_10;
    }
    if !head.reason.is_empty() && Some(head.reason) != status.canonical_reason().map(str::as_bytes)
    {
        let reason = ReasonPhrase::try_from(encoded.slice_ref(head.reason));
        response.extensions_mut().insert(reason.map_err(|_| Refusal::BadReply)?);
    }
    Ok(response)
}

fn copy_headers(head: &Head<'_>, encoded: &Bytes, headers: &mut HeaderMap) -> Option<()> {
    for header in head.headers() {
        let (name, value) = header.ok()?;
        let name = HeaderName::from_bytes(name).ok()?;
        // An app may end the connection, but whether it stays open is not the app's to promise.
        if name == CONNECTION && value.eq_ignore_ascii_case(b"keep-alive") {
            continue;
        }
        headers
            .try_append(name, HeaderValue::from_maybe_shared(encoded.slice_ref(value)).ok()?)
            .ok()?;
    }
    Some(())
}

fn note_event_stream(exchange: &Exchange, headers: &HeaderMap) {
    exchange.is_event_stream.set(headers.get(CONTENT_TYPE).is_some_and(is_event_stream));
}

fn is_event_stream(content_type: &HeaderValue) -> bool {
    let wanted = b"text/event-stream";
    content_type
        .as_bytes()
        .get(..wanted.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(wanted))
}

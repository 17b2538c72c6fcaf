//! Turns what a worker sent into a response for hyper.

mod body;
mod capitals;
mod delivery;
mod file;
mod spooling;
mod stream;

use std::rc::Rc;

pub(crate) use body::ReplyBody;
use bytes::Bytes;
pub(crate) use capitals::Capitals;
pub(crate) use delivery::Delivery;
pub(crate) use file::Download;
use forebay_link::{Head, status_allows_body};
use http::header::{CONNECTION, CONTENT_LENGTH};
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode, Version};
use hyper::ext::ReasonPhrase;
pub(crate) use spooling::spool_backlog;
use stream::Stream;

use crate::client::Client;
use crate::config::Interface;
use crate::exchange::{Exchange, Kind};
use crate::front::Front;
use crate::handoff::{BadHandoff, Handoff};
use crate::headers::{drop_reserved, is_event_stream, is_reserved};
use crate::log::Level;
use crate::refusal::Refusal;

pub(crate) struct ReplyHead {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    /// Unless it is the usual one.
    reason: Option<ReasonPhrase>,
    content_length: Option<u64>,
    has_reserved_headers: bool,
    encoded: Bytes,
}

impl ReplyHead {
    /// `headers` is an empty map whose room can be used.
    #[inline]
    pub(crate) fn decode(encoded: &Bytes, mut headers: HeaderMap) -> Result<Self, Refusal> {
        let head = Head::decode(encoded).map_err(|_| Refusal::BadReply)?;
        let status = StatusCode::from_u16(head.status).map_err(|_| Refusal::BadReply)?;
        let has_reserved_headers =
            copy_headers(&head, encoded, &mut headers).ok_or(Refusal::BadReply)?;
        let is_usual = head.reason.is_empty()
            || Some(head.reason) == status.canonical_reason().map(str::as_bytes);
        let reason = (!is_usual).then(|| ReasonPhrase::try_from(encoded.slice_ref(head.reason)));
        let reason = reason.transpose().map_err(|_| Refusal::BadReply)?;
        Ok(Self {
            status,
            headers,
            reason,
            content_length: head.content_length,
            has_reserved_headers,
            encoded: encoded.clone(),
        })
    }

    /// `None` if this is the reply itself.
    #[inline]
    pub(crate) fn handoff(&self, park_compat: bool) -> Option<Result<Handoff, BadHandoff>> {
        let may_offload = park_compat && self.status == StatusCode::IM_A_TEAPOT;
        if !self.has_reserved_headers && !may_offload {
            return None;
        }
        Handoff::read(&self.headers, may_offload).transpose()
    }

    pub(crate) fn is_event_stream(&self) -> bool {
        is_event_stream(&self.headers)
    }

    #[inline]
    pub(crate) fn respond(
        mut self,
        front: &Rc<Front>,
        client: &Rc<Client>,
        exchange: &Rc<Exchange>,
        version: Version,
    ) -> Response<ReplyBody> {
        if self.has_reserved_headers {
            drop_reserved(&mut self.headers);
        }
        if self.status.is_server_error() {
            let (label, status) = (&exchange.label, self.status.as_u16());
            front.log.write(Level::Error, format_args!("{label} got {status} from the app"));
        }
        let body = self.body(front, client, exchange, version);
        let is_close_delimited = version == Version::HTTP_10
            && self.content_length.is_none()
            && matches!(body, ReplyBody::Stream(_));

        let mut response = Response::new(body);
        *response.status_mut() = self.status;
        *response.headers_mut() = self.headers;
        if is_close_delimited {
            // Otherwise hyper would promise keep-alive to a client that asked for it.
            *response.version_mut() = Version::HTTP_10;
        }
        if front.interface.get() == Interface::Wsgi
            && version != Version::HTTP_2
            && let Some(capitals) = front.capitals.of(&self.encoded)
        {
            *response.extensions_mut() = capitals;
        }
        if let Some(reason) = self.reason {
            response.extensions_mut().insert(reason);
        }
        response
    }

    #[inline]
    fn body(
        &mut self,
        front: &Rc<Front>,
        client: &Rc<Client>,
        exchange: &Rc<Exchange>,
        version: Version,
    ) -> ReplyBody {
        if self.status == StatusCode::SWITCHING_PROTOCOLS
            || !status_allows_body(self.status.as_u16())
        {
            return ReplyBody::Whole(Bytes::new());
        }
        if exchange.kind == Kind::Head {
            self.headers.extend(self.content_length.map(|length| (CONTENT_LENGTH, length.into())));
            exchange.is_event_stream.set(self.is_event_stream());
            return ReplyBody::Whole(Bytes::new());
        }
        if let Some(bytes) = exchange.take_whole_body() {
            return ReplyBody::Whole(bytes);
        }
        exchange.is_event_stream.set(self.is_event_stream());
        if exchange.is_event_stream.get() {
            front.dispatcher.borrow_mut().handle_stream(exchange.id, client.resumes_streams.get());
        }
        let stream = Stream::new(front, client, exchange, self.content_length, version);
        ReplyBody::Stream(Box::new(stream))
    }
}

/// Returns whether any is one of the front's own.
fn copy_headers(head: &Head<'_>, encoded: &Bytes, headers: &mut HeaderMap) -> Option<bool> {
    let mut has_reserved = false;
    for header in head.headers() {
        let (name, value) = header.ok()?;
        let name = HeaderName::from_bytes(name).ok()?;
        // An app may end the connection, but whether it stays open is not the app's to promise.
        if name == CONNECTION && value.eq_ignore_ascii_case(b"keep-alive") {
            continue;
        }
        has_reserved |= is_reserved(name.as_str());
        headers
            .try_append(name, HeaderValue::from_maybe_shared(encoded.slice_ref(value)).ok()?)
            .ok()?;
    }
    Some(has_reserved)
}

//! One stored reply.

use std::time::Duration;

use bytes::Bytes;
use http::header::{
    AGE, CONNECTION, CONTENT_ENCODING, CONTENT_LENGTH, DATE, ETAG, IF_MODIFIED_SINCE,
    IF_NONE_MATCH, LAST_MODIFIED, VARY,
};
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use tokio::time::Instant;

use super::terms::Terms;
use crate::message::body::Body;
use crate::message::conditions::{self, Content};
use crate::message::headers::{ABOUT_THE_CONNECTION, has_token, http_date, list, present_date};
use crate::message::response::Response;

/// RFC 9211.
const CACHE_STATUS: HeaderName = HeaderName::from_static("cache-status");
const HIT: HeaderValue = HeaderValue::from_static("forebay; hit");
/// What an entry, and each of its headers, takes beside its bytes.
const ENTRY_COST: usize = 1024;
const HEADER_COST: usize = 192;

pub(super) struct Entry {
    status: StatusCode,
    headers: HeaderMap,
    /// Its reason phrase, and the capitals of its header names.
    extensions: Extensions,
    pub(super) body: Bytes,
    /// The headers that it varies by, with the lines that its request had.
    varies: Vec<(HeaderName, Vec<HeaderValue>)>,
    pub(super) terms: Terms,
    /// Not by the front's own clock, since a reply ages while the server is frozen.
    came_at: Instant,
}

impl Entry {
    /// It has no body yet.
    pub(super) fn new(asked: &HeaderMap, reply: &Response, terms: Terms) -> Option<Self> {
        // A value is a slice of a larger buffer, all of which it would keep.
        let copy = |value: &HeaderValue| HeaderValue::from_bytes(value.as_bytes()).ok();
        let with_lines = |name| {
            let name = HeaderName::from_bytes(name).ok()?;
            let lines = asked.get_all(&name).iter().map(copy).collect::<Option<_>>()?;
            Some((name, lines))
        };
        let varies = list(reply.headers(), VARY).map(with_lines).collect::<Option<_>>()?;
        let mut headers = HeaderMap::try_with_capacity(reply.headers().keys_len() + 3).ok()?;
        for (name, value) in reply.headers() {
            if !ABOUT_THE_CONNECTION.contains(name)
                && !name.as_str().starts_with("proxy-auth")
                && !has_token(reply.headers(), CONNECTION, name.as_str().as_bytes())
            {
                headers.try_append(name, copy(value)?).ok()?;
            }
        }
        headers.entry(DATE).or_insert_with(|| http_date(present_date()));
        let (status, extensions) = (reply.status(), reply.extensions().clone());
        Some(Self {
            status,
            headers,
            extensions,
            body: Bytes::new(),
            varies,
            terms,
            came_at: Instant::now(),
        })
    }

    pub(super) fn size(&self) -> usize {
        let varied =
            self.varies.iter().flat_map(|(name, lines)| lines.iter().map(move |it| (name, it)));
        let lines = self.headers.iter().chain(varied);
        let head: usize =
            lines.map(|(name, value)| name.as_str().len() + value.len() + HEADER_COST).sum();
        ENTRY_COST + head + self.varies.len() * HEADER_COST + self.body.len()
    }

    pub(super) fn suits(&self, asked: &HeaderMap) -> bool {
        self.varies.iter().all(|(name, lines)| asked.get_all(name).iter().eq(lines))
    }

    pub(super) fn varied_names(&self) -> impl Iterator<Item = &HeaderName> {
        self.varies.iter().map(|(name, _)| name)
    }

    pub(super) fn age(&self) -> Duration {
        self.terms.first_age + self.came_at.elapsed()
    }

    pub(super) fn may_cover_an_error(&self) -> bool {
        self.age() < self.terms.on_error_until
    }

    pub(super) fn reply(&self, method: &Method, asked: &HeaderMap, age: Duration) -> Response {
        let mut reply = self.head();
        reply.headers_mut().insert(AGE, age.as_secs().into());
        reply.headers_mut().append(CACHE_STATUS, HIT);
        conditions::fit(method, asked, reply, Content::Read(self.body.clone()))
    }

    fn head(&self) -> Response {
        let mut head = Response::default();
        (*head.status_mut(), *head.headers_mut()) = (self.status, self.headers.clone());
        *head.extensions_mut() = self.extensions.clone();
        head
    }

    /// So that the app can say that it is still good.
    pub(super) fn add_conditions(&self, request: &mut HeaderMap) {
        for (validator, condition) in [(ETAG, IF_NONE_MATCH), (LAST_MODIFIED, IF_MODIFIED_SINCE)] {
            if let Some(value) = self.headers.get(validator).filter(|_| self.status.is_success()) {
                let _ = request.try_insert(condition, value.clone());
            }
        }
    }

    /// The whole reply that a 304 with these headers stands for (RFC 9111 §3.2).
    pub(super) fn renewed_by(&self, mut newer: HeaderMap) -> Response {
        let mut reply = self.head();
        *reply.body_mut() = Body::Whole(self.body.clone());
        // These belong to the stored bytes.
        for name in [CONTENT_ENCODING, CONTENT_LENGTH, ETAG] {
            newer.remove(name);
        }
        let headers = reply.headers_mut();
        newer.keys().chain(&[AGE, DATE]).for_each(|name| _ = headers.remove(name));
        newer.iter().for_each(|(name, value)| _ = headers.try_append(name, value.clone()));
        reply
    }
}

//! The headers that a parked request keeps: the client's for its polls, and the app's cookies.

use std::cell::RefCell;

use forebay_link::Opening;
use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue};

/// Beyond this, a poll's cookies are dropped.
const MAX_COOKIE_BYTES: usize = 16 * 1024;

/// Names and values.
pub(super) type ClientHeaders = Vec<(Box<str>, Box<[u8]>)>;

/// Credentials can be in a header of any name, so all are kept but those known not to fit.
/// One that `Connection` names is kept too, or a client could remove what a proxy said of it.
pub(super) fn client_headers(opening: Vec<u8>) -> ClientHeaders {
    let opening = Opening::decode(&opening).ok();
    let all = opening.iter().flat_map(Opening::headers).map_while(Result::ok);
    let named =
        all.filter_map(|(name, value)| Some((str::from_utf8(name.as_bytes()).ok()?, value)));
    let kept = named.filter(|(name, _)| !describes_the_request(name));
    kept.map(|(name, value)| (name.into(), value.into())).collect()
}

fn describes_the_request(name: &str) -> bool {
    let name = name.replace('_', "-");
    ["content-", "if-", "x-http-method", "x-method-override"].iter().any(|it| name.starts_with(it))
        || matches!(
            name.as_str(),
            "connection"
                | "digest"
                | "expect"
                | "http2-settings"
                | "idempotency-key"
                | "keep-alive"
                | "range"
                | "repr-digest"
                | "te"
                | "trailer"
                | "transfer-encoding"
                | "upgrade"
                | "=PATH-INFO"
                | "=QUERY-STRING"
                | "=REQUEST-URI"
        )
}

/// What was set by replies that the client does not get.
pub(super) struct Cookies(RefCell<Vec<Box<[u8]>>>);

impl Cookies {
    pub(super) fn of(first: &HeaderMap) -> Self {
        Self(RefCell::new(cookies_in(first).map(Box::from).collect()))
    }

    /// Session middleware may set the same cookie in every reply, so only its latest is kept.
    pub(super) fn handle_poll(&self, headers: &HeaderMap) {
        let mut kept = self.0.borrow_mut();
        kept.retain(|old| !cookies_in(headers).any(|new| name_of(new) == name_of(old)));
        for cookie in cookies_in(headers) {
            if kept.iter().map(|it| it.len()).sum::<usize>() + cookie.len() <= MAX_COOKIE_BYTES {
                kept.push(cookie.into());
            }
        }
    }

    /// They go first, so that the final reply has the last word on any cookie.
    pub(super) fn add_to(&self, headers: &mut HeaderMap) {
        let kept = self.0.take();
        if kept.is_empty() {
            return;
        }
        let later: Vec<_> = headers.get_all(SET_COOKIE).iter().cloned().collect();
        headers.remove(SET_COOKIE);
        for cookie in kept.iter().flat_map(|it| HeaderValue::from_bytes(it)).chain(later) {
            let _ = headers.try_append(SET_COOKIE, cookie);
        }
    }
}

fn cookies_in(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    headers.get_all(SET_COOKIE).iter().map(HeaderValue::as_bytes)
}

fn name_of(cookie: &[u8]) -> &[u8] {
    cookie.split(|byte| *byte == b'=').next().unwrap_or_default()
}

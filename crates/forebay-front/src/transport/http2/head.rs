//! Does for a head what hyper does under HTTP/1.

use std::cell::RefCell;

use forebay_link::status_allows_body;
use http::HeaderValue;
use http::header::{CONTENT_LENGTH, DATE};
use http::{request, response};

use crate::message::headers::{ABOUT_THE_CONNECTION, http_date, present_date};
use crate::message::refusal::Refusal;

/// hyper stops at 100, but HTTP/2 gives each cookie a header of its own.
const MAX_HEADERS: usize = 1000;

thread_local! {
    static LATEST_DATE: RefCell<(u64, HeaderValue)> = RefCell::new((0, http_date(0)));
}

/// By the size that the head would have in HTTP/1.
pub(super) fn size_fault(parts: &request::Parts, max_size: usize) -> Option<Refusal> {
    let fields = parts.headers.iter().map(|(name, value)| name.as_str().len() + value.len() + 4);
    let target = parts.uri.path_and_query().map_or(0, |target| target.as_str().len());
    let host = parts.uri.authority().map_or(0, |host| host.as_str().len());
    let size = parts.method.as_str().len() + target + host + fields.sum::<usize>();
    (size > max_size || parts.headers.len() > MAX_HEADERS).then_some(Refusal::HeadTooLarge)
}

/// `length` is that of the body, if it is known and will be sent.
pub(super) fn complete(head: &mut response::Parts, length: Option<u64>) {
    let headers = &mut head.headers;
    if headers.keys().any(|name| ABOUT_THE_CONNECTION.contains(name)) {
        ABOUT_THE_CONNECTION.iter().for_each(|name| _ = headers.remove(name));
    }
    if let Some(length) = length.filter(|_| status_allows_body(head.status.as_u16())) {
        let _ = headers.try_insert(CONTENT_LENGTH, length.into());
    }
    if !headers.contains_key(DATE) {
        let _ = headers.try_insert(DATE, date());
    }
}

fn date() -> HeaderValue {
    let now = present_date();
    LATEST_DATE.with_borrow_mut(|latest| {
        if latest.0 != now {
            *latest = (now, http_date(now));
        }
        latest.1.clone()
    })
}

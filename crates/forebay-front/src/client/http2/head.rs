//! Does for a reply's head what hyper does under HTTP/1.

use std::cell::RefCell;

use forebay_link::status_allows_body;
use http::HeaderValue;
use http::header::{CONTENT_LENGTH, DATE};
use http::response::Parts;

use crate::headers::{ABOUT_THE_CONNECTION, http_date, present_date};

thread_local! {
    static LATEST_DATE: RefCell<(u64, HeaderValue)> = RefCell::new((0, http_date(0)));
}

/// `length` is that of the body, if it is known and will be sent.
pub(super) fn complete(head: &mut Parts, length: Option<u64>) {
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

//! Conditional and range requests, in the order of RFC 9110 §13.2.2.

use std::ops::Range;
use std::time::SystemTime;

use bytes::Bytes;
use forebay_link::{Opening, status_allows_body};
use headers::{
    ETag, HeaderMapExt, IfMatch, IfModifiedSince, IfNoneMatch, IfUnmodifiedSince, LastModified,
};
use http::header::{
    CONTENT_LENGTH, CONTENT_LOCATION, CONTENT_RANGE, ETAG, IF_MATCH, IF_MODIFIED_SINCE,
    IF_NONE_MATCH, IF_RANGE, IF_UNMODIFIED_SINCE, LAST_MODIFIED, RANGE, SET_COOKIE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use hyper::ext::ReasonPhrase;

use super::body::Body;
use super::file::FileSender;
use super::headers::remove_where;
use super::response::Response;
use crate::spool::FileRange;

pub(crate) const CONDITIONS: [HeaderName; 6] =
    [IF_MATCH, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, IF_UNMODIFIED_SINCE, RANGE];

/// A whole body, of which any part can be sent.
#[derive(Clone)]
pub(crate) enum Content {
    Read(Bytes),
    Open(FileRange),
}

impl Content {
    pub(crate) fn size(&self) -> u64 {
        match self {
            Self::Read(bytes) => bytes.len() as u64,
            Self::Open(file) => file.length,
        }
    }

    fn part(self, offset: u64, length: u64) -> Body {
        match self {
            Self::Read(bytes) if length == bytes.len() as u64 => Body::Whole(bytes),
            Self::Read(bytes) => {
                Body::Whole(bytes.slice(offset as usize..(offset + length) as usize))
            }
            Self::Open(_) if length == 0 => Body::default(),
            Self::Open(file) => Body::Stream(Box::new(FileSender::new(file.part(offset, length)))),
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
enum Answer {
    Whole,
    /// Both bytes are in the file, in this order.
    Part {
        first: u64,
        last: u64,
    },
    NotModified,
    Changed,
    OutOfRange,
}

/// Those of a request that the app has taken.
pub(crate) fn in_opening(opening: &[u8]) -> HeaderMap {
    let mut found = HeaderMap::new();
    for (name, value) in Opening::decode(opening).iter().flat_map(Opening::headers).flatten() {
        let name = CONDITIONS.into_iter().find(|it| it.as_str().as_bytes() == name.as_bytes());
        if let Some((name, value)) = name.zip(HeaderValue::from_bytes(value).ok()) {
            let _ = found.try_append(name, value);
        }
    }
    found
}

/// Gives `reply`, which has the head for all of `content`, as much of that as was `asked` for.
pub(crate) fn fit(
    method: &Method,
    asked: &HeaderMap,
    mut reply: Response,
    content: Content,
) -> Response {
    let wanted = fit_head(method, asked, &mut reply, content.size());
    *reply.body_mut() = content.part(wanted.start, wanted.end - wanted.start);
    reply
}

/// Returns the bytes that are to follow, of a body of that `size`.
pub(crate) fn fit_head(
    method: &Method,
    asked: &HeaderMap,
    reply: &mut Response,
    size: u64,
) -> Range<u64> {
    let (status, range, offset, length) = match judge(method, asked, reply, size) {
        Answer::Whole => (reply.status(), None, 0, size),
        Answer::Part { first, last } => {
            (StatusCode::PARTIAL_CONTENT, Some(format!("{first}-{last}")), first, last - first + 1)
        }
        Answer::NotModified => {
            make_not_modified(reply);
            return 0..0;
        }
        Answer::Changed => (StatusCode::PRECONDITION_FAILED, None, 0, 0),
        Answer::OutOfRange => (StatusCode::RANGE_NOT_SATISFIABLE, Some("*".into()), 0, 0),
    };
    if status != reply.status() {
        set_status(reply, status);
        if status.is_client_error() {
            remove_where(reply.headers_mut(), |name| name != SET_COOKIE);
        }
    }
    if let Some(range) = range.and_then(|it| format!("bytes {it}/{size}").parse().ok()) {
        let _ = reply.headers_mut().try_insert(CONTENT_RANGE, range);
    }
    if method == Method::HEAD && status_allows_body(status.as_u16()) {
        let _ = reply.headers_mut().try_insert(CONTENT_LENGTH, length.into());
    }
    if method == Method::HEAD { 0..0 } else { offset..offset + length }
}

/// It keeps what RFC 9110 §15.4.5 wants, and all that does not describe the body.
pub(crate) fn make_not_modified(reply: &mut Response) {
    set_status(reply, StatusCode::NOT_MODIFIED);
    let has_tag = reply.headers().contains_key(ETAG);
    remove_where(reply.headers_mut(), |name| match name {
        "accept-ranges" => true,
        "last-modified" => has_tag,
        _ => {
            name.starts_with("content-") && name != CONTENT_LOCATION && !name.contains("-security-")
        }
    });
}

fn set_status(reply: &mut Response, status: StatusCode) {
    *reply.status_mut() = status;
    reply.extensions_mut().remove::<ReasonPhrase>();
}

/// Whether the client has this reply already.
pub(crate) fn is_known(asked: &HeaderMap, reply: &Response) -> bool {
    let is_unchanged =
        |since: IfModifiedSince| modified(reply).is_some_and(|at| !since.is_modified(at));
    reply.status() == StatusCode::OK
        && match asked.typed_get::<IfNoneMatch>() {
            Some(known) => tag(reply).is_some_and(|tag| !known.precondition_passes(&tag)),
            None => asked.typed_get().is_some_and(is_unchanged),
        }
}

fn tag(reply: &Response) -> Option<ETag> {
    reply.headers().typed_get()
}

fn modified(reply: &Response) -> Option<SystemTime> {
    reply.headers().typed_get::<LastModified>().map(Into::into)
}

fn judge(method: &Method, asked: &HeaderMap, reply: &Response, size: u64) -> Answer {
    if reply.status() != StatusCode::OK || !asked.keys().any(|name| CONDITIONS.contains(name)) {
        return Answer::Whole;
    }
    let has_changed = match asked.typed_get::<IfMatch>() {
        Some(wanted) => !tag(reply).is_some_and(|tag| wanted.precondition_passes(&tag)),
        None => asked.typed_get().is_some_and(|since: IfUnmodifiedSince| {
            modified(reply).is_some_and(|at| !since.precondition_passes(at))
        }),
    };
    // `headers::IfRange` takes any later date too, which after a rollback would join two files.
    let validators = [ETAG, LAST_MODIFIED];
    let is_same = |given: &HeaderValue| {
        !given.as_bytes().starts_with(b"W/")
            && validators.iter().any(|name| reply.headers().get(name) == Some(given))
    };
    match asked.get(RANGE) {
        _ if has_changed => Answer::Changed,
        _ if is_known(asked, reply) => Answer::NotModified,
        Some(range) if method == Method::GET && asked.get(IF_RANGE).is_none_or(is_same) => {
            read_range(range.as_bytes(), size).unwrap_or(Answer::Whole)
        }
        _ => Answer::Whole,
    }
}

/// `None` for what may be ignored: several ranges, another unit, or nonsense.
/// `headers::Range` drops a suffix that is longer than the file, where RFC 9110 gives all of it.
fn read_range(value: &[u8], size: u64) -> Option<Answer> {
    let (unit, range) = str::from_utf8(value).ok()?.split_once('=')?;
    let (first, last) =
        range.trim().split_once('-').filter(|_| unit.eq_ignore_ascii_case("bytes"))?;
    let number = |text: &str| {
        let is_number = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
        is_number.then(|| text.parse().unwrap_or(u64::MAX))
    };
    let (first, last) = match (first, last) {
        ("", count) => (size.saturating_sub(number(count)?), u64::MAX),
        (first, "") => (number(first)?, u64::MAX),
        (first, last) => Some((number(first)?, number(last)?)).filter(|it| it.0 <= it.1)?,
    };
    Some(if first < size {
        Answer::Part { first, last: last.min(size - 1) }
    } else {
        Answer::OutOfRange
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(6),
            failure_persistence: None,
            cases: 2000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_range_reaches_outside_its_file(
            value in "bytes=([0-9]{0,2}|9{22})-([0-9]{0,2}|9{22})(,0-1)?",
            size in 0..50_u64,
        ) {
            if let Some(Answer::Part { first, last }) = read_range(value.as_bytes(), size) {
                prop_assert!(first <= last && last < size);
            }
        }
    }
}

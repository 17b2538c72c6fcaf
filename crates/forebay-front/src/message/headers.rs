//! The names, and small readers and writers, of headers that several modules need.

use std::time::{Duration, UNIX_EPOCH};

use forebay_link::{ACCEL_REDIRECT, SENDFILE};
use http::header::{AsHeaderName, CONNECTION, CONTENT_TYPE, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue};

pub(crate) const REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");
/// They do not outlast one hop, and HTTP/2 forbids them (RFC 9113 §8.2.2).
pub(crate) const ABOUT_THE_CONNECTION: [HeaderName; 6] = [
    CONNECTION,
    HeaderName::from_static("keep-alive"),
    HeaderName::from_static("proxy-connection"),
    TE,
    TRANSFER_ENCODING,
    UPGRADE,
];
pub(crate) static SCRIPT_NAME: HeaderName = HeaderName::from_static("script_name");
/// The last second of the year 9999.
const LATEST_DATE: u64 = 253_402_300_799;

/// The members of a comma-separated list, over all of its lines.
pub(crate) fn list(
    headers: &HeaderMap,
    name: impl AsHeaderName,
) -> impl DoubleEndedIterator<Item = &[u8]> {
    let lines = headers.get_all(name).into_iter();
    let members = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b','));
    members.map(<[u8]>::trim_ascii).filter(|member| !member.is_empty())
}

pub(crate) fn has_token(headers: &HeaderMap, name: impl AsHeaderName, token: &[u8]) -> bool {
    list(headers, name).any(|member| member.eq_ignore_ascii_case(token))
}

pub(crate) fn is_event_stream(headers: &HeaderMap) -> bool {
    let wanted = b"text/event-stream";
    let start = headers.get(CONTENT_TYPE).and_then(|it| it.as_bytes().get(..wanted.len()));
    start.is_some_and(|start| start.eq_ignore_ascii_case(wanted))
}

/// Whether the encoded request is as a browser's `EventSource` makes it, which reconnects by itself.
pub(crate) fn is_from_event_source(opening: &[u8]) -> bool {
    let Ok(opening) = forebay_link::Opening::decode(opening) else { return false };
    let mut accepted = opening
        .headers()
        .flatten()
        .filter(|(name, _)| name.as_bytes() == b"accept")
        .flat_map(|(_, value)| value.split(|byte| b",;".contains(byte)));
    opening.method == b"GET"
        && accepted.any(|kind| kind.trim_ascii().eq_ignore_ascii_case(b"text/event-stream"))
}

/// `Forebay-*` names pass only between the front and the app. WSGI makes `_` the same as `-`.
#[inline]
pub(crate) fn is_reserved(name: &str) -> bool {
    matches!(name.as_bytes(), [b'f', b'o', b'r', b'e', b'b', b'a', b'y', b'-' | b'_', ..])
}

pub(crate) fn drop_reserved(headers: &mut HeaderMap) {
    remove_where(headers, is_reserved);
}

pub(crate) fn remove_where(headers: &mut HeaderMap, is_unwanted: impl Fn(&str) -> bool) {
    let names: Vec<_> = headers.keys().filter(|it| is_unwanted(it.as_str())).cloned().collect();
    names.iter().for_each(|name| _ = headers.remove(name));
}

/// Whether the reply stands for a file that a server is to send in its place.
#[inline]
pub(crate) fn names_a_file(headers: &HeaderMap) -> bool {
    headers.keys().any(|name| matches!(name.as_str(), ACCEL_REDIRECT | SENDFILE))
}

/// 32 hexadecimal digits.
pub(crate) fn new_request_id() -> HeaderValue {
    let bits = fastrand::u128(..);
    let digits: [u8; 32] = std::array::from_fn(|place| match (bits >> (4 * place)) as u8 & 15 {
        digit @ ..10 => b'0' + digit,
        digit => b'a' + digit - 10,
    });
    HeaderValue::from_bytes(&digits).unwrap_or(HeaderValue::from_static("0"))
}

/// Dates here are seconds since 1970.
pub(crate) fn http_date(seconds: u64) -> HeaderValue {
    let text = httpdate::fmt_http_date(UNIX_EPOCH + Duration::from_secs(seconds.min(LATEST_DATE)));
    HeaderValue::try_from(text).unwrap_or(HeaderValue::from_static(""))
}

pub(crate) fn present_date() -> u64 {
    UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

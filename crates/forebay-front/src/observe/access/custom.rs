//! Lines in the user's own format.

use std::io::Write;
use std::time::SystemTime;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, CONTENT_LENGTH};
use http::{HeaderMap, HeaderValue};
use serde::Deserialize;

use super::entry::{Asked, Ending, MAX_HEADER, MAX_METHOD, MAX_URL_PART};
use super::pieces::Pieces;

/// Stands for each piece that is not known yet. No text has one, once it is escaped.
const GAP: u8 = b'\n';

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Piece {
    Text(String),
    Client,
    User,
    Method,
    Url,
    Path,
    Query,
    Protocol,
    RequestId,
    Header(String),
    // These are known only with the reply.
    Reply(String),
    Time,
    Date,
    Route,
    Status,
    Bytes,
    Duration,
    DurationS,
    DurationMs,
    DurationUs,
    QueueMs,
    AppMs,
    Pid,
}

pub(super) fn begin(pieces: &[Piece], asked: &Asked<'_>, line: &mut Pieces) {
    for piece in pieces {
        match piece {
            Piece::Text(text) => line.own(text.as_bytes()),
            Piece::Client => line.or_dash(asked.client, MAX_HEADER),
            Piece::User => line.or_dash(user(asked.headers).as_deref(), MAX_HEADER),
            Piece::Method => line.theirs(asked.method, MAX_METHOD),
            Piece::Url => line.url(asked),
            Piece::Path => line.theirs(asked.path, MAX_URL_PART),
            Piece::Query => line.theirs(asked.query.unwrap_or_default(), MAX_URL_PART),
            Piece::Protocol => line.theirs(asked.protocol, MAX_METHOD),
            Piece::RequestId => line.own(asked.id),
            Piece::Header(name) if name == "x-request-id" => line.own(asked.id),
            Piece::Header(name) => line.or_dash(asked.header(name), MAX_HEADER),
            _ => line.own(&[GAP]),
        };
    }
}

/// The reply's headers that the format names. `length` is for one that hyper will add.
pub(super) fn keep_headers(
    pieces: &[Piece],
    headers: &HeaderMap,
    length: Option<u64>,
) -> Vec<Option<HeaderValue>> {
    let find = |name: &str| {
        // A copy, since the value holds on to the whole head.
        let own = headers.get(name).and_then(|it| HeaderValue::from_bytes(it.as_bytes()).ok());
        own.or(length.filter(|_| name == CONTENT_LENGTH).map(HeaderValue::from))
    };
    let values = pieces.iter().filter_map(|piece| match piece {
        Piece::Reply(name) => Some(find(name)),
        _ => None,
    });
    values.collect()
}

pub(super) fn finish(
    pieces: &[Piece],
    begun: &[u8],
    headers: &[Option<HeaderValue>],
    ending: &Ending<'_>,
    line: &mut Pieces,
) {
    let (mut known, mut headers) = (begun.split(|byte| *byte == GAP), headers.iter());
    let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
    line.own(known.next().unwrap_or_default());
    for piece in pieces {
        match piece {
            Piece::Reply(_) => {
                let value = headers.next().and_then(Option::as_ref);
                line.or_dash(value.map(HeaderValue::as_bytes), MAX_HEADER);
            }
            Piece::Time => _ = write!(line.text, "{}", humantime::format_rfc3339_millis(now)),
            Piece::Date => write_date(now, line),
            Piece::Route => _ = line.theirs(ending.route.as_bytes(), MAX_HEADER),
            Piece::Status => _ = line.number(ending.status.into()),
            Piece::Bytes => _ = line.number(ending.bytes),
            Piece::Duration => _ = write!(line.text, "{:.6}", ending.total.as_secs_f64()),
            Piece::DurationS => _ = line.number(ending.total.as_secs()),
            Piece::DurationMs => _ = line.number(ending.total.as_millis() as u64),
            Piece::DurationUs => _ = line.number(ending.total.as_micros() as u64),
            Piece::QueueMs => _ = line.milliseconds(ending.queue),
            Piece::AppMs => _ = line.milliseconds(ending.app),
            Piece::Pid => match ending.pid {
                Some(pid) => _ = line.number(pid.into()),
                None => _ = line.own(b"-"),
            },
            _ => continue,
        }
        line.own(known.next().unwrap_or_default());
    }
}

/// As in the Common Log Format.
fn write_date(time: SystemTime, line: &mut Pieces) {
    let date = httpdate::fmt_http_date(time);
    if let [_, day, month, year, clock, _] = date.split(' ').collect::<Vec<_>>()[..] {
        let _ = write!(line.text, "{day}/{month}/{year}:{clock} +0000");
    }
}

/// Who the request claims to be, by Basic authentication.
fn user(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, credentials) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    let mut text = STANDARD.decode(credentials.trim()).ok()?;
    text.truncate(memchr::memchr(b':', &text)?);
    scheme.eq_ignore_ascii_case("basic").then_some(text)
}

//! The replies that the front makes itself.

use bytes::Bytes;
use forebay_http1::target;
use http::header::{CONTENT_TYPE, LOCATION, RETRY_AFTER, SEC_WEBSOCKET_VERSION};
use http::{HeaderValue, Method, StatusCode};

use super::body::Body;
use super::refusal::{Cause, Refusal};

pub(crate) type Response = http::Response<Body>;

pub(crate) const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

pub(crate) fn empty(status: StatusCode) -> Response {
    let mut response = Response::default();
    *response.status_mut() = status;
    response
}

pub(crate) fn whole(
    status: StatusCode,
    media_type: &'static str,
    body: impl Into<Bytes>,
) -> Response {
    let mut response = empty(status);
    *response.body_mut() = Body::Whole(body.into());
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
    response
}

pub(crate) fn redirect(method: &Method, url: String, query: Option<&str>) -> Response {
    let Ok(location) = HeaderValue::try_from(target::escape(&with_query(url, query))) else {
        return refuse(Refusal::Malformed("the URL cannot be redirected"));
    };
    let mut response = empty(match *method {
        Method::GET | Method::HEAD => StatusCode::MOVED_PERMANENTLY,
        // After a 301, a client would send a GET without the body.
        _ => StatusCode::PERMANENT_REDIRECT,
    });
    response.headers_mut().insert(LOCATION, location);
    response
}

pub(crate) fn with_query(mut url: String, query: Option<&str>) -> String {
    url.extend(query.into_iter().flat_map(|query| ["?", query]));
    url
}

/// The reply carries its refusal, for the record and the connection to act on.
#[cold]
pub(crate) fn refuse(refusal: Refusal) -> Response {
    let status = refusal.status();
    let text = match refusal {
        Refusal::Malformed(cause) | Refusal::Unsupported(cause) => format!("{status}: {cause}\n"),
        _ => format!("{status}\n"),
    };
    let mut response = whole(status, PLAIN_TEXT, text);
    response.extensions_mut().insert(refusal);
    let mut add =
        |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
    if status == StatusCode::SERVICE_UNAVAILABLE {
        add(RETRY_AFTER, "1");
    }
    if refusal == Refusal::WebSocketVersion {
        add(SEC_WEBSOCKET_VERSION, "13");
    }
    response
}

/// `cause` takes the place of the refusal's own words in the log.
pub(crate) fn refuse_because(refusal: Refusal, cause: String) -> Response {
    let mut response = refuse(refusal);
    response.extensions_mut().insert(Cause(cause));
    response
}

/// Marks a 5xx that is the app's own.
#[derive(Clone, Copy)]
pub(crate) struct AppError;

#[inline]
pub(crate) fn refusal_of(response: &Response) -> Option<Refusal> {
    response.status().as_u16().checked_sub(400).and_then(|_| response.extensions().get().copied())
}

//! The redirects that the front makes.

use http::header::{HOST, LOCATION};
use http::request::Parts;
use http::uri::Authority;
use http::{HeaderValue, Method, Response, StatusCode};

use crate::refusal::Refusal;
use crate::reply::ReplyBody;
use crate::request::target;

pub(super) fn to_https(parts: &Parts, port: Option<u16>) -> Result<Response<ReplyBody>, Refusal> {
    let authority = parts.headers.get(HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
    let authority = authority.filter(|it| !it.host().is_empty());
    let authority = authority.ok_or(Refusal::Malformed("a redirect to HTTPS needs a Host"))?;
    // A client that named no port came by the usual one, whatever that is mapped to here.
    let port = port.filter(|port| *port != 443 && authority.port_u16().is_some_and(|it| it != 80));
    let port = port.map(|port| format!(":{port}")).unwrap_or_default();
    let start = format!("https://{}{port}{}", authority.host(), target::path(parts));
    to(parts, with_query(start, target::query(parts)))
}

pub(super) fn to(parts: &Parts, location: String) -> Result<Response<ReplyBody>, Refusal> {
    let location = HeaderValue::try_from(target::escape(&location));
    let mut response = ReplyBody::empty(match parts.method {
        Method::GET | Method::HEAD => StatusCode::MOVED_PERMANENTLY,
        // After a 301, a client would send a GET without the body.
        _ => StatusCode::PERMANENT_REDIRECT,
    });
    let location = location.map_err(|_| Refusal::Malformed("the URL cannot be redirected"))?;
    response.headers_mut().insert(LOCATION, location);
    Ok(response)
}

pub(super) fn with_query(mut url: String, query: Option<&str>) -> String {
    url.extend(query.into_iter().flat_map(|query| ["?", query]));
    url
}

//! The rules of RFC 9112 and 9113 that hyper and h2 leave to their user.

use http::header::{HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderValue, Method, Version};

use crate::message::refusal::Refusal::{self, Malformed, Unsupported};
use crate::message::response::{Response, refuse};
use crate::transport::request::Request;
use crate::transport::stage::{Service, Stage};

pub(super) struct Checks;

impl Stage for Checks {
    #[inline]
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        match request.fault.map_or_else(|| check(&mut request.parts), Err) {
            Ok(()) => next.call(request).await,
            Err(refusal) => refuse(refusal),
        }
    }
}

/// Also makes the host of an absolute URL, or `:authority`, the request's Host.
fn check(parts: &mut Parts) -> Result<(), Refusal> {
    check_target(parts)?;
    check_host(parts)?;
    check_framing(parts)
}

fn check_target(parts: &Parts) -> Result<(), Refusal> {
    if parts.method == Method::CONNECT {
        return Err(Unsupported("this server is not a proxy"));
    }
    let is_valid = match (parts.uri.scheme_str(), parts.uri.path()) {
        (Some(scheme), _) if !matches!(scheme, "http" | "https") => false,
        (_, "*") => parts.method == Method::OPTIONS,
        (_, path) => path.starts_with('/'),
    };
    is_valid.then_some(()).ok_or(Malformed("the target is neither a path nor an HTTP URL"))
}

fn check_host(parts: &mut Parts) -> Result<(), Refusal> {
    const INVALID: Refusal = Malformed("the host is not valid");
    let mut hosts = parts.headers.get_all(HOST).iter();
    match (hosts.next(), hosts.next()) {
        (Some(_), Some(_)) => return Err(Malformed("there is more than one Host header")),
        (Some(host), None) if !is_host(host.as_bytes()) => return Err(INVALID),
        (None, _) if parts.version == Version::HTTP_2 && parts.uri.authority().is_some() => {}
        (None, _) if parts.version != Version::HTTP_10 => {
            return Err(Malformed("the Host header is missing"));
        }
        _ => {}
    }
    if let Some(authority) = parts.uri.authority() {
        let host = HeaderValue::from_str(authority.as_str()).ok();
        let host = host.filter(|host| is_host(host.as_bytes())).ok_or(INVALID)?;
        parts.headers.try_insert(HOST, host).map_err(|_| INVALID)?;
    }
    Ok(())
}

/// The characters of a host and port in RFC 3986 §3.2.
fn is_host(text: &[u8]) -> bool {
    text.iter().all(|byte| {
        byte.is_ascii_alphanumeric()
            || matches!(byte, b'.' | b':' | b'-')
            || b"_~[]%!$&'()*+,;=".contains(byte)
    })
}

/// hyper has made sure that the last coding is `chunked`.
fn check_framing(parts: &Parts) -> Result<(), Refusal> {
    let fields = parts.headers.get_all(TRANSFER_ENCODING);
    let mut codings = fields.iter().flat_map(|field| field.as_bytes().split(|byte| *byte == b','));
    let refusal = Malformed("the only Transfer-Encoding allowed is one 'chunked'");
    codings.nth(1).map_or(Ok(()), |_| Err(refusal))
}

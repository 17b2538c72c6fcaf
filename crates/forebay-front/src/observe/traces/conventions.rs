//! What a server span says, by OpenTelemetry's semantic conventions for HTTP.

use forebay_http1::target;
use http::header::{HOST, USER_AGENT};
use http::{StatusCode, Version};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::{Span, Status, status};
use serde::Deserialize;

use crate::message::headers::REQUEST_ID;
use crate::message::refusal::Refusal;
use crate::transport::request::{Handler, Request};

/// In bytes, as in the access log.
const MAX_URL_PART: usize = 2048;
const MAX_HEADER: usize = 512;
const MAX_METHOD: usize = 32;
const USUAL_ATTRIBUTES: usize = 16;

/// Those that may name a span.
#[derive(Deserialize)]
pub(super) struct Methods(Vec<String>);

pub(super) struct Outcome {
    /// `None` if no reply was begun.
    pub(super) status: Option<StatusCode>,
    pub(super) refusal: Option<Refusal>,
    /// The refusal came after the head.
    pub(super) is_cut_off: bool,
}

pub(super) fn text(key: &str, value: impl Into<String>) -> KeyValue {
    attribute(key, Value::StringValue(value.into()))
}

fn number(key: &str, value: impl Into<i64>) -> KeyValue {
    attribute(key, Value::IntValue(value.into()))
}

fn attribute(key: &str, value: Value) -> KeyValue {
    KeyValue { key: key.into(), value: Some(AnyValue { value: Some(value) }), ..<_>::default() }
}

/// A collector refuses a whole batch for one string that is not UTF-8.
fn cut(bytes: &[u8], most: usize) -> String {
    let bytes = bytes.get(..most).unwrap_or(bytes);
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes).into(), String::from)
}

pub(super) fn describe_request(span: &mut Span, request: &Request, methods: &Methods) {
    let Request { parts, peer, .. } = request;
    let (method, all) = (parts.method.as_str(), &mut span.attributes);
    let is_known = methods.0.iter().any(|known| known == method);
    span.kind = SpanKind::Server.into();
    span.name = if is_known { method } else { "HTTP" }.into();
    all.reserve(USUAL_ATTRIBUTES);
    all.push(text("http.request.method", if is_known { method } else { "_OTHER" }));
    if !is_known {
        all.push(text("http.request.method_original", cut(method.as_bytes(), MAX_METHOD)));
    }
    all.push(text("url.scheme", if peer.is_secure { "https" } else { "http" }));
    all.push(text("url.path", cut(target::path(parts).as_bytes(), MAX_URL_PART)));
    all.extend(target::query(parts).map(|query| text("url.query", redact(query))));
    let named = peer.variable("SERVER_PROTOCOL").and_then(|it| it.strip_prefix(b"HTTP/"));
    let version = match (named, parts.version) {
        (Some(b"1.0"), _) | (None, Version::HTTP_10) => "1.0",
        (Some([b'2', ..]), _) | (None, Version::HTTP_2) => "2",
        (Some([b'3', ..]), _) => "3",
        _ => "1.1",
    };
    all.push(text("network.protocol.version", version));
    if let Some(host) = parts.headers.get(HOST).filter(|host| !host.is_empty()) {
        let host = cut(host.as_bytes(), MAX_HEADER);
        let with_port = host.rsplit_once(':').and_then(|(name, it)| Some((name, it.parse().ok()?)));
        let (name, port): (_, u16) =
            with_port.unwrap_or((&host, if peer.is_secure { 443 } else { 80 }));
        all.push(text("server.address", name.trim_matches(['[', ']'])));
        all.push(number("server.port", port));
    }
    if peer.ip.is_some() && !peer.hides_its_client {
        all.push(text("client.address", &peer.host));
    }
    let nearest = request.client.peer();
    if let Some(port) = nearest.port.filter(|_| !nearest.is_named) {
        all.push(text("network.peer.address", &nearest.host));
        all.push(number("network.peer.port", port));
    }
    for (key, name) in [("user_agent.original", USER_AGENT), ("forebay.request_id", REQUEST_ID)] {
        all.extend(parts.headers.get(name).map(|it| text(key, cut(it.as_bytes(), MAX_HEADER))));
    }
}

/// No list could name every key that holds a secret, so no value is kept. A lone word may be one.
fn redact(query: &str) -> String {
    let mut kept = String::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let key = pair.find('=').and_then(|end| pair.get(..=end)).unwrap_or_default();
        if kept.len() + key.len() > MAX_URL_PART {
            break;
        }
        kept.extend([if kept.is_empty() { "" } else { "&" }, key, "REDACTED"]);
    }
    kept
}

pub(super) fn describe_handler(
    span: &mut Span,
    handler: &Handler,
    route: Option<&str>,
    pid: Option<u32>,
) {
    if let Some(route) = route {
        span.name = [&span.name, " ", route].concat();
        span.attributes.push(text("http.route", route));
    }
    let handler = match handler {
        Handler::Site => "static",
        Handler::Cache => "cache",
        _ if pid.is_some() => "app",
        _ => "front",
    };
    span.attributes.push(text("forebay.handler", handler));
    span.attributes.extend(pid.map(|pid| number("forebay.worker.pid", pid)));
}

pub(super) fn describe_outcome(span: &mut Span, outcome: &Outcome) {
    let (Outcome { status, refusal, is_cut_off }, all) = (outcome, &mut span.attributes);
    all.extend(status.map(|status| number("http.response.status_code", status.as_u16())));
    // Neither is a failure: the client is the cause, or it connects again.
    let refusal = match refusal {
        Some(Refusal::Departed) => {
            all.push(attribute("forebay.client_left", Value::BoolValue(true)));
            None
        }
        Some(Refusal::Replaced) if *is_cut_off => None,
        other => *other,
    };
    all.extend(refusal.map(|refusal| text("forebay.refusal", refusal.to_string())));
    let error = match (status, refusal) {
        (_, Some(refusal)) if *is_cut_off && refusal != Refusal::TooSlow => "cut_off",
        (Some(status), _) if status.as_u16() >= 500 => {
            refusal.and_then(Refusal::shed_reason).unwrap_or(status.as_str())
        }
        _ => return,
    };
    all.push(text("error.type", error));
    let message = refusal.map(|refusal| refusal.to_string()).unwrap_or_default();
    span.status = Some(Status { code: status::StatusCode::Error.into(), message });
}

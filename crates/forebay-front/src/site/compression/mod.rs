//! `--compress`: decides which replies to compress, and has helper threads do it.

mod encoder;
mod stream;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use encoder::{Encoder, on_a_helper};
use http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE,
    ETAG, IF_NONE_MATCH, VARY,
};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version};
use stream::Compressed;
use tokio::sync::Semaphore;

use crate::budget::{self, Pressure};
use crate::message::body::Body;
use crate::message::coding::{Accepted, Coding};
use crate::message::headers::{has_token, is_event_stream, list};
use crate::message::response::Response;
use crate::settings::Settings;
use crate::transport::request::Request;
use crate::transport::stage::{Service, Stage};

const MAX_THREADS: usize = 4;
/// A smaller body gains less than its headers grow.
const MIN_SIZE: u64 = 256;
/// With more waiting for a thread, replies leave as they are.
const MAX_WAITING: usize = 1024;

/// What a request says about the compression of its reply.
struct Preferences {
    coding: Option<Coding>,
    /// Without chunks, a client of HTTP/1.0 could not tell a stream that was cut off.
    takes_streams: bool,
    /// Its `If-None-Match`, less each `W/`, of those that had one.
    weak_tags: Vec<Box<[u8]>>,
}

impl Preferences {
    fn of(parts: &Parts) -> Self {
        let weak = list(&parts.headers, IF_NONE_MATCH).filter_map(|tag| tag.strip_prefix(b"W/"));
        Self {
            coding: Accepted::of(&parts.headers).best().filter(|_| parts.method != Method::HEAD),
            takes_streams: parts.version != Version::HTTP_10,
            weak_tags: weak.take(8).map(Box::from).collect(),
        }
    }
}

pub(super) struct Compression {
    threads: Arc<Semaphore>,
    waiting: Semaphore,
}

impl Stage for Compression {
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        let preferences = Preferences::of(&request.parts);
        let mut response = next.call(request).await;
        self.apply(&preferences, &mut response).await;
        response
    }
}

impl Compression {
    pub(super) fn new(settings: &Settings) -> io::Result<Option<Self>> {
        Ok(settings.get::<bool>("compress")?.then(|| Self {
            threads: Semaphore::new(MAX_THREADS).into(),
            waiting: Semaphore::new(MAX_WAITING),
        }))
    }

    async fn apply(&self, preferences: &Preferences, response: &mut Response) {
        let (status, size) = (response.status(), response.body().length());
        let headers = response.headers_mut();
        if status == StatusCode::NOT_MODIFIED {
            // The client's copy was compressed here if it knows a strong tag as a weak one.
            let tag = headers.get(ETAG).map(HeaderValue::as_bytes);
            if preferences.weak_tags.iter().any(|weak| Some(&**weak) == tag) {
                weaken_tag(headers);
            }
            return add_vary(headers);
        }
        if status.is_informational() || !may_compress(headers) {
            return;
        }
        add_vary(headers);
        let is_worth_it =
            size.is_none_or(|size| size >= MIN_SIZE) && budget::pressure() == Pressure::None;
        let Some(coding) = preferences.coding.filter(|_| is_worth_it) else { return };
        if headers.contains_key(CONTENT_RANGE) || status == StatusCode::PARTIAL_CONTENT {
            return;
        }
        let is_compressed = match response.body_mut() {
            Body::Whole(bytes) => self.compress_whole(bytes, coding).await.is_some(),
            // Encoders last as long as their streams, and must not be what makes memory tight.
            body if preferences.takes_streams && budget::held() < budget::limit() / 4 => {
                body.wrap(|plain| Compressed::new(plain, coding, self.threads.clone()));
                true
            }
            _ => false,
        };
        let headers = response.headers_mut();
        if is_compressed {
            headers.remove(CONTENT_LENGTH);
            headers.remove(ACCEPT_RANGES);
            headers.insert(CONTENT_ENCODING, coding.header());
            weaken_tag(headers);
        }
    }

    async fn compress_whole(&self, bytes: &mut Bytes, coding: Coding) -> Option<()> {
        let (_place, plain) = (self.waiting.try_acquire().ok()?, bytes.clone());
        let work = move || Encoder::new(coding, Some(plain.len() as u64))?.finish(&[plain]);
        let compressed = on_a_helper(self.threads.clone(), work).await.ok()?;
        (compressed.len() < bytes.len()).then(|| *bytes = compressed.into())
    }
}

fn may_compress(headers: &HeaderMap) -> bool {
    let digests = ["content-digest", "content-md5", "digest", "repr-digest"];
    headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok()).is_some_and(is_compressible)
        && !is_event_stream(headers)
        && !headers.contains_key(CONTENT_ENCODING)
        && !has_token(headers, CACHE_CONTROL, b"no-transform")
        && !digests.iter().any(|name| headers.contains_key(*name))
}

fn is_compressible(content_type: &str) -> bool {
    let kind = content_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    kind.starts_with("text/")
        || ["+json", "+xml", "+yaml"].iter().any(|suffix| kind.ends_with(suffix))
        || matches!(kind.as_str(), "font/otf" | "font/ttf" | "image/bmp" | "image/x-icon")
        || kind.strip_prefix("application/").is_some_and(|name| {
            let name = name.strip_prefix("x-").unwrap_or(name);
            matches!(
                name,
                "javascript" | "json" | "jsonl" | "ndjson" | "toml" | "wasm" | "xml" | "yaml"
            )
        })
}

fn add_vary(headers: &mut HeaderMap) {
    if !has_token(headers, VARY, b"accept-encoding") && !has_token(headers, VARY, b"*") {
        let all: Vec<_> = list(headers, VARY).chain([&b"Accept-Encoding"[..]]).collect();
        if let Ok(value) = HeaderValue::try_from(all.join(&b", "[..])) {
            let _ = headers.try_insert(VARY, value);
        }
    }
}

/// The bytes are no longer those that the tag stood for.
fn weaken_tag(headers: &mut HeaderMap) {
    if let Some(tag) = headers.get_mut(ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"))
        && let Ok(weak) = HeaderValue::try_from([b"W/", tag.as_bytes()].concat())
    {
        *tag = weak;
    }
}

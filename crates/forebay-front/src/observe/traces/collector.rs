//! Posts a batch to a collector, by OTLP over HTTP.

use std::collections::BTreeMap;
use std::error::Error;
use std::io::Write;
use std::iter::successors;
use std::time::Duration;

use bytes::Bytes;
use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderName, HeaderValue, Request};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceResponse;
use opentelemetry_proto::tonic::common::v1::InstrumentationScope;
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans};
use prost::Message;
use rustls::RootCertStore;
use serde::Deserialize;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::conventions::text;
use crate::transport::certificate::{Fault, parse_roots};
use crate::transport::outgoing::{self, trusting};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const SDK: [(&str, &str); 3] = [
    ("telemetry.sdk.name", "forebay"),
    ("telemetry.sdk.language", "rust"),
    ("telemetry.sdk.version", VERSION),
];
const MAX_REPLY: usize = 64 * 1024;
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);

/// Not `Debug`, as its headers and its URL may hold secrets.
#[derive(Deserialize, PartialEq, Eq)]
pub(super) struct Address {
    url: String,
    /// The URL without its path, for the log.
    pub(super) shown: String,
    headers: BTreeMap<String, String>,
    /// In PEM, in place of the system's.
    roots: Option<String>,
    is_compressed: bool,
    pub(super) timeout_ms: u64,
    resource: BTreeMap<String, String>,
}

pub(super) struct Collector {
    pub(super) address: Address,
    client: OnceCell<outgoing::Client>,
}

pub(super) struct Failure {
    pub(super) cause: String,
    /// The least time to wait, if another try may help.
    pub(super) retry_after: Option<Duration>,
}

impl Collector {
    pub(super) fn new(address: Address) -> Self {
        Self { address, client: OnceCell::new() }
    }

    /// Returns how many of the spans it has rejected.
    pub(super) async fn post(&self, spans: &[u8]) -> Result<usize, Failure> {
        let lasting = |fault: Fault| Failure { cause: fault.to_string(), retry_after: None };
        let client = self.client.get_or_try_init(|| self.connect()).await.map_err(lasting)?;
        let reply = client.request(self.request(spans).await.map_err(lasting)?).await;
        let reply = reply.map_err(|error| {
            let causes = successors(Some(&error as &dyn Error), |cause| (*cause).source());
            let cause = causes.last().map(ToString::to_string).unwrap_or_default();
            Failure { cause, retry_after: Some(Duration::ZERO) }
        })?;
        let (head, body) = reply.into_parts();
        // That of an error is not logged, since it may quote a header.
        let body = Limited::new(body, MAX_REPLY).collect().await;
        if head.status.is_success() {
            let answer =
                body.ok().and_then(|it| ExportTraceServiceResponse::decode(it.to_bytes()).ok());
            let rejected = answer.and_then(|it| it.partial_success).map(|it| it.rejected_spans);
            return Ok(rejected.and_then(|it| it.try_into().ok()).unwrap_or(0));
        }
        let seconds = head.headers.get(RETRY_AFTER).and_then(|it| it.to_str().ok()?.parse().ok());
        let may_pass = matches!(head.status.as_u16(), 429 | 502..=504);
        Err(Failure {
            cause: format!("it answered {}", head.status),
            retry_after: may_pass.then(|| Duration::from_secs(seconds.unwrap_or(0))),
        })
    }

    async fn connect(&self) -> Result<outgoing::Client, Fault> {
        let roots = match self.address.url.starts_with("https:") {
            true => self.address.roots.as_deref().map(parse_roots).transpose()?,
            false => Some(RootCertStore::empty()),
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = spawn_blocking(|| trusting(roots)).await??;
        Ok(Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(tls.https_or_http().enable_http1().wrap_connector(tcp)))
    }

    async fn request(&self, spans: &[u8]) -> Result<Request<Full<Bytes>>, Fault> {
        let mut body = self.enclose(spans)?;
        let mut request = Request::post(&self.address.url)
            .header(USER_AGENT, format!("forebay/{VERSION}"))
            .header(CONTENT_TYPE, "application/x-protobuf");
        if self.address.is_compressed {
            request = request.header(CONTENT_ENCODING, "gzip");
            let compress = move || {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
                encoder.write_all(&body).and_then(|()| encoder.finish())
            };
            body = spawn_blocking(compress).await??;
        }
        let mut request = request.body(body.into())?;
        for (name, value) in &self.address.headers {
            let (name, value) = (HeaderName::try_from(name)?, HeaderValue::try_from(value)?);
            request.headers_mut().try_insert(name, value)?;
        }
        Ok(request)
    }

    /// An `ExportTraceServiceRequest`. In protobuf, fields may be added to a message that has been
    /// encoded, so the spans need not be encoded again.
    fn enclose(&self, spans: &[u8]) -> Result<Vec<u8>, Fault> {
        let mut all = BTreeMap::from(SDK);
        all.extend(self.address.resource.iter().map(|(key, it)| (key.as_str(), it.as_str())));
        let attributes = all.into_iter().map(|(key, it)| text(key, it)).collect();
        let resource = Some(Resource { attributes, ..<_>::default() });
        let (name, version) = ("forebay".into(), VERSION.into());
        let scope = Some(InstrumentationScope { name, version, ..<_>::default() });
        let resource = ResourceSpans { resource, ..<_>::default() }.encode_to_vec();
        let scope = ScopeSpans { scope, ..<_>::default() }.encode_to_vec();

        let begin_field = |number: u8, length| {
            let mut start = vec![number << 3 | 2];
            prost::encode_length_delimiter(length, &mut start).map(|()| start)
        };
        let inner_length = scope.len() + spans.len();
        let scope_spans = begin_field(2, inner_length)?;
        let resource_spans = begin_field(1, resource.len() + scope_spans.len() + inner_length)?;
        Ok([&resource_spans, &resource, &scope_spans, &scope, spans].concat())
    }
}

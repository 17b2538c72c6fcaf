//! Relays the reply of a named `--upstream`, for `Forebay-Proxy`.

use std::collections::HashMap;
use std::error::Error;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use http::header::{
    ACCEPT, CONNECTION, CONTENT_LENGTH, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TRAILER,
    TRANSFER_ENCODING,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri, Version};
use http_body_util::Full;
use hyper::body::{Body as _, Incoming};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use super::handoff::{Fetch, unknown_upstream};
use super::origin::{Failure, Origin};
use super::registry::Registry;
use super::relay::{Relay, causes, root_cause};
use crate::clock;
use crate::log::Log;
use crate::message::body::Body;
use crate::message::headers::{
    ABOUT_THE_CONNECTION, REQUEST_ID, drop_reserved, list, new_request_id,
};
use crate::message::refusal::Refusal;
use crate::settings::Settings;
use crate::transport::outgoing;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE_CONNECTIONS: usize = 256;
/// For a reply's head, and for what is read ahead of the client.
const BUFFER_SIZE: usize = 128 * 1024;
/// A proxy's credentials are for one hop, and trailers are dropped.
const UNRELAYED: [HeaderName; 3] = [PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TRAILER];

pub(super) struct Upstreams {
    /// By name, each without a final slash.
    urls: HashMap<String, String>,
    client: outgoing::Client<HttpConnector>,
    /// `--timeout`.
    timeout: Duration,
    registry: Rc<Registry>,
    log: Log,
}

impl Upstreams {
    pub(super) fn new(settings: &Settings, registry: &Rc<Registry>, log: &Log) -> io::Result<Self> {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
            .http1_max_buf_size(BUFFER_SIZE)
            .build(connector);
        let (urls, timeout) = (settings.get("upstream")?, settings.seconds("timeout")?);
        Ok(Self { urls, client, timeout, registry: registry.clone(), log: log.clone() })
    }

    pub(super) async fn relay(
        &self,
        origin: &Origin<'_>,
        Fetch { method, upstream: name, path }: Fetch,
    ) -> Result<Response<Body>, Failure> {
        let base = self.urls.get(&name).ok_or_else(|| unknown_upstream(&name))?;
        let explain = |refusal, cause: &str| {
            Failure(refusal, Some(format!("the upstream {name} ({base}) {cause}")))
        };
        let failed = |cause: &str| explain(Refusal::UpstreamFailed, cause);
        let url = Uri::try_from(format!("{base}{path}")).map_err(|_| failed("has no such URL"))?;
        let patience = origin.request.limits.timeout.or(Some(self.timeout));
        let patience = patience.filter(|time| !time.is_zero());
        let reply = tokio::select! {
            reply = self.send(method, url, headers_for(origin)) => reply,
            () = clock::sleep(patience) => {
                return Err(explain(Refusal::TimedOut, "did not begin its reply within --timeout"));
            }
        };
        let reply = reply.map_err(|error| failed(&format!("failed: {}", root_cause(&error))))?;
        if reply.status().is_informational() {
            return Err(failed("switched protocols"));
        }
        let mut codings = reply.headers().get_all(TRANSFER_ENCODING).iter();
        if codings.any(|coding| !coding.as_bytes().eq_ignore_ascii_case(b"chunked")) {
            return Err(failed("used a Transfer-Encoding other than chunked"));
        }
        let (mut parts, body) = reply.into_parts();
        drop_unrelayed(&mut parts.headers);
        parts.version = Version::HTTP_11;
        // hyper frames the body by what it has decoded, whatever else the upstream said.
        parts.headers.remove(CONTENT_LENGTH);
        if origin.is_head() {
            parts.headers.extend(body.size_hint().exact().map(|it| (CONTENT_LENGTH, it.into())));
        }
        if origin.is_head() || body.is_end_stream() {
            return Ok(Response::from_parts(parts, Body::default()));
        }
        let relay = Relay::new(origin.request, body, patience, &self.registry, &self.log);
        Ok(Response::from_parts(parts, Body::Stream(Box::new(relay))))
    }

    /// A pooled connection may be closed just as it is used, and a poll can safely be sent again.
    async fn send(
        &self,
        method: Method,
        url: Uri,
        mut headers: HeaderMap,
    ) -> Result<Response<Incoming>, hyper_util::client::legacy::Error> {
        if method != Method::GET {
            headers.insert(CONTENT_LENGTH, 0.into());
        }
        let send = || {
            let mut request = Request::new(Full::default());
            (*request.uri_mut(), *request.headers_mut()) = (url.clone(), headers.clone());
            *request.method_mut() = method.clone();
            self.client.request(request)
        };
        match send().await {
            Err(error) if !error.is_connect() && was_closed(&error) => send().await,
            result => result,
        }
    }
}

fn headers_for(origin: &Origin<'_>) -> HeaderMap {
    let mut headers = HeaderMap::new();
    for name in [ACCEPT, REQUEST_ID] {
        let given = origin.headers.iter().filter(|(other, _)| **other == *name.as_str());
        for value in given.flat_map(|(_, value)| HeaderValue::from_bytes(value)) {
            headers.append(&name, value);
        }
    }
    headers.entry(REQUEST_ID).or_insert_with(new_request_id);
    headers
}

fn drop_unrelayed(headers: &mut HeaderMap) {
    let named: Vec<_> = list(headers, CONNECTION).flat_map(HeaderName::from_bytes).collect();
    for name in ABOUT_THE_CONNECTION.into_iter().chain(UNRELAYED).chain(named) {
        headers.remove(name);
    }
    drop_reserved(headers);
    // Only the app may have a file sent.
    headers.remove(forebay_link::ACCEL_REDIRECT);
    headers.remove(forebay_link::SENDFILE);
}

fn was_closed(error: &(dyn Error + 'static)) -> bool {
    causes(error).any(|cause| {
        cause.downcast_ref().is_some_and(hyper::Error::is_incomplete_message)
            || cause.is::<io::Error>()
    })
}

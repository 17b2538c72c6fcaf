//! Relays the reply of a named `--upstream`, for `Forebay-Proxy`.

mod body;

use std::collections::HashMap;
use std::error::Error;
use std::time::Duration;

pub(crate) use body::Relay;
use bytes::Bytes;
use http::header::{
    ACCEPT, CONNECTION, CONTENT_LENGTH, PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TRAILER,
    TRANSFER_ENCODING,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri, Version};
use http_body_util::Empty;
use hyper::body::{Body as _, Incoming};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};

use crate::exchange::Kind;
use crate::handoff::{BadHandoff, Fetch};
use crate::headers::{ABOUT_THE_CONNECTION, REQUEST_ID, drop_reserved, list, new_request_id};
use crate::parking::{Failure, Origin};
use crate::refusal::Refusal;
use crate::reply::ReplyBody;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_IDLE_CONNECTIONS: usize = 256;
/// For a reply's head, and for what is read ahead of the client.
const BUFFER_SIZE: usize = 128 * 1024;
/// A proxy's credentials are for one hop, and trailers are dropped.
const UNRELAYED: [HeaderName; 3] = [PROXY_AUTHENTICATE, PROXY_AUTHORIZATION, TRAILER];

pub(crate) struct Upstreams {
    /// By name, each without a final slash.
    urls: HashMap<String, String>,
    client: Client<HttpConnector, Empty<Bytes>>,
}

impl Upstreams {
    pub(crate) fn new(urls: HashMap<String, String>) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .pool_max_idle_per_host(MAX_IDLE_CONNECTIONS)
            .http1_max_buf_size(BUFFER_SIZE)
            .build(connector);
        Self { urls, client }
    }

    pub(crate) async fn relay(
        &self,
        origin: &Origin<'_>,
        Fetch { method, upstream: name, path }: Fetch,
    ) -> Result<Response<ReplyBody>, Failure> {
        let base = self.urls.get(&name).ok_or_else(|| BadHandoff::unknown_upstream(&name))?;
        let explain = |refusal, cause: &str| {
            Failure::Explained(refusal, format!("the upstream {name} ({base}) {cause}"))
        };
        let failed = |cause: &str| explain(Refusal::UpstreamFailed, cause);
        let url = Uri::try_from(format!("{base}{path}")).map_err(|_| failed("has no such URL"))?;
        let patience = origin.visit.routing.timeout().or(Some(origin.front.config.timeout));
        let patience = patience.filter(|time| !time.is_zero());
        let reply = tokio::select! {
            reply = self.send(method, url, headers_for(origin)) => reply,
            () = origin.front.sleep_awake(patience) => {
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
        Ok(to_client(origin, reply, patience))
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
            let mut request = Request::new(Empty::new());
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
        for value in origin.headers.get(name.as_str()).flat_map(HeaderValue::from_bytes) {
            headers.append(&name, value);
        }
    }
    headers.entry(REQUEST_ID).or_insert_with(new_request_id);
    headers
}

fn to_client(
    origin: &Origin<'_>,
    reply: Response<Incoming>,
    patience: Option<Duration>,
) -> Response<ReplyBody> {
    let (mut parts, body) = reply.into_parts();
    drop_unrelayed(&mut parts.headers);
    let length = body.size_hint().exact();
    let is_close_delimited = origin.version == Version::HTTP_10 && length.is_none();
    parts.version = if is_close_delimited { Version::HTTP_10 } else { Version::HTTP_11 };
    // hyper frames the body by what it has decoded, whatever else the upstream said.
    parts.headers.remove(CONTENT_LENGTH);
    if origin.kind == Kind::Head {
        parts.headers.extend(length.map(|length| (CONTENT_LENGTH, length.into())));
    }
    if origin.kind == Kind::Head || body.is_end_stream() {
        return Response::from_parts(parts, ReplyBody::Whole(Bytes::new()));
    }
    let relay = Relay::new(origin, body, &parts.headers, patience, is_close_delimited);
    Response::from_parts(parts, ReplyBody::Relay(Box::new(relay)))
}

fn drop_unrelayed(headers: &mut HeaderMap) {
    let named: Vec<_> = list(headers, CONNECTION).flat_map(HeaderName::from_bytes).collect();
    for name in ABOUT_THE_CONNECTION.into_iter().chain(UNRELAYED).chain(named) {
        headers.remove(name);
    }
    drop_reserved(headers);
}

fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |error| (*error).source())
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

fn was_closed(error: &(dyn Error + 'static)) -> bool {
    causes(error).any(|cause| {
        cause.downcast_ref().is_some_and(hyper::Error::is_incomplete_message)
            || cause.is::<std::io::Error>()
    })
}

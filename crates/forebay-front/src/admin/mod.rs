//! The read-only port for operators, Prometheus and probes. Nothing here needs a worker.

mod health;
mod prometheus;
mod status;
mod summary;

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
pub(crate) use health::{is_probe, readiness};
use http::header::{ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
pub(crate) use status::{About, Status};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, spawn_local};

use crate::front::Front;
use crate::headers::PLAIN_TEXT;
use crate::reply::ReplyBody;

/// Beyond this the oldest is closed, so that idle ones cannot keep a probe out.
const MAX_CONNECTIONS: usize = 64;
const MAX_HEAD: usize = 64 * 1024;
/// Longer than the usual times between scrapes.
const IDLE_TIME: Duration = Duration::from_secs(75);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const POLICY: &str =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:";

pub(crate) fn listen(front: &Rc<Front>, socket: OwnedFd) -> io::Result<()> {
    let (front, listener) = (front.clone(), TcpListener::from_std(socket.into())?);
    spawn_local(async move {
        let mut connections = VecDeque::<JoinHandle<()>>::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(RETRY_PAUSE).await;
                continue;
            };
            connections.retain(|connection| !connection.is_finished());
            if connections.len() == MAX_CONNECTIONS {
                connections.pop_front().iter().for_each(JoinHandle::abort);
            }
            connections.push_back(spawn_local(serve(front.clone(), stream)));
            tokio::task::yield_now().await;
        }
    });
    Ok(())
}

async fn serve(front: Rc<Front>, stream: TcpStream) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| {
        let front = &front;
        async move {
            // A client that pipelines must not keep the app's requests from the thread.
            tokio::task::yield_now().await;
            Ok::<_, Infallible>(answer(front, &request))
        }
    });
    let _ = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIME)
        .half_close(true)
        .max_buf_size(MAX_HEAD)
        .serve_connection(TokioIo::new(stream), service)
        .await;
}

fn answer<B>(front: &Front, request: &Request<B>) -> Response<ReplyBody> {
    if ![Method::GET, Method::HEAD].contains(request.method()) {
        let mut response =
            reply(StatusCode::METHOD_NOT_ALLOWED, PLAIN_TEXT, "this port is read-only\n");
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        return response;
    }
    let made = |media_type, body: Option<Vec<u8>>| match body {
        Some(body) => reply(StatusCode::OK, media_type, body),
        None => ReplyBody::empty(StatusCode::INTERNAL_SERVER_ERROR),
    };
    let fixed = |media_type, text: &'static str| reply(StatusCode::OK, media_type, text);
    match request.uri().path() {
        "/" => fixed("text/html; charset=utf-8", include_str!("page/index.html")),
        "/page.css" => fixed("text/css; charset=utf-8", include_str!("page/page.css")),
        "/page.js" => fixed("text/javascript; charset=utf-8", include_str!("page/page.js")),
        "/status.json" => made("application/json", serde_json::to_vec(&Status::of(front)).ok()),
        "/metrics" => made(prometheus::MEDIA_TYPE, prometheus::render(front)),
        "/livez" => fixed(PLAIN_TEXT, "alive\n"),
        "/readyz" => readiness(front),
        _ => {
            let text = "not found; try /, /status.json, /metrics, /livez or /readyz\n";
            reply(StatusCode::NOT_FOUND, PLAIN_TEXT, text)
        }
    }
}

fn reply(
    status: StatusCode,
    media_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<ReplyBody> {
    let mut response = ReplyBody::whole(status, media_type, body);
    let headers = [
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CONTENT_SECURITY_POLICY, POLICY),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

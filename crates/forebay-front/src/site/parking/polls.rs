//! Asks the app again and again for a parked request's reply.

use std::time::{Duration, Instant};

use forebay_http1::target;
use http::header::{CONTENT_LENGTH, HOST};
use http::{HeaderValue, Method, StatusCode};
use tokio::time::sleep;

use super::handoff::{Convention, Fetch, Handoff};
use super::origin::{Failure, Origin};
use super::permits::Permit;
use super::registry::Registration;
use crate::clock;
use crate::message::headers::{drop_reserved, is_event_stream};
use crate::message::read_ahead::read_ahead;
use crate::message::refusal::Refusal;
use crate::message::response::{Response, refusal_of};
use crate::transport::discard::discard;
use crate::transport::request::{Internal, Request};

const OFFLOAD_EVERY: Duration = Duration::from_secs(1);
const LAST_OFFLOAD_TRY: u64 = 60;
/// A failed poll may have used up a wake, so its retry does not wait for a long interval.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// After so many in a row, the poll itself is taken to be what kills them.
const MAX_WORKERS_LOST: u32 = 5;
/// Whatever the interval, a poll goes out this long before the deadline, or a tenth of the timeout.
const LAST_CALL: Duration = Duration::from_secs(1);

pub(super) enum Polled {
    Reply(Response),
    Proxy(Fetch),
}

pub(super) struct Poller<'a> {
    origin: &'a Origin<'a>,
    registration: &'a Registration<'a>,
    path: String,
    convention: Convention,
    /// Of the latest poll.
    has_failed: bool,
    workers_lost: u32,
}

impl<'a> Poller<'a> {
    pub(super) async fn run(
        origin: &'a Origin<'a>,
        registration: &'a Registration<'a>,
        path: String,
        convention: Convention,
        ask: &impl AsyncFn(&mut Request) -> Response,
    ) -> Result<Polled, Failure> {
        registration.listen_for(&path, origin.arrived);
        let mut poller =
            Self { origin, registration, path, convention, has_failed: false, workers_lost: 0 };
        let timeout = match convention {
            Convention::Park { timeout, .. } => Some(timeout),
            Convention::Offload => None,
        };
        let last_call = timeout.map(|it| clock::now() + it - LAST_CALL.min(it / 10));
        tokio::select! {
            biased;
            () = clock::sleep(timeout) => Err(Refusal::ParkedTooLong.into()),
            polled = poller.poll_until_done(last_call, ask) => polled,
        }
    }

    fn is_offload(&self) -> bool {
        self.convention == Convention::Offload
    }

    /// Polls share a route of their own for each first segment of their paths.
    fn section(&self) -> &str {
        self.path.split(['/', '?']).nth(1).unwrap_or_default()
    }

    async fn poll_until_done(
        &mut self,
        mut last_call: Option<Instant>,
        ask: &impl AsyncFn(&mut Request) -> Response,
    ) -> Result<Polled, Failure> {
        loop {
            let left = last_call.map(|it| it.saturating_duration_since(clock::now()));
            let permit =
                self.wait_for_a_permit(self.pause().min(left.unwrap_or(Duration::MAX))).await;
            last_call.take_if(|it| *it <= clock::now());
            let earlier = self.registration.count_poll();
            let sent_at = clock::now();
            let response = Box::pin(async {
                Ok::<_, Refusal>(ask(&mut self.request(earlier, permit)?).await)
            })
            .await?;
            if let Some(polled) = self.handle_reply(response, sent_at).await? {
                return Ok(polled);
            }
            if self.is_offload() && earlier == LAST_OFFLOAD_TRY {
                return Err(Refusal::OutOfTries.into());
            }
        }
    }

    /// Requests that come together must not all poll together.
    fn pause(&self) -> Duration {
        match (self.convention, self.registration.has_been_polled()) {
            (Convention::Offload, false) => Duration::ZERO,
            (Convention::Offload, true) => OFFLOAD_EVERY,
            (Convention::Park { every, .. }, false) => every.mul_f64(0.1 + 0.9 * fastrand::f64()),
            (Convention::Park { every, .. }, true) => {
                let every = if self.has_failed { every.min(RETRY_PAUSE) } else { every };
                every.mul_f64(0.9 + 0.2 * fastrand::f64())
            }
        }
    }

    async fn wait_for_a_permit(&self, pause: Duration) -> Permit {
        let registry = self.registration.registry;
        let on_time = async {
            sleep(pause).await;
            registry.timed_permits.take(self.section()).await
        };
        tokio::select! {
            biased;
            () = self.registration.woken() => {}
            permit = on_time => return permit,
        }
        registry.woken_permits.take(self.section()).await
    }

    /// `None` means not yet.
    async fn handle_reply(
        &mut self,
        mut response: Response,
        sent_at: Instant,
    ) -> Result<Option<Polled>, Failure> {
        if let Some(refusal) = refusal_of(&response) {
            return self.handle_failure(refusal);
        }
        let is_final = match self.is_offload() {
            true => response.status().is_success(),
            false => response.status() != StatusCode::ACCEPTED,
        };
        let (handoff, client) =
            (Handoff::read(response.headers(), false).transpose(), &self.origin.request.client);
        if is_final && handoff.is_none() {
            drop_reserved(response.headers_mut());
            // A crash before the body has begun to leave can still be retried.
            if !is_event_stream(response.headers())
                && let Err(refusal) = read_ahead(response.body_mut()).await
            {
                return self.handle_failure(refusal);
            }
            // The app was asked with a GET, and so sends a body.
            if self.origin.is_head() {
                let body = std::mem::take(response.body_mut());
                response.headers_mut().extend(body.length().map(|it| (CONTENT_LENGTH, it.into())));
                discard(client, body);
            }
            return Ok(Some(Polled::Reply(response)));
        }
        (self.has_failed, self.workers_lost) = (false, 0);
        self.origin.cookies.handle_poll(response.headers());
        discard(client, response.into_body());
        match (handoff.transpose()?, &mut self.convention) {
            (Some(Handoff::Proxy(fetch)), _) => return Ok(Some(Polled::Proxy(fetch))),
            // Its timeout is ignored, or a request could stay for ever.
            (
                Some(Handoff::Poll(path, Convention::Park { every: wanted, .. })),
                Convention::Park { every, .. },
            ) => {
                if path != self.path {
                    self.registration.listen_for(&path, sent_at);
                }
                (self.path, *every) = (path, wanted);
            }
            _ => {}
        }
        Ok(None)
    }

    fn handle_failure(&mut self, refusal: Refusal) -> Result<Option<Polled>, Failure> {
        self.origin.request.client.work.take();
        self.has_failed = true;
        self.workers_lost += u32::from(refusal == Refusal::WorkerLost);
        match refusal {
            _ if self.workers_lost == MAX_WORKERS_LOST => {
                let cause =
                    format!("{MAX_WORKERS_LOST} workers in a row died while running its poll");
                Err(Failure(refusal, Some(cause)))
            }
            Refusal::AppFailed if self.is_offload() => Ok(None),
            Refusal::AppFailed
            | Refusal::BadReply
            | Refusal::Stopping
            | Refusal::Forbidden
            | Refusal::UrlTooLong => Err(refusal.into()),
            _ => Ok(None),
        }
    }

    fn request(&self, earlier: u64, permit: Permit) -> Result<Request, Refusal> {
        let Origin { request: first, headers, .. } = self.origin;
        let (mut parts, mut headers) = (http::Request::new(()).into_parts().0, headers.clone());
        headers.push(("forebay-poll".into(), (earlier + 1).to_string().into_bytes().into()));
        let mut path = self.path.clone();
        if self.is_offload() {
            (parts.method, path) = (Method::POST, format!("{path}/{earlier}"));
            headers.push(("content-length".into(), [b'0'].into()));
        }
        // For the routes.
        let host = headers.iter().find(|(name, _)| **name == *HOST.as_str());
        parts
            .headers
            .extend(host.and_then(|(_, it)| Some((HOST, HeaderValue::from_bytes(it).ok()?))));
        parts.version = first.parts.version;
        target::replace(&mut parts, &path).ok_or(Refusal::UrlTooLong)?;
        // So together they get a route's share, and never stand in a new request's queue.
        let route = format!("POLL /{}", self.section()).into();
        let internal = Some(Box::new(Internal { route, headers, permit: Some(Box::new(permit)) }));
        let poll = Request::new(&first.client, parts, None);
        let label = format!("{} (poll)", poll.label).into();
        Ok(Request { peer: first.peer.clone(), label, internal, ..poll })
    }
}

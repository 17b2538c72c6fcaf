//! Asks the app again and again for a parked request's reply.

use std::future::poll_fn;
use std::rc::Rc;
use std::time::{Duration, Instant};

use forebay_link::{Body, Protocol};
use http::{Response, StatusCode};
use tokio::time::{sleep, timeout};

use super::discard::discard;
use super::{Failure, Origin, Spot, Turn};
use crate::dispatch::Submission;
use crate::edge::Routing;
use crate::exchange::{Exchange, Kind};
use crate::handoff::{Fetch, Handoff};
use crate::refusal::Refusal;
use crate::reply::{ReplyBody, ReplyHead};
use crate::request::opening;

const OFFLOAD_EVERY: Duration = Duration::from_secs(1);
const LAST_OFFLOAD_TRY: u64 = 60;
/// A final reply's head waits this long for its body, since a crash before that can be retried.
const BODY_PATIENCE: Duration = Duration::from_millis(250);
/// A failed poll may have used up a wake, so its retry does not wait for a long interval.
const RETRY_PAUSE: Duration = Duration::from_millis(500);
/// After so many in a row, the poll itself is taken to be what kills them.
const MAX_WORKERS_LOST: u32 = 5;
/// Whatever the interval, a poll goes out this long before the deadline, or a tenth of the timeout.
const LAST_CALL: Duration = Duration::from_secs(1);
const MAX_LABEL_PATH: usize = 200;

pub(super) enum Polled {
    Reply(Response<ReplyBody>),
    Proxy(Fetch),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Convention {
    Park {
        every: Duration,
        timeout: Duration,
    },
    /// nginx's, which counts tries instead of time.
    Offload,
}

pub(super) struct Poller<'a> {
    origin: &'a Origin<'a>,
    spot: &'a Spot<'a>,
    path: String,
    convention: Convention,
    /// Of the latest poll.
    has_failed: bool,
    workers_lost: u32,
}

impl<'a> Poller<'a> {
    pub(super) fn new(
        origin: &'a Origin<'a>,
        spot: &'a Spot<'a>,
        path: String,
        convention: Convention,
    ) -> Self {
        spot.listen_for(&path, origin.arrived);
        Self { origin, spot, path, convention, has_failed: false, workers_lost: 0 }
    }

    pub(super) async fn run(mut self) -> Result<Polled, Failure> {
        let front = self.origin.front;
        let timeout = match self.convention {
            Convention::Park { timeout, .. } => Some(timeout),
            Convention::Offload => None,
        };
        let last_call = timeout.map(|it| front.now() + it - LAST_CALL.min(it / 10));
        tokio::select! {
            biased;
            () = front.sleep_awake(timeout) => Err(Refusal::ParkedTooLong.into()),
            polled = self.poll_until_done(last_call) => polled,
        }
    }

    fn is_offload(&self) -> bool {
        self.convention == Convention::Offload
    }

    /// Polls share a route of their own for each first segment of their paths.
    fn section(&self) -> &str {
        self.path.split(['/', '?']).nth(1).unwrap_or_default()
    }

    async fn poll_until_done(&mut self, mut last_call: Option<Instant>) -> Result<Polled, Failure> {
        loop {
            let left = last_call.map(|it| it.saturating_duration_since(self.origin.front.now()));
            let turn = self.wait_for_a_turn(self.pause().min(left.unwrap_or(Duration::MAX))).await;
            last_call.take_if(|it| *it <= self.origin.front.now());
            let earlier = self.spot.count_poll();
            if let Some(polled) = self.poll(earlier, turn).await? {
                return Ok(polled);
            }
            if self.is_offload() && earlier == LAST_OFFLOAD_TRY {
                return Err(Refusal::OutOfTries.into());
            }
        }
    }

    /// Requests that come together must not all poll together.
    fn pause(&self) -> Duration {
        match (self.convention, self.spot.has_been_polled()) {
            (Convention::Offload, false) => Duration::ZERO,
            (Convention::Offload, true) => OFFLOAD_EVERY,
            (Convention::Park { every, .. }, false) => every.mul_f64(0.1 + 0.9 * fastrand::f64()),
            (Convention::Park { every, .. }, true) => {
                let every = if self.has_failed { every.min(RETRY_PAUSE) } else { every };
                every.mul_f64(0.9 + 0.2 * fastrand::f64())
            }
        }
    }

    async fn wait_for_a_turn(&self, pause: Duration) -> Turn {
        let lot = &self.origin.front.lot;
        let on_time = async {
            sleep(pause).await;
            lot.timed_turns.take(self.section()).await
        };
        tokio::select! {
            biased;
            () = self.spot.woken() => {}
            turn = on_time => return turn,
        }
        lot.woken_turns.take(self.section()).await
    }

    /// `None` means not yet.
    async fn poll(&mut self, earlier: u64, turn: Turn) -> Result<Option<Polled>, Failure> {
        let Origin { front, client, version, .. } = *self.origin;
        let exchange = self.submit(earlier)?;
        client.exchange.replace(Some(exchange.clone()));
        exchange.turn.set(Some(Box::new(turn)));
        let encoded = match poll_fn(|context| exchange.poll_head(context)).await {
            Ok(encoded) => encoded,
            Err(refusal) => return self.handle_failure(refusal),
        };
        let _turn = exchange.turn.take();
        let head = ReplyHead::decode(&encoded, http::HeaderMap::new())?;
        let is_final = match self.is_offload() {
            true => head.status.is_success(),
            false => head.status != StatusCode::ACCEPTED,
        };
        let handoff = head.handoff(false);
        if is_final && handoff.is_none() {
            if !head.is_event_stream() {
                let _ = timeout(BODY_PATIENCE, poll_fn(|it| exchange.poll_buffered(it))).await;
            }
            if let Some(refusal) = exchange.failure() {
                return self.handle_failure(refusal);
            }
            let response = head.respond(front, client, &exchange, version);
            // The app was asked with a GET, and so sends a body.
            if exchange.kind == Kind::Head {
                discard(front, client, exchange);
            }
            return Ok(Some(Polled::Reply(response)));
        }
        (self.has_failed, self.workers_lost) = (false, 0);
        self.origin.cookies.handle_poll(&head.headers);
        let sent_at = exchange.arrived;
        discard(front, client, exchange);
        match handoff.transpose()? {
            Some(Handoff::Proxy(fetch)) => {
                return Ok(Some(Polled::Proxy(fetch)));
            }
            // Its timeout is ignored, or a request could stay for ever.
            Some(Handoff::Park { path, every: wanted, .. }) => {
                if let Convention::Park { every, .. } = &mut self.convention {
                    if path != self.path {
                        self.spot.listen_for(&path, sent_at);
                    }
                    (self.path, *every) = (path, wanted);
                }
            }
            _ => {}
        }
        Ok(None)
    }

    fn handle_failure(&mut self, refusal: Refusal) -> Result<Option<Polled>, Failure> {
        self.origin.client.exchange.take();
        self.has_failed = true;
        self.workers_lost += u32::from(refusal == Refusal::WorkerLost);
        match refusal {
            _ if self.workers_lost == MAX_WORKERS_LOST => {
                let cause =
                    format!("{MAX_WORKERS_LOST} workers in a row died while running its poll");
                Err(Failure::Explained(refusal, cause))
            }
            Refusal::AppFailed if self.is_offload() => Ok(None),
            Refusal::AppFailed | Refusal::BadReply | Refusal::Stopping => Err(refusal.into()),
            _ => Ok(None),
        }
    }

    fn submit(&self, earlier: u64) -> Result<Rc<Exchange>, Refusal> {
        let Origin { front, visit, kind, headers, .. } = self.origin;
        let (method, target) = match self.is_offload() {
            true => ("POST", format!("{}/{earlier}", self.path)),
            false => ("GET", self.path.clone()),
        };
        let (path, query) = match target.split_once('?') {
            Some((path, query)) => (path, Some(query)),
            None => (target.as_str(), None),
        };
        let mut routing = Routing::new(&front.config);
        let way = routing.find_way(path, query, &visit.peer)?;
        let (peer, target) = (&visit.peer, way.target.as_ref().unwrap_or(&target));
        let mut writer =
            opening::without_headers(front, peer, Protocol::Http11, method.as_bytes(), target);
        headers.iter().for_each(|(name, value)| writer.header(name, value));
        writer.header("forebay-poll", (earlier + 1).to_string().as_bytes());
        if self.is_offload() {
            writer.header("content-length", b"0");
        }
        Ok(front.dispatcher.borrow_mut().submit(Submission {
            kind: if *kind == Kind::Head { Kind::Head } else { Kind::Http },
            label: format!("{method} {} (poll)", path.get(..MAX_LABEL_PATH).unwrap_or(path)),
            // So together they get a route's share, and never stand in a new request's queue.
            route: Some(format!("POLL /{}", self.section())),
            opening: writer.finish(Body::Whole(b"")),
            body_file: None,
            limits: routing.limits(),
        }))
    }
}

//! One request's entry in the metrics and the access log, made when it is dropped.

use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Method, Response, StatusCode};
use http_body::Body;

use super::routes::{OTHER, STATIC};
use crate::client::Peer;
use crate::exchange::Exchange;
use crate::front::Front;
use crate::headers::{REQUEST_ID, is_event_stream};
use crate::log::{AccessLine, Ending};
use crate::refusal::Refusal;
use crate::reply::ReplyBody;

/// nginx's status for a client that left before its reply.
const CLIENT_LEFT: u16 = 499;

pub(crate) struct Record {
    front: Rc<Front>,
    arrived: Instant,
    is_head: bool,
    is_counted: bool,
    status: u16,
    refusal: Option<Refusal>,
    bytes: u64,
    server: Server,
    line: Option<AccessLine>,
}

/// Who had the request.
enum Server {
    Nobody,
    Edge,
    App(Rc<Exchange>),
    /// The app has done its part.
    Past(Box<Passage>),
}

#[derive(Clone)]
struct Passage {
    route: Option<Rc<str>>,
    queue: Duration,
    /// `None` if it never reached a worker.
    app: Option<Duration>,
    pid: Option<u32>,
}

impl Passage {
    #[inline]
    fn of(exchange: &Exchange, now: Instant) -> Self {
        let age = || now.saturating_duration_since(exchange.arrived);
        let queue = exchange.queued_for.get();
        let app =
            queue.map(|it| exchange.ran_for.get().unwrap_or_else(|| age().saturating_sub(it)));
        Self {
            route: exchange.route.get().cloned(),
            queue: queue.unwrap_or_else(age),
            app,
            pid: queue.map(|_| exchange.pid.get()),
        }
    }
}

impl Record {
    #[inline]
    pub(crate) fn new(front: &Rc<Front>, parts: &Parts, peer: &Peer) -> Self {
        Self {
            front: front.clone(),
            arrived: front.now(),
            is_head: parts.method == Method::HEAD,
            is_counted: false,
            status: CLIENT_LEFT,
            refusal: Some(Refusal::Departed),
            bytes: 0,
            server: Server::Nobody,
            line: front.access_log.as_ref().map(|log| log.begin(parts, peer)),
        }
    }

    /// For a probe, which would drown the traffic of a quiet site.
    pub(crate) fn leave_out(&mut self) {
        (self.is_counted, self.line) = (true, None);
    }

    /// So that the app's own log can name the request as the access log does.
    #[inline]
    pub(crate) fn share_id(&mut self, headers: &mut HeaderMap) {
        if let Some(id) = self.line.as_mut().and_then(|line| line.new_id.take()) {
            let _ = headers.try_insert(REQUEST_ID, id);
        }
    }

    pub(crate) fn handle_edge_reply(&mut self) {
        self.server = Server::Edge;
    }

    #[inline]
    pub(crate) fn handle_submitted(&mut self, exchange: &Rc<Exchange>) {
        self.server = Server::App(exchange.clone());
    }

    /// The wait that follows is not the app's time, and must not keep its first reply in memory.
    pub(crate) fn handle_handoff(&mut self) {
        self.server =
            self.passage(self.front.now()).map_or(Server::Nobody, |it| Server::Past(Box::new(it)));
    }

    /// A body that is still to come takes the record with it.
    #[inline]
    pub(crate) fn follow(mut self, response: &mut Response<ReplyBody>) {
        self.refusal = response.extensions().get().copied();
        if self.refusal != Some(Refusal::Departed) {
            self.status = response.status().as_u16();
        }
        if let (Some(line), Some(log)) = (&mut self.line, &self.front.access_log) {
            log.handle_reply(line, response.headers(), response.body().size_hint().exact());
        }
        match response.body() {
            _ if self.is_head || response.status() == StatusCode::SWITCHING_PROTOCOLS => {}
            ReplyBody::Whole(_) if self.refusal == Some(Refusal::Departed) => {}
            ReplyBody::Whole(bytes) => self.bytes = bytes.len() as u64,
            _ => {
                // It has no end to wait for, and its length would pass for latency.
                if is_event_stream(response.headers()) {
                    let now = self.front.now();
                    self.count(self.passage(now).as_ref(), now);
                }
                let body = std::mem::replace(response.body_mut(), ReplyBody::Whole(Bytes::new()));
                *response.body_mut() =
                    ReplyBody::Recorded(Box::new(Recorded { body, record: self }));
            }
        }
    }

    #[inline]
    fn passage(&self, now: Instant) -> Option<Passage> {
        match &self.server {
            Server::Nobody | Server::Edge => None,
            Server::App(exchange) => Some(Passage::of(exchange, now)),
            Server::Past(passage) => Some(Passage::clone(passage)),
        }
    }

    #[inline]
    fn route<'a>(&self, passage: Option<&'a Passage>) -> &'a str {
        match self.server {
            Server::Edge => STATIC,
            _ => passage.and_then(|passage| passage.route.as_deref()).unwrap_or(OTHER),
        }
    }

    #[inline]
    fn count(&mut self, passage: Option<&Passage>, now: Instant) {
        if std::mem::replace(&mut self.is_counted, true) {
            return;
        }
        let metrics = &mut *self.front.metrics.borrow_mut();
        let has_run = passage.is_some_and(|passage| passage.app.is_some());
        let route = self.route(passage);
        let is_known = route == STATIC || (has_run && route != OTHER);
        metrics.routes.add(route, self.status, is_known);
        metrics.errors += u64::from(self.status >= 500);
        metrics.duration.add(now.saturating_duration_since(self.arrived));
        passage.into_iter().for_each(|passage| metrics.queue.add(passage.queue));
        let gave_up_queueing = passage.is_some() && !has_run;
        let refusal = self.refusal.filter(|it| *it != Refusal::Departed || gave_up_queueing);
        if let Some(reason) = refusal.and_then(Refusal::shed_reason) {
            *metrics.shed.entry(reason).or_default() += 1;
        }
    }
}

impl Drop for Record {
    #[inline]
    fn drop(&mut self) {
        let now = self.front.now();
        let passage = self.passage(now);
        self.count(passage.as_ref(), now);
        if let (Some(line), Some(log)) = (&self.line, &self.front.access_log) {
            let (queue, app) = passage.as_ref().map(|it| (it.queue, it.app)).unwrap_or_default();
            let ending = Ending {
                status: self.status,
                bytes: self.bytes,
                route: self.route(passage.as_ref()),
                total: now.saturating_duration_since(self.arrived),
                queue,
                app: app.unwrap_or_default(),
                pid: passage.as_ref().and_then(|passage| passage.pid),
            };
            log.write(line, &ending);
        }
    }
}

/// A body that is sent in parts.
pub(crate) struct Recorded {
    pub(crate) body: ReplyBody,
    record: Record,
}

impl Recorded {
    pub(crate) fn poll_next(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, Refusal>> {
        let next = ready!(self.body.poll_next(context))?;
        self.record.bytes += next.as_ref().map_or(0, |bytes| bytes.len() as u64);
        Poll::Ready(Ok(next))
    }
}

//! The stage that keeps each request's record, and enters it in the logs and the metrics.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use forebay_dispatch::Spent;
use http::{Method, StatusCode};

use super::access::entry::Ending;
use super::access::{AccessLine, AccessLog};
use super::metrics::Metrics;
use super::metrics::histogram::Placed;
use super::metrics::routes::{CACHE, Ended, OTHER, STATIC, is_the_fronts};
use super::metrics::usage::Account;
use super::statsd::Statsd;
use crate::clock;
use crate::log::{Level, Log};
use crate::message::body::{Body, Chunk, Chunks};
use crate::message::headers::is_event_stream;
use crate::message::refusal::Refusal;
use crate::message::response::{AppError, Response, refusal_of};
use crate::settings::Settings;
use crate::transport::client::Client;
use crate::transport::name::Name;
use crate::transport::request::{Handler, Request};
use crate::transport::stage::{Service, Stage};
use crate::transport::work::Timing;

/// nginx's status for a client that left before its reply.
const CLIENT_LEFT: u16 = 499;

pub(crate) struct Recorder {
    metrics: Rc<RefCell<Metrics>>,
    access_log: Option<AccessLog>,
    /// Each route's `access-log`.
    is_logged: Vec<Option<bool>>,
    statsd: Option<Rc<Statsd>>,
    log: Log,
}

/// It is entered when it is dropped, so also if the client leaves.
struct Record {
    recorder: Rc<Recorder>,
    client: Rc<Client>,
    arrived: Instant,
    is_counted: bool,
    is_broken: bool,
    /// An event stream or a WebSocket, whose length would pass for latency.
    is_endless: bool,
    status: u16,
    refusal: Option<Refusal>,
    bytes: u64,
    handler: Handler,
    account: Account,
    line: Option<AccessLine>,
}

/// Gives the record the request's handler, however the request ends.
struct HandlerGuard<'a>(&'a mut Record, &'a mut Request);

impl Drop for HandlerGuard<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.handler = std::mem::take(&mut self.1.handler);
    }
}

impl Recorder {
    pub(crate) fn new(
        settings: &Settings,
        metrics: &Rc<RefCell<Metrics>>,
        statsd: Option<Rc<Statsd>>,
        log: &Log,
    ) -> io::Result<Rc<Self>> {
        Ok(Rc::new(Self {
            metrics: metrics.clone(),
            access_log: AccessLog::new(settings, log)?,
            is_logged: settings.of_routes("access_log")?,
            statsd,
            log: log.clone(),
        }))
    }
}

impl Stage for Rc<Recorder> {
    #[inline]
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        let mut record = Record {
            recorder: self.clone(),
            client: request.client.clone(),
            arrived: clock::now(),
            is_counted: false,
            is_broken: false,
            is_endless: false,
            status: CLIENT_LEFT,
            refusal: Some(Refusal::Departed),
            bytes: 0,
            handler: Handler::Nobody,
            account: self
                .metrics
                .borrow_mut()
                .usage
                .handle_request(&request.peer, &request.parts.headers),
            line: self.access_log.as_ref().map(|log| log.begin(&mut request.parts, &request.peer)),
        };
        let mut response = {
            let guard = HandlerGuard(&mut record, request);
            next.call(guard.1).await
        };
        record.follow(request, &mut response);
        response
    }
}

impl Record {
    /// A body that is still to come takes the record with it.
    #[inline]
    fn follow(mut self, request: &Request, response: &mut Response) {
        self.refusal = refusal_of(response);
        let (log, cause) = (&self.recorder.log, || response.extensions().get());
        let (status, name) = (response.status(), || Name::with_handler(request, &self.handler));
        match self.refusal {
            None if status.is_server_error()
                && response.extensions().get::<AppError>().is_some() =>
            {
                let (name, status) = (name(), status.as_u16());
                log.write(Level::Error, format_args!("{name} got {status} from the app"));
            }
            None => {}
            Some(refusal) if refusal.is_for_the_client() => {
                refusal.log(log, &format_args!("{} from {}", name(), request.peer), cause());
            }
            Some(refusal) => refusal.log(log, &name(), cause()),
        }
        if self.refusal != Some(Refusal::Departed) {
            self.status = status.as_u16();
        }
        self.line.take_if(|_| request.routes.strongest(&self.recorder.is_logged) == Some(&false));
        if let (Some(line), Some(log)) = (&mut self.line, &self.recorder.access_log) {
            log.handle_reply(line, response.headers(), response.body().length());
        }
        match response.body() {
            _ if request.parts.method == Method::HEAD => {}
            _ if status == StatusCode::SWITCHING_PROTOCOLS => self.is_endless = true,
            Body::Whole(_) if self.refusal == Some(Refusal::Departed) => {}
            Body::Whole(bytes) => self.bytes = bytes.len() as u64,
            Body::Stream(_) => {
                self.is_endless = is_event_stream(response.headers());
                if self.is_endless {
                    let now = clock::now();
                    self.count(self.handler.timing(now).as_ref(), now);
                }
                response.body_mut().wrap(|body| Recorded { body, record: self });
            }
        }
    }

    #[inline]
    fn route<'a>(&self, timing: Option<&'a Timing>) -> &'a str {
        match self.handler {
            Handler::Site => STATIC,
            Handler::Cache => CACHE,
            _ => timing.and_then(|timing| timing.route.as_deref()).unwrap_or(OTHER),
        }
    }

    #[inline]
    fn count(&mut self, timing: Option<&Timing>, now: Instant) {
        if std::mem::replace(&mut self.is_counted, true) {
            return;
        }
        let metrics = &mut *self.recorder.metrics.borrow_mut();
        let has_run = timing.is_some_and(|timing| timing.app.is_some());
        let route = self.route(timing);
        let is_known = is_the_fronts(route) || (has_run && route != OTHER);
        let duration = now.saturating_duration_since(self.arrived);
        let ended = Ended {
            status: self.status,
            is_known,
            has_left: self.status == CLIENT_LEFT,
            latency: Placed::from(duration),
            queue: timing.map(|timing| timing.queue).unwrap_or_default(),
            spent: timing.and_then(|timing| timing.spent.or_else(|| self.await_the_end(timing))),
        };
        metrics.routes.add(route, &ended);
        metrics.errors += u64::from(self.status >= 500);
        metrics.duration.add(ended.latency);
        if let Some(statsd) = &self.recorder.statsd {
            statsd.handle_request(self.status, duration);
        }
        timing.into_iter().for_each(|timing| metrics.queue.add(timing.queue));
        let in_app = timing.and_then(|timing| timing.app).map(|(_, time)| time);
        self.account.charge(
            in_app.unwrap_or_default(),
            self.refusal.is_some_and(Refusal::is_for_the_client),
        );
        let gave_up_queueing = timing.is_some() && !has_run;
        let refusal = self.refusal.filter(|it| *it != Refusal::Departed || gave_up_queueing);
        if let Some(reason) = refusal.and_then(Refusal::shed_reason) {
            *metrics.shed.entry(reason).or_default() += 1;
        }
    }

    /// Only the app's end tells how its time divides, and that may come after the reply. If it is
    /// not worth waiting for, this returns the time so far.
    fn await_the_end(&self, timing: &Timing) -> Option<Spent> {
        let (_, wall) = timing.app?;
        let will_end = !self.is_endless && matches!(self.refusal, None | Some(Refusal::Departed));
        let (Handler::App(work), Some(route), true) = (&self.handler, &timing.route, will_end)
        else {
            return Some(Spent { wall, busy: None });
        };
        let (metrics, route) = (self.recorder.metrics.clone(), route.clone());
        work.call_at_end(Box::new(move |spent| metrics.borrow_mut().routes.add_run(&route, spent)));
        None
    }

    /// Its status has gone out, and stays. But it is an error, unless the client is the cause.
    #[cold]
    fn handle_break(&mut self, cause: Refusal) {
        let is_expected = matches!(cause, Refusal::Departed | Refusal::Replaced);
        let is_error = !is_expected && cause.status().is_server_error() && self.status < 500;
        if is_error && !std::mem::replace(&mut self.is_broken, true) {
            let now = clock::now();
            let timing = self.handler.timing(now);
            self.count(timing.as_ref(), now);
            let metrics = &mut *self.recorder.metrics.borrow_mut();
            metrics.routes.add_break(self.route(timing.as_ref()));
            metrics.errors += 1;
        }
    }
}

impl Drop for Record {
    #[inline]
    fn drop(&mut self) {
        if matches!(self.handler, Handler::Probe) {
            return;
        }
        match self.client.cause_of_loss() {
            Refusal::Departed => {}
            cause if self.status == CLIENT_LEFT => {
                (self.status, self.refusal) = (cause.status().as_u16(), Some(cause));
            }
            cause => self.handle_break(cause),
        }
        let now = clock::now();
        let timing = self.handler.timing(now);
        self.count(timing.as_ref(), now);
        if let (Some(line), Some(log)) = (&self.line, &self.recorder.access_log) {
            let (queue, app) = timing.as_ref().map(|it| (it.queue, it.app)).unwrap_or_default();
            let (pid, app) = app.unzip();
            let ending = Ending {
                status: self.status,
                bytes: self.bytes,
                route: self.route(timing.as_ref()),
                total: now.saturating_duration_since(self.arrived),
                queue,
                app: app.unwrap_or_default(),
                pid,
            };
            log.write(line, &ending);
        }
    }
}

struct Recorded {
    body: Body,
    record: Record,
}

impl Chunks for Recorded {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        let next =
            ready!(self.body.poll_next(context)).inspect_err(|it| self.record.handle_break(*it))?;
        self.record.bytes += next.as_ref().map_or(0, |bytes| bytes.len() as u64);
        Poll::Ready(Ok(next))
    }

    fn length(&self) -> Option<u64> {
        self.body.length()
    }
}

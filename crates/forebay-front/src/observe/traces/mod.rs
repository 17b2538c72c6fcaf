//! `--traces`: the stage that gives each request a server span, with its wait in the queue as a child.

mod collector;
mod context;
mod conventions;
pub(crate) mod exporter;
mod queue;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use context::{Sampling, new_span_id};
use conventions::{Methods, Outcome};
use exporter::Exporter;
use http::{Method, StatusCode};
use opentelemetry_proto::tonic::trace::v1::Span;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use serde::Deserialize;

use super::metrics::Metrics;
use crate::clock;
use crate::message::body::{Body, Chunk, Chunks};
use crate::message::refusal::Refusal;
use crate::message::response::{Response, refusal_of};
use crate::settings::Settings;
use crate::transport::client::Client;
use crate::transport::request::{Handler, Request};
use crate::transport::stage::{Service, Stage};
use crate::transport::work::Timing;

pub(crate) struct Tracer {
    rules: Rules,
    exporter: Rc<Exporter>,
    metrics: Rc<RefCell<Metrics>>,
}

#[derive(Deserialize)]
struct Rules {
    sampling: Sampling,
    methods: Methods,
}

/// It ends when it is dropped, so also if the client leaves.
struct OpenSpan {
    tracer: Rc<Tracer>,
    client: Rc<Client>,
    span: Span,
    began: Instant,
    handler: Handler,
    outcome: Outcome,
}

/// Gives the span the request's handler, however the request ends.
struct HandlerGuard<'a>(&'a mut OpenSpan, &'a mut Request);

impl Drop for HandlerGuard<'_> {
    fn drop(&mut self) {
        self.0.handler = self.1.handler.clone();
    }
}

impl Tracer {
    pub(crate) fn new(
        settings: &Settings,
        exporter: &Rc<Exporter>,
        metrics: &Rc<RefCell<Metrics>>,
    ) -> io::Result<Option<Rc<Self>>> {
        let (exporter, metrics) = (exporter.clone(), metrics.clone());
        let rules: Option<Rules> = settings.get("otel")?;
        Ok(rules.map(|rules| Rc::new(Self { rules, exporter, metrics })))
    }

    /// Without its method. As in the metrics, the app must have answered it, or a scan would make
    /// a name for each path that it tries.
    fn route<'a>(&self, timing: &'a Timing, status: Option<StatusCode>) -> Option<&'a str> {
        let route = timing.route.as_deref()?;
        let is_answered = timing.app.is_some()
            && !status.is_some_and(|it| matches!(it.as_u16(), 400 | 404 | 405));
        let has_label = || self.metrics.borrow().routes.iter().any(|(label, _)| label == route);
        let (_, path) = route.split_once(' ')?;
        (path.starts_with('/') && (is_answered || has_label())).then_some(path)
    }
}

impl Stage for Rc<Tracer> {
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        let Some(mut span) = context::enter(&mut request.parts.headers, &self.rules.sampling)
        else {
            return next.call(request).await;
        };
        span.start_time_unix_nano = unix_nanos(request.arrived);
        conventions::describe_request(&mut span, request, &self.rules.methods);
        let mut open = OpenSpan {
            tracer: self.clone(),
            client: request.client.clone(),
            span,
            began: clock::now(),
            handler: Handler::Nobody,
            outcome: Outcome { status: None, refusal: Some(Refusal::Departed), is_cut_off: false },
        };
        let mut response = {
            let guard = HandlerGuard(&mut open, request);
            next.call(guard.1).await
        };
        open.follow(&request.parts.method, &mut response);
        response
    }
}

impl OpenSpan {
    /// A body that is still to come takes the span with it.
    fn follow(mut self, method: &Method, response: &mut Response) {
        let (status, refusal) = (response.status(), refusal_of(response));
        self.outcome.refusal = refusal;
        self.outcome.status = (refusal != Some(Refusal::Departed)).then_some(status);
        let left = response.body().length();
        let is_empty =
            method == Method::HEAD || matches!(status.as_u16(), 101 | 204 | 304) || left == Some(0);
        if response.body().is_stream() && !is_empty {
            // Until its end is seen.
            (self.outcome.refusal, self.outcome.is_cut_off) = (Some(Refusal::Departed), true);
            response.body_mut().wrap(|body| Traced { body, left, open: self });
        }
    }

    fn queue_span(&self, timing: &Timing) -> Span {
        let (server, nanos) = (&self.span, |time: Duration| time.as_nanos() as u64);
        let start = server.start_time_unix_nano
            + nanos(timing.submitted.saturating_duration_since(self.began));
        Span {
            trace_id: server.trace_id.clone(),
            span_id: new_span_id(),
            parent_span_id: server.span_id.clone(),
            trace_state: server.trace_state.clone(),
            flags: context::of_local_child(server.flags),
            name: "queue".into(),
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: start.min(server.end_time_unix_nano),
            end_time_unix_nano: (start + nanos(timing.queue)).min(server.end_time_unix_nano),
            ..Span::default()
        }
    }
}

impl Drop for OpenSpan {
    fn drop(&mut self) {
        if matches!(self.handler, Handler::Probe) {
            return;
        }
        let timing = self.handler.timing(clock::now());
        let Self { tracer, client, span, handler, outcome, .. } = self;
        let cause = client.cause_of_loss();
        if outcome.refusal == Some(Refusal::Departed) && cause != Refusal::Departed {
            outcome.refusal = Some(cause);
            outcome.status.get_or_insert(cause.status());
        }
        // The wall clock may have been set back.
        span.end_time_unix_nano = unix_nanos(SystemTime::now()).max(span.start_time_unix_nano);
        let route = timing.as_ref().and_then(|timing| tracer.route(timing, outcome.status));
        let pid = timing.as_ref().and_then(|timing| timing.app).map(|(pid, _)| pid);
        conventions::describe_handler(span, handler, route, pid);
        conventions::describe_outcome(span, outcome);
        self.tracer.exporter.add(&self.span);
        if let Some(timing) = timing {
            self.tracer.exporter.add(&self.queue_span(&timing));
        }
    }
}

fn unix_nanos(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

struct Traced {
    body: Body,
    /// A connection that has had all of a known length need not ask for the end.
    left: Option<u64>,
    open: OpenSpan,
}

impl Chunks for Traced {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        let (next, outcome) = (ready!(self.body.poll_next(context)), &mut self.open.outcome);
        if let (Ok(Some(bytes)), Some(left)) = (&next, &mut self.left) {
            *left = left.saturating_sub(bytes.len() as u64);
        }
        match next {
            Err(refusal) => (outcome.refusal, outcome.is_cut_off) = (Some(refusal), true),
            Ok(Some(_)) if self.left != Some(0) => {}
            Ok(_) => (outcome.refusal, outcome.is_cut_off) = (None, false),
        }
        Poll::Ready(next)
    }

    fn length(&self) -> Option<u64> {
        self.body.length()
    }
}

//! An upstream's body, read as fast as the client takes it.

use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use http::HeaderMap;
use hyper::body::{Body, Incoming, SizeHint};

use super::root_cause;
use crate::client::Hangup;
use crate::front::Front;
use crate::headers::is_event_stream;
use crate::log::Level;
use crate::parking::Origin;
use crate::refusal::Refusal;
use crate::reply::Delivery;

pub(crate) struct Relay {
    front: Rc<Front>,
    delivery: Delivery,
    label: String,
    body: Incoming,
    patience: Option<Duration>,
    /// It runs while the upstream is being waited for.
    silence: Option<LocalBoxFuture<'static, ()>>,
}

impl Relay {
    pub(super) fn new(
        origin: &Origin<'_>,
        body: Incoming,
        headers: &HeaderMap,
        patience: Option<Duration>,
        is_close_delimited: bool,
    ) -> Self {
        origin.front.lot.relays.update(|count| count + 1);
        origin.client.is_relaying_events.set(is_event_stream(headers));
        Self {
            front: origin.front.clone(),
            delivery: Delivery::new(origin.client, is_close_delimited),
            label: origin.label.clone(),
            body,
            patience,
            silence: None,
        }
    }

    pub(crate) fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }

    pub(crate) fn poll_next(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, Refusal>> {
        self.delivery.check()?;
        if self.has_client_left(context) {
            return Poll::Ready(Err(Refusal::UpstreamFailed));
        }
        let next = ready!(self.poll_upstream(context)).map_err(|cause| {
            let message =
                format_args!("the reply to {} was cut off: its upstream {cause}", self.label);
            self.front.log.write_limited("upstream", Level::Error, message);
            Refusal::UpstreamFailed
        });
        self.silence = None;
        self.delivery.pass_on(context, next)
    }

    fn has_client_left(&self, context: &mut Context<'_>) -> bool {
        let client = self.delivery.client();
        let hangup = client.check_hangup(context);
        if hangup == Some(Hangup::HalfClosed) {
            client.activity.handle_half_close();
        }
        hangup == Some(Hangup::Gone)
    }

    /// Trailers are dropped.
    fn poll_upstream(&mut self, context: &mut Context<'_>) -> Poll<Result<Option<Bytes>, String>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            let frame = frame.transpose().map_err(|it| format!("failed: {}", root_cause(&it)))?;
            return Poll::Ready(Ok(frame.and_then(|frame| frame.into_data().ok())));
        }
        let (front, patience) = (self.front.clone(), self.patience);
        let begin = || async move { front.sleep_awake(patience).await }.boxed_local();
        ready!(self.silence.get_or_insert_with(begin).poll_unpin(context));
        Poll::Ready(Err("was silent for --timeout".into()))
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.front.lot.relays.update(|count| count.saturating_sub(1));
        self.delivery.client().is_relaying_events.set(false);
    }
}

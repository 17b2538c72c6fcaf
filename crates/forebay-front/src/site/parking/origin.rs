//! The client's request, as far as polls and upstreams need it.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Instant;

use forebay_dispatch::{HALF_CLOSED_PATIENCE, LATE_FIN};
use http::Method;
use tokio::time::sleep;

use super::headers::{ClientHeaders, Cookies};
use crate::clock;
use crate::message::refusal::{Cause, Refusal};
use crate::message::response::{Response, refuse};
use crate::transport::request::Request;
use crate::transport::socket::Hangup;

pub(super) struct Origin<'a> {
    pub(super) request: &'a Request,
    /// Its headers, without those that describe the request and not the client.
    pub(super) headers: ClientHeaders,
    pub(super) cookies: Cookies,
    pub(super) arrived: Instant,
}

impl Origin<'_> {
    pub(super) fn is_head(&self) -> bool {
        self.request.parts.method == Method::HEAD
    }

    /// A FIN is judged as it is in the queue, but one that follows a poll is a departure too.
    pub(super) async fn departure(&self, has_been_polled: impl Fn() -> bool) {
        let client = &self.request.client;
        let hangup =
            poll_fn(|context| client.check_hangup(context).map_or(Poll::Pending, Poll::Ready));
        let is_half_closed = hangup.await == Hangup::HalfClosed;
        let age = clock::now().saturating_duration_since(self.arrived);
        if is_half_closed && age < LATE_FIN && !has_been_polled() {
            sleep(HALF_CLOSED_PATIENCE - age).await;
        }
    }
}

pub(super) struct Failure(pub(super) Refusal, pub(super) Option<String>);

impl Failure {
    pub(super) fn into_response(self) -> Response {
        let mut response = refuse(self.0);
        self.1.map(|cause| response.extensions_mut().insert(Cause(cause)));
        response
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal, None)
    }
}

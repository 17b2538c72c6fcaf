//! The client's request, as far as polls and upstreams need it.

use std::time::Instant;

use http::Method;

use super::headers::{ClientHeaders, Cookies};
use crate::message::refusal::Refusal;
use crate::message::response::{Response, refuse, refuse_because};
use crate::transport::request::Request;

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
        self.request.client.departure(self.arrived, has_been_polled).await;
    }
}

pub(super) struct Failure(pub(super) Refusal, pub(super) Option<String>);

impl Failure {
    pub(super) fn into_response(self) -> Response {
        self.1.map_or_else(|| refuse(self.0), |cause| refuse_because(self.0, cause))
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self(refusal, None)
    }
}

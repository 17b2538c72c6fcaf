//! Refuses large requests and replies while the memory budget is full.

use forebay_link::MAX_PIECE;
use http::Method;

use crate::budget::{self, Pressure};
use crate::message::headers::is_event_stream;
use crate::message::read_ahead::read_ahead;
use crate::message::refusal::Refusal;
use crate::message::response::{Response, refuse};
use crate::transport::request::Request;
use crate::transport::stage::{Service, Stage};

pub(super) struct Room;

impl Stage for Room {
    #[inline]
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        if is_full() && is_large(request) {
            return refuse_for_room();
        }
        // A reply's size shows only once the app has run, and only a GET is safe to send again.
        let may_be_repeated = request.parts.method == Method::GET;
        let mut response = next.call(request).await;
        if may_be_repeated && response.body().is_stream() && is_full() {
            match Box::pin(is_long(&mut response)).await {
                Ok(false) => {}
                Ok(true) => return refuse_for_room(),
                Err(failure) => return refuse(failure),
            }
        }
        response
    }
}

fn is_full() -> bool {
    budget::pressure() >= Pressure::Full
}

fn refuse_for_room() -> Response {
    budget::note_shortage();
    refuse(Refusal::BuffersFull)
}

fn is_large(Request { parts, body, .. }: &Request) -> bool {
    let target = parts.uri.path_and_query().map_or(0, |it| it.as_str().len());
    let headers = parts.headers.iter().map(|(name, value)| name.as_str().len() + value.len());
    let head = (target + headers.sum::<usize>()) as u64;
    head.max(body.as_ref().and_then(|it| it.declared_length()).unwrap_or(0)) > budget::SMALL
}

/// A socket takes most of a shorter one at once.
async fn is_long(response: &mut Response) -> Result<bool, Refusal> {
    match response.body().length() {
        Some(length) => Ok(length > MAX_PIECE as u64),
        None if is_event_stream(response.headers()) => Ok(false),
        None => read_ahead(response.body_mut()).await,
    }
}

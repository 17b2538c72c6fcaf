//! Ranges of a whole reply that says it has them, as one from `wsgi.file_wrapper` does.

use std::future::poll_fn;
use std::ops::Range;
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use http::header::{ACCEPT_RANGES, IF_RANGE, RANGE};
use http::{Method, StatusCode};

use crate::budget::{self, Pressure};
use crate::message::body::{Body, Chunk, Chunks};
use crate::message::conditions::{self, Content};
use crate::message::headers::{has_token, remove_where};
use crate::message::read_ahead::read_start;
use crate::message::response::{Response, refuse};
use crate::transport::client::Client;
use crate::transport::discard::discard;
use crate::transport::request::Request;

/// A body with no length is read to find one, within these. Otherwise it is sent whole.
const MAX_MEASURED: usize = 4 * 1024 * 1024;
const MEASURING_TIME: Duration = Duration::from_secs(2);

#[inline]
pub(super) fn are_offered(response: &Response) -> bool {
    response.status() == StatusCode::OK && has_token(response.headers(), ACCEPT_RANGES, b"bytes")
}

/// The other conditions are the app's to judge, as the validators are its own.
pub(super) async fn send(request: &Request, mut response: Response) -> Response {
    let mut asked = conditions::in_opening(&request.opening);
    remove_where(&mut asked, |name| name != RANGE && name != IF_RANGE);
    if request.parts.method != Method::GET || !asked.contains_key(RANGE) {
        return response;
    }
    let body = response.body_mut();
    if body.length().is_none()
        && budget::pressure_with(MAX_MEASURED as u64) == Pressure::None
        && let Err(failure) = read_start(body, MAX_MEASURED, MEASURING_TIME).await
    {
        return refuse(failure);
    }
    let content = match body {
        Body::Whole(bytes) => Some(Content::Read(bytes.clone())),
        Body::Stream(stream) if stream.length().is_none() => return response,
        Body::Stream(stream) => {
            poll_fn(|context| stream.poll_file(context)).await.map(Content::Open)
        }
    };
    if let Some(content) = content {
        return conditions::fit(&Method::GET, &asked, response, content);
    }
    let size = response.body().length().unwrap_or(0);
    let (wanted, body) = (
        conditions::fit_head(&Method::GET, &asked, &mut response, size),
        std::mem::take(response.body_mut()),
    );
    match wanted.is_empty() {
        true => discard(&request.client, body),
        false if wanted.end - wanted.start == size => *response.body_mut() = body,
        false => {
            let part = Part { body, position: 0, wanted, client: request.client.clone() };
            *response.body_mut() = Body::Stream(Box::new(part));
        }
    }
    response
}

/// Of a body that the app's thread reads.
struct Part {
    body: Body,
    position: u64,
    wanted: Range<u64>,
    client: Rc<Client>,
}

impl Chunks for Part {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        while let Some(bytes) = ready!(self.body.poll_next(context))? {
            let within =
                |offset: u64| offset.saturating_sub(self.position).min(bytes.len() as u64) as usize;
            let part = bytes.slice(within(self.wanted.start)..within(self.wanted.end));
            self.position += bytes.len() as u64;
            if self.position >= self.wanted.end {
                discard(&self.client, std::mem::take(&mut self.body));
            }
            if !part.is_empty() {
                return Poll::Ready(Ok(Some(part)));
            }
        }
        Poll::Ready(Ok(None))
    }

    fn length(&self) -> Option<u64> {
        Some(self.wanted.end - self.wanted.start)
    }
}

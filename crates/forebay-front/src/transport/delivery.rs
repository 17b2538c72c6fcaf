//! Hands a streamed body to its connection, and sees that one which is cut off never looks complete.

use std::rc::Rc;
use std::task::{Context, Poll, ready};

use http::Version;

use super::client::{Busy, Client};
use crate::budget;
use crate::message::body::{Body, Chunk, Chunks};
use crate::message::headers::is_event_stream;
use crate::message::refusal::Refusal;
use crate::message::response::Response;

struct Delivery {
    body: Body,
    busy: Busy,
    failure: Option<Refusal>,
    /// Closing the connection now would pass for the end of the reply.
    close_would_mislead: bool,
    /// The connection has yet to try to send the last chunk.
    is_unflushed: bool,
}

pub(super) fn deliver(client: &Rc<Client>, response: &mut Response, has_chunks: bool) {
    let close_would_mislead = !has_chunks && response.body().length().is_none();
    if close_would_mislead {
        // Otherwise hyper would promise keep-alive to a client that asked for it.
        *response.version_mut() = Version::HTTP_10;
    }
    client.is_streaming_events.set(is_event_stream(response.headers()));
    let (busy, failure, is_unflushed) = (Busy::new(client), None, false);
    response.body_mut().wrap(|body| Delivery {
        body,
        busy,
        failure,
        close_would_mislead,
        is_unflushed,
    });
}

impl Chunks for Delivery {
    /// hyper drops what it has buffered when a body fails, so a failure waits for the next poll.
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        self.failure.map_or(Ok(()), Err)?;
        // hyper would gather 128 KB before it writes, and as much again for a client that has stopped.
        if budget::are_replies_tight() {
            if std::mem::take(&mut self.is_unflushed) {
                context.waker().wake_by_ref();
                return Poll::Pending;
            } else if self.busy.client().is_write_blocked() {
                return Poll::Pending;
            }
        }
        match ready!(self.body.poll_next(context)) {
            Ok(next) => {
                self.is_unflushed = true;
                self.close_would_mislead &= next.is_some();
                Poll::Ready(Ok(next))
            }
            Err(failure) => {
                self.failure = Some(failure);
                context.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }

    fn length(&self) -> Option<u64> {
        self.body.length()
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        self.busy.client().is_streaming_events.set(false);
        if self.close_would_mislead {
            self.busy.client().reset_on_close();
        }
    }
}

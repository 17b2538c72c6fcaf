//! Sees that a body which is cut off never looks complete to its client.

use std::rc::Rc;
use std::task::{Context, Poll, ready};

use http::Version;

use super::client::{Busy, Client};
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
}

pub(super) fn deliver(client: &Rc<Client>, response: &mut Response, has_chunks: bool) {
    let close_would_mislead = !has_chunks && response.body().length().is_none();
    if close_would_mislead {
        // Otherwise hyper would promise keep-alive to a client that asked for it.
        *response.version_mut() = Version::HTTP_10;
    }
    client.is_streaming_events.set(is_event_stream(response.headers()));
    let busy = Busy::new(client);
    response.body_mut().wrap(|body| Delivery { body, busy, failure: None, close_would_mislead });
}

impl Chunks for Delivery {
    /// hyper drops what it has buffered when a body fails, so a failure waits for the next poll.
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        self.failure.map_or(Ok(()), Err)?;
        match ready!(self.body.poll_next(context)) {
            Ok(next) => {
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

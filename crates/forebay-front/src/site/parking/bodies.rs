//! Reads the bodies of replies that the client will not get, or not yet.

use std::future::{pending, poll_fn};
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use forebay_link::{PIECE_COST, WINDOW};
use tokio::time::timeout;

use crate::message::body::{Body, Chunk, Chunks};
use crate::message::refusal::Refusal;
use crate::transport::client::Client;

/// A body that nobody wants is read this far, so that the app gets to its background tasks.
const MAX_DISCARDED: usize = 1024 * 1024;
const DISCARD_TIME: Duration = Duration::from_secs(10);
/// A final reply's head waits this long for its body, since a crash before that can be retried.
const BODY_PATIENCE: Duration = Duration::from_millis(250);

pub(super) fn discard(client: &Client, mut body: Body) {
    let Some(work) = client.work.take().filter(|work| !work.is_complete()) else { return };
    tokio::task::spawn_local(async move {
        let _ = timeout(DISCARD_TIME, async {
            // The reply to a HEAD has no body, and so no end that shows when the app is done.
            if read(&mut body, MAX_DISCARDED, drop).await == Ok(true) && !work.is_complete() {
                pending::<()>().await;
            }
        })
        .await;
        if !work.is_complete() {
            work.cancel();
        }
    });
}

/// Fails if the body does so soon.
pub(super) async fn read_ahead(body: &mut Body) -> Result<(), Refusal> {
    if !body.is_stream() {
        return Ok(());
    }
    let mut start = Vec::new();
    let read = read(body, WINDOW as usize / 2, |bytes| start.extend(bytes));
    match timeout(BODY_PATIENCE, read).await.unwrap_or(Ok(false))? {
        true => *body = Body::Whole(start.into()),
        false => body.wrap(|rest| ReadAhead { start: start.into(), rest }),
    }
    Ok(())
}

/// Returns whether it has ended within `most` bytes.
async fn read(body: &mut Body, most: usize, mut take: impl FnMut(Bytes)) -> Result<bool, Refusal> {
    let mut total = 0;
    while total < most {
        let Some(bytes) = poll_fn(|context| body.poll_next(context)).await? else {
            return Ok(true);
        };
        total += bytes.len() + PIECE_COST;
        take(bytes);
    }
    Ok(false)
}

struct ReadAhead {
    start: Bytes,
    rest: Body,
}

impl Chunks for ReadAhead {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        match std::mem::take(&mut self.start) {
            start if start.is_empty() => self.rest.poll_next(context),
            start => Poll::Ready(Ok(Some(start))),
        }
    }

    fn length(&self) -> Option<u64> {
        self.rest.length()
    }
}

//! Reads the start of a body while its head can still be taken back.

use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use forebay_link::{MAX_PIECE, PIECE_COST};
use tokio::time::timeout;

use super::body::{Body, Chunk, Chunks};
use super::refusal::Refusal;

/// The longest that a head waits for its body.
const BODY_PATIENCE: Duration = Duration::from_millis(250);

/// Fails if the body does so soon. Returns whether it has shown itself longer than one piece.
pub(crate) async fn read_ahead(body: &mut Body) -> Result<bool, Refusal> {
    read_start(body, MAX_PIECE, BODY_PATIENCE).await
}

/// The same within other limits. A body that ends within them becomes whole.
pub(crate) async fn read_start(
    body: &mut Body,
    most: usize,
    patience: Duration,
) -> Result<bool, Refusal> {
    if !body.is_stream() {
        return Ok(false);
    }
    let mut start = Vec::new();
    let read = read(body, most, |bytes| start.extend(bytes));
    let has_ended = timeout(patience, read).await.ok().transpose()?;
    match has_ended == Some(true) {
        true => *body = Body::Whole(start.into()),
        false => body.wrap(|rest| ReadAhead { start: start.into(), rest }),
    }
    Ok(has_ended == Some(false))
}

/// Returns whether it has ended within `most` bytes.
pub(crate) async fn read(
    body: &mut Body,
    most: usize,
    mut take: impl FnMut(Bytes),
) -> Result<bool, Refusal> {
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

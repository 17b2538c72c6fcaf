//! Reads a streamed reply into the cache as fast as it comes, while its own client takes it at any pace.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};

use bytes::Bytes;
use forebay_link::PIECE_COST;

use crate::budget::{self, Pressure};
use crate::message::body::{Body, Chunk, Chunks};
use crate::message::refusal::Refusal;

/// What all the copies in progress, and their unread pieces, may hold together.
pub(super) struct Allowance {
    pub(super) most: usize,
    pub(super) held: Rc<Cell<usize>>,
}

struct Unread {
    allowance: Allowance,
    /// This one's part of that, until its client has had the reply or left.
    held: usize,
    pieces: VecDeque<Bytes>,
    /// What follows them, once the copying is over.
    rest: Option<Result<Body, Refusal>>,
    waker: Option<Waker>,
}

impl Unread {
    fn has_room(&self) -> bool {
        self.allowance.held.get() <= self.allowance.most && budget::pressure() == Pressure::None
    }

    fn push(&mut self, piece: Bytes) {
        let cost = piece.len() + PIECE_COST;
        self.held += cost;
        self.allowance.held.update(|held| held + cost);
        self.pieces.push_back(piece);
        self.waker.take().into_iter().for_each(Waker::wake);
    }

    fn end(&mut self, rest: Result<Body, Refusal>) {
        self.rest = Some(rest);
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        self.allowance.held.update(|held| held - self.held);
    }
}

struct Reader {
    unread: Rc<RefCell<Unread>>,
    length: Option<u64>,
}

/// Returns the body for the client. `on_end` gets the copy, or `None` if there is no room for it.
pub(super) fn tee(
    mut body: Body,
    most: usize,
    allowance: Allowance,
    on_end: impl FnOnce(Result<Option<Bytes>, Refusal>) + 'static,
) -> Body {
    let unread = Unread { allowance, held: 0, pieces: VecDeque::new(), rest: None, waker: None };
    let unread = Rc::new(RefCell::new(unread));
    let reader = Reader { unread: unread.clone(), length: body.length() };
    tokio::task::spawn_local(async move {
        let mut copy = Vec::new();
        let outcome = loop {
            if copy.len() > most || !unread.borrow().has_room() {
                break Ok(None);
            }
            match poll_fn(|context| body.poll_next(context)).await {
                Ok(Some(piece)) => {
                    copy.extend_from_slice(&piece);
                    unread.borrow_mut().push(piece);
                }
                Ok(None) => break Ok(Some(Bytes::from(copy.into_boxed_slice()))),
                Err(failure) => break Err(failure),
            }
        };
        unread.borrow_mut().end(match &outcome {
            Ok(Some(_)) => Ok(Body::default()),
            Ok(None) => Ok(body),
            Err(failure) => Err(*failure),
        });
        on_end(outcome);
    });
    Body::Stream(Box::new(reader))
}

impl Chunks for Reader {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        let Unread { pieces, rest, waker, .. } = &mut *self.unread.borrow_mut();
        match (pieces.pop_front(), rest) {
            (Some(piece), _) => Poll::Ready(Ok(Some(piece))),
            (None, Some(rest)) => rest.as_mut().map_err(|failure| *failure)?.poll_next(context),
            (None, None) => {
                *waker = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }

    fn length(&self) -> Option<u64> {
        self.length
    }
}

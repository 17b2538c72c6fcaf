//! One request's state, shared by its connection and the dispatcher.
//!
//! The dispatcher puts in what the worker sends, and the connection takes it out. The rules:
//!
//! - The outcome is set once: complete by the reply's last piece, or failed by anything else.
//! - Output is bounded by the link's window, since credit is given only for what has been taken.
//! - Once the client has gone, output is dropped.

mod spooling;
mod upload;

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Weak;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use forebay_link::{PIECE_COST, ReceiveWindow, SendWindow, WINDOW};
use forebay_sched::RequestId;

use crate::parking::Turn;
use crate::refusal::Refusal;
use crate::spool::{BodyFile, FileRange};

pub(crate) enum Output {
    Piece {
        bytes: Bytes,
        last: bool,
        text: bool,
    },
    File(FileRange),
    /// Holds the place of pieces that are being written to the spool.
    Spooling,
    Close {
        code: u16,
        reason: String,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Http,
    Head,
    WebSocket,
}

pub(crate) struct Exchange {
    pub(crate) id: RequestId,
    pub(crate) kind: Kind,
    /// The method and path, for the log.
    pub(crate) label: String,
    /// By the dispatcher's clock.
    pub(crate) arrived: Instant,
    pub(crate) route: OnceCell<Rc<str>>,
    /// Of the worker that it was last offered to.
    pub(crate) pid: Cell<u32>,
    /// Once a worker has it, and once that is done with it.
    pub(crate) queued_for: Cell<Option<Duration>>,
    pub(crate) ran_for: Cell<Option<Duration>>,
    /// Kept until the reply's head, in case the request must be sent again, or is parked.
    pub(crate) opening: RefCell<Vec<u8>>,
    pub(crate) is_event_stream: Cell<bool>,
    /// The app has room for more of the body than the client has sent.
    pub(crate) is_awaiting_upload: Cell<bool>,
    /// A poll keeps its turn until the app answers or ends it, even if its client leaves.
    pub(crate) turn: Cell<Option<Box<Turn>>>,
    state: RefCell<State>,
}

struct State {
    head: Option<Bytes>,
    output: VecDeque<Output>,
    outcome: Option<Result<(), Refusal>>,
    /// The app is done with the request, or the client has gone.
    is_over: bool,
    is_upload_declined: bool,
    reply_window: ReceiveWindow,
    upload_window: SendWindow,
    spool_file: Weak<BodyFile>,
    may_spool: bool,
    reply_waker: Option<Waker>,
    upload_waker: Option<Waker>,
}

impl State {
    fn wake(&self) {
        self.reply_waker.iter().chain(&self.upload_waker).for_each(Waker::wake_by_ref);
    }
}

/// The waker is kept after use, because a blocked connection must still hear of new output.
fn register<T>(slot: &mut Option<Waker>, context: &Context<'_>) -> Poll<T> {
    if !slot.as_ref().is_some_and(|waker| waker.will_wake(context.waker())) {
        *slot = Some(context.waker().clone());
    }
    Poll::Pending
}

/// The dispatcher's side.
impl Exchange {
    pub(crate) fn new(
        id: RequestId,
        kind: Kind,
        label: String,
        opening: Vec<u8>,
        arrived: Instant,
    ) -> Self {
        let state = State {
            head: None,
            output: VecDeque::new(),
            outcome: None,
            is_over: false,
            is_upload_declined: false,
            reply_window: ReceiveWindow::default(),
            upload_window: SendWindow::CLOSED,
            spool_file: Weak::new(),
            may_spool: true,
            reply_waker: None,
            upload_waker: None,
        };
        Self {
            id,
            kind,
            label,
            arrived,
            route: OnceCell::new(),
            pid: Cell::new(0),
            queued_for: Cell::new(None),
            ran_for: Cell::new(None),
            opening: RefCell::new(opening),
            is_event_stream: Cell::new(false),
            is_awaiting_upload: Cell::new(false),
            turn: Cell::new(None),
            state: RefCell::new(state),
        }
    }

    pub(crate) fn handle_head(&self, head: Bytes) {
        forebay_sys::prefetch(self);
        let mut state = self.state.borrow_mut();
        state.head = Some(head);
        state.wake();
    }

    pub(crate) fn handle_output(&self, output: Output, completes: bool) {
        let mut state = self.state.borrow_mut();
        if state.outcome.is_none() {
            state.output.push_back(output);
            state.outcome = completes.then_some(Ok(()));
            state.wake();
        }
    }

    /// It may have waited on its link too, which shows only now.
    pub(crate) fn handle_run_time(&self, ran_for: Duration, now: Instant) {
        let waited = now.saturating_duration_since(self.arrived).saturating_sub(ran_for);
        self.queued_for.update(|queued_for| queued_for.max(Some(waited)));
        self.ran_for.set(Some(ran_for));
    }

    /// Whether the app may be slow only because its client is.
    pub(crate) fn is_held_up_by_client(&self) -> bool {
        let state = self.state.borrow();
        !state.is_over && (self.is_awaiting_upload.get() || !state.output.is_empty())
    }

    pub(crate) fn has_outcome(&self) -> bool {
        self.state.borrow().outcome.is_some()
    }

    /// Nothing more will come. `failure` is the outcome unless the reply is already complete.
    pub(crate) fn end(&self, failure: Refusal) {
        let mut state = self.state.borrow_mut();
        state.is_over = true;
        if state.outcome.is_none() || state.upload_waker.is_some() {
            state.outcome.get_or_insert(Err(failure));
            state.wake();
        }
    }
}

/// The connection's side.
impl Exchange {
    /// The encoded head. A reply that has failed by now is replaced whole.
    pub(crate) fn poll_head(&self, context: &Context<'_>) -> Poll<Result<Bytes, Refusal>> {
        let mut state = self.state.borrow_mut();
        match (state.head.take(), state.outcome) {
            // A WebSocket that was accepted must open, so that it can be closed with a code.
            (Some(head), _) if self.kind == Kind::WebSocket => Poll::Ready(Ok(head)),
            (_, Some(Err(refusal))) => Poll::Ready(Err(refusal)),
            (Some(head), _) => Poll::Ready(Ok(head)),
            (None, Some(Ok(()))) => Poll::Ready(Err(Refusal::BadReply)),
            (None, None) => register(&mut state.reply_waker, context),
        }
    }

    /// Ready when `poll_head` would be.
    pub(crate) fn poll_answered(&self, context: &Context<'_>) -> Poll<()> {
        let mut state = self.state.borrow_mut();
        match state.head.is_some() || state.outcome.is_some() {
            true => Poll::Ready(()),
            false => register(&mut state.reply_waker, context),
        }
    }

    /// Ready once the outcome is known, or so much has come that the app may be held back.
    pub(crate) fn poll_buffered(&self, context: &Context<'_>) -> Poll<()> {
        let mut state = self.state.borrow_mut();
        let cost = |output: &Output| match output {
            Output::Piece { bytes, .. } => bytes.len() + PIECE_COST,
            _ => 0,
        };
        if state.outcome.is_some()
            || state.output.iter().map(cost).sum::<usize>() >= WINDOW as usize / 2
        {
            return Poll::Ready(());
        }
        register(&mut state.reply_waker, context)
    }

    pub(crate) fn failure(&self) -> Option<Refusal> {
        self.state.borrow().outcome?.err()
    }

    /// The reply to a HEAD is complete at its head, whatever the app goes on to send.
    pub(crate) fn may_be_streaming(&self) -> bool {
        let state = self.state.borrow();
        state.outcome != Some(Ok(())) || (self.kind == Kind::Head && !state.is_over)
    }

    /// The body, if it is complete and in one piece.
    pub(crate) fn take_whole_body(&self) -> Option<Bytes> {
        let mut state = self.state.borrow_mut();
        let is_whole = state.outcome == Some(Ok(())) && state.output.len() == 1;
        match state.output.front_mut() {
            Some(Output::Piece { bytes, .. }) if is_whole => Some(std::mem::take(bytes)),
            _ => None,
        }
    }

    /// `None` once a complete reply has all been taken. Pass each piece to `consume`.
    pub(crate) fn poll_output(
        &self,
        context: &Context<'_>,
    ) -> Poll<Result<Option<Output>, Refusal>> {
        let mut state = self.state.borrow_mut();
        let pending = register(&mut state.reply_waker, context);
        match (state.output.front(), state.outcome) {
            (Some(Output::Spooling), _) | (None, None) => pending,
            (Some(_), _) => Poll::Ready(Ok(state.output.pop_front())),
            (None, Some(outcome)) => Poll::Ready(outcome.map(|()| None)),
        }
    }

    /// Returns credit to send to the worker for a piece that has left memory.
    #[must_use]
    pub(crate) fn consume(&self, bytes: usize) -> Option<u32> {
        let mut state = self.state.borrow_mut();
        state.reply_window.handle_consumed(bytes).filter(|_| state.outcome.is_none())
    }
}

//! A connection's end of a request that it has submitted: messages go out, and come in to a mailbox.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use forebay_dispatch::{Caller, Message, Spent, Submission};
use forebay_link::{Piece, WINDOW};
use forebay_sched::RequestId;
use tokio::sync::futures::OwnedNotified;

use super::mailbox::{Mailbox, Part};
use super::workers::Workers;
use crate::log::Log;
use crate::message::refusal::Refusal;
use crate::spool::Spool;
use crate::transport::name::Name;
use crate::transport::work::{Timing, Work};
use crate::{budget, clock};

/// An app that is being held back always has more than this waiting.
const SPOOLING_THRESHOLD: usize = WINDOW as usize / 2;

pub(super) struct Exchange {
    /// Its id, and when that was given.
    submitted: Cell<Option<(RequestId, Instant)>>,
    pub(super) name: Name,
    pub(super) is_head: bool,
    mailbox: RefCell<Mailbox>,
    workers: Rc<Workers>,
    /// Where a reply goes that its client cannot take yet, to free the app's thread, or memory.
    spool: Rc<Spool>,
    has_thread: bool,
}

impl Exchange {
    #[inline]
    pub(super) fn new(
        workers: Rc<Workers>,
        spool: Rc<Spool>,
        has_thread: bool,
        name: Name,
        is_head: bool,
    ) -> Rc<Self> {
        let (submitted, mailbox) = Default::default();
        Rc::new(Self { submitted, name, is_head, mailbox, workers, spool, has_thread })
    }

    #[inline]
    pub(super) fn submit(&self, submission: Submission) {
        self.workers.with(|it, now| self.submitted.set(Some((it.submit(submission, now), now))));
    }

    fn id(&self) -> RequestId {
        self.submitted.get().map_or(0, |(id, _)| id)
    }

    /// Not to be kept while the exchange is told anything.
    #[inline]
    pub(super) fn mailbox(&self) -> RefMut<'_, Mailbox> {
        self.mailbox.borrow_mut()
    }

    pub(super) fn log(&self) -> &Log {
        &self.workers.log
    }

    /// The next part of the reply. Taking a piece lets the worker send more.
    pub(super) fn poll_part(&self, context: &Context<'_>) -> Poll<Result<Option<Part>, Refusal>> {
        let part = ready!(self.mailbox().poll_part(context))?;
        if let Some(Part::Piece { bytes, .. }) = &part {
            self.acknowledge(bytes);
        }
        Poll::Ready(Ok(part))
    }

    /// An endless reply would fill its part of the spool for nothing, unless that frees a thread.
    pub(super) fn handle_streamed_reply(&self, length: Option<u64>) {
        self.mailbox().may_spool = self.has_thread || length.is_some();
    }

    /// From there it is read in small blocks, where a slow client would keep whole pieces in memory.
    pub(super) fn spool_if_memory_is_tight(self: &Rc<Self>) {
        if budget::are_replies_tight() {
            self.spool_from(budget::SMALL as usize);
        }
    }

    /// Without room in the spool, the app simply waits.
    fn spool_from(self: &Rc<Self>, threshold: usize) {
        let has_room = |file: Option<&_>, bytes| self.spool.has_room_to_spare(file, bytes);
        let begun = self.mailbox().begin_spooling(threshold, has_room);
        let Some((file, pieces)) = begun else { return };
        let (write, exchange) = (self.spool.append(file, pieces.clone()), self.clone());
        let bytes = pieces.iter().map(Bytes::len).sum::<usize>() as i64;
        self.workers.dispatcher().scheduler_mut().handle_spooling(bytes, clock::now());
        tokio::task::spawn_local(async move {
            let written = write.await;
            exchange.workers.with(|it, now| it.scheduler_mut().handle_spooling(-bytes, now));
            if written.is_some() {
                pieces.iter().for_each(|piece| exchange.acknowledge(piece));
            }
            exchange.mailbox().finish_spooling(written, pieces);
        });
    }

    fn acknowledge(&self, piece: &Bytes) {
        let credit = self.mailbox().consume(piece.len());
        self.workers.dispatcher().acknowledge(self.id(), credit);
    }

    /// Sends part of the request's body, or a WebSocket message, and charges it to the window.
    /// If the link is backed up, returns what is ready once it no longer is.
    pub(super) fn upload(&self, piece: Piece<'_>) -> Option<OwnedNotified> {
        // That of another request's frame.
        self.workers.dispatcher().links().take_congestion();
        for part in piece.split() {
            self.mailbox().upload_window.handle_sent(part.bytes.len());
            self.workers.dispatcher().upload(self.id(), part);
        }
        self.workers.dispatcher().links().take_congestion()
    }

    pub(super) fn handle_upload_wait(&self, is_waiting: bool) {
        self.workers.dispatcher().handle_upload_wait(self.id(), is_waiting);
    }

    pub(super) fn handle_event_stream(&self, is_resumable: bool) {
        self.mailbox().may_spool = false;
        self.workers.with(|it, now| it.handle_event_stream(self.id(), is_resumable, now));
    }

    pub(super) fn handle_websocket(&self) {
        self.workers.with(|it, now| it.handle_websocket(self.id(), now));
    }

    pub(super) fn close_websocket(&self, code: u16, reason: &str) {
        self.workers.dispatcher().close_websocket(self.id(), code, reason);
    }
}

impl Caller for Exchange {
    fn handle(&self, message: Message) {
        let (is_end, mut mailbox) = (matches!(message, Message::End(_)), self.mailbox());
        if matches!(message, Message::Head { .. }) {
            forebay_sys::prefetch(self);
        }
        mailbox.handle(message);
        if let Some((_, submitted)) = self.submitted.get().filter(|_| is_end) {
            mailbox.handle_age_at_end(clock::latest().saturating_duration_since(submitted));
        }
    }
}

impl Work for Exchange {
    fn handle_half_close(&self) {
        self.workers.with(|it, now| it.handle_half_close(self.id(), now));
    }

    fn handle_blocked(self: Rc<Self>) {
        if self.has_thread && !self.mailbox().is_complete(false) {
            self.spool_from(SPOOLING_THRESHOLD);
        }
        self.spool_if_memory_is_tight();
    }

    fn cancel(&self, cause: Refusal) {
        self.mailbox().fail(cause);
        self.workers.with(|it, now| match cause {
            Refusal::Departed => it.cancel(self.id(), now),
            _ => it.cut_off(self.id(), now),
        });
    }

    fn is_complete(&self) -> bool {
        self.mailbox().is_complete(self.is_head)
    }

    fn timing(&self, now: Instant) -> Timing {
        let submitted = self.submitted.get().map_or(now, |(_, at)| at);
        self.mailbox().timing(self.name.id.clone(), submitted, now)
    }

    fn call_at_end(&self, call: Box<dyn FnOnce(Spent)>) {
        self.mailbox().at_end = Some(call);
    }
}

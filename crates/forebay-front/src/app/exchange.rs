//! A connection's end of a request that it has submitted: messages go out, and come in to a mailbox.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use forebay_dispatch::{Caller, Message, Submission};
use forebay_link::{Piece, WINDOW};
use forebay_sched::RequestId;
use tokio::sync::futures::OwnedNotified;

use super::mailbox::{Mailbox, Part};
use super::workers::Workers;
use crate::clock;
use crate::log::Log;
use crate::message::refusal::Refusal;
use crate::spool::Spool;
use crate::transport::work::{Timing, Work};

/// An app that is being held back always has more than this waiting.
const SPOOLING_THRESHOLD: usize = WINDOW as usize / 2;

pub(super) struct Exchange {
    /// Its id, and when that was given.
    submitted: Cell<Option<(RequestId, Instant)>>,
    pub(super) label: Rc<str>,
    pub(super) is_head: bool,
    mailbox: RefCell<Mailbox>,
    workers: Rc<Workers>,
    /// Where a reply goes that its client cannot take yet, so that the app's thread can go on.
    spool: Option<Rc<Spool>>,
}

impl Exchange {
    #[inline]
    pub(super) fn new(
        workers: Rc<Workers>,
        spool: Option<Rc<Spool>>,
        label: Rc<str>,
        is_head: bool,
    ) -> Rc<Self> {
        let (submitted, mailbox) = Default::default();
        Rc::new(Self { submitted, label, is_head, mailbox, workers, spool })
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
        self.mailbox().must_not_spool = true;
        self.workers.with(|it, now| it.handle_event_stream(self.id(), is_resumable, now));
    }

    pub(super) fn handle_websocket(&self) {
        self.workers.with(|it, now| it.handle_websocket(self.id(), now));
    }

    pub(super) fn close_websocket(&self, code: u16, reason: &str) {
        self.workers.dispatcher().close_websocket(self.id(), code, reason);
    }

    pub(super) fn fail(&self, refusal: Refusal) {
        self.mailbox().fail(refusal);
        self.workers.with(|it, now| it.cancel(self.id(), now));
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

    /// Without room in the spool, the app simply waits.
    fn handle_blocked(self: Rc<Self>) {
        let Some(spool) = &self.spool else { return };
        let has_room = |file: Option<&_>, bytes| spool.has_room_for_reply(file, bytes);
        let begun = self.mailbox().begin_spooling(SPOOLING_THRESHOLD, has_room);
        let Some((file, pieces)) = begun else { return };
        let write = spool.append(file, pieces.concat().into());
        tokio::task::spawn_local(async move {
            let written = write.await;
            if written.is_some() {
                pieces.iter().for_each(|piece| self.acknowledge(piece));
            }
            self.mailbox().finish_spooling(written, pieces);
        });
    }

    fn cancel(&self) {
        self.fail(Refusal::Departed);
    }

    fn is_complete(&self) -> bool {
        self.mailbox().is_complete(self.is_head)
    }

    fn timing(&self, now: Instant) -> Timing {
        self.mailbox().timing(self.submitted.get().map_or(now, |(_, at)| at), now)
    }
}

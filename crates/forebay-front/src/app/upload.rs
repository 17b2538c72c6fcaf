//! Request bodies: read whole for WSGI, so that a slow client holds no thread; streamed for ASGI.

use std::future::poll_fn;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use forebay_link::{Body, MAX_INLINE_BODY, Piece};
use http::Version;
use tokio::time::{sleep, timeout};

use super::exchange::Exchange;
use crate::budget::{self, Pressure};
use crate::message::refusal::Refusal;
use crate::spool::{BodyFile, FileRange, Spool};
use crate::transport::client::Busy;
use crate::transport::linger::discard_input;
use crate::transport::request::Request;
use crate::transport::request_body::{RequestBody, expects_continue};
use crate::transport::work::Work;

const SPOOL_BLOCK: usize = 256 * 1024;
/// How long an ASGI request waits for a small body, so that the two can travel as one frame.
const GATHER_TIME: Duration = Duration::from_millis(2);
/// How often an upload that waits looks at its socket, while the sockets hold much.
const RELIEF_PERIOD: Duration = Duration::from_millis(100);
/// The most that is spooled of one. A client that goes on sending would only fill its socket again.
const MAX_RELIEF: u64 = 1 << 20;

pub(super) struct Upload {
    body: RequestBody,
    busy: Busy,
    declared_length: Option<u64>,
    received: u64,
    has_ended: bool,
    max_size: u64,
    /// Read from the client, and not yet passed on.
    pending: Pending,
    /// Likewise, and ahead of `pending`. Only an ASGI upload that has had to wait has any.
    spooled: Option<FileRange>,
    has_spool_failed: bool,
}

/// Most bodies come in one piece, which is not copied.
#[derive(Default)]
struct Pending {
    only: Bytes,
    several: Vec<u8>,
}

impl Pending {
    fn push(&mut self, piece: Bytes) {
        if self.len() == 0 {
            self.only = piece;
        } else {
            self.several.extend_from_slice(&std::mem::take(&mut self.only));
            self.several.extend_from_slice(&piece);
        }
    }

    fn len(&self) -> usize {
        self.only.len() + self.several.len()
    }

    fn take(&mut self) -> Bytes {
        let Self { only, several } = std::mem::take(self);
        if several.is_empty() { only } else { several.into() }
    }
}

/// As much of a body as goes with its request.
#[derive(Default)]
pub(super) struct Received {
    bytes: Bytes,
    pub(super) file: Option<Arc<BodyFile>>,
    pub(super) remainder: Option<Box<Upload>>,
    /// The length of a chunked body that was read whole for WSGI.
    pub(super) undeclared_length: Option<u64>,
}

impl Received {
    pub(super) fn body(&self) -> Body<'_> {
        match (&self.file, &self.remainder) {
            (Some(_), _) => Body::File,
            (None, Some(_)) => Body::Begun(&self.bytes),
            (None, None) => Body::Whole(&self.bytes),
        }
    }
}

impl Upload {
    /// `None` if the request has no body.
    #[inline]
    pub(super) fn take(request: &mut Request, max_size: u64) -> Result<Option<Box<Self>>, Refusal> {
        let Request { parts, client, body, .. } = request;
        let Some(body) = body.take() else { return Ok(None) };
        let declared_length = body.declared_length();
        if declared_length.is_some_and(|length| length > max_size) {
            return Err(Refusal::BodyTooLarge);
        }
        let is_withheld = parts.version == Version::HTTP_11 && expects_continue(parts);
        client.is_withholding_body.set(is_withheld);
        Ok(Some(Box::new(Self {
            body,
            busy: Busy::new(client),
            declared_length,
            received: 0,
            has_ended: false,
            max_size,
            pending: Pending::default(),
            spooled: None,
            has_spool_failed: false,
        })))
    }

    pub(super) async fn receive_whole(
        mut self: Box<Self>,
        spool: &Spool,
    ) -> Result<Received, Refusal> {
        let is_large = |length: u64| length > MAX_INLINE_BODY as u64;
        let declared = self.declared_length.unwrap_or(0);
        if is_large(declared) {
            check_room(spool, declared, declared)?;
        }
        let mut file = None;
        loop {
            let is_complete = !self.read_more().await?;
            let is_due =
                is_complete || self.pending.len() >= SPOOL_BLOCK || budget::is_input_tight();
            if is_due && is_large(self.received.max(declared)) {
                check_room(spool, self.pending.len() as u64, self.received.max(declared))?;
                let written = spool.append(file, vec![self.pending.take()]).await;
                file = Some(written.ok_or(Refusal::NoResources)?.file);
            }
            if is_complete {
                let undeclared_length = self.declared_length.is_none().then_some(self.received);
                let bytes = self.pending.take();
                return Ok(Received { bytes, file, undeclared_length, remainder: None });
            }
        }
    }

    pub(super) async fn receive_beginning(mut self: Box<Self>) -> Result<Received, Refusal> {
        // Whether to ask for a withheld body is the app's decision.
        let is_worth_waiting = !self.busy.client().is_withholding_body.get()
            && self.declared_length.is_none_or(|length| length <= MAX_INLINE_BODY as u64);
        let is_complete =
            is_worth_waiting && timeout(GATHER_TIME, self.gather()).await.unwrap_or(Ok(false))?;
        self.busy.client().activity.is_awaiting_body.set(false);
        let fits = self.pending.len() <= MAX_INLINE_BODY;
        let bytes = if fits { self.pending.take() } else { Bytes::new() };
        let remainder = (!is_complete || !fits).then_some(self);
        Ok(Received { bytes, remainder, ..Received::default() })
    }

    /// Returns whether the body ended before it outgrew a request's first frame.
    async fn gather(&mut self) -> Result<bool, Refusal> {
        while self.pending.len() <= MAX_INLINE_BODY {
            if !self.read_more().await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sends the rest of the body as fast as the app takes it.
    pub(super) async fn stream(mut self: Box<Self>, exchange: Rc<Exchange>, spool: Rc<Spool>) {
        loop {
            let bytes = match self.next_for_app(&exchange, &spool).await {
                Ok(Some(bytes)) => bytes,
                Ok(None) => break,
                Err(refusal) => return exchange.cancel(refusal),
            };
            let last = self.is_complete() && self.pending.len() == 0 && self.spooled.is_none();
            let congestion = exchange.upload(Piece { bytes: &bytes, last, text: false });
            drop(bytes);
            if last {
                return;
            }
            // Thousands of windows together are far more than a ring holds.
            if let Some(drained) = congestion {
                tokio::select! {
                    () = drained => {}
                    () = poll_fn(|context| exchange.mailbox().poll_upload_unwanted(context)) => {}
                }
            }
        }
        self.spooled = None;
        // An HTTP/2 stream discards the rest itself.
        if matches!(self.body, RequestBody::Http1(_))
            && !self.busy.client().is_withholding_body.get()
        {
            discard_input(async || matches!(self.next().await, Ok(Some(_)))).await;
        }
    }

    /// Waits until the app wants more. `None` if it never will.
    async fn next_for_app(
        &mut self,
        exchange: &Exchange,
        spool: &Spool,
    ) -> Result<Option<Bytes>, Refusal> {
        while self.can_be_spooled()
            && unless_wanted(exchange, budget::until_sockets_are_tight()).await.is_some()
        {
            Box::pin(self.relieve_socket(exchange, spool)).await?;
            unless_wanted(exchange, sleep(RELIEF_PERIOD)).await;
        }
        if !poll_fn(|context| exchange.mailbox().poll_upload_wanted(context)).await {
            return Ok(None);
        }
        if let Some(block) = self.spooled.as_mut().and_then(FileRange::next_block) {
            self.spooled.take_if(|it| it.length == 0);
            return block.await.map(Some).map_err(|_| Refusal::NoResources);
        }
        if self.pending.len() > 0 {
            return Ok(Some(self.pending.take()));
        }
        exchange.handle_upload_wait(true);
        let next = tokio::select! {
            biased;
            next = self.next() => next.map(|bytes| Some(bytes.unwrap_or_default())),
            () = poll_fn(|context| exchange.mailbox().poll_upload_unwanted(context)) => Ok(None),
        };
        exchange.handle_upload_wait(false);
        next
    }

    fn can_be_spooled(&self) -> bool {
        // An HTTP/2 connection is read for all of its streams. A body with no length could prove too
        // large, and get 413 where the app would not have read it.
        matches!(self.body, RequestBody::Http1(_))
            && self.declared_length.is_some()
            && !self.busy.client().is_withholding_body.get()
            && !self.is_complete()
            && !self.has_spool_failed
            && self.spooled.as_ref().is_none_or(|it| it.file.spooled_bytes() < MAX_RELIEF)
    }

    /// Spools what has piled up there, since thousands of uploads that wait would fill the memory.
    async fn relieve_socket(&mut self, exchange: &Exchange, spool: &Spool) -> Result<(), Refusal> {
        while self.can_be_spooled()
            && budget::are_sockets_tight()
            && self.busy.client().wire.socket.unread_bytes() > budget::SMALL
        {
            let file = self.spooled.as_ref().map(|it| it.file.clone());
            if !spool.has_room_to_spare(file.as_deref(), SPOOL_BLOCK as u64) {
                break;
            }
            if self.pending.len() == 0 {
                let read = unless_wanted(exchange, self.read_more()).await;
                self.busy.client().activity.is_awaiting_body.set(false);
                if read.transpose()?.is_none() {
                    break;
                }
            }
            let bytes = self.pending.take();
            if bytes.is_empty() {
                break;
            }
            let Some(written) = spool.append(file, vec![bytes.clone()]).await else {
                self.pending.push(bytes);
                self.has_spool_failed = true;
                break;
            };
            match &mut self.spooled {
                Some(earlier) => earlier.length += written.length,
                None => self.spooled = Some(written),
            }
        }
        Ok(())
    }

    fn is_complete(&self) -> bool {
        self.has_ended || self.declared_length == Some(self.received)
    }

    /// Adds to `pending`, and returns whether there may be more.
    async fn read_more(&mut self) -> Result<bool, Refusal> {
        let Some(bytes) = self.next().await? else { return Ok(false) };
        self.pending.push(bytes);
        Ok(!self.is_complete())
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        let client = self.busy.client();
        client.is_withholding_body.set(false);
        client.activity.is_awaiting_body.set(true);
        let next = poll_fn(|context| self.body.poll_next(context)).await;
        client.activity.is_awaiting_body.set(false);
        let next =
            next.map_err(|it| if it == Refusal::Departed { client.cause_of_loss() } else { it });
        let Some(bytes) = next? else {
            self.has_ended = true;
            return Ok(None);
        };
        client.handle_moved(bytes.len());
        self.received += bytes.len() as u64;
        if self.received > self.max_size {
            return Err(Refusal::BodyTooLarge);
        }
        let is_sending_much = self.received > budget::SMALL && !self.is_complete();
        // A body of no declared length shows only now that it is large.
        if !client.is_sending_much.replace(is_sending_much)
            && is_sending_much
            && self.declared_length.is_none()
            && budget::pressure() >= Pressure::Full
        {
            budget::note_shortage();
            return Err(Refusal::BuffersFull);
        }
        Ok(Some(bytes))
    }
}

/// `None` if the app first asks for more of the body, or is done with it.
async fn unless_wanted<T>(exchange: &Exchange, work: impl Future<Output = T>) -> Option<T> {
    tokio::select! {
        biased;
        _ = poll_fn(|context| exchange.mailbox().poll_upload_wanted(context)) => None,
        done = work => Some(done),
    }
}

/// For `bytes` more of a body that has at least `whole`.
fn check_room(spool: &Spool, bytes: u64, whole: u64) -> Result<(), Refusal> {
    let is_in_budget = spool.stays_below(Pressure::Full, bytes);
    if is_in_budget && spool.has_room_for_upload(bytes) {
        Ok(())
    } else if spool.is_too_small_for(whole) {
        Err(Refusal::SpoolTooSmall)
    } else if is_in_budget {
        Err(Refusal::SpoolFull)
    } else {
        budget::note_shortage();
        Err(Refusal::SpoolInMemoryFull)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let client = self.busy.client();
        client.activity.is_awaiting_body.set(false);
        client.is_sending_much.set(false);
        if !self.is_complete() {
            client.has_unread_input.set(true);
        }
    }
}

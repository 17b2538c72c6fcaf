//! Keeps tungstenite's buffers within the memory budget.
//!
//! It gathers each message whole, so a large one is left unread until there is room. Its buffers
//! never shrink, and it does not say whether they hold part of a message. This knows when they can
//! be thrown away.

use std::io::{self, IoSlice};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, MaybeDone, maybe_done};
use tokio::io::ReadBuf;
use tokio::sync::OwnedSemaphorePermit;

use super::closing::MAX_MESSAGE;
use super::frames::Frames;
use crate::budget::{self, Claim, Pressure};
use crate::transport::wire::Wire;
use crate::transport::wire_io::Observer;

/// A buffer that has held more than this is worth replacing.
const LARGE: usize = 32 * 1024;

#[derive(Default)]
pub(super) struct Buffers {
    input: Frames,
    /// Read from the client, and not yet given to tungstenite.
    unread: Bytes,
    room: Room,
    has_written_much: bool,
}

/// For the large message that is being read.
#[derive(Default)]
struct Room {
    /// For the copy that goes to the worker.
    claim: Option<Claim>,
    overdraft: Option<MaybeDone<LocalBoxFuture<'static, Option<OwnedSemaphorePermit>>>>,
    is_overdrawn: bool,
    is_awaited: bool,
}

impl Room {
    fn admit(&mut self, size: u64, context: &mut Context<'_>) -> bool {
        // tungstenite refuses one that is too large.
        if size <= budget::SMALL || size > MAX_MESSAGE as u64 {
            return true;
        }
        self.claim = None;
        if budget::pressure_with(2 * size) >= Pressure::Tight {
            let ask = || maybe_done(budget::overdraft().boxed_local());
            let has_turn = self.overdraft.get_or_insert_with(ask).poll_unpin(context).is_ready();
            // The first frame of a turn waits until what earlier turns left has drained.
            let is_full = budget::pressure_without_sockets() >= Pressure::Full;
            self.is_awaited = !has_turn || (!self.is_overdrawn && is_full);
            self.is_overdrawn = !self.is_awaited;
        } else if !self.is_overdrawn {
            self.overdraft = None;
        }
        self.claim = (!self.is_awaited).then(|| Claim::new(size as u32));
        !self.is_awaited
    }
}

impl Buffers {
    pub(super) fn new(unread: Bytes) -> Self {
        Self { unread, ..Self::default() }
    }

    pub(super) fn awaits_room(&self) -> bool {
        self.room.is_awaited
    }

    pub(super) fn is_reading_much(&self) -> bool {
        self.room.claim.is_some()
    }

    /// Call when tungstenite hands over a message, so that the next waits its turn.
    pub(super) fn handle_message(&mut self) {
        (self.room.overdraft, self.room.is_overdrawn) = (None, false);
        self.room.claim.take_if(|_| self.input.is_between_messages());
    }

    /// If they are worth replacing, the input that the new ones begin with. Ask once tungstenite
    /// has handed over every whole message and flushed its output.
    pub(super) fn input_for_replacement(&self) -> Option<Bytes> {
        let are_large = self.input.largest_size > LARGE as u64 || self.has_written_much;
        (are_large && self.input.is_between_messages())
            .then(|| [&self.input.header, &self.unread[..]].concat().into())
    }
}

impl Observer for Buffers {
    fn poll_output(
        &mut self,
        wire: &Wire,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.has_written_much |= parts.iter().any(|part| part.len() > LARGE);
        wire.poll_write(context, parts)
    }

    fn poll_input(
        &mut self,
        wire: &Wire,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { input, unread, room, .. } = self;
        let limit = buffer.remaining();
        room.is_awaited = false;
        let waker = context.waker().clone();
        let mut pass = |bytes: &[u8]| {
            let count = input
                .handle_admitted(bytes, |size| room.admit(size, &mut Context::from_waker(&waker)));
            buffer.put_slice(bytes.split_at(count).0);
            count
        };
        let passed = if unread.is_empty() {
            ready!(wire.poll_read(context, limit, |bytes| {
                let count = pass(bytes);
                *unread = Bytes::copy_from_slice(bytes.split_at(count).1);
                count
            }))?
        } else {
            let count = pass(unread.split_at(limit.min(unread.len())).0);
            unread.advance(count);
            count
        };
        // It is woken at its turn, and by the sweeper in case there is room before that.
        if passed == 0 && room.is_awaited { Poll::Pending } else { Poll::Ready(Ok(())) }
    }
}

//! One shared word for each request that has been sent and may not have started.
//!
//! The worker swaps it from offered to started, the front from offered to revoked, and only one
//! swap can win. The word outlives the worker, so the front knows after a crash what never ran.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crate::atomic::AtomicU64;

/// The most requests that may wait unstarted on one link.
pub const CLAIM_SLOTS: usize = 256;

const OFFERED: u64 = 1;
const STARTED: u64 = 2;
const REVOKED: u64 = 3;

/// Names a slot and one use of it, so that a stale frame cannot claim the slot's next request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ticket(pub u64);

impl Ticket {
    /// `serial` must differ each time a link uses the slot.
    pub fn new(slot: u8, serial: u64) -> Self {
        Self(serial << 8 | u64::from(slot))
    }

    pub fn slot(self) -> u8 {
        self.0 as u8
    }

    fn word(self, state: u64) -> u64 {
        self.0 << 2 | state
    }
}

pub struct Claims<'a>(pub(crate) &'a [AtomicU64; CLAIM_SLOTS]);

impl Claims<'_> {
    #[inline]
    pub fn offer(&self, ticket: Ticket) {
        self.slot(ticket).store(ticket.word(OFFERED), Release);
    }

    /// For the worker: true if it may run the request.
    #[inline]
    pub fn start(&self, ticket: Ticket) -> bool {
        self.settle(ticket, STARTED)
    }

    /// For the front: true if the request has not started, and now never will on this link.
    #[inline]
    pub fn revoke(&self, ticket: Ticket) -> bool {
        self.settle(ticket, REVOKED)
    }

    #[inline]
    pub fn has_started(&self, ticket: Ticket) -> bool {
        self.slot(ticket).load(Acquire) == ticket.word(STARTED)
    }

    #[inline]
    fn settle(&self, ticket: Ticket, state: u64) -> bool {
        let (offered, settled) = (ticket.word(OFFERED), ticket.word(state));
        self.slot(ticket).compare_exchange(offered, settled, AcqRel, Acquire).is_ok()
    }

    #[inline]
    #[allow(clippy::indexing_slicing, reason = "there is a slot for every u8")]
    fn slot(&self, ticket: Ticket) -> &AtomicU64 {
        &self.0[usize::from(ticket.slot())]
    }
}

//! Bounds the input that piles up in the kernel while the front is behind.
//!
//! Any connection can fill its socket at any time. Were each counted only in its own turn, all
//! those that wait for a turn would be missed, and a front that is short of CPU has thousands.

use std::cell::Cell;
use std::time::Instant;

use super::client::Client;
use super::clients::Clients;
use crate::{budget, clock};

/// What Linux takes for a new connection that is not being read.
const RECEIVE_BUFFER: u64 = 128 * 1024;
/// Counting may take no more than one part in this many of the front's time.
const PAUSE_PER_COST: u32 = 20;

#[derive(Default)]
pub(super) struct UnreadInput {
    next_count: Cell<Option<Instant>>,
}

impl UnreadInput {
    /// Ask before a client's turn. It has too much unread, and there is no room for that.
    #[inline]
    pub(super) fn must_cut_off(&self, client: &Client, clients: &Clients) -> bool {
        if client.wire.socket.unread_bytes() <= budget::SMALL || client.flow.is_some() {
            return false;
        }
        self.count_all(clients);
        budget::are_sockets_over()
    }

    fn count_all(&self, clients: &Clients) {
        if clients.connections.get() as u64 * RECEIVE_BUFFER < budget::limit() {
            return;
        }
        let began = clock::now();
        if self.next_count.get().is_some_and(|next| began < next) {
            return;
        }
        for (_, client) in clients.all.borrow().iter().filter(|(_, it)| it.flow.is_none()) {
            client.wire.socket.count_unread();
        }
        let ended = clock::now();
        self.next_count.set(Some(ended + (ended - began) * PAUSE_PER_COST));
    }
}

//! Bounds the input that piles up in the kernel while the front is behind, or holds uploads back.
//!
//! Any connection can fill its socket at any time. Were each counted and cut off only in its own
//! turn, all those that wait for a turn or for a worker would be missed.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use slab::Slab;

use super::activity::Verdict;
use super::client::Client;
use crate::{budget, clock};

/// What Linux takes for a new connection that is not being read.
const RECEIVE_BUFFER: u64 = 128 * 1024;
/// Looking may take no more than one part in this many of the front's time.
const PAUSE_PER_COST: u32 = 20;

#[derive(Default)]
pub(super) struct UnreadInput {
    next_look: Cell<Option<Instant>>,
}

impl UnreadInput {
    /// Call when any socket is left with input.
    pub(super) fn look(&self, clients: &Slab<Rc<Client>>) {
        // Fewer could not make the sockets tight.
        if clients.len() as u64 * RECEIVE_BUFFER < budget::limit() / 2 {
            return;
        }
        let began = clock::now();
        if self.next_look.get().is_some_and(|next| began < next) {
            return;
        }
        count_and_shed(clients);
        let ended = clock::now();
        self.next_look.set(Some(ended + (ended - began) * PAUSE_PER_COST));
    }
}

/// If the budget is full, cuts off enough of them to come back to their share.
fn count_and_shed(clients: &Slab<Rc<Client>>) {
    let is_open = |client: &&Rc<Client>| client.flow.is_none() && client.verdict.get().is_none();
    let connections = || clients.iter().rev().map(|(_, it)| it).filter(is_open);
    connections().for_each(|client| client.wire.socket.count_unread());

    let mut excess = budget::sockets_excess();
    for client in connections() {
        if excess > 0 && client.wire.socket.unread_bytes() > budget::SMALL {
            // Or the others that have a turn before it closes would be cut off for it too.
            excess = excess.saturating_sub(client.wire.socket.forget_unread());
            // It is owed a reply even if none of its head has been read.
            client.activity.handle_head_begun();
            client.close_for(Verdict::Overfull);
        }
    }
}

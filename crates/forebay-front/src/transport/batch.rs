//! Sends the small replies that one turn of the event loop has made, one straight after another.
//!
//! The kernel's code for sending and the front's own then no longer push each other out of the
//! processor's cache.

use std::cell::RefCell;
use std::io::{self, IoSlice};
use std::rc::Rc;
use std::task::{Context, Poll, Waker, ready};

use tokio::task::spawn_local;

use super::client::Client;

/// Beyond this, the copy costs more than the batch saves.
const LARGEST: usize = 2048;

thread_local! {
    static BATCH: RefCell<Vec<Rc<Client>>> = const { RefCell::new(Vec::new()) };
}

#[inline]
pub(super) fn poll_write(
    client: &Rc<Client>,
    context: &mut Context<'_>,
    parts: &[IoSlice<'_>],
) -> Poll<io::Result<usize>> {
    let Client { outbox, wire, .. } = &**client;
    if !outbox.is_empty() {
        ready!(outbox.poll_send(wire, context))?;
    }
    let length = parts.iter().map(|part| part.len()).sum();
    // A blocked connection must feel it, so that its reply is spooled or held back.
    if length > LARGEST || !client.activity.is_in_demand() || client.is_write_blocked() {
        return wire.poll_write(context, parts);
    }
    outbox.fill(parts, length);
    if !outbox.is_in_batch.replace(true) {
        BATCH.with_borrow_mut(|batch| {
            if batch.is_empty() {
                // It runs after the connections that are already awake.
                spawn_local(async { send_batch() });
            }
            batch.push(client.clone());
        });
    }
    Poll::Ready(Ok(length))
}

fn send_batch() {
    let context = &mut Context::from_waker(Waker::noop());
    BATCH.with_borrow_mut(|batch| {
        for client in batch.drain(..) {
            client.outbox.is_in_batch.set(false);
            // A task that is blocked has left its own waker with the socket.
            let is_sent = !client.is_write_blocked()
                && matches!(client.outbox.poll_send(&client.wire, context), Poll::Ready(Ok(())));
            if !is_sent {
                client.wake();
            }
        }
    });
}

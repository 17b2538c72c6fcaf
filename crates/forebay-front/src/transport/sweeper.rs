//! One coarse timer for all connections.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::sleep;

use super::activity::{Limits, Verdict};
use super::client::Client;
use super::clients::Clients;
use crate::budget::{self, Pressure};

const SHORTEST_PERIOD: Duration = Duration::from_millis(25);
const LONGEST_PERIOD: Duration = Duration::from_millis(500);
/// While others are refused for want of memory, a client may sit on its own for only this long.
const STALL_WHEN_FULL: Duration = Duration::from_secs(10);

/// While draining, a connection that was just in use gets a moment to send one more request and
/// be told to close, rather than have the close cross that request on the wire.
const DRAINING_IDLE: Duration = Duration::from_millis(250);
const DRAINING_HEAD: Duration = Duration::from_secs(2);
/// The pause that ends a half-closed client's event stream, or any of its replies while draining.
const SHORT_PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn sweep(clients: Rc<Clients>) {
    let present_limits = || {
        let site = clients.site();
        let (head, transfer) = (site.header_timeout, site.io_timeout);
        Limits { new: head, head, idle: site.keep_alive, transfer, pause: transfer }
    };
    loop {
        let limits = present_limits();
        let timeouts = [limits.head, limits.idle, limits.transfer];
        let shortest = timeouts.into_iter().filter(|timeout| !timeout.is_zero()).min();
        let period = (shortest.unwrap_or_default() / 8).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
        tokio::select! {
            () = sleep(period) => sweep_once(&clients, period, limits),
            () = clients.draining() => break,
        }
    }
    let usual = present_limits();
    let (head, pause) = (usual.head.min(DRAINING_HEAD), usual.pause.min(SHORT_PAUSE));
    let limits = Limits { new: DRAINING_IDLE, head, idle: DRAINING_IDLE, pause, ..usual };
    loop {
        sleep(SHORTEST_PERIOD).await;
        sweep_once(&clients, SHORTEST_PERIOD, limits);
    }
}

fn sweep_once(clients: &Clients, period: Duration, limits: Limits) {
    let pressure = budget::pressure();
    for (_, client) in clients.all.borrow().iter() {
        let is_event_stream = client.is_streaming_events.get();
        let pause = if is_event_stream { limits.pause.min(SHORT_PAUSE) } else { limits.pause };
        // One that was pipelined has no input of its own to announce it.
        client.note_head();
        client.wire.socket.handle_sweep(client.awaits_room.get());
        let verdict = client.activity.handle_sweep(
            period,
            Limits { pause, ..limits },
            client.is_write_blocked() || client.is_delivering(),
            || client.bytes_moved(),
        );
        if client.awaits_room.take() | client.activity.begin_rest() {
            client.wake();
        }
        if let Some(verdict) = verdict.or_else(|| reclaim(client, pressure)) {
            client.close_for(verdict);
        } else if client.is_write_blocked() {
            // Nothing else tells it that the spool has room again.
            client.handle_blocked();
        }
    }
    if budget::sockets_excess() > 0 {
        clients.look_at_unread_input();
    }
}

/// Takes memory back from a client that is doing nothing with it.
fn reclaim(client: &Client, pressure: Pressure) -> Option<Verdict> {
    let activity = &client.activity;
    let is_stalled = (activity.is_awaiting_body.get() || client.is_write_blocked())
        && activity.stalled_for() >= STALL_WHEN_FULL;
    let is_in_the_way =
        pressure >= Pressure::Full || (pressure == Pressure::Tight && budget::was_short_lately());
    (is_stalled && is_in_the_way).then_some(Verdict::Overfull)
}

//! One coarse timer for all connections.

use std::rc::Rc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::sleep;

use super::activity::Limits;
use super::{Verdict, deserted};
use crate::config::Interface;
use crate::front::Front;
use crate::reply;

const SHORTEST_PERIOD: Duration = Duration::from_millis(25);
const LONGEST_PERIOD: Duration = Duration::from_millis(500);
/// Over all HTTP/2 streams.
const MAX_UNREAD_UPLOADS: usize = 256 * 1024 * 1024;

/// While draining, a connection that was just in use gets a moment to send one more request and
/// be told to close, rather than have the close cross that request on the wire.
const DRAINING_IDLE: Duration = Duration::from_millis(250);
const DRAINING_HEAD: Duration = Duration::from_secs(2);
/// An event stream that its client will resume is not waited for longer than this.
const DRAINING_EVENT_STREAM: Duration = Duration::from_secs(1);
/// A thread notices that only at its next event, and unlike a task it cannot be cancelled.
const DRAINING_THREAD: Duration = Duration::from_secs(2);
/// The pause that ends a half-closed client's event stream, or any of its replies while draining.
const SHORT_PAUSE: Duration = Duration::from_secs(1);

pub(crate) async fn sweep(front: Rc<Front>, mut stopping: watch::Receiver<bool>) {
    let config = &front.config;
    let limits = Limits {
        new: config.header_timeout,
        head: config.header_timeout,
        idle: config.keep_alive,
        transfer: config.io_timeout,
        pause: config.io_timeout,
    };
    let timeouts = [limits.head, limits.idle, limits.transfer];
    let shortest = timeouts.into_iter().filter(|timeout| !timeout.is_zero()).min();
    let period = (shortest.unwrap_or_default() / 8).clamp(SHORTEST_PERIOD, LONGEST_PERIOD);
    loop {
        tokio::select! {
            () = sleep(period) => sweep_once(&front, period, limits, false),
            _ = stopping.wait_for(|stopping| *stopping) => break,
        }
    }

    // WebSockets and HTTP/2 connections look at `is_draining` when they wake.
    front.clients.borrow().iter().for_each(|(_, client)| client.wake());
    let limits = Limits {
        new: DRAINING_IDLE,
        head: limits.head.min(DRAINING_HEAD),
        idle: DRAINING_IDLE,
        pause: limits.pause.min(SHORT_PAUSE),
        ..limits
    };
    for sweeps in 0.. {
        sleep(SHORTEST_PERIOD).await;
        if SHORTEST_PERIOD * sweeps >= DRAINING_THREAD && front.interface.get() == Interface::Wsgi {
            front.dispatcher.borrow_mut().awaits_cut_streams = false;
        }
        let ends_event_streams = SHORTEST_PERIOD * sweeps >= DRAINING_EVENT_STREAM;
        sweep_once(&front, SHORTEST_PERIOD, limits, ends_event_streams);
    }
}

fn sweep_once(front: &Rc<Front>, period: Duration, limits: Limits, ends_event_streams: bool) {
    deserted::cancel_overdue(front, period);
    let ends_all = front.is_interrupted.get();
    if ends_event_streams {
        front.dispatcher.borrow_mut().report_event_streams_ended(ends_all);
    }
    let mut room = MAX_UNREAD_UPLOADS;
    for (_, client) in front.clients.borrow().iter() {
        let exchange = client.exchange.borrow();
        let is_event_stream = client.is_relaying_events.get()
            || exchange.as_ref().is_some_and(|it| it.is_event_stream.get());
        let pause = if is_event_stream { limits.pause.min(SHORT_PAUSE) } else { limits.pause };
        // One that was pipelined has no input of its own to announce it.
        client.note_head();
        let verdict = client.activity.handle_sweep(
            period,
            Limits { pause, ..limits },
            client.is_write_blocked() || client.is_delivering_streams(),
            || client.bytes_moved(),
        );
        let room_left = room.checked_sub(client.unread_upload());
        room = room_left.unwrap_or(room);
        if let Some(verdict) = verdict.or(room_left.is_none().then_some(Verdict::Overfull)) {
            client.condemn(verdict);
        } else if ends_event_streams
            && is_event_stream
            && (ends_all || client.resumes_streams.get())
        {
            client.condemn(Verdict::Endless);
        } else if let Some(exchange) = exchange.as_ref().filter(|_| client.is_write_blocked()) {
            // Nothing else tells it that the spool has room again.
            reply::spool_backlog(front, exchange);
        }
    }
}

/// Closes the sixteenth of the unused connections that have been so longest. Returns how many.
pub(crate) fn evict_idle(front: &Front) -> usize {
    let clients = front.clients.borrow();
    let mut unused: Vec<_> = clients
        .iter()
        .filter(|(_, client)| client.flow.is_none() && !client.is_write_blocked())
        .filter_map(|(_, client)| Some((client.activity.unused_for()?, client)))
        .collect();
    unused.sort_by_key(|(age, _)| std::cmp::Reverse(*age));
    unused.truncate(unused.len().div_ceil(16));
    unused.iter().for_each(|(_, client)| client.condemn(Verdict::Evicted));
    unused.len()
}

//! Serves HTTP/2 with h2. Each stream is a client with a task of its own.

mod head;
mod resets;
mod stream;

use std::future::poll_fn;
use std::rc::{Rc, Weak};
use std::task::{Poll, ready};

use bytes::Bytes;
use h2::Reason;
use h2::server::{Builder, Connection};
use resets::{MAX_QUICK, PERIOD, Resets};

use super::activity::Verdict;
use super::client::{Busy, Client};
use super::clients::Clients;
use super::wire_io::WireIo;
use crate::budget::{self, Pressure};
use crate::log::Level;
use crate::message::refusal::Refusal;

const MAX_STREAMS: u32 = 256;
/// Streams need no descriptor, so only the memory budget bounds them over all connections.
const MAX_STREAMS_WHEN_FULL: u32 = 6;
/// How much of its uploads a client may send ahead of their reading.
const STREAM_WINDOW: u32 = 256 * 1024;
/// With less, uploads that wait in the queue could starve the one that they are waiting for.
const CONNECTION_WINDOW: u32 = MAX_STREAMS * STREAM_WINDOW;
/// For the upkeep of a connection's tiny DATA frames, which no window counts.
const FRAME_BUDGET: usize = 1024 * 1024;

pub(super) async fn serve(clients: &Rc<Clients>, client: &Rc<Client>) {
    client.has_streams.set(true);
    client.activity.handle_handshake_done();
    // h2 refuses a head past its own limit with no word to us, so that is only a backstop.
    let max_head = 2 * clients.site().max_header_size + 32 * 1024;
    let handshake = Builder::new()
        .max_concurrent_streams(MAX_STREAMS)
        // A browser that leaves a page cancels every stream at once.
        .max_pending_accept_reset_streams(MAX_STREAMS as usize)
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONNECTION_WINDOW)
        .data_frame_budget(FRAME_BUDGET)
        .max_send_buffer_size(stream::SEND_BUFFER)
        .max_header_list_size(max_head.try_into().unwrap_or(u32::MAX))
        .handshake(WireIo { wire: client.wire.clone(), observer: () });
    let serve = async { accept_streams(clients, client, handshake.await?).await };
    if let Err(error) = serve.await
        && !error.is_io()
        && !error.is_remote()
    {
        let message = format_args!("closed an HTTP/2 connection from {}: {error}", client.peer());
        clients.log.write_limited("refused", Level::Info, message);
    }
    // Even a client that only reads sends window updates.
    client.has_unread_input.set(true);
}

async fn accept_streams(
    clients: &Rc<Clients>,
    client: &Rc<Client>,
    mut connection: Connection<WireIo<()>, Bytes>,
) -> Result<(), h2::Error> {
    let resets = Rc::<Resets>::default();
    let mut is_going_away = false;
    let mut uploads: Vec<Weak<Client>> = Vec::new();
    let reason = poll_fn(|context| {
        // What a stream sends ahead piles up in this task's turn, and not in its own.
        if !uploads.is_empty() && budget::pressure() == Pressure::Over {
            let piling = uploads
                .iter()
                .filter_map(Weak::upgrade)
                .filter(|it| it.unread_upload() > 0 && it.is_filling_buffers());
            piling.for_each(|stream| stream.close_for(Verdict::Overfull));
        }
        loop {
            if client.verdict.take().is_some() {
                return Poll::Ready(Ok(Some(Reason::NO_ERROR)));
            } else if resets.is_flood() {
                return Poll::Ready(Ok(Some(Reason::ENHANCE_YOUR_CALM)));
            } else if client.is_draining.get() && !std::mem::replace(&mut is_going_away, true) {
                connection.graceful_shutdown();
            }
            let Some(accepted) = ready!(connection.poll_accept(context)) else {
                return Poll::Ready(Ok::<_, h2::Error>(None));
            };
            let (request, mut responder) = accepted?;
            if client.activity.holds() >= MAX_STREAMS_WHEN_FULL
                && budget::pressure() >= Pressure::Full
            {
                budget::note_shortage();
                let message = format_args!("refused a stream: {}", Refusal::BuffersFull);
                clients.log.write_limited("overfull", Level::Warning, message);
                responder.send_reset(Reason::REFUSED_STREAM);
                continue;
            }
            let has_body = !request.body().is_end_stream();
            let stream = stream::spawn(clients, client, &resets, request, responder);
            if has_body {
                uploads.retain(|upload| upload.strong_count() > 0);
                uploads.push(stream);
            }
        }
    });
    let Some(reason) = reason.await? else { return Ok(()) };
    connection.abrupt_shutdown(reason);
    let _busy = Busy::new(client);
    client.activity.handle_reply();
    let closed = poll_fn(|context| connection.poll_closed(context)).await;
    if resets.is_flood() {
        let cause = format_args!("it reset over {MAX_QUICK} new streams in {PERIOD:?}");
        let message = format_args!("closed an HTTP/2 connection from {}: {cause}", client.peer());
        clients.log.write_limited("resets", Level::Warning, message);
        return Ok(());
    }
    closed
}

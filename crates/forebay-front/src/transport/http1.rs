//! Serves HTTP/1.0 and HTTP/1.1 with hyper.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::ReadBuf;

use super::answer::answer;
use super::batch;
use super::client::{Client, Upgrade};
use super::clients::Clients;
use super::request::Request;
use super::request_body::RequestBody;
use super::socket::Hangup;
use super::wire::Wire;
use super::wire_io::{Observer, WireIo};
use crate::budget::{self, Claim};
use crate::log::Level;
use crate::message::refusal::Refusal;

/// The least that hyper may buffer in each direction.
const BUFFER_SIZE: usize = 128 * 1024;
/// hyper's two buffers as they begin, of which a small request touches little. Like the socket's
/// own, they are the price of a connection, and descriptors bound them.
const FIRST_BUFFERS: u32 = 16 * 1024;

/// The socket is asked for at least so much, so that a small upload takes one read with its head.
const LEAST_READ: usize = 2 * budget::SMALL as usize;

impl Observer for Rc<Client> {
    #[inline]
    fn poll_output(
        &mut self,
        _: &Wire,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        batch::poll_write(self, context, parts)
    }

    #[inline]
    fn poll_flush(&self, wire: &Wire, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.outbox.poll_flush(wire, context)
    }

    #[inline]
    fn poll_input(
        &mut self,
        wire: &Wire,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (mut filter, limit) = (self.filter.borrow_mut(), buffer.remaining());
        if limit as u64 > budget::SMALL {
            self.has_large_buffer.set(true);
        }
        let mut pass = |bytes: &[u8]| buffer.put_slice(bytes);
        if !filter.release(limit, &mut pass) {
            let take = |bytes: &[u8]| filter.handle_input(bytes, limit, pass);
            let read = wire.poll_read(context, limit.max(LEAST_READ), take);
            self.awaits_head.set(read.is_pending() && filter.is_between_requests());
            ready!(read)?;
        }
        drop(filter);
        self.note_head();
        Poll::Ready(Ok(()))
    }
}

/// Why hyper is done with a connection that stays open.
enum Parting {
    Idle,
    Upgraded(Upgrade),
}

/// hyper never gives its buffers back, so an idle connection does without it until its next request.
pub(super) async fn serve(clients: &Clients, client: &Rc<Client>) -> Option<(Upgrade, Bytes)> {
    loop {
        let parting = serve_requests(clients, client).await;
        if !client.outbox.is_empty() {
            poll_fn(|context| client.outbox.poll_send(&client.wire, context)).await.ok()?;
        }
        if let (Parting::Upgraded(upgrade), unread) = parting? {
            let held = client.filter.borrow_mut().take_held().freeze();
            return Some((upgrade, [unread, held].concat().into()));
        }
        client.has_large_buffer.set(false);
        let hold = |bytes: &[u8]| {
            (!bytes.is_empty()).then(|| client.filter.borrow_mut().handle_input(bytes, 0, |_| {}))
        };
        poll_fn(|context| client.wire.poll_read(context, LEAST_READ, hold)).await.ok()??;
    }
}

/// Also returns what hyper has read beyond the last request.
async fn serve_requests(clients: &Clients, client: &Rc<Client>) -> Option<(Parting, Bytes)> {
    let service = service_fn(|request: http::Request<Incoming>| {
        let (mut parts, body) = request.into_parts();
        // hyper may read the body before it polls the future.
        let framing =
            client.filter.borrow_mut().handle_request(&mut parts, body.size_hint().exact());
        let body = (!body.is_end_stream()).then_some(RequestBody::Http1(body));
        let mut request = Request::new(client, parts, body);
        request.fault = framing.err().map(Refusal::Malformed);
        async move { Ok::<_, Infallible>(answer(clients, &mut request).await) }
    });
    let _exemption = Claim::exempt(FIRST_BUFFERS);
    let io = TokioIo::new(WireIo { wire: client.wire.clone(), observer: client.clone() });
    let max_header_size = clients.site().max_header_size;
    let mut http = http1::Builder::new()
        .half_close(true)
        .title_case_headers(clients.site().has_capitals)
        .keep_alive(!clients.site().keep_alive.is_zero())
        .max_header_size(max_header_size)
        .max_buf_size(max_header_size.max(BUFFER_SIZE))
        .serve_connection(io, service);
    let poll = poll_fn(|context| {
        let was_blocked = client.is_write_blocked();
        client.awaits_head.set(false);
        if let Poll::Ready(result) = Pin::new(&mut http).poll(context) {
            let result = result.inspect_err(|it| explain(clients, client, it, max_header_size));
            let upgrade = result.ok().and_then(|()| client.upgrade.take());
            return Poll::Ready(upgrade.map(Parting::Upgraded));
        }
        if client.awaits_head.get() && client.activity.is_resting() && !client.is_write_blocked() {
            return Poll::Ready(Some(Parting::Idle));
        }
        // A delivery may be waiting for that, and hyper asks it before it writes.
        if was_blocked && !client.is_write_blocked() {
            context.waker().wake_by_ref();
        }
        poll_departure(client, context).map(|()| None)
    });
    let parting = poll.await?;
    Some((parting, http.into_parts().read_buf))
}

/// Looks after the request in progress while hyper waits.
fn poll_departure(client: &Client, context: &mut Context<'_>) -> Poll<()> {
    let Some(work) = &*client.work.borrow() else { return Poll::Pending };
    match client.check_hangup(context) {
        Some(Hangup::Gone) => return Poll::Ready(()),
        Some(Hangup::HalfClosed) => {
            client.activity.handle_half_close();
            work.handle_half_close();
        }
        None => {}
    }
    if client.is_write_blocked() {
        client.handle_blocked();
    }
    Poll::Pending
}

/// hyper has answered a head that it could not parse, if there was anything to answer.
fn explain(clients: &Clients, client: &Client, error: &hyper::Error, max_header_size: usize) {
    if !error.is_parse() {
        return;
    }
    client.has_unread_input.set(true);
    if error.is_parse_too_large() {
        let message = format_args!(
            "refused a request whose head is too large: the limits are {max_header_size} bytes \
             (--max-header-size), 100 headers, and 65534 bytes for the URL",
        );
        return clients.log.write_limited("head size", Level::Warning, message);
    }
    if error.is_parse_version_h2() {
        client.send_closing_reply("400 Bad Request", "");
    }
    let message = format_args!("refused a malformed request: {error}");
    clients.log.write_limited("refused", Level::Info, message);
}

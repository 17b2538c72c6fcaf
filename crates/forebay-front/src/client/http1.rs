//! Serves HTTP/1.0 and HTTP/1.1 with hyper.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use forebay_sys::prefetch;
use http::Request;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::ReadBuf;

use super::{Client, Hangup, Observer, Wire, WireIo};
use crate::config::Interface;
use crate::front::Front;
use crate::log::Level;
use crate::reply;
use crate::request::{RequestBody, respond};
use crate::websocket::Upgrade;

/// The least that hyper may buffer in each direction.
const BUFFER_SIZE: usize = 128 * 1024;

impl Observer for Rc<Client> {
    #[inline]
    fn poll_input(
        &mut self,
        wire: &Wire,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if !self.heads.release(buffer) {
            let limit = buffer.remaining();
            ready!(wire.poll_read(context, limit, |bytes| self.heads.handle_input(bytes, buffer)))?;
        }
        self.note_head();
        Poll::Ready(Ok(()))
    }
}

pin_project_lite::pin_project! {
    /// hyper keeps it on the heap, apart from the connection's task.
    struct Responding<F> {
        #[pin]
        future: F,
    }
}

impl<F: Future> Future for Responding<F> {
    type Output = Result<F::Output, Infallible>;

    #[inline]
    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        prefetch(&*self);
        self.project().future.poll(context).map(Ok)
    }
}

/// If the connection became a WebSocket, returns what has been read of that.
pub(super) async fn serve(front: &Rc<Front>, client: &Rc<Client>) -> Option<(Upgrade, Bytes)> {
    let service = service_fn(|request: Request<Incoming>| {
        let (parts, body) = request.into_parts();
        Responding { future: respond(front, client, parts, RequestBody::Http1(body)) }
    });
    let io = TokioIo::new(WireIo { wire: client.wire.clone(), observer: client.clone() });
    let mut http = http1::Builder::new()
        .half_close(true)
        // ASGI's names are in lower case.
        .title_case_headers(front.interface.get() == Interface::Wsgi)
        .keep_alive(!front.config.keep_alive.is_zero())
        .max_header_size(front.config.max_header_size)
        .max_buf_size(front.config.max_header_size.max(BUFFER_SIZE))
        .serve_connection(io, service);
    let result = poll_fn(|context| match Pin::new(&mut http).poll(context) {
        Poll::Pending => poll_departure(front, client, context).map(|()| None),
        Poll::Ready(result) => Poll::Ready(Some(result)),
    });
    match result.await? {
        Ok(()) => {
            let upgrade = client.upgrade.take()?;
            let unread = [http.into_parts().read_buf, client.heads.take_held().freeze()];
            Some((upgrade, unread.concat().into()))
        }
        Err(error) => {
            explain(front, client, &error);
            None
        }
    }
}

/// Looks after the request in progress while hyper waits.
fn poll_departure(front: &Rc<Front>, client: &Client, context: &mut Context<'_>) -> Poll<()> {
    let Some(exchange) = &*client.exchange.borrow() else { return Poll::Pending };
    match client.check_hangup(context) {
        Some(Hangup::Gone) => return Poll::Ready(()),
        Some(Hangup::HalfClosed) => {
            client.activity.handle_half_close();
            front.dispatcher.borrow_mut().handle_half_close(exchange.id);
        }
        None => {}
    }
    if client.is_write_blocked() {
        reply::spool_backlog(front, exchange);
    }
    Poll::Pending
}

/// hyper has answered a head that it could not parse, if there was anything to answer.
fn explain(front: &Front, client: &Client, error: &hyper::Error) {
    if !error.is_parse() {
        return;
    }
    client.has_unread_input.set(true);
    if error.is_parse_too_large() {
        let message = format_args!(
            "refused a request whose head is too large: the limits are {} bytes \
             (--max-header-size), 100 headers, and 65534 bytes for the URL",
            front.config.max_header_size,
        );
        return front.log.write_limited("head size", Level::Warning, message);
    }
    if error.is_parse_version_h2() {
        client.send_last_words("400 Bad Request", "");
    }
    let message = format_args!("refused a malformed request: {error}");
    front.log.write_limited("refused", Level::Info, message);
}

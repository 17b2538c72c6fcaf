//! A client has one request at a time. So an HTTP/1 connection is one, and each stream of an HTTP/2
//! connection is another, beside the one that stands for the connection itself.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io;
use std::os::unix::net::UnixDatagram;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use bytes::Bytes;
use forebay_dispatch::{HALF_CLOSED_PATIENCE, LATE_FIN};
use forebay_http1::Filter;
use forebay_sys::prefetch;
use futures_util::future::LocalBoxFuture;
use h2::FlowControl;
use tokio::time::sleep;

use super::activity::{Activity, Verdict};
use super::outbox::Outbox;
use super::socket::{Hangup, Socket};
use super::wire::Wire;
use super::work::Work;
use crate::message::peer::Peer;
use crate::message::refusal::Refusal;
use crate::{budget, clock};

/// Takes the connection over, with what has been read beyond the request.
pub(crate) type Upgrade = Box<dyn FnOnce(Rc<Client>, Bytes) -> LocalBoxFuture<'static, ()>>;

/// For an HTTP/2 stream, what the sweeper would otherwise learn from a socket.
#[derive(Default)]
pub(super) struct Flow {
    /// Only if the request has a body.
    pub(super) upload: Option<FlowControl>,
    pub(super) is_blocked: Cell<bool>,
    pub(super) moved: Cell<u64>,
}

/// What a client's task shares with its requests and with the sweeper.
pub(crate) struct Client {
    pub(crate) wire: Rc<Wire>,
    /// Only if it is a stream, which leaves the wire to its connection.
    pub(super) flow: Option<Flow>,
    /// It is an HTTP/2 connection.
    pub(super) has_streams: Cell<bool>,
    /// It is a proxy that sends one request, and cannot read a chunked reply.
    pub(super) speaks_uwsgi: Cell<bool>,
    pub(super) peer: RefCell<Rc<Peer>>,
    pub(crate) activity: Activity,
    pub(super) outbox: Outbox,
    pub(super) filter: RefCell<Filter>,
    /// For its latest request.
    pub(crate) work: RefCell<Option<Rc<dyn Work>>>,
    pub(super) has_asked_for_head: Cell<bool>,
    /// For after a reply of 101.
    pub(crate) upgrade: RefCell<Option<Upgrade>>,
    /// The server is stopping.
    pub(crate) is_draining: Cell<bool>,
    pub(super) is_streaming_events: Cell<bool>,
    /// If its reply is an event stream that ends, it will ask again.
    pub(crate) resumes_streams: Cell<bool>,
    /// It may still be sending something that nobody will read.
    pub(crate) has_unread_input: Cell<bool>,
    /// It is waiting for a `100 Continue` that has not been sent.
    pub(crate) is_withholding_body: Cell<bool>,
    /// It is part of the way through a large body.
    pub(crate) is_sending_much: Cell<bool>,
    /// In its present turn, hyper has asked in vain for the beginning of a request.
    pub(super) awaits_head: Cell<bool>,
    /// hyper's buffer has grown, and will not shrink.
    pub(super) has_large_buffer: Cell<bool>,
    /// The sweeper is to wake it, as nothing else says when the budget has room again.
    pub(crate) awaits_room: Cell<bool>,
    pub(super) verdict: Cell<Option<Verdict>>,
    pub(super) waker: RefCell<Option<Waker>>,
}

impl Client {
    pub(super) fn new(wire: Rc<Wire>, peer: Rc<Peer>, flow: Option<Flow>) -> Rc<Self> {
        Rc::new(Self {
            wire,
            flow,
            has_streams: Cell::new(false),
            speaks_uwsgi: Cell::new(false),
            peer: RefCell::new(peer),
            activity: Activity::default(),
            outbox: Outbox::default(),
            filter: RefCell::default(),
            work: RefCell::default(),
            has_asked_for_head: Cell::new(false),
            is_draining: Cell::new(false),
            upgrade: RefCell::default(),
            is_streaming_events: Cell::new(false),
            resumes_streams: Cell::new(false),
            has_unread_input: Cell::new(false),
            is_withholding_body: Cell::new(false),
            is_sending_much: Cell::new(false),
            awaits_head: Cell::new(false),
            has_large_buffer: Cell::new(false),
            awaits_room: Cell::new(false),
            verdict: Cell::new(None),
            waker: RefCell::default(),
        })
    }

    /// For a request that nobody waits for. It is like a stream that is never reset, on a socket
    /// that leads nowhere, as it must not keep a real connection open.
    pub(crate) fn unconnected(peer: Rc<Peer>) -> io::Result<Rc<Self>> {
        let socket = UnixDatagram::unbound()?.into();
        Ok(Self::new(Wire::new(Socket::new(socket)?), peer, Some(Flow::default())))
    }

    pub(crate) fn peer(&self) -> Rc<Peer> {
        self.peer.borrow().clone()
    }

    /// With hundreds of clients, none of this is still in the cache at a client's next turn.
    #[inline]
    pub(super) fn prefetch(&self) {
        prefetch(self);
        prefetch(&*self.wire);
        prefetch(&**self.peer.borrow());
        self.work.borrow().as_deref().into_iter().for_each(prefetch);
    }

    /// A stream needs no asking: its task ends when it is reset.
    pub(crate) fn check_hangup(&self, context: &mut Context<'_>) -> Option<Hangup> {
        self.flow.is_none().then(|| self.wire.socket.check_hangup(context))?
    }

    /// For a request that a stage is holding. A FIN is judged as it is in the queue, unless it `is_late`.
    pub(crate) async fn departure(&self, arrived: Instant, is_late: impl Fn() -> bool) {
        let hangup =
            poll_fn(|context| self.check_hangup(context).map_or(Poll::Pending, Poll::Ready));
        let is_half_closed = hangup.await == Hangup::HalfClosed;
        let age = clock::now().saturating_duration_since(arrived);
        if is_half_closed && age < LATE_FIN && !is_late() {
            sleep(HALF_CLOSED_PATIENCE - age).await;
        }
    }

    /// For a reply to HTTP/1.0 that only the manner of closing can mark as cut off.
    pub(super) fn reset_on_close(&self) {
        if self.flow.is_none() {
            self.wire.reset_on_close();
        }
    }

    pub(super) fn is_write_blocked(&self) -> bool {
        self.flow.as_ref().map_or(self.wire.socket.is_write_blocked(), |it| it.is_blocked.get())
    }

    /// Its replies have ended, but at the last sweep their bytes were still with the kernel. Were it
    /// closed now, the client's next request or window update would draw a reset that destroys them.
    pub(super) fn is_delivering(&self) -> bool {
        let harmless = if self.has_streams.get() { 0 } else { budget::SMALL };
        self.flow.is_none() && self.activity.is_idle() && self.wire.socket.kept_output() > harmless
    }

    pub(super) fn bytes_moved(&self) -> u64 {
        self.flow.as_ref().map_or_else(|| self.wire.socket.bytes_moved(), |it| it.moved.get())
    }

    /// What a stream has sent ahead. A socket's is with the kernel, and is counted apart.
    pub(super) fn unread_upload(&self) -> usize {
        self.flow.as_ref().and_then(|flow| flow.upload.as_ref()).map_or(0, |it| it.used_capacity())
    }

    /// Whether a large request or reply may be piling up in memory. A request that has all come,
    /// and waits for the app, takes no more than it has.
    pub(super) fn is_filling_buffers(&self) -> bool {
        self.is_write_blocked()
            || self.is_sending_much.get()
            || self.unread_upload() as u64 > budget::SMALL
            || (self.has_large_buffer.get() && self.activity.is_reading_head())
    }

    /// Counts towards a stream's rate. A socket does its own counting.
    pub(crate) fn handle_moved(&self, bytes: usize) {
        self.flow.iter().for_each(|flow| flow.moved.update(|moved| moved + bytes as u64));
    }

    /// Why a request that is dropped now has ended.
    #[inline]
    pub(crate) fn cause_of_loss(&self) -> Refusal {
        match self.verdict.get().or(self.wire.verdict.get()) {
            Some(Verdict::Overfull) => Refusal::BuffersFull,
            Some(Verdict::TransferTooSlow) => Refusal::TooSlow,
            _ => Refusal::Departed,
        }
    }

    pub(super) fn cancel_work(&self) {
        self.work.take().into_iter().for_each(|work| work.cancel(self.cause_of_loss()));
    }

    pub(super) fn handle_blocked(&self) {
        self.work.borrow().clone().into_iter().for_each(Work::handle_blocked);
    }

    /// Has its task close it.
    pub(super) fn close_for(&self, verdict: Verdict) {
        self.verdict.set(Some(verdict));
        self.wake();
    }

    pub(super) fn note_head(&self) {
        if self.filter.borrow().is_head_begun() {
            self.activity.handle_head_begun();
        }
    }

    pub(super) fn wake(&self) {
        self.waker.borrow().iter().for_each(Waker::wake_by_ref);
    }

    /// An HTTP/1 reply from outside hyper.
    pub(super) fn send_closing_reply(&self, status: &str, text: &str) {
        let retry = if status.starts_with("503") { "retry-after: 1\r\n" } else { "" };
        let reply = format!(
            "HTTP/1.1 {status}\r\n{retry}connection: close\r\ncontent-type: text/plain\r\n\
             content-length: {}\r\n\r\n{text}",
            text.len()
        );
        if self.outbox.poll_send(&self.wire, &mut Context::from_waker(Waker::noop())).is_ready() {
            self.wire.try_write(reply.as_bytes());
        }
    }
}

/// Keeps a connection from counting as idle.
pub(crate) struct Busy(Rc<Client>);

impl Busy {
    pub(crate) fn new(client: &Rc<Client>) -> Self {
        client.activity.hold();
        Self(client.clone())
    }

    pub(crate) fn client(&self) -> &Rc<Client> {
        &self.0
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.activity.release();
    }
}

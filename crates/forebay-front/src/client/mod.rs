//! Clients: their connections, their timeouts and their lives.
//!
//! A client has one request at a time. So an HTTP/1 connection is one, and each stream of an HTTP/2
//! connection is another, beside the one that stands for the connection itself.

mod activity;
mod connection;
mod deserted;
mod greeting;
mod http1;
mod http2;
mod linger;
mod peer;
mod presence;
mod socket;
mod sweeper;
mod wire;
mod wire_io;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::task::{Context, Waker};
use std::time::Duration;

pub(crate) use activity::{Activity, Verdict};
pub(crate) use connection::spawn;
pub(crate) use deserted::{Deserted, desert};
use forebay_sys::prefetch;
use http2::Flow;
pub(crate) use linger::{LINGER_TIME, discard_input};
pub(crate) use peer::{LocalEnd, Peer};
pub(crate) use socket::{Hangup, Socket};
pub(crate) use sweeper::{evict_idle, sweep};
pub(crate) use wire::Wire;
pub(crate) use wire_io::{Observer, WireIo};

use crate::exchange::Exchange;
use crate::request::Heads;
use crate::websocket::Upgrade;

/// A FIN this long after a request is a departure. After an earlier one, a request may wait so long.
pub(crate) const LATE_FIN: Duration = Duration::from_millis(200);
pub(crate) const HALF_CLOSED_PATIENCE: Duration = Duration::from_secs(1);

/// What a client's task shares with its requests and with the sweeper.
pub(crate) struct Client {
    pub(crate) wire: Rc<Wire>,
    /// Only if it is a stream, which leaves the wire to its connection.
    flow: Option<Flow>,
    /// It is an HTTP/2 connection.
    has_streams: Cell<bool>,
    /// It is a proxy that sends one request, and cannot read a chunked reply.
    pub(crate) speaks_uwsgi: Cell<bool>,
    peer: RefCell<Rc<Peer>>,
    pub(crate) activity: Activity,
    pub(crate) heads: Heads,
    /// The latest request that went to the dispatcher.
    pub(crate) exchange: RefCell<Option<Rc<Exchange>>>,
    /// Once it has been accepted as a WebSocket.
    pub(crate) upgrade: RefCell<Option<Upgrade>>,
    /// Its reply is an event stream from an upstream.
    pub(crate) is_relaying_events: Cell<bool>,
    /// If its reply is an event stream that ends, it will ask again.
    pub(crate) resumes_streams: Cell<bool>,
    /// It may still be sending something that nobody will read.
    pub(crate) has_unread_input: Cell<bool>,
    /// It is waiting for a `100 Continue` that has not been sent.
    pub(crate) is_withholding_body: Cell<bool>,
    verdict: Cell<Option<Verdict>>,
    waker: RefCell<Option<Waker>>,
}

impl Client {
    fn new(wire: Rc<Wire>, peer: Rc<Peer>, flow: Option<Flow>) -> Rc<Self> {
        Rc::new(Self {
            wire,
            flow,
            has_streams: Cell::new(false),
            speaks_uwsgi: Cell::new(false),
            peer: RefCell::new(peer),
            activity: Activity::default(),
            heads: Heads::default(),
            exchange: RefCell::default(),
            upgrade: RefCell::default(),
            is_relaying_events: Cell::new(false),
            resumes_streams: Cell::new(false),
            has_unread_input: Cell::new(false),
            is_withholding_body: Cell::new(false),
            verdict: Cell::new(None),
            waker: RefCell::default(),
        })
    }

    pub(crate) fn peer(&self) -> Rc<Peer> {
        self.peer.borrow().clone()
    }

    /// With hundreds of clients, none of this is still in the cache at a client's next turn.
    #[inline]
    fn prefetch(&self) {
        prefetch(self);
        prefetch(&*self.wire);
        prefetch(&**self.peer.borrow());
        self.exchange.borrow().as_deref().into_iter().for_each(prefetch);
    }

    /// A stream needs no asking: its task ends when it is reset.
    pub(crate) fn check_hangup(&self, context: &mut Context<'_>) -> Option<Hangup> {
        self.flow.is_none().then(|| self.wire.socket.check_hangup(context))?
    }

    /// For a reply to HTTP/1.0 that only the manner of closing can mark as cut off.
    pub(crate) fn reset_on_close(&self) {
        if self.flow.is_none() {
            self.wire.reset_on_close();
        }
    }

    fn is_write_blocked(&self) -> bool {
        self.flow.as_ref().map_or(self.wire.socket.is_write_blocked(), |it| it.is_blocked.get())
    }

    /// Its streams have ended, but their last bytes are still with the kernel. Were it closed now,
    /// the client's next window update would draw a reset that destroys them.
    fn is_delivering_streams(&self) -> bool {
        self.has_streams.get() && self.activity.is_idle() && self.wire.socket.unsent_bytes() > 0
    }

    fn bytes_moved(&self) -> u64 {
        self.flow.as_ref().map_or_else(|| self.wire.socket.bytes_moved(), |it| it.moved.get())
    }

    /// What a stream has sent ahead. A socket's is with the kernel, which has its own limit.
    fn unread_upload(&self) -> usize {
        self.flow.as_ref().and_then(|flow| flow.upload.as_ref()).map_or(0, |it| it.used_capacity())
    }

    /// Counts towards a stream's rate. A socket does its own counting.
    pub(crate) fn handle_moved(&self, bytes: usize) {
        self.flow.iter().for_each(|flow| flow.moved.update(|moved| moved + bytes as u64));
    }

    /// Has its task close it.
    fn condemn(&self, verdict: Verdict) {
        self.verdict.set(Some(verdict));
        self.wake();
    }

    fn note_head(&self) {
        if self.heads.is_one_begun() {
            self.activity.handle_head_begun();
        }
    }

    fn wake(&self) {
        self.waker.borrow().iter().for_each(Waker::wake_by_ref);
    }

    /// An HTTP/1 reply from outside hyper.
    fn send_last_words(&self, status: &str, text: &str) {
        let reply = format!(
            "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-type: text/plain\r\n\
             content-length: {}\r\n\r\n{text}",
            text.len()
        );
        self.wire.try_write(reply.as_bytes());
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

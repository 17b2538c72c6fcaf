//! A connection's bytes, with TLS taken off if it has any.

use std::cell::{Cell, OnceCell, RefCell};
use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use http::Version;
use rustls::ServerConfig;
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

use super::activity::Verdict;
use super::certificate::describe_client;
use super::socket::Socket;
use super::tls::HTTP2;
use crate::message::peer::Variables;

pub(crate) struct Wire {
    pub(crate) socket: Socket,
    tls: OnceCell<Box<RefCell<TlsStream<Records>>>>,
    /// Nothing can be said to it yet.
    is_in_handshake: Cell<bool>,
    is_cut_off: Cell<bool>,
    /// Why the server has closed it, which its streams must know too.
    pub(super) verdict: Cell<Option<Verdict>>,
}

impl Wire {
    pub(super) fn new(socket: Socket) -> Rc<Self> {
        let (tls, is_in_handshake, is_cut_off, verdict) = Default::default();
        Rc::new(Self { socket, tls, is_in_handshake, is_cut_off, verdict })
    }

    /// Returns the protocol that the client has chosen.
    pub(super) async fn handshake(
        self: &Rc<Self>,
        config: Arc<ServerConfig>,
    ) -> io::Result<Version> {
        self.is_in_handshake.set(true);
        let tls = TlsAcceptor::from(config).accept(Records(Rc::downgrade(self))).await?;
        let is_http2 = tls.get_ref().1.alpn_protocol() == Some(HTTP2);
        self.tls.get_or_init(|| Box::new(tls.into()));
        self.is_in_handshake.set(false);
        Ok(if is_http2 { Version::HTTP_2 } else { Version::HTTP_11 })
    }

    /// If it has shown a certificate.
    pub(super) fn describe_client(&self) -> Option<Variables> {
        self.tls.get()?.borrow().get_ref().1.peer_certificates()?.first().map(describe_client)
    }

    /// Passes up to `limit` bytes to `deliver`; none at the end of the input.
    #[inline]
    pub(crate) fn poll_read<T>(
        &self,
        context: &mut Context<'_>,
        limit: usize,
        deliver: impl FnOnce(&[u8]) -> T,
    ) -> Poll<io::Result<T>> {
        let Some(tls) = self.tls.get() else {
            return self.socket.poll_read(context, limit, deliver);
        };
        let tls = &mut *tls.borrow_mut();
        let bytes = match ready!(Pin::new(&mut *tls).poll_fill_buf(context)) {
            // Many clients send no close_notify, and every request shows its own end.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => &[],
            result => result?,
        };
        let (bytes, _) = bytes.split_at(limit.min(bytes.len()));
        let (count, delivered) = (bytes.len(), deliver(bytes));
        Pin::new(tls).consume(count);
        Poll::Ready(Ok(delivered))
    }

    /// Up to 64 KB of what it takes may wait for the next write or flush.
    #[inline]
    pub(crate) fn poll_write(
        &self,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match self.tls.get() {
            Some(tls) => Pin::new(&mut *tls.borrow_mut()).poll_write_vectored(context, parts),
            None => self.socket.poll_write(context, parts),
        }
    }

    #[inline]
    pub(crate) fn poll_flush(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.tls.get() {
            Some(tls) => Pin::new(&mut *tls.borrow_mut()).poll_flush(context),
            None => Poll::Ready(Ok(())),
        }
    }

    /// Sends what fits without waiting.
    pub(super) fn try_write(&self, bytes: &[u8]) {
        if !self.is_in_handshake.get() {
            let _ =
                self.poll_write(&mut Context::from_waker(Waker::noop()), &[IoSlice::new(bytes)]);
        }
    }

    /// For a reply that only the manner of closing can mark as cut off.
    pub(super) fn reset_on_close(&self) {
        self.is_cut_off.set(true);
        self.socket.reset_on_close();
    }

    pub(super) fn is_cut_off(&self) -> bool {
        self.is_cut_off.get()
    }

    /// Tells a TLS client that it has had everything.
    pub(super) fn notify_of_close(&self) {
        if let Some(tls) = self.tls.get().filter(|_| !self.is_cut_off.get()) {
            let _ = Pin::new(&mut *tls.borrow_mut())
                .poll_shutdown(&mut Context::from_waker(Waker::noop()));
        }
    }
}

/// The socket as tokio-rustls wants it. Closing is left to the connection's task.
struct Records(std::rc::Weak<Wire>);

impl Records {
    fn wire(&self) -> io::Result<Rc<Wire>> {
        self.0.upgrade().ok_or(ErrorKind::NotConnected.into())
    }
}

impl AsyncRead for Records {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.wire()?.socket.poll_read(context, buffer.remaining(), |bytes| buffer.put_slice(bytes))
    }
}

impl AsyncWrite for Records {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.wire()?.socket.poll_write(context, parts)
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

//! A connection's bytes, with TLS taken off if it has any.

use std::cell::{Cell, OnceCell, RefCell};
use std::future::poll_fn;
use std::io::{self, BufRead, ErrorKind, IoSlice, Read, Write};
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use rustls::{ServerConfig, ServerConnection};

use super::Socket;
use crate::tls::HTTP2;

pub(crate) struct Wire {
    pub(crate) socket: Socket,
    tls: OnceCell<Box<RefCell<ServerConnection>>>,
    is_cut_off: Cell<bool>,
}

impl Wire {
    pub(super) fn new(socket: Socket) -> Self {
        Self { socket, tls: OnceCell::new(), is_cut_off: Cell::new(false) }
    }

    /// Returns whether the client has chosen HTTP/2.
    pub(super) async fn shake_hands(&self, config: Arc<ServerConfig>) -> io::Result<bool> {
        let tls = ServerConnection::new(config).map_err(io::Error::other)?;
        let tls = self.tls.get_or_init(|| Box::new(tls.into()));
        poll_fn(|context| {
            let tls = &mut *tls.borrow_mut();
            loop {
                ready!(self.poll_send(tls, context))?;
                if !tls.is_handshaking() {
                    return Poll::Ready(Ok(tls.alpn_protocol() == Some(HTTP2)));
                }
                if ready!(self.poll_receive(tls, context))? == 0 {
                    return Poll::Ready(Err(ErrorKind::UnexpectedEof.into()));
                }
            }
        })
        .await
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
        loop {
            let mut reader = tls.reader();
            match reader.fill_buf() {
                Ok(bytes) => {
                    let (bytes, _) = bytes.split_at(limit.min(bytes.len()));
                    let (count, delivered) = (bytes.len(), deliver(bytes));
                    reader.consume(count);
                    return Poll::Ready(Ok(delivered));
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                // Many clients send no close_notify, and every request shows its own end.
                Err(_) => return Poll::Ready(Ok(deliver(&[]))),
            }
            ready!(self.poll_receive(tls, context))?;
        }
    }

    /// Up to 64 KB of what it takes may wait for the next write or flush.
    #[inline]
    pub(crate) fn poll_write(
        &self,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Some(tls) = self.tls.get() else { return self.socket.poll_write(context, parts) };
        let tls = &mut *tls.borrow_mut();
        ready!(self.poll_send(tls, context))?;
        let count = tls.writer().write_vectored(parts)?;
        let _ = self.poll_send(tls, context)?;
        Poll::Ready(Ok(count))
    }

    #[inline]
    pub(crate) fn poll_flush(&self, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.tls.get() {
            Some(tls) => self.poll_send(&mut tls.borrow_mut(), context),
            None => Poll::Ready(Ok(())),
        }
    }

    /// Sends what fits without waiting.
    pub(super) fn try_write(&self, bytes: &[u8]) {
        match self.tls.get() {
            Some(tls) => {
                let tls = &mut *tls.borrow_mut();
                let _ = tls.writer().write(bytes);
                self.try_send(tls);
            }
            None => _ = self.socket.try_write(&[IoSlice::new(bytes)]),
        }
    }

    /// For a reply that only the manner of closing can mark as cut off.
    pub(super) fn reset_on_close(&self) {
        self.is_cut_off.set(true);
        self.socket.reset_on_close();
    }

    /// Tells a TLS client that it has had everything.
    pub(super) fn notify_of_close(&self) {
        if let Some(tls) = self.tls.get().filter(|_| !self.is_cut_off.get()) {
            let tls = &mut *tls.borrow_mut();
            tls.send_close_notify();
            self.try_send(tls);
        }
    }

    fn poll_receive(
        &self,
        tls: &mut ServerConnection,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        let count = ready!(to_poll(tls.read_tls(&mut Records(&self.socket, Some(context)))))?;
        if let Err(error) = tls.process_new_packets() {
            self.try_send(tls);
            return Poll::Ready(Err(io::Error::new(ErrorKind::InvalidData, error)));
        }
        Poll::Ready(Ok(count))
    }

    fn poll_send(
        &self,
        tls: &mut ServerConnection,
        context: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while tls.wants_write() {
            ready!(to_poll(tls.write_tls(&mut Records(&self.socket, Some(context)))))?;
        }
        Poll::Ready(Ok(()))
    }

    fn try_send(&self, tls: &mut ServerConnection) {
        while tls.wants_write() && tls.write_tls(&mut Records(&self.socket, None)).is_ok() {}
    }
}

/// The socket as rustls wants it. Without a context, nobody is woken.
struct Records<'a, 'b>(&'a Socket, Option<&'a mut Context<'b>>);

impl Read for Records<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let context = self.1.as_mut().ok_or(ErrorKind::WouldBlock)?;
        let limit = buffer.len();
        from_poll(self.0.poll_read(context, limit, |mut bytes| bytes.read(buffer)))?
    }
}

impl Write for Records<'_, '_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        match &mut self.1 {
            Some(context) => from_poll(self.0.poll_write(context, parts)),
            None => Ok(self.0.try_write(parts)?),
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn from_poll<T>(poll: Poll<io::Result<T>>) -> io::Result<T> {
    match poll {
        Poll::Ready(result) => result,
        Poll::Pending => Err(ErrorKind::WouldBlock.into()),
    }
}

fn to_poll<T>(result: io::Result<T>) -> Poll<io::Result<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::WouldBlock => Poll::Pending,
        result => Poll::Ready(result),
    }
}

//! The wire as hyper, h2 and tungstenite want it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::wire::Wire;

/// Sees the bytes that pass between a wire and a protocol's library.
pub(crate) trait Observer: Unpin {
    fn poll_output(
        &mut self,
        wire: &Wire,
        context: &mut Context<'_>,
        parts: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        wire.poll_write(context, parts)
    }

    fn poll_flush(&self, wire: &Wire, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        wire.poll_flush(context)
    }

    fn poll_input(
        &mut self,
        wire: &Wire,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        wire.poll_read(context, buffer.remaining(), |bytes| buffer.put_slice(bytes))
    }
}

impl Observer for () {}

/// Closing is left to the connection's task.
pub(crate) struct WireIo<O> {
    pub(crate) wire: Rc<Wire>,
    pub(crate) observer: O,
}

impl<O: Observer> AsyncRead for WireIo<O> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { wire, observer } = self.get_mut();
        observer.poll_input(wire, context, buffer)
    }
}

impl<O: Observer> AsyncWrite for WireIo<O> {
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
        let Self { wire, observer } = self.get_mut();
        observer.poll_output(wire, context, parts)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.observer.poll_flush(&self.wire, context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.observer.poll_flush(&self.wire, context)
    }
}

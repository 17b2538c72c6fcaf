//! A request's body, from either protocol.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use h2::RecvStream;
use http::HeaderMap;
use http::header::{CONTENT_LENGTH, EXPECT};
use http::request::Parts;
use hyper::body::{Body, Incoming};
use tokio::sync::oneshot;
use tokio::time::timeout;

use super::linger::{LINGER_TIME, discard_input};
use crate::message::body::Chunk;
use crate::message::refusal::Refusal;

const BROKEN: Refusal = Refusal::Malformed("the body is malformed or cut off");

pub(crate) enum RequestBody {
    Http1(Incoming),
    Http2(Box<Lent>),
}

/// A stream's body, which goes back to that stream's task when it is dropped.
pub(crate) struct Lent {
    loan: Option<(RecvStream, oneshot::Sender<RecvStream>)>,
    /// h2 holds the client to it.
    declared_length: Option<u64>,
}

impl Drop for Lent {
    fn drop(&mut self) {
        if let Some((stream, owner)) = self.loan.take() {
            let _ = owner.send(stream);
        }
    }
}

/// What is left of a stream's body once its reader is done.
pub(crate) enum Leftover {
    Lent(oneshot::Receiver<RecvStream>),
    Returned(RecvStream),
}

impl Leftover {
    /// Whether the client may still be sending.
    pub(crate) fn is_open(&mut self) -> bool {
        if let Self::Lent(receiver) = self
            && let Ok(stream) = receiver.try_recv()
        {
            *self = Self::Returned(stream);
        }
        !matches!(self, Self::Returned(stream) if stream.is_end_stream())
    }

    pub(crate) async fn discard(self) {
        let discard = async {
            let returned = match self {
                Self::Returned(stream) => Some(stream),
                Self::Lent(receiver) => receiver.await.ok(),
            };
            let Some(mut stream) = returned else { return };
            let read =
                async || matches!(poll_fn(|it| poll_data(&mut stream, it)).await, Ok(Some(_)));
            discard_input(read).await;
        };
        let _ = timeout(LINGER_TIME, discard).await;
    }
}

impl RequestBody {
    /// Leaves at most one Content-Length, as hyper does.
    #[inline]
    pub(crate) fn http2(
        stream: RecvStream,
        headers: &mut HeaderMap,
    ) -> (Option<Self>, Option<Leftover>) {
        let length = headers.remove(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
        headers.extend(length.map(|length: u64| (CONTENT_LENGTH, length.into())));
        if stream.is_end_stream() {
            return (None, None);
        }
        let (owner, receiver) = oneshot::channel();
        let lent = Lent { loan: Some((stream, owner)), declared_length: length };
        (Some(Self::Http2(Box::new(lent))), Some(Leftover::Lent(receiver)))
    }

    #[inline]
    pub(crate) fn declared_length(&self) -> Option<u64> {
        match self {
            Self::Http1(body) => body.size_hint().exact(),
            Self::Http2(lent) => lent.declared_length,
        }
    }

    /// Trailers are dropped.
    pub(crate) fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        match self {
            Self::Http1(body) => {
                let frame = ready!(Pin::new(body).poll_frame(context)).transpose();
                Poll::Ready(Ok(frame.map_err(|_| BROKEN)?.and_then(|it| it.into_data().ok())))
            }
            Self::Http2(lent) => match &mut lent.loan {
                Some((stream, _)) => poll_data(stream, context),
                None => Poll::Ready(Ok(None)),
            },
        }
    }
}

fn poll_data(stream: &mut RecvStream, context: &mut Context<'_>) -> Poll<Chunk> {
    let bytes = ready!(stream.poll_data(context)).transpose().map_err(|_| BROKEN)?;
    let _ = stream.flow_control().release_capacity(bytes.as_ref().map_or(0, Bytes::len));
    Poll::Ready(Ok(bytes))
}

pub(crate) fn expects_continue(parts: &Parts) -> bool {
    let last = parts.headers.get_all(EXPECT).iter().next_back();
    last.is_some_and(|last| last.as_bytes().eq_ignore_ascii_case(b"100-continue"))
}

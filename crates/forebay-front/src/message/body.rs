//! A reply's body, as a connection reads it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::{Frame, SizeHint};

use super::refusal::Refusal;
use crate::spool::FileRange;

/// `None` at the end. An error means that the body is cut off.
pub(crate) type Chunk = Result<Option<Bytes>, Refusal>;

pub(crate) enum Body {
    Whole(Bytes),
    Stream(Box<dyn Chunks>),
}

pub(crate) trait Chunks {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk>;
    /// Of all its chunks, if that is known before the first.
    fn length(&self) -> Option<u64>;
    /// Takes the body, if all of it turns out to be in one file.
    fn poll_file(&mut self, _: &mut Context<'_>) -> Poll<Option<FileRange>> {
        Poll::Ready(None)
    }
}

impl Default for Body {
    fn default() -> Self {
        Self::Whole(Bytes::new())
    }
}

impl Body {
    /// Puts a stream that reads this body in its place.
    pub(crate) fn wrap<C: Chunks + 'static>(&mut self, wrap: impl FnOnce(Self) -> C) {
        *self = Self::Stream(Box::new(wrap(std::mem::take(self))));
    }

    pub(crate) fn is_stream(&self) -> bool {
        matches!(self, Self::Stream(_))
    }

    #[inline]
    pub(crate) fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        match self {
            Self::Whole(bytes) => {
                Poll::Ready(Ok((!bytes.is_empty()).then(|| std::mem::take(bytes))))
            }
            Self::Stream(stream) => stream.poll_next(context),
        }
    }

    #[inline]
    pub(crate) fn length(&self) -> Option<u64> {
        match self {
            Self::Whole(bytes) => Some(bytes.len() as u64),
            Self::Stream(stream) => stream.length(),
        }
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Refusal;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Refusal>>> {
        let next = ready!(self.get_mut().poll_next(context));
        Poll::Ready(next.transpose().map(|bytes| bytes.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        self.length().map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}

//! A reply's body, as a connection reads it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{HeaderValue, Response, StatusCode};
use http_body::{Body, Frame, SizeHint};

use super::file::Download;
use super::stream::Stream;
use crate::compress::Compressed;
use crate::metrics::Recorded;
use crate::refusal::Refusal;
use crate::upstream::Relay;

pub(crate) enum ReplyBody {
    Whole(Bytes),
    Stream(Box<Stream>),
    Relay(Box<Relay>),
    Download(Box<Download>),
    Compressed(Box<Compressed>),
    Recorded(Box<Recorded>),
}

impl ReplyBody {
    pub(crate) fn empty(status: StatusCode) -> Response<Self> {
        let mut response = Response::new(Self::Whole(Bytes::new()));
        *response.status_mut() = status;
        response
    }

    pub(crate) fn whole(
        status: StatusCode,
        media_type: &'static str,
        body: impl Into<Bytes>,
    ) -> Response<Self> {
        let mut response = Self::empty(status);
        *response.body_mut() = Self::Whole(body.into());
        response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(media_type));
        response
    }

    #[inline]
    pub(crate) fn poll_next(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Result<Option<Bytes>, Refusal>> {
        match self {
            Self::Whole(bytes) => {
                Poll::Ready(Ok((!bytes.is_empty()).then(|| std::mem::take(bytes))))
            }
            Self::Stream(stream) => stream.poll_next(context),
            Self::Relay(relay) => relay.poll_next(context),
            Self::Download(download) => download.sender.poll_next(context),
            Self::Compressed(compressed) => compressed.poll_next(context),
            Self::Recorded(recorded) => recorded.poll_next(context),
        }
    }
}

impl Body for ReplyBody {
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
        match self {
            Self::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Self::Stream(stream) => stream.length.map_or_else(SizeHint::new, SizeHint::with_exact),
            Self::Relay(relay) => relay.size_hint(),
            Self::Download(download) => SizeHint::with_exact(download.length),
            Self::Compressed(_) => SizeHint::new(),
            Self::Recorded(recorded) => recorded.body.size_hint(),
        }
    }
}

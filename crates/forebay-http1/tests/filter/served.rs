//! The filter in front of the real hyper. The fuzz target uses this too.

use std::cell::RefCell;
use std::convert::Infallible;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::Bytes;
use forebay_http1::{Filter, target};
use http::{Request, Response};
use http_body_util::{BodyExt, Empty};
use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, ReadBuf};

#[derive(Clone, Debug, PartialEq)]
pub struct Seen {
    pub method: String,
    pub target: String,
    pub body: Bytes,
}

struct Reads<'a> {
    filter: &'a RefCell<Filter>,
    input: &'a [u8],
    sizes: &'a mut dyn Iterator<Item = usize>,
}

impl AsyncRead for Reads<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
        output: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (filter, limit) = (&mut *self.filter.borrow_mut(), output.remaining());
        if !filter.release(limit, |bytes| output.put_slice(bytes)) {
            let size = self.sizes.next().unwrap().min(self.input.len());
            let (read, later) = self.input.split_at(size);
            filter.handle_input(read, limit, |bytes| output.put_slice(bytes));
            self.input = later;
        }
        Poll::Ready(Ok(()))
    }
}

/// Reads the input in pieces of these sizes. Panics if the filter and hyper disagree about a head.
/// Gives each whole request or the cause of its refusal, and whether another head was begun.
pub fn serve(input: &[u8], sizes: &[usize]) -> (Vec<Result<Seen, &'static str>>, bool) {
    let (filter, seen) = (&RefCell::new(Filter::default()), &RefCell::new(Vec::new()));
    let service = service_fn(|request: Request<Incoming>| {
        let (mut parts, body) = request.into_parts();
        assert!(filter.borrow().is_head_begun());
        let verdict = filter.borrow_mut().handle_request(&mut parts, body.size_hint().exact());
        assert_ne!(verdict, Err("the head can be read in two ways"));
        async move {
            let (method, target) = (parts.method.to_string(), target::whole(&parts).into());
            let next = match (verdict, body.collect().await) {
                (Err(cause), _) => Some(Err(cause)),
                (_, body) => body.ok().map(|it| Ok(Seen { method, target, body: it.to_bytes() })),
            };
            seen.borrow_mut().extend(next);
            Ok::<_, Infallible>(Response::new(Empty::<Bytes>::new()))
        }
    });
    let reads = Reads { filter, input, sizes: &mut sizes.iter().copied().cycle() };
    let io = TokioIo::new(tokio::io::join(reads, tokio::io::sink()));
    let connection = http1::Builder::new().half_close(true).serve_connection(io, service);
    let _ = tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(connection);
    (seen.take(), filter.borrow().is_head_begun())
}

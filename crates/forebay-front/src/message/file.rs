//! The one sender of files, which may be spooled replies, the app's or static ones, and their types.

use std::io;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use http::HeaderValue;
use rustix::io::Errno;

use super::body::{Chunk, Chunks};
use super::refusal::Refusal;
use crate::spool::FileRange;

const BINARY: &str = "application/octet-stream";

pub(crate) struct FileSender {
    length: u64,
    range: FileRange,
    read: Option<LocalBoxFuture<'static, io::Result<Bytes>>>,
}

impl FileSender {
    pub(crate) fn new(mut range: FileRange) -> Self {
        Self { length: range.length, read: range.next_block(), range }
    }
}

impl Chunks for FileSender {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        let Some(read) = &mut self.read else { return Poll::Ready(Ok(None)) };
        let block = ready!(read.as_mut().poll(context)).ok();
        self.read = self.range.next_block();
        Poll::Ready(block.map(Some).ok_or(Refusal::FileUnreadable))
    }

    fn length(&self) -> Option<u64> {
        Some(self.length)
    }
}

pub(crate) fn is_out_of_resources(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM))
}

pub(crate) fn media_type(name: &[u8]) -> HeaderValue {
    let extension = split_extension(name).map(|(_, extension)| extension).unwrap_or_default();
    let extension = String::from_utf8_lossy(extension).to_ascii_lowercase();
    // mime_guess has older names for these.
    let kind = match extension.as_str() {
        "m3u8" => "application/vnd.apple.mpegurl",
        "m4a" => "audio/mp4",
        "map" => "application/json",
        "mjs" | "cjs" => "text/javascript",
        "otf" => "font/otf",
        "ts" => "video/mp2t",
        "woff" => "font/woff",
        // An XML file declares its own encoding.
        "xml" => "application/xml",
        "" if name == b"apple-app-site-association" => "application/json",
        _ => mime_guess::from_ext(&extension).first_raw().unwrap_or(BINARY),
    };
    let charset = if kind.starts_with("text/") { "; charset=utf-8" } else { "" };
    HeaderValue::try_from([kind, charset].concat()).unwrap_or(HeaderValue::from_static(BINARY))
}

pub(crate) fn split_extension(name: &[u8]) -> Option<(&[u8], &[u8])> {
    let (stem, rest) = name.split_at(memchr::memrchr(b'.', name)?);
    Some((stem, rest.get(1..)?))
}

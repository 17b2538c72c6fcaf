//! The one sender of files: spooled replies, those that apps hand over, and static ones.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use tokio::task::JoinHandle;

use super::body::{Chunk, Chunks};
use super::refusal::Refusal;
use crate::spool::FileRange;

/// It reads one block ahead.
pub(crate) struct FileSender {
    length: u64,
    range: FileRange,
    read: Option<JoinHandle<io::Result<Bytes>>>,
}

impl FileSender {
    pub(crate) fn new(mut range: FileRange) -> Self {
        Self { length: range.length, read: range.read_next(), range }
    }
}

impl Chunks for FileSender {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Chunk> {
        let Some(read) = &mut self.read else { return Poll::Ready(Ok(None)) };
        let block = ready!(Pin::new(read).poll(context)).ok().and_then(Result::ok);
        self.read = self.range.read_next();
        Poll::Ready(block.map(Some).ok_or(Refusal::FileUnreadable))
    }

    fn length(&self) -> Option<u64> {
        Some(self.length)
    }
}

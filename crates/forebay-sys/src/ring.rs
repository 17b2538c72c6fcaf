//! Whole messages through shared memory, from one writer to one reader.
//!
//! A message is a length word and its bytes, padded to a multiple of 8. The writer begins at the
//! start of the ring whenever it finds it empty, so only as many pages are ever touched as the
//! largest backlog needed. The reader trusts nothing that it finds.

use std::io;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::page::{EndState, Page};

const WORD: u64 = 8;
/// Pages before this are never released, so small messages are written with no atomic swap.
const KEPT: u64 = 32 * 1024;

pub(crate) struct Ring<'a> {
    pub(crate) page: &'a Page,
    pub(crate) second: bool,
    pub(crate) writer: &'a EndState,
    pub(crate) reader: &'a EndState,
}

fn footprint(length: u64) -> u64 {
    WORD + length.next_multiple_of(WORD)
}

impl Ring<'_> {
    /// False if there is no room just now.
    #[inline]
    pub(crate) fn push(&self, parts: &[&[u8]]) -> io::Result<bool> {
        let size = self.page.ring_size() as u64;
        let length = parts.iter().map(|part| part.len() as u64).sum();
        if footprint(length) > size {
            return Err(io::Error::other("a frame is larger than its link"));
        }
        let [written, origin] = &self.writer.written.0;
        let start = written.load(Relaxed);
        let backlog = start.wrapping_sub(self.reader.read.0.load(Acquire));
        if backlog > size - footprint(length) {
            return Ok(false);
        }
        if backlog == 0 {
            // The reader looks at the origin only once it has seen a backlog.
            origin.store(start, Relaxed);
        }
        let position = start.wrapping_sub(origin.load(Relaxed));
        let write = || {
            self.page.write(self.second, position, &length.to_ne_bytes());
            let mut position = position.wrapping_add(WORD);
            for part in parts {
                self.page.write(self.second, position, part);
                position = position.wrapping_add(part.len() as u64);
            }
            written.store(start.wrapping_add(footprint(length)), Release);
        };
        if (position & (size - 1)) + footprint(length) > KEPT {
            return Ok(self.writer.overflow.0.write(write));
        }
        write();
        Ok(true)
    }

    pub(crate) fn release_if_stale(&self) {
        self.writer.overflow.0.release_if_stale(|| {
            let [written, _] = &self.writer.written.0;
            let is_empty = written.load(Acquire) == self.reader.read.0.load(Acquire);
            if is_empty {
                self.page.release(self.second, KEPT as usize);
            }
            is_empty
        });
    }

    /// False if the ring is empty.
    #[inline]
    pub(crate) fn pop(&self, into: &mut Vec<u8>) -> io::Result<bool> {
        let [written, origin] = &self.writer.written.0;
        let start = self.reader.read.0.load(Relaxed);
        let backlog = written.load(Acquire).wrapping_sub(start);
        if backlog == 0 {
            return Ok(false);
        }
        let position = start.wrapping_sub(origin.load(Relaxed));
        let length = self.page.word(self.second, position);
        if backlog > self.page.ring_size() as u64 || length > backlog || footprint(length) > backlog
        {
            return Err(io::Error::other("the link's shared memory is corrupt"));
        }
        self.page.read(self.second, position.wrapping_add(WORD), length as usize, into);
        self.reader.read.0.store(start.wrapping_add(footprint(length)), Release);
        Ok(true)
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        let [written, _] = &self.writer.written.0;
        written.load(Acquire) == self.reader.read.0.load(Relaxed)
    }
}

//! Filters a connection's input on its way to hyper, for three things that hyper cannot be told.
//!
//! - To say whether part of a head is waiting, which `--header-timeout` must know.
//! - To say whether a chunked request also had a Content-Length. hyper drops that without a trace,
//!   but a proxy in front may have gone by it.
//! - To take the characters in a [`target`] that other servers take.
//!
//! So it needs only to find the heads. It keeps each, and holds back what follows until hyper has
//! said how long the body is. At anything that it cannot follow, the input ends.

pub mod target;

use std::mem::take;

use bytes::{Buf, BytesMut};
use http::request::Parts;
use memchr::{memchr, memchr_iter};

/// Above hyper's own limits for a chunk's extensions and for trailers.
const MAX_CHUNK_LINE: usize = 32 * 1024;

#[derive(Default)]
pub struct Filter {
    expects: Expects,
    /// The head or the line so far. hyper has the same bytes, and so bounds a head.
    text: Vec<u8>,
    /// Input that hyper has yet to see. It is at most one read, as it is used up before the next.
    held: BytesMut,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Expects {
    #[default]
    Head,
    Handover,
    Body(u64),
    ChunkSize,
    Chunk(u64),
    Trailer,
    Nothing,
}

impl Filter {
    /// Gives `pass` what hyper may see of it, up to `limit` bytes, and holds the rest back.
    /// Call only if [`Self::release`] has nothing.
    #[inline]
    pub fn handle_input(&mut self, input: &[u8], limit: usize, pass: impl FnMut(&[u8])) {
        let (wanted, _) = input.split_at(input.len().min(limit));
        let (_, rest) = input.split_at(wanted.len() - self.scan(wanted, pass).len());
        if !rest.is_empty() {
            self.held.extend_from_slice(rest);
        }
    }

    /// Passes on up to `limit` bytes that were held back, and returns whether there were any.
    #[inline]
    pub fn release(&mut self, limit: usize, pass: impl FnMut(&[u8])) -> bool {
        if self.held.is_empty() {
            return false;
        }
        let mut held = take(&mut self.held);
        let (input, _) = held.split_at(held.len().min(limit));
        held.advance(input.len() - self.scan(input, pass).len());
        if !held.is_empty() {
            self.held = held;
        }
        true
    }

    /// For a connection that no longer speaks HTTP.
    pub fn take_held(&mut self) -> BytesMut {
        take(&mut self.held)
    }

    /// Whether the last request has all been passed on, and nothing has come since.
    #[inline]
    pub fn is_between_requests(&self) -> bool {
        self.expects == Expects::Head && self.text.is_empty() && self.held.is_empty()
    }

    /// Whether anything has come of a request that hyper has yet to hand over.
    pub fn is_head_begun(&self) -> bool {
        matches!(self.expects, Expects::Head | Expects::Handover)
            && (!self.text.is_empty() || !self.held.iter().all(is_line_break))
    }

    /// Call as soon as hyper hands a request over, with its body's length unless it is chunked.
    /// The request gets its real target back. An error says why it must be refused.
    #[inline]
    pub fn handle_request(
        &mut self,
        parts: &mut Parts,
        length: Option<u64>,
    ) -> Result<(), &'static str> {
        // No input is known to cause this.
        const AMBIGUOUS: &str = "the head can be read in two ways";
        let head = take(&mut self.text);
        if std::mem::replace(&mut self.expects, Expects::Nothing) != Expects::Handover {
            return Err(AMBIGUOUS);
        }
        if let Some(line) = after_method(&head).filter(|(_, it)| target::needs_mask(it)) {
            let real = line.1.split(|byte| *byte == b' ').next();
            real.and_then(|it| target::unmask(parts, it)).ok_or(AMBIGUOUS)?;
        }
        let is_length = |line: &[u8]| {
            line.get(..15).is_some_and(|it| it.eq_ignore_ascii_case(b"content-length:"))
        };
        self.expects = match length {
            Some(0) => Expects::Head,
            Some(length) => Expects::Body(length),
            None if head.split(|byte| *byte == b'\n').any(is_length) => {
                return Err("it has both Content-Length and Transfer-Encoding");
            }
            None => Expects::ChunkSize,
        };
        Ok(())
    }

    /// Returns what must wait.
    #[inline]
    fn scan<'a>(&mut self, mut input: &'a [u8], mut pass: impl FnMut(&[u8])) -> &'a [u8] {
        while !input.is_empty() {
            let taken = match self.expects {
                Expects::Handover | Expects::Nothing => break,
                Expects::Head => self.take_head(input, &mut pass),
                Expects::Body(left) | Expects::Chunk(left) => {
                    let (bytes, _) = input.split_at(left.min(input.len() as u64) as usize);
                    self.expects = match (self.expects, left - bytes.len() as u64) {
                        (Expects::Body(_), 0) => Expects::Head,
                        (Expects::Body(_), left) => Expects::Body(left),
                        (_, 0) => Expects::ChunkSize,
                        (_, left) => Expects::Chunk(left),
                    };
                    pass(bytes);
                    bytes.len()
                }
                Expects::ChunkSize | Expects::Trailer => {
                    let (line, _) =
                        input.split_at(memchr(b'\n', input).map_or(input.len(), |it| it + 1));
                    self.take_chunk_line(line);
                    pass(line);
                    line.len()
                }
            };
            input = input.split_at(taken).1;
        }
        input
    }

    /// A head ends at an empty line, and its lines may end in a bare LF.
    #[inline]
    fn take_head(&mut self, input: &[u8], mut pass: impl FnMut(&[u8])) -> usize {
        // Some clients send a stray line break after a body.
        if self.text.is_empty() && input.first().is_some_and(is_line_break) {
            let (gap, _) = input.split_at(input.iter().take_while(|it| is_line_break(it)).count());
            pass(gap);
            return gap.len();
        }
        let end = memchr_iter(b'\n', input).find(|end| match input.split_at(*end).0 {
            [] => matches!(self.text[..], [.., b'\n'] | [.., b'\n', b'\r']),
            [b'\r'] => self.text.ends_with(b"\n"),
            before => matches!(before, [.., b'\n'] | [.., b'\n', b'\r']),
        });
        let (piece, seen) =
            (input.split_at(end.map_or(input.len(), |it| it + 1)).0, self.text.len());
        self.text.extend_from_slice(piece);
        self.expects = if end.is_some() { Expects::Handover } else { Expects::Head };
        let target = after_method(&self.text).map(|(start, line)| {
            start.saturating_sub(seen)..(start + line.len()).saturating_sub(seen)
        });
        match target.filter(|range| piece.get(range.clone()).is_some_and(target::needs_mask)) {
            None => pass(piece),
            Some(range) => {
                let mut masked = piece.to_vec();
                masked.get_mut(range).into_iter().for_each(target::mask);
                pass(&masked);
            }
        }
        piece.len()
    }

    fn take_chunk_line(&mut self, piece: &[u8]) {
        self.text.extend_from_slice(piece);
        if !piece.ends_with(b"\n") && self.text.len() <= MAX_CHUNK_LINE {
            return;
        }
        let line = take(&mut self.text);
        let content = line.strip_suffix(b"\r\n").filter(|it| !it.contains(&b'\r'));
        // hyper takes any number of leading zeros, and httparse does not.
        let zeros =
            line.windows(2).take_while(|it| matches!(it, [b'0', next] if next.is_ascii_hexdigit()));
        let size = line.get(zeros.count()..).unwrap_or_default();
        self.expects = match (self.expects, content) {
            (_, None) => Expects::Nothing,
            (Expects::Trailer, Some([])) => Expects::Head,
            (Expects::Trailer, Some(_)) => Expects::Trailer,
            _ => match httparse::parse_chunk_size(size) {
                Ok(httparse::Status::Complete((_, 0))) => Expects::Trailer,
                Ok(httparse::Status::Complete((_, size))) => Expects::Chunk(size.saturating_add(2)),
                _ => Expects::Nothing,
            },
        };
    }
}

fn is_line_break(byte: &u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// The rest of a head's first line, and where that begins.
#[inline]
fn after_method(head: &[u8]) -> Option<(usize, &[u8])> {
    let line = head.get(..memchr(b'\n', head).unwrap_or(head.len()))?;
    let start = line.iter().position(|byte| *byte == b' ')? + 1;
    Some((start, line.get(start..)?))
}

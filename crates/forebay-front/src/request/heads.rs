//! Filters a connection's input on its way to hyper, to do three things that hyper does not.
//!
//! - It tells whether part of a head is waiting.
//! - It tells whether a chunked request also had a Content-Length, which hyper drops without a
//!   trace. A proxy in front may have gone by that length, so the request is refused.
//! - It masks the characters that hyper would refuse in a [`target`], and keeps the real ones.
//!
//! What follows a request is held back until hyper has handed that request over. So there is only
//! ever one head to remember, and the first bytes of a WebSocket are never taken for another.
//!
//! Nothing is validated here: hyper reads no further than the first malformed head or chunk.

use std::cell::RefCell;
use std::mem::take;

use bytes::{Buf, BytesMut};
use http::request::Parts;
use tokio::io::ReadBuf;

use super::framing::Framing;
use super::target;
use crate::refusal::Refusal;

/// More than this is not kept from one request to the next.
const KEPT_CAPACITY: usize = 16 * 1024;

#[derive(Default)]
pub(crate) struct Heads(RefCell<State>);

#[derive(Default)]
struct State {
    scanner: Scanner,
    /// Input that hyper has yet to see. It is at most one read, as it is used up before the next.
    held: BytesMut,
}

impl Heads {
    /// Call only if [`Self::release`] has nothing, and with no more than `output` has room for.
    #[inline]
    pub(crate) fn handle_input(&self, input: &[u8], output: &mut ReadBuf<'_>) {
        let State { scanner, held } = &mut *self.0.borrow_mut();
        let rest = scanner.pass(input, output);
        if !rest.is_empty() {
            held.extend_from_slice(rest);
        }
    }

    /// Passes on input that was held back, and returns whether there was any.
    ///
    /// hyper does not read past a request that it has yet to hand over. If it did, it would get
    /// nothing, and take that for the end of the input.
    #[inline]
    pub(crate) fn release(&self, output: &mut ReadBuf<'_>) -> bool {
        let State { scanner, held } = &mut *self.0.borrow_mut();
        if held.is_empty() {
            return false;
        }
        let (input, _) = held.split_at(held.len().min(output.remaining()));
        held.advance(input.len() - scanner.pass(input, output).len());
        if held.is_empty() {
            *held = BytesMut::new();
        }
        true
    }

    /// For a connection that no longer speaks HTTP.
    pub(crate) fn take_held(&self) -> BytesMut {
        take(&mut self.0.borrow_mut().held)
    }

    /// Whether anything has come of a request that hyper has yet to hand over.
    pub(crate) fn is_one_begun(&self) -> bool {
        let State { scanner, held } = &*self.0.borrow();
        scanner.part != Part::Body || scanner.finished.is_some() || !held.is_empty()
    }

    /// Call for each request, with its body's length unless it is chunked. It gets its real target
    /// back. Returns whether its head gave the body just one framing.
    #[inline]
    pub(super) fn handle_request(
        &self,
        parts: &mut Parts,
        length: Option<u64>,
    ) -> Result<bool, Refusal> {
        // No input is known to cause this. It would mean that a body may have been masked.
        const AMBIGUOUS: Refusal = Refusal::Malformed("the head can be read in two ways");
        let head = self.0.borrow_mut().scanner.finished.take();
        let head = head.filter(|head| head.body_length() == length).ok_or(AMBIGUOUS)?;
        if let Some(line) = &head.masked_line {
            let target = line.split(|byte| *byte == b' ').next();
            target.and_then(|it| target::unmask(parts, it)).ok_or(AMBIGUOUS)?;
        }
        Ok(!(head.is_chunked && head.content_length.is_some()))
    }
}

#[derive(Default)]
struct Scanner {
    part: Part,
    /// What is left of the latest request's body.
    body: Framing,
    /// The start of a line that a read has cut. Bounded, since hyper holds the same bytes.
    line: Vec<u8>,
    head: Head,
    /// A whole head that hyper has yet to hand over.
    finished: Option<Head>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Part {
    /// Or the gap between two requests.
    #[default]
    Body,
    Method,
    /// The rest of the first line.
    Target,
    Fields,
}

impl Scanner {
    /// Copies to `output` what hyper may see of `input`, and returns the rest.
    fn pass<'a>(&mut self, input: &'a [u8], output: &mut ReadBuf<'_>) -> &'a [u8] {
        let (mut rest, mut to_mask) = (input, None);
        while !rest.is_empty() {
            rest = match self.part {
                Part::Body => {
                    rest = skip_line_breaks(self.body.skip(rest));
                    if rest.is_empty() || self.finished.is_some() {
                        break;
                    }
                    self.part = Part::Method;
                    rest
                }
                Part::Method => {
                    let space = rest.iter().position(|byte| *byte == b' ');
                    self.part = space.map_or(Part::Method, |_| Part::Target);
                    space.and_then(|space| rest.get(space + 1..)).unwrap_or_default()
                }
                Part::Target => {
                    let (piece, later) = split_line(rest);
                    if self.handle_target(piece) {
                        let start = output.filled().len() + input.len() - rest.len();
                        to_mask = Some(start..start + piece.len());
                    }
                    later
                }
                Part::Fields => {
                    let (piece, later) = split_line(rest);
                    self.handle_field(piece);
                    later
                }
            };
        }
        output.put_slice(input.split_at(input.len() - rest.len()).0);
        to_mask.and_then(|it| output.filled_mut().get_mut(it)).into_iter().for_each(target::mask);
        rest
    }

    /// Returns whether this piece of the line must be masked.
    #[inline]
    fn handle_target(&mut self, piece: &[u8]) -> bool {
        let needs_mask = target::needs_mask(piece);
        if !piece.ends_with(b"\n") {
            self.line.extend_from_slice(piece);
            return needs_mask;
        }
        if needs_mask || target::needs_mask(&self.line) {
            self.head.masked_line = Some([&self.line, piece].concat());
        }
        self.line.clear();
        self.part = Part::Fields;
        needs_mask
    }

    /// A head ends at an empty line, and its lines may end in a bare LF.
    #[inline]
    fn handle_field(&mut self, piece: &[u8]) {
        let mut line = piece;
        if !self.line.is_empty() || !piece.ends_with(b"\n") {
            self.line.extend_from_slice(piece);
            line = &self.line;
        }
        match line {
            b"\r\n" | b"\n" => {
                let head = take(&mut self.head);
                self.body = head.body_length().map_or_else(Framing::chunked, Framing::of_length);
                (self.part, self.finished) = (Part::Body, Some(head));
                self.line.clear();
                self.line.shrink_to(KEPT_CAPACITY);
            }
            [.., b'\n'] => {
                self.head.handle_field(line);
                self.line.clear();
            }
            _ => {}
        }
    }
}

#[derive(Default)]
struct Head {
    /// The first line from its target on, as it came, if hyper was shown another.
    masked_line: Option<Vec<u8>>,
    content_length: Option<u64>,
    /// hyper refuses a Transfer-Encoding that does not end in `chunked`.
    is_chunked: bool,
}

impl Head {
    #[inline]
    fn handle_field(&mut self, line: &[u8]) {
        if let Some(value) = value_of(line, b"content-length:") {
            // hyper refuses all but one number, however often given, unless the body is chunked.
            let length = str::from_utf8(value.trim_ascii()).ok().and_then(|it| it.parse().ok());
            self.content_length = Some(length.unwrap_or(0));
        } else if value_of(line, b"transfer-encoding:").is_some() {
            self.is_chunked = true;
        }
    }

    fn body_length(&self) -> Option<u64> {
        (!self.is_chunked).then(|| self.content_length.unwrap_or(0))
    }
}

/// Some clients send a stray line break after a body.
fn skip_line_breaks(mut bytes: &[u8]) -> &[u8] {
    while let [b'\r' | b'\n', rest @ ..] = bytes {
        bytes = rest;
    }
    bytes
}

/// The first half ends with the LF, if there is one.
#[inline]
fn split_line(bytes: &[u8]) -> (&[u8], &[u8]) {
    bytes.split_at(memchr::memchr(b'\n', bytes).map_or(bytes.len(), |end| end + 1))
}

/// `name` includes its colon, whose place rules out most lines at once.
#[inline]
fn value_of<'a>(line: &'a [u8], name: &[u8]) -> Option<&'a [u8]> {
    let (start, value) = line.split_at_checked(name.len())?;
    (start.ends_with(b":") && start.eq_ignore_ascii_case(name)).then_some(value)
}

#[cfg(test)]
mod tests;

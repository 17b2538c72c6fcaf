//! A reply's status and headers. The writer refuses whatever could split or reframe a reply.

use crate::MAX_HEAD;
use crate::wire::{DecodeError, Reader, patch, put_bytes};

/// By these, an app names a file that a server is to send in place of its body.
pub const ACCEL_REDIRECT: &str = "x-accel-redirect";
pub const SENDFILE: &str = "x-sendfile";
const NO_LENGTH: u64 = u64::MAX;
const LENGTH_AT: usize = 2;

/// The app gave a head that cannot be sent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HeadError {
    #[error("status {0} is not a final status between 200 and 999")]
    Status(i64),
    #[error("status {0:?} is not three digits, a space and a reason, as in '200 OK'")]
    StatusLine(String),
    #[error("header name {0:?} is not a valid token")]
    Name(String),
    #[error("the value of header {0:?} contains a line break or another control character")]
    Value(String),
    #[error("Content-Length {0:?} is not a number of bytes")]
    Length(String),
    #[error("Content-Length is given twice, as {0} and as {1}")]
    TwoLengths(u64, u64),
    #[error("the headers take more than {MAX_HEAD} bytes")]
    TooLarge,
}

pub fn status_allows_body(status: u16) -> bool {
    !matches!(status, 204 | 304)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head<'a> {
    pub status: u16,
    /// Empty if the app gave none.
    pub reason: &'a [u8],
    pub content_length: Option<u64>,
    headers: Reader<'a>,
}

impl<'a> Head<'a> {
    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader(bytes);
        Ok(Self {
            status: reader.u16()?,
            content_length: Some(reader.u64()?).filter(|length| *length != NO_LENGTH),
            reason: reader.bytes()?,
            headers: reader,
        })
    }

    /// Never Content-Length or Transfer-Encoding: framing belongs to the front.
    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = Result<(&'a [u8], &'a [u8]), DecodeError>> {
        self.headers.repeat(|reader| Ok((reader.bytes()?, reader.bytes()?)))
    }
}

#[derive(Debug)]
pub struct HeadWriter {
    buffer: Vec<u8>,
    status: u16,
    content_length: Option<u64>,
    /// Any length that the app gives is then the file's, and not that of its own body.
    names_a_file: bool,
}

impl HeadWriter {
    pub fn from_code(status: i64) -> Result<Self, HeadError> {
        Self::with_reason(status, b"")
    }

    /// From a WSGI status such as `200 OK`.
    pub fn from_status_line(line: &[u8]) -> Result<Self, HeadError> {
        let invalid = || HeadError::StatusLine(excerpt(line));
        let (digits, reason) = line.split_at_checked(3).ok_or_else(invalid)?;
        let status = parse_digits(digits).ok_or_else(invalid)?;
        if !matches!(reason, [] | [b' ', ..]) || !is_field_text(reason) || line.len() > 1024 {
            return Err(invalid());
        }
        Self::with_reason(status as i64, reason.trim_ascii())
    }

    /// The head that accepts a WebSocket.
    pub fn switching_protocols() -> Self {
        Self::begin(101, b"")
    }

    fn with_reason(status: i64, reason: &[u8]) -> Result<Self, HeadError> {
        match status {
            200..=999 => Ok(Self::begin(status as u16, reason)),
            _ => Err(HeadError::Status(status)),
        }
    }

    fn begin(status: u16, reason: &[u8]) -> Self {
        let mut buffer = Vec::with_capacity(500);
        buffer.extend_from_slice(&status.to_le_bytes());
        buffer.extend_from_slice(&NO_LENGTH.to_le_bytes());
        put_bytes(&mut buffer, reason);
        Self { buffer, status, content_length: None, names_a_file: false }
    }

    pub fn header(&mut self, name: &[u8], value: &[u8]) -> Result<(), HeadError> {
        if !is_token(name) {
            return Err(HeadError::Name(excerpt(name)));
        }
        if !is_field_text(value) {
            return Err(HeadError::Value(excerpt(name)));
        }
        let value = value.trim_ascii();
        if name.eq_ignore_ascii_case(b"content-length") {
            let length = parse_digits(value).ok_or_else(|| HeadError::Length(excerpt(value)))?;
            match self.content_length {
                _ if self.names_a_file => {}
                Some(first) if first != length => return Err(HeadError::TwoLengths(first, length)),
                _ => self.set_content_length(length),
            }
        } else if !name.eq_ignore_ascii_case(b"transfer-encoding") {
            if self.buffer.len() + name.len() + value.len() + 8 > MAX_HEAD {
                return Err(HeadError::TooLarge);
            }
            put_bytes(&mut self.buffer, name);
            put_bytes(&mut self.buffer, value);
            if [ACCEL_REDIRECT, SENDFILE].iter().any(|it| name.eq_ignore_ascii_case(it.as_bytes()))
            {
                self.set_content_length(NO_LENGTH);
                (self.content_length, self.names_a_file) = (None, true);
            }
        }
        Ok(())
    }

    /// For a whole file, of which the front can send any part, unless the app has had its own say.
    pub fn offer_ranges(&mut self) {
        let has_said = Head::decode(&self.buffer).is_ok_and(|head| {
            head.headers().flatten().any(|(name, _)| name.eq_ignore_ascii_case(b"accept-ranges"))
        });
        if self.status == 200 && !has_said {
            let _ = self.header(b"Accept-Ranges", b"bytes");
        }
    }

    pub fn status(&self) -> u16 {
        self.status
    }

    pub fn content_length(&self) -> Option<u64> {
        self.content_length
    }

    pub fn set_content_length(&mut self, length: u64) {
        self.content_length = Some(length);
        patch(&mut self.buffer, LENGTH_AT, &length.to_le_bytes());
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.buffer
    }
}

/// RFC 9110 §5.6.2, at a length that the front's header map accepts.
fn is_token(name: &[u8]) -> bool {
    let allowed = |byte: &u8| {
        byte.is_ascii_alphanumeric() || *byte == b'-' || b"!#$%&'*+.^_`|~".contains(byte)
    };
    (1..=usize::from(u16::MAX)).contains(&name.len()) && name.iter().all(allowed)
}

/// RFC 9110 §5.5. A fold, unlike `all`, compiles to vector instructions.
fn is_field_text(text: &[u8]) -> bool {
    text.iter().fold(true, |valid, &byte| valid & ((byte >= b' ' && byte != 0x7f) || byte == b'\t'))
}

/// At most 18 digits, which cannot overflow.
fn parse_digits(text: &[u8]) -> Option<u64> {
    let valid = (1..=18).contains(&text.len()) && text.iter().all(u8::is_ascii_digit);
    valid.then(|| text.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0')))
}

fn excerpt(text: &[u8]) -> String {
    text.iter().take(80).map(|&byte| char::from(byte)).collect()
}

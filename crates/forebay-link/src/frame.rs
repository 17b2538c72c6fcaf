//! A frame is a request id, a kind, a few fixed fields and at most one run of bytes.

use crate::MAX_PIECE;
use crate::wire::{DecodeError, Reader, patch};

/// Part of a body, or of a WebSocket message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Piece<'a> {
    pub bytes: &'a [u8],
    /// Ends the body, or the message.
    pub last: bool,
    /// Belongs to a WebSocket text message.
    pub text: bool,
}

impl Piece<'_> {
    /// The same in parts that each fit a frame. There is always at least one.
    #[inline]
    pub fn split(self) -> impl Iterator<Item = Self> {
        let mut rest = Some(self.bytes);
        std::iter::from_fn(move || {
            let (bytes, later) = rest.map(|rest| rest.split_at(rest.len().min(MAX_PIECE)))?;
            rest = (!later.is_empty()).then_some(later);
            Some(Self { bytes, last: self.last && later.is_empty(), ..self })
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    /// To the worker: an encoded [`Opening`](crate::Opening), to run if `ticket` can be claimed.
    /// Its CPU time and its pattern are wanted only if it `is_timed`.
    Request { ticket: u64, is_timed: bool, opening: &'a [u8] },
    /// To the worker: the client sends no more. It may have left, or may still be reading.
    HalfClosed,
    /// To the worker: nothing more can reach the client.
    /// To the front: the app gave up, having been told that the client left.
    Gone,
    /// To the worker, some time after `Gone`: stop an app that is streaming and has not noticed.
    Cancel,
    /// To the worker: as `Gone`, for a request that has passed its timeout. A task is cancelled.
    TimedOut,
    /// To the front: the app will read no more of the request's body.
    Declined,
    /// Either way.
    Piece(Piece<'a>),
    /// Either way: the receiver has room for this many more bytes.
    Credit(u32),
    /// Either way: the end of a WebSocket.
    Close { code: u16, reason: &'a str },
    /// To the front, before the head of a timed request: how its framework matched the last `depth`
    /// segments of its path. `variables` has a bit for each, and the last `tail` are one value.
    Pattern { depth: u8, variables: u16, tail: u8 },
    /// To the front: an encoded [`Head`](crate::Head).
    Head(&'a [u8]),
    /// To the front: the rest of the body lies in the descriptor that was sent just before.
    File { offset: u64, length: u64 },
    /// To the front: the app is done with the request, having taken this long.
    /// On an event loop, its CPU time includes that of its child tasks and its jobs in threads.
    /// Blocked time is how long the request held the loop without computing.
    End { wall_micros: u32, cpu_micros: u32, blocked_micros: u32 },
    /// To the front: the request's ticket had been revoked.
    Skipped,
    /// To the front, before `End`: the request has asked for connections to these databases.
    /// Bit n stands for column n of their table.
    UsedDatabase(u64),
}

const REQUEST: u8 = 1;
const HALF_CLOSED: u8 = 2;
const GONE: u8 = 3;
const PIECE: u8 = 4;
const CREDIT: u8 = 5;
const CLOSE: u8 = 6;
const HEAD: u8 = 7;
const FILE: u8 = 8;
const END: u8 = 9;
const SKIPPED: u8 = 10;
const CANCEL: u8 = 11;
const DECLINED: u8 = 12;
const TIMED_OUT: u8 = 13;
const PATTERN: u8 = 14;
const USED_DATABASE: u8 = 15;

/// A frame in two parts, so that its bytes are copied only into the link.
pub struct Encoded<'a> {
    fields: [u8; 25],
    used: usize,
    bytes: &'a [u8],
}

impl<'a> Encoded<'a> {
    #[inline]
    pub fn parts(&self) -> [&[u8]; 2] {
        [self.fields.get(..self.used).unwrap_or_default(), self.bytes]
    }

    #[inline]
    fn field(mut self, field: &[u8]) -> Self {
        patch(&mut self.fields, self.used, field);
        self.used += field.len();
        self
    }

    #[inline]
    fn bytes(self, bytes: &'a [u8]) -> Self {
        Self { bytes, ..self }
    }
}

impl<'a> Frame<'a> {
    #[inline]
    pub fn encode(self, request: u64) -> Encoded<'a> {
        let start = |kind: u8| {
            let empty = Encoded { fields: [0; 25], used: 0, bytes: &[] };
            empty.field(&request.to_le_bytes()).field(&[kind])
        };
        match self {
            Self::Request { ticket, is_timed, opening } => {
                start(REQUEST).field(&ticket.to_le_bytes()).field(&[is_timed.into()]).bytes(opening)
            }
            Self::HalfClosed => start(HALF_CLOSED),
            Self::Gone => start(GONE),
            Self::Cancel => start(CANCEL),
            Self::TimedOut => start(TIMED_OUT),
            Self::Declined => start(DECLINED),
            Self::UsedDatabase(mask) => start(USED_DATABASE).field(&mask.to_le_bytes()),
            Self::Piece(Piece { bytes, last, text }) => {
                start(PIECE).field(&[last.into(), text.into()]).bytes(bytes)
            }
            Self::Credit(bytes) => start(CREDIT).field(&bytes.to_le_bytes()),
            Self::Close { code, reason } => {
                start(CLOSE).field(&code.to_le_bytes()).bytes(reason.as_bytes())
            }
            Self::Pattern { depth, variables, tail } => {
                start(PATTERN).field(&[depth]).field(&variables.to_le_bytes()).field(&[tail])
            }
            Self::Head(head) => start(HEAD).bytes(head),
            Self::File { offset, length } => {
                start(FILE).field(&offset.to_le_bytes()).field(&length.to_le_bytes())
            }
            Self::End { wall_micros, cpu_micros, blocked_micros } => start(END)
                .field(&wall_micros.to_le_bytes())
                .field(&cpu_micros.to_le_bytes())
                .field(&blocked_micros.to_le_bytes()),
            Self::Skipped => start(SKIPPED),
        }
    }

    /// Returns the request id and the frame.
    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Result<(u64, Self), DecodeError> {
        let mut reader = Reader(bytes);
        let request = reader.u64()?;
        let frame = match reader.u8()? {
            REQUEST => Self::Request {
                ticket: reader.u64()?,
                is_timed: reader.flag()?,
                opening: reader.rest(),
            },
            HALF_CLOSED => Self::HalfClosed,
            GONE => Self::Gone,
            CANCEL => Self::Cancel,
            TIMED_OUT => Self::TimedOut,
            DECLINED => Self::Declined,
            USED_DATABASE => Self::UsedDatabase(reader.u64()?),
            PIECE => Self::Piece(Piece {
                last: reader.flag()?,
                text: reader.flag()?,
                bytes: reader.rest(),
            }),
            CREDIT => Self::Credit(reader.u32()?),
            CLOSE => Self::Close {
                code: reader.u16()?,
                reason: str::from_utf8(reader.rest())
                    .map_err(|_| DecodeError::Invalid("close reason"))?,
            },
            PATTERN => {
                Self::Pattern { depth: reader.u8()?, variables: reader.u16()?, tail: reader.u8()? }
            }
            HEAD => Self::Head(reader.rest()),
            FILE => Self::File { offset: reader.u64()?, length: reader.u64()? },
            END => Self::End {
                wall_micros: reader.u32()?,
                cpu_micros: reader.u32()?,
                blocked_micros: reader.u32()?,
            },
            SKIPPED => Self::Skipped,
            _ => return Err(DecodeError::Invalid("kind")),
        };
        if !reader.rest().is_empty() {
            return Err(DecodeError::Invalid("length"));
        }
        Ok((request, frame))
    }
}

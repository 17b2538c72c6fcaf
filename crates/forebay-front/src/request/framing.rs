//! Finds where a request's body ends, for any body that hyper accepts.

#[derive(Default)]
pub(super) struct Framing {
    /// Bytes to pass over before `next` applies.
    unseen: u64,
    next: Part,
}

/// Every line of a chunked body ends in CRLF, and has no other CR.
#[derive(Clone, Copy, Default)]
enum Part {
    Size(u64),
    /// The rest of the line of a chunk of this size.
    Extension(u64),
    TrailerOrEnd,
    Trailer,
    #[default]
    End,
}

impl Framing {
    pub(super) fn of_length(length: u64) -> Self {
        Self { unseen: length, next: Part::End }
    }

    pub(super) fn chunked() -> Self {
        Self { unseen: 0, next: Part::Size(0) }
    }

    /// Returns what of `input` lies beyond the body.
    pub(super) fn skip<'a>(&mut self, mut input: &'a [u8]) -> &'a [u8] {
        loop {
            let (passed, rest) = input.split_at(self.unseen.min(input.len() as u64) as usize);
            self.unseen -= passed.len() as u64;
            let [byte, later @ ..] = rest else { return rest };
            (self.unseen, self.next) = match (self.next, *byte) {
                (Part::End, _) => return rest,
                (Part::Size(0) | Part::Extension(0), b'\r') => (1, Part::TrailerOrEnd),
                (Part::Size(size) | Part::Extension(size), b'\r') => {
                    (size.saturating_add(b"\n\r\n".len() as u64), Part::Size(0))
                }
                (Part::Size(size), byte) => match char::from(byte).to_digit(16) {
                    Some(digit) => (0, Part::Size(size.saturating_mul(16) | u64::from(digit))),
                    None => (0, Part::Extension(size)),
                },
                (Part::Extension(size), _) => (0, Part::Extension(size)),
                (Part::TrailerOrEnd, b'\r') => (1, Part::End),
                (Part::Trailer, b'\r') => (1, Part::TrailerOrEnd),
                (Part::TrailerOrEnd | Part::Trailer, _) => (0, Part::Trailer),
            };
            input = later;
        }
    }
}

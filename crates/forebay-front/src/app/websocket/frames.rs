//! Follows the frames that pass one way, to know where each ends. It validates nothing.

use std::io::Cursor;

use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, OpCode};

const LONGEST_HEADER: usize = 14;

#[derive(Default)]
pub(super) struct Frames {
    /// As much as has come of a frame's header.
    pub(super) header: Vec<u8>,
    payload_left: u64,
    is_mid_message: bool,
    message_size: u64,
    /// Of any message, by what its frames have declared so far.
    pub(super) largest_size: u64,
    pub(super) has_seen_close: bool,
}

impl Frames {
    /// How many more bytes are sure to belong to the present frame. None if there is no such frame.
    pub(super) fn rest_of_frame(&self) -> u64 {
        self.payload_left.max((!self.header.is_empty()).into())
    }

    /// The start of a header may have come.
    pub(super) fn is_between_messages(&self) -> bool {
        self.payload_left == 0 && !self.is_mid_message
    }

    pub(super) fn handle_input(&mut self, input: &[u8]) {
        self.handle_admitted(input, |_| true);
    }

    /// Asks of each data frame, by the size that it brings its message to. At one that is not
    /// admitted it stops short of the header's last byte. Returns how many bytes it took.
    pub(super) fn handle_admitted(
        &mut self,
        all: &[u8],
        mut admit: impl FnMut(u64) -> bool,
    ) -> usize {
        let mut input = all;
        loop {
            let (payload, rest) =
                input.split_at(self.payload_left.min(input.len() as u64) as usize);
            self.payload_left -= payload.len() as u64;
            let [byte, later @ ..] = rest else { return all.len() };
            self.header.push(*byte);
            if !self.take_header(&mut admit) {
                self.header.pop();
                return all.len() - rest.len();
            }
            input = later;
        }
    }

    /// Returns false if its frame is not admitted.
    fn take_header(&mut self, admit: impl FnOnce(u64) -> bool) -> bool {
        // tungstenite refuses a reserved opcode, but the frame still has an end.
        let Some((&first, rest)) = self.header.split_first() else { return true };
        let first = [if first & 0x07 > 2 { first & 0xf8 | 2 } else { first }];
        let mut known = [0; LONGEST_HEADER];
        known.iter_mut().zip(first.iter().chain(rest)).for_each(|(to, from)| *to = *from);
        let known = known.get(..self.header.len()).unwrap_or_default();
        let Ok(Some((header, length))) = FrameHeader::parse(&mut Cursor::new(known)) else {
            return true;
        };
        if let OpCode::Data(_) = header.opcode {
            let earlier = if self.is_mid_message { self.message_size } else { 0 };
            let size = earlier.saturating_add(length);
            if !admit(size) {
                return false;
            }
            self.message_size = size;
            self.is_mid_message = !header.is_final;
        }
        self.largest_size = self.largest_size.max(self.message_size).max(length);
        self.has_seen_close |= header.opcode == OpCode::Control(Control::Close);
        self.payload_left = length;
        self.header.clear();
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(first: u8, length: &[u8], size: usize) -> Vec<u8> {
        [&[first], length, b"mask", &vec![0x82; size]].concat()
    }

    #[test]
    fn only_the_end_of_a_whole_message_is_between_messages() {
        let fragmented = [
            frame(0x02, &[0xfe, 1, 0], 256),
            frame(0x89, &[0x80], 0),
            frame(0x80, &[0xff, 0, 0, 0, 0, 0, 1, 0, 0], 65536),
        ];
        let unmasked = [&[0x82, 126, 0, 200][..], &[0x82; 200]].concat();
        let mut frames = Frames::default();
        for message in
            [frame(0x81, &[0x83], 3), fragmented.concat(), frame(0x82, &[0x80], 0), unmasked]
        {
            for (index, byte) in message.iter().enumerate() {
                frames.handle_input(&[*byte]);
                let is_between = frames.is_between_messages() && frames.rest_of_frame() == 0;
                assert_eq!(is_between, index + 1 == message.len());
            }
        }
        assert_eq!(frames.largest_size, 256 + 65536);
    }
}

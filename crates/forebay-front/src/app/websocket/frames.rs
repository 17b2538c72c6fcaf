//! Follows the frames that pass one way, to know where each ends. It validates nothing.

use std::io::Cursor;

use tokio_tungstenite::tungstenite::protocol::frame::FrameHeader;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{Control, OpCode};

#[derive(Default)]
pub(super) struct Frames {
    /// As much as has come of a frame's header.
    header: Vec<u8>,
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

    pub(super) fn is_between_messages(&self) -> bool {
        self.rest_of_frame() == 0 && !self.is_mid_message
    }

    pub(super) fn handle_input(&mut self, mut input: &[u8]) {
        loop {
            let (payload, rest) =
                input.split_at(self.payload_left.min(input.len() as u64) as usize);
            self.payload_left -= payload.len() as u64;
            let [byte, later @ ..] = rest else { return };
            self.header.push(*byte);
            self.take_header();
            input = later;
        }
    }

    fn take_header(&mut self) {
        // tungstenite refuses a reserved opcode, but the frame still has an end.
        let is_reserved = |first: &&mut u8| **first & 0x07 > 2;
        self.header.first_mut().filter(is_reserved).into_iter().for_each(|it| *it = *it & 0xf8 | 2);
        let Ok(Some((header, length))) = FrameHeader::parse(&mut Cursor::new(&self.header)) else {
            return;
        };
        if let OpCode::Data(_) = header.opcode {
            let earlier = if self.is_mid_message { self.message_size } else { 0 };
            self.message_size = earlier.saturating_add(length);
            self.is_mid_message = !header.is_final;
        }
        self.largest_size = self.largest_size.max(self.message_size).max(length);
        self.has_seen_close |= header.opcode == OpCode::Control(Control::Close);
        self.payload_left = length;
        self.header.clear();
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
                assert_eq!(frames.is_between_messages(), index + 1 == message.len());
            }
        }
        assert_eq!(frames.largest_size, 256 + 65536);
    }
}

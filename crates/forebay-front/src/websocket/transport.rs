//! A WebSocket's socket, which knows when tungstenite's buffers can be thrown away.
//!
//! They grow to the largest frame and never shrink, and tungstenite does not say whether they hold
//! part of a message. So the frames that it reads are followed here.

use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::client::Client;

/// A buffer that has held more than this is worth replacing.
const LARGE: usize = 32 * 1024;

pub(super) struct Transport {
    client: Rc<Client>,
    frames: Frames,
    has_written_much: bool,
}

impl Transport {
    /// `unread` is input that tungstenite is given directly.
    pub(super) fn new(client: Rc<Client>, unread: &[u8]) -> Self {
        let mut frames = Frames::default();
        frames.handle_input(unread);
        Self { client, frames, has_written_much: false }
    }

    /// Ask once tungstenite has handed over every whole message and flushed its output.
    pub(super) fn has_buffers_to_shed(&self) -> bool {
        (self.frames.has_seen_large || self.has_written_much) && self.frames.is_between_messages()
    }
}

#[derive(Default)]
struct Frames {
    /// As much as has come of a frame's header.
    header: Vec<u8>,
    payload_left: u64,
    is_mid_message: bool,
    has_seen_large: bool,
}

impl Frames {
    fn is_between_messages(&self) -> bool {
        self.header.is_empty() && self.payload_left == 0 && !self.is_mid_message
    }

    fn handle_input(&mut self, mut input: &[u8]) {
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

    /// RFC 6455 §5.2. A frame without a mask ends the connection.
    fn take_header(&mut self) {
        let [first, second, extended @ .., _, _, _, _] = self.header.as_slice() else { return };
        self.payload_left = match (second & 0x7f, extended.len()) {
            (length @ ..126, _) => length.into(),
            (126, 2) | (127, 8) => extended.iter().fold(0, |sum, byte| sum << 8 | u64::from(*byte)),
            _ => return,
        };
        let (is_final, is_control) = (first & 0x80 != 0, first & 0x08 != 0);
        if !is_control {
            self.is_mid_message = !is_final;
        }
        self.has_seen_large |= self.payload_left > LARGE as u64;
        self.header.clear();
    }
}

impl AsyncRead for Transport {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let Self { client, frames, .. } = self.get_mut();
        client.socket.poll_read(context, buffer.remaining(), |bytes| {
            frames.handle_input(bytes);
            buffer.put_slice(bytes);
        })
    }
}

/// Closing is left to the connection's task.
impl AsyncWrite for Transport {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.has_written_much |= bytes.len() > LARGE;
        self.client.socket.poll_write(context, &[io::IoSlice::new(bytes)])
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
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
        let mut frames = Frames::default();
        for message in [frame(0x81, &[0x83], 3), fragmented.concat(), frame(0x82, &[0x80], 0)] {
            for (index, byte) in message.iter().enumerate() {
                frames.handle_input(&[*byte]);
                assert_eq!(frames.is_between_messages(), index + 1 == message.len());
            }
        }
        assert!(frames.has_seen_large);
    }
}

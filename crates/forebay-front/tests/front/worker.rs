//! A worker that does nothing unless the test says so, on a real link.

use forebay_link::{Frame, HeadWriter, Opening, Piece};
use forebay_sys::{Endpoint, Ticket};

use crate::harness::{Lines, eventually};

pub struct Worker {
    pub pid: u32,
    control: Lines,
    link: Option<Endpoint>,
}

pub struct Call {
    id: u64,
    pub target: String,
}

impl Worker {
    pub fn new(pid: u32, control: Lines) -> Self {
        Self { pid, control, link: None }
    }

    fn try_receive(&mut self) -> Option<Vec<u8>> {
        if self.control.try_receive().is_some() {
            let [socket, memory] = [(); 2].map(|()| self.control.descriptors.pop_front().unwrap());
            self.link = Some(Endpoint::open(forebay_link::VERSION, socket, memory).unwrap());
        }
        let mut frame = Vec::new();
        self.link.as_ref()?.try_receive(&mut frame).unwrap().then_some(frame)
    }

    /// Starts the next request that has not been taken back, if one has come.
    pub fn try_start(&mut self) -> Option<Call> {
        loop {
            let bytes = self.try_receive()?;
            if let (id, Frame::Request { ticket, opening, .. }) = Frame::decode(&bytes).unwrap() {
                let target = Opening::decode(opening).unwrap().target.to_vec();
                let call = Call { id, target: String::from_utf8(target).unwrap() };
                if self.link.as_ref()?.claims().start(Ticket(ticket)) {
                    return Some(call);
                }
                self.send(&call, Frame::Skipped);
            }
        }
    }

    pub async fn start(&mut self) -> Call {
        eventually(|| self.try_start()).await
    }

    pub async fn wait_for(&mut self, wanted: Frame<'_>) {
        eventually(|| self.try_receive().filter(|it| Frame::decode(it).unwrap().1 == wanted)).await;
    }

    pub fn send(&self, call: &Call, frame: Frame<'_>) {
        let link = self.link.as_ref().unwrap();
        assert!(link.try_send(&frame.encode(call.id).parts()).unwrap());
        link.announce_sent();
    }

    pub fn send_head(&self, call: &Call, status: i64, headers: &[(&str, &str)]) {
        let mut head = HeadWriter::from_code(status).unwrap();
        headers
            .iter()
            .for_each(|(name, value)| head.header(name.as_bytes(), value.as_bytes()).unwrap());
        self.send(call, Frame::Head(head.as_bytes()));
    }

    pub fn send_piece(&self, call: &Call, text: &str, last: bool) {
        self.send(call, Frame::Piece(Piece { bytes: text.as_bytes(), last, text: false }));
    }

    pub fn end(&self, call: &Call) {
        self.send(call, Frame::End { wall_micros: 10_000, cpu_micros: 0, blocked_micros: 0 });
    }

    pub fn reply(&self, call: &Call, status: i64, headers: &[(&str, &str)], body: &str) {
        self.send_head(call, status, headers);
        self.send_piece(call, body, true);
        self.end(call);
    }

    /// Answers the next request with its own target.
    pub async fn echo(&mut self) {
        let call = self.start().await;
        self.reply(&call, 200, &[], &call.target);
    }
}

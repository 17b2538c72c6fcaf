//! What the dispatcher does with the frames that workers send.

use std::io;
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use forebay_link::{Frame, Head, Piece};
use forebay_sched::{LinkId, Outcome, Report, RequestId};

use super::watchdog::Lateness;
use super::{Dispatcher, Place};
use crate::exchange::Output;
use crate::log::Level;
use crate::refusal::Refusal;
use crate::spool::{BodyFile, FileRange};

impl Dispatcher {
    /// Returns whether the link is still open.
    pub(in crate::dispatch) fn answer_doorbell(&mut self, id: LinkId, serial: u64) -> bool {
        let Some(link) = self.links.get_mut(&id).filter(|link| link.serial == serial) else {
            return false;
        };
        let is_closed = loop {
            match link.endpoint.answer_doorbell(false) {
                Ok(true) => {}
                Ok(false) => break false,
                Err(error) => break error.kind() != io::ErrorKind::WouldBlock,
            }
        };
        if is_closed {
            self.handle_link_closed(id);
        } else {
            self.collect(id);
            self.act();
        }
        !is_closed
    }

    pub(super) fn collect(&mut self, id: LinkId) {
        if let Err(error) = self.read_inbox(id) {
            self.log.write(Level::Error, format_args!("dropping a worker: {error}"));
            self.handle_worker_lost(id.worker);
        }
    }

    /// Reads until the inbox is empty and the doorbell is set.
    pub(super) fn read_inbox(&mut self, id: LinkId) -> io::Result<()> {
        let (mut buffer, now) = (Vec::new(), self.clock.now());
        while let Some(link) = self.links.get_mut(&id) {
            if link.endpoint.try_receive(&mut buffer)? {
                self.handle_frame(id, &mut buffer, now)?;
            } else if link.endpoint.prepare_to_sleep() {
                link.endpoint.announce_room();
                if link.send_backlog()? {
                    self.ring_soon(id);
                }
                break;
            }
        }
        self.note_starts(id);
        Ok(())
    }

    fn note_starts(&mut self, id: LinkId) {
        while let Some(request) = self.links.get_mut(&id).and_then(|link| link.next_started()) {
            self.handle_started(id, request);
        }
    }

    /// Takes the buffer if the frame's bytes are to be kept.
    fn handle_frame(&mut self, id: LinkId, buffer: &mut Vec<u8>, now: Instant) -> io::Result<()> {
        let (request, frame) = Frame::decode(buffer).map_err(io::Error::other)?;
        if frame == Frame::Skipped {
            self.scheduler.handle_skipped(id);
            return Ok(());
        }
        self.confirm_running(id, request)?;
        let Some(entry) = self.entries.get_mut(&request) else { return Ok(()) };
        let carries_messages = entry.status == Some(101);
        entry.quiet_for = None;
        match frame {
            Frame::Head(head) if entry.status.is_none() => {
                entry.status = Some(Head::decode(head).map_err(io::Error::other)?.status);
                entry.exchange.handle_head(take_tail(head.len(), buffer));
                if entry.status == Some(101) {
                    self.handle_websocket(id, request, now);
                }
            }
            Frame::Piece(Piece { bytes, last, text }) => {
                let bytes = take_tail(bytes.len(), buffer);
                entry
                    .exchange
                    .handle_output(Output::Piece { bytes, last, text }, last && !carries_messages);
            }
            Frame::File { offset, length } => {
                let Some(link) = self.links.get_mut(&id) else { return Ok(()) };
                match link.endpoint.take_descriptor()? {
                    Some(file) => {
                        let range =
                            FileRange::new(BodyFile::outside_the_spool(file), offset, length);
                        entry.exchange.handle_output(Output::File(range), true);
                    }
                    None => entry.exchange.end(Refusal::NoResources),
                }
            }
            Frame::Close { code, reason } => {
                entry.exchange.handle_output(Output::Close { code, reason: reason.into() }, true);
            }
            Frame::Gone => entry.exchange.end(Refusal::Departed),
            Frame::Declined => entry.exchange.handle_upload_declined(),
            Frame::Credit(credit) => entry.exchange.handle_credit(credit),
            Frame::End { wall_micros, cpu_micros, stray_micros, blocked_micros } => {
                let micros = |count: u32| Duration::from_micros(count.into());
                let outcome = match entry.status {
                    Some(404) => Outcome::NotFound,
                    Some(500..) => Outcome::Failed,
                    None if !entry.is_abandoned && !entry.is_half_closed => Outcome::Failed,
                    _ => Outcome::Served,
                };
                if entry.lateness == Lateness::TimedOut
                    && let Some(worker) = self.workers.get_mut(&id.worker)
                {
                    worker.timeouts = worker.timeouts.saturating_sub(1);
                }
                entry.exchange.handle_run_time(micros(wall_micros), now);
                let cpu = entry.is_timed.then(|| micros(cpu_micros));
                self.scheduler.handle_finished(
                    request,
                    Report {
                        outcome,
                        wall: micros(wall_micros),
                        cpu,
                        stray_cpu: micros(stray_micros),
                        blocked: micros(blocked_micros),
                    },
                    now,
                );
                self.refuse(request, Refusal::AppFailed);
                self.count_request(id.worker);
            }
            _ => return Err(io::Error::other("it sent a frame out of turn")),
        }
        Ok(())
    }

    /// A WSGI app has opened a WebSocket on its own socket, with no frame to say so.
    pub(crate) fn handle_handover(&mut self, request: RequestId) {
        let place = self.entries.get(&request).map(|entry| entry.place);
        if let Some(Place::Offered(id) | Place::Running(id)) = place
            && self.confirm_running(id, request).is_ok()
        {
            let now = self.clock.now();
            self.handle_websocket(id, request, now);
            self.act_at(now);
        }
    }

    fn handle_websocket(&mut self, id: LinkId, request: RequestId, now: Instant) {
        let Some(entry) = self.entries.get_mut(&request) else { return };
        (entry.is_websocket, entry.is_resumable) = (true, true);
        self.scheduler.handle_stream(request, true, now);
        if self.scheduler.is_draining(id.worker) {
            entry.exchange.end(Refusal::Replaced);
        }
    }

    fn confirm_running(&mut self, id: LinkId, request: RequestId) -> io::Result<()> {
        let place = |dispatcher: &Self| dispatcher.entries.get(&request).map(|entry| entry.place);
        if place(self) == Some(Place::Running(id)) {
            return Ok(());
        }
        self.note_starts(id);
        // Tasks on an event loop may start in another order than they were offered in.
        if place(self) == Some(Place::Offered(id)) {
            self.withdraw(id, request);
        }
        if place(self) == Some(Place::Running(id)) {
            return Ok(());
        }
        Err(io::Error::other("it answered a request that it had not claimed"))
    }
}

/// The last `length` bytes of `buffer`, without a copy.
fn take_tail(length: usize, buffer: &mut Vec<u8>) -> Bytes {
    let mut bytes = Bytes::from(std::mem::take(buffer));
    bytes.advance(bytes.len().saturating_sub(length));
    bytes
}

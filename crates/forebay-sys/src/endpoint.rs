//! One end of a link: two rings in shared memory, and a socket beside them.
//!
//! The socket carries descriptors and doorbells, and closes when the other process dies.
//! A doorbell costs a system call and a wake-up, so it is rung only for an end that asked.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;

use rustix::net::SendFlags;

use crate::claims::Claims;
use crate::descriptors::{receive_with_descriptors, send_with_descriptors};
use crate::fork::NotInherited;
use crate::page::{Page, Wishes};
use crate::platform;
use crate::ring::Ring;
use crate::wish::Wish;

const DOORBELL: u8 = b'!';
const DESCRIPTOR: u8 = b'D';

pub struct Endpoint {
    page: Page,
    socket: NotInherited,
    is_front: bool,
    /// `None` stands for one that the kernel dropped because this process had no room for it.
    descriptors: VecDeque<Option<OwnedFd>>,
}

impl Endpoint {
    /// Returns the front's end, and the socket and memory from which a worker opens the other.
    pub fn create(version: u32, ring_size: usize) -> io::Result<(Self, [OwnedFd; 2])> {
        let (page, memory) = Page::create(ring_size)?;
        page.header().version.store(version, SeqCst);
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        [&ours, &theirs].into_iter().for_each(|end| platform::enlarge_buffers(end.as_fd()));
        Ok((Self::new(page, ours.into(), true), [theirs.into(), memory]))
    }

    pub fn open(version: u32, socket: OwnedFd, memory: OwnedFd) -> io::Result<Self> {
        let page = Page::open(memory.as_fd())?;
        match page.header().version.load(SeqCst) {
            theirs if theirs == version => Ok(Self::new(page, socket, false)),
            theirs => Err(io::Error::other(format!(
                "the front speaks link version {theirs} and this worker {version}; restart forebay"
            ))),
        }
    }

    fn new(page: Page, socket: OwnedFd, is_front: bool) -> Self {
        Self { page, socket: NotInherited::new(socket), is_front, descriptors: VecDeque::new() }
    }

    #[inline]
    fn ring(&self, from_front: bool) -> Ring<'_> {
        let header = self.page.header();
        let (writer, reader) = match from_front {
            true => (&header.front, &header.worker),
            false => (&header.worker, &header.front),
        };
        Ring { page: &self.page, second: !from_front, writer, reader }
    }

    #[inline]
    fn our_wishes(&self) -> &Wishes {
        &self.ring(self.is_front).writer.wishes.0
    }

    #[inline]
    fn their_wishes(&self) -> &Wishes {
        &self.ring(self.is_front).reader.wishes.0
    }

    #[inline]
    pub fn claims(&self) -> Claims<'_> {
        Claims(&self.page.header().claims)
    }

    /// Puts one message in the outbox without waking the other end.
    /// If there is no room it returns false, and the doorbell will ring when there is more.
    #[inline]
    pub fn try_send(&self, parts: &[&[u8]]) -> io::Result<bool> {
        let outbox = self.ring(self.is_front);
        if outbox.push(parts)? {
            return Ok(true);
        }
        self.our_wishes().for_room.state(true);
        outbox.push(parts)
    }

    /// Replaces `into` with the next message; false if there is none.
    #[inline]
    pub fn try_receive(&self, into: &mut Vec<u8>) -> io::Result<bool> {
        self.ring(!self.is_front).pop(into)
    }

    /// Gives back the pages that a large backlog has touched, if none has since the last call.
    /// Only the front calls it.
    pub fn release_stale_pages(&self) {
        self.ring(true).release_if_stale();
        self.ring(false).release_if_stale();
        // A worker that wrote meanwhile was told that there is no room.
        self.announce_room();
    }

    /// Call after sending: wakes the other end if it is waiting for messages.
    #[inline]
    pub fn announce_sent(&self) {
        self.grant(&self.their_wishes().for_frames);
    }

    /// Call after receiving: wakes the other end if it is waiting for room.
    #[inline]
    pub fn announce_room(&self) {
        self.grant(&self.their_wishes().for_room);
    }

    #[inline]
    fn grant(&self, wish: &Wish) {
        if wish.take() {
            // A full socket is already readable, and a closed one is noticed by reading.
            let _ = rustix::net::send(self, &[DOORBELL], SendFlags::DONTWAIT);
        }
    }

    /// Asks for the doorbell at the next message. False if one has come already.
    #[inline]
    #[must_use]
    pub fn prepare_to_sleep(&self) -> bool {
        self.our_wishes().for_frames.state(true);
        self.ring(!self.is_front).is_empty()
    }

    /// Promises to look at the inbox on a timer. Look once more after ending the promise.
    pub fn set_polling(&self, polling: bool) {
        self.our_wishes().polling.state(polling);
    }

    /// Whether what has been sent so far will be collected soon without a doorbell.
    #[inline]
    pub fn is_polled(&self) -> bool {
        self.their_wishes().polling.stands()
    }

    /// Reads the socket once. Fails with `UnexpectedEof` once the other end has closed.
    /// Returns whether there may be more to read.
    pub fn answer_doorbell(&mut self, wait: bool) -> io::Result<bool> {
        let (mut bytes, mut received) = ([0; 64], Vec::new());
        let count = receive_with_descriptors(self.as_fd(), &mut bytes, &mut received, wait)?;
        if count == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let announced = bytes.iter().take(count).filter(|byte| **byte == DESCRIPTOR).count();
        let mut received = received.into_iter();
        self.descriptors.extend((0..announced).map(|_| received.next()));
        Ok(announced > 0 || count == bytes.len())
    }

    /// Call before sending the message that refers to the descriptor.
    pub fn send_descriptor(&self, descriptor: BorrowedFd<'_>, wait: bool) -> io::Result<()> {
        send_with_descriptors(self.as_fd(), &[DESCRIPTOR], &[descriptor], wait).map(drop)
    }

    /// The descriptor that the message just received refers to, unless it was lost on the way.
    pub fn take_descriptor(&mut self) -> io::Result<Option<OwnedFd>> {
        loop {
            if let Some(descriptor) = self.descriptors.pop_front() {
                return Ok(descriptor);
            }
            self.answer_doorbell(false)?;
        }
    }
}

impl AsFd for Endpoint {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

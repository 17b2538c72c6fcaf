//! The workers, as the dispatcher reaches them.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use forebay_link::Frame;
use forebay_sched::{LinkId, RequestId, WorkerId};

/// The right to start one request, which either the worker or the front gets, and never both.
pub type Ticket = u64;

pub struct Offer<'a> {
    pub request: RequestId,
    pub opening: &'a [u8],
    pub attachment: Option<BorrowedFd<'a>>,
    pub is_timed: bool,
}

/// No method may block.
pub trait Links {
    /// Returns whether it could be done.
    fn open(&mut self, link: LinkId) -> bool;
    fn close(&mut self, link: LinkId);
    /// Tells a worker, whose links are all closed, to exit.
    fn dismiss(&mut self, worker: WorkerId);

    fn offer(&mut self, link: LinkId, offer: Offer<'_>) -> Option<Ticket>;
    /// If it has, the ticket is used up.
    fn has_started(&mut self, link: LinkId, ticket: Ticket) -> bool;
    /// Uses the ticket up. Returns false if the worker had started the request.
    fn revoke(&mut self, link: LinkId, ticket: Ticket) -> bool;

    fn send(&mut self, link: LinkId, request: RequestId, frame: Frame<'_>);
    /// Replaces `frame` with the next that the worker has sent. Returns false if there is none.
    fn receive(&mut self, link: LinkId, frame: &mut Vec<u8>) -> io::Result<bool>;
    /// That of the frame just received, unless it was lost on the way.
    fn take_file(&mut self, link: LinkId) -> io::Result<Option<OwnedFd>>;
}

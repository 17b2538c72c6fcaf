//! The front's end of each link. Nothing here ever blocks.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;

use forebay_dispatch::{Links, Offer};
use forebay_link::{Frame, MAX_INLINE_BODY};
use forebay_sched::{LinkId, MAX_UNSTARTED, RequestId, WorkerId};
use forebay_sys::{CLAIM_SLOTS, Endpoint, Ticket, Watched};
use rustc_hash::FxHashMap;
use rustix::net::Shutdown;
use tokio::io::Interest;
use tokio::sync::Notify;
use tokio::sync::futures::OwnedNotified;
use tokio::sync::mpsc::UnboundedSender;

use crate::budget::{self, Pressure};
use crate::log::{Level, Log};
use crate::spares::Spares;

const _: () = assert!(MAX_UNSTARTED <= CLAIM_SLOTS);

/// For each direction of a link. Only as much is kept as the recent backlog needed.
const MIN_RING_SIZE: usize = 512 * 1024;

pub(crate) struct SharedMemoryLinks {
    links: FxHashMap<LinkId, Link>,
    /// Each holds no more than its worker may have threads. Dropping it tells the worker to exit.
    pub(super) workers: FxHashMap<WorkerId, UnboundedSender<NewLink>>,
    links_opened: u64,
    ring_size: usize,
    pub(super) doorbells: Doorbells,
    /// Their workers have been promised that they are looked at on every tick.
    polled: Vec<LinkId>,
    /// The `drained` of the link that the latest frame was sent down, if it had to wait.
    congestion: Option<Arc<Notify>>,
    spares: Rc<Spares>,
    log: Log,
}

pub(super) struct NewLink {
    pub(super) id: LinkId,
    pub(super) serial: u64,
    pub(super) doorbell: Watched,
    /// The worker's end.
    pub(super) socket_and_memory: [OwnedFd; 2],
}

struct Link {
    endpoint: Endpoint,
    /// Tells it from an earlier link that had the same id.
    serial: u64,
    /// Frames that found the ring full. The windows and `MAX_UNSTARTED` bound them.
    backlog: VecDeque<Vec<u8>>,
    /// Tells uploads that the backlog is gone.
    drained: Arc<Notify>,
    free_slots: Vec<u8>,
    tickets_issued: u64,
    needs_doorbell: bool,
    is_polled: bool,
    /// It has been sent a request since the last tick.
    was_used: bool,
}

/// One doorbell serves all the frames that a turn of the event loop has sent down a link.
#[derive(Default)]
pub(super) struct Doorbells {
    due: Vec<LinkId>,
    pub(super) wanted: Rc<Notify>,
}

impl Doorbells {
    #[inline]
    fn ring_soon(&mut self, id: LinkId, link: &mut Link) {
        if !std::mem::replace(&mut link.needs_doorbell, true) {
            self.due.push(id);
            self.wanted.notify_one();
        }
    }
}

impl Link {
    #[inline]
    fn send(&mut self, request: RequestId, frame: Frame<'_>) {
        let encoded = frame.encode(request);
        if !self.backlog.is_empty() || !self.endpoint.try_send(&encoded.parts()).unwrap_or(false) {
            self.backlog.push_back(encoded.parts().concat());
        }
    }
}

impl Drop for Link {
    /// Closing is not enough, since the task that waits on the socket has a copy of it.
    fn drop(&mut self) {
        let _ = rustix::net::shutdown(self.endpoint.as_fd(), Shutdown::Both);
        self.drained.notify_waiters();
    }
}

impl SharedMemoryLinks {
    pub(super) fn new(max_header_size: usize, spares: Rc<Spares>, log: Log) -> Self {
        // An opening holds its path twice, and a little more for each header than the wire did.
        let ring_size = (2 * max_header_size + MAX_INLINE_BODY + 4096).max(MIN_RING_SIZE);
        let (links, workers, doorbells, polled, congestion) = Default::default();
        Self {
            links,
            workers,
            links_opened: 0,
            ring_size,
            doorbells,
            polled,
            congestion,
            spares,
            log,
        }
    }

    pub(super) fn ring_doorbells(&mut self) {
        for id in self.doorbells.due.drain(..) {
            if let Some(link) = self.links.get_mut(&id) {
                link.needs_doorbell = false;
                link.endpoint.announce_sent();
            }
        }
    }

    /// Whether the worker's end is still open. `None` if the link is gone.
    pub(super) fn answer_doorbell(&mut self, id: LinkId, serial: u64) -> Option<bool> {
        let link = self.links.get_mut(&id).filter(|link| link.serial == serial)?;
        loop {
            match link.endpoint.answer_doorbell(false) {
                Ok(true) => {}
                Ok(false) => return Some(true),
                Err(error) => return Some(error.kind() == io::ErrorKind::WouldBlock),
            }
        }
    }

    /// Returns those that must be collected now. An idle one is polled no more.
    pub(super) fn handle_tick(&mut self) -> Vec<LinkId> {
        let polled = self.polled.clone();
        self.polled.retain(|id| {
            let Some(link) = self.links.get_mut(id) else { return false };
            link.is_polled =
                std::mem::take(&mut link.was_used) || link.free_slots.len() < CLAIM_SLOTS;
            if !link.is_polled {
                link.endpoint.set_polling(false);
            }
            link.is_polled
        });
        polled
    }

    /// Ask just after sending. If the frame found its ring full, this is ready once there is room.
    pub(super) fn take_congestion(&mut self) -> Option<OwnedNotified> {
        self.congestion.take().map(Notify::notified_owned)
    }

    pub(super) fn release_stale_pages(&self) {
        self.links.values().for_each(|link| link.endpoint.release_stale_pages());
    }

    pub(super) fn wants_ticks(&self) -> bool {
        !self.polled.is_empty()
    }

    fn try_open(&mut self, id: LinkId) -> io::Result<()> {
        match self.links.keys().any(|link| link.worker == id.worker) {
            true => self.spares.refill()?,
            false => self.spares.release(),
        }
        let (endpoint, socket_and_memory) =
            Endpoint::create(forebay_link::VERSION, self.ring_size)?;
        let doorbell = Watched::new(endpoint.as_fd().try_clone_to_owned()?, Interest::READABLE)?;
        let _ = endpoint.prepare_to_sleep();
        self.links_opened += 1;
        let serial = self.links_opened;
        let new = NewLink { id, serial, doorbell, socket_and_memory };
        self.workers.get(&id.worker).map(|worker| worker.send(new));
        let link = Link {
            endpoint,
            serial,
            backlog: VecDeque::new(),
            drained: Arc::default(),
            free_slots: (0..=u8::MAX).rev().collect(),
            tickets_issued: 0,
            needs_doorbell: false,
            is_polled: false,
            was_used: false,
        };
        self.links.insert(id, link);
        Ok(())
    }
}

impl Links for SharedMemoryLinks {
    fn open(&mut self, id: LinkId) -> bool {
        let Err(error) = self.try_open(id) else { return true };
        let message = format_args!(
            "cannot give worker {} another thread: {error}; raise the limit with ulimit -n, or lower --threads",
            id.worker.0
        );
        self.log.write_once_a_minute("links", Level::Warning, message);
        false
    }

    fn close(&mut self, id: LinkId) {
        self.links.remove(&id);
        self.polled.retain(|other| *other != id);
    }

    fn dismiss(&mut self, worker: WorkerId) {
        self.links.retain(|link, _| link.worker != worker);
        self.workers.remove(&worker);
    }

    #[inline]
    fn offer(&mut self, id: LinkId, offer: Offer<'_>) -> Option<u64> {
        let Offer { request, opening, attachment, is_timed } = offer;
        let link = self.links.get_mut(&id).filter(|link| !link.free_slots.is_empty())?;
        if let Some(Err(error)) = attachment.map(|it| link.endpoint.send_descriptor(it, false))
            // A dead worker is about to be noticed, and the request will then go to another.
            && error.kind() != io::ErrorKind::BrokenPipe
        {
            return None;
        }
        link.tickets_issued += 1;
        let ticket = Ticket::new(link.free_slots.pop()?, link.tickets_issued);
        link.endpoint.claims().offer(ticket);
        link.was_used = true;
        if !std::mem::replace(&mut link.is_polled, true) {
            link.endpoint.set_polling(true);
            self.polled.push(id);
        }
        link.send(request, Frame::Request { ticket: ticket.0, is_timed, opening });
        self.doorbells.ring_soon(id, link);
        Some(ticket.0)
    }

    #[inline]
    fn has_started(&mut self, id: LinkId, ticket: u64) -> bool {
        let link = self.links.get_mut(&id);
        let started = link.filter(|link| link.endpoint.claims().has_started(Ticket(ticket)));
        started.map(|link| link.free_slots.push(Ticket(ticket).slot())).is_some()
    }

    fn revoke(&mut self, id: LinkId, ticket: u64) -> bool {
        self.links.get_mut(&id).is_none_or(|link| {
            link.free_slots.push(Ticket(ticket).slot());
            link.endpoint.claims().revoke(Ticket(ticket))
        })
    }

    fn send(&mut self, id: LinkId, request: RequestId, frame: Frame<'_>) {
        if let Some(link) = self.links.get_mut(&id) {
            link.send(request, frame);
            self.congestion = (!link.backlog.is_empty()).then(|| link.drained.clone());
            self.doorbells.ring_soon(id, link);
        }
    }

    /// When it returns false, the doorbell has been asked for.
    #[inline]
    fn receive(&mut self, id: LinkId, frame: &mut Vec<u8>) -> io::Result<bool> {
        let Some(link) = self.links.get_mut(&id) else { return Ok(false) };
        loop {
            if link.endpoint.try_receive(frame)? {
                return Ok(true);
            } else if link.endpoint.prepare_to_sleep() {
                break;
            }
        }
        link.endpoint.announce_room();
        if budget::pressure() >= Pressure::Tight {
            // Hundreds of threads with a full ring each would take as much as the budget again.
            (0..2).for_each(|_| link.endpoint.release_stale_pages());
        }
        while let Some(frame) = link.backlog.front()
            && link.endpoint.try_send(&[frame])?
        {
            link.backlog.pop_front();
            if link.backlog.is_empty() {
                link.drained.notify_waiters();
            }
            self.doorbells.ring_soon(id, link);
        }
        Ok(false)
    }

    fn take_file(&mut self, id: LinkId) -> io::Result<Option<OwnedFd>> {
        self.links.get_mut(&id).map_or(Ok(None), |link| link.endpoint.take_descriptor())
    }
}

//! Knows where each request is, and does what the scheduler says.
//!
//! A request is queued, then offered on a link, then running. It goes back to the queue only if
//! its offer is withdrawn before the worker claims it. It leaves when the worker's end frame
//! comes, when its worker is lost, or when it is refused or abandoned without having started.

mod inbox;

use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use forebay_link::{Frame, MAX_PIECE, Piece};
use forebay_sched::{Action, Concurrency, LinkId, RequestId, RouteKey, Scheduler, WorkerId};
use forebay_sys::Endpoint;
use rustc_hash::FxHashMap;
use tokio::sync::Notify;

use super::link::Link;
use crate::clock::Clock;
use crate::exchange::{Exchange, Kind};
use crate::log::Log;
use crate::refusal::Refusal;
use crate::spool::BodyFile;

/// A client that has closed its side and has waited this long has most likely left.
const HALF_CLOSED_PATIENCE: Duration = Duration::from_secs(1);

pub(crate) struct Submission {
    pub(crate) kind: Kind,
    pub(crate) label: String,
    pub(crate) route: RouteKey,
    pub(crate) opening: Vec<u8>,
    pub(crate) body_file: Option<Arc<BodyFile>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Queued,
    Offered(LinkId),
    Running(LinkId),
}

struct Entry {
    exchange: Rc<Exchange>,
    route: RouteKey,
    /// Kept until the request starts, in case it must be sent again.
    opening: Vec<u8>,
    body_file: Option<Arc<BodyFile>>,
    place: Place,
    arrived: Instant,
    /// The status of the reply, once its head has come.
    status: Option<u16>,
    is_timed: bool,
    is_half_closed: bool,
    is_abandoned: bool,
}

/// Wakes the dispatcher's helper tasks.
#[derive(Default)]
pub(super) struct Signals {
    pub(super) doorbells_due: Notify,
    pub(super) ticks_wanted: Notify,
}

pub(crate) struct Dispatcher {
    scheduler: Scheduler,
    entries: FxHashMap<RequestId, Entry>,
    links: FxHashMap<LinkId, Link>,
    doorbells_due: Vec<LinkId>,
    polled: Vec<LinkId>,
    pub(super) signals: Rc<Signals>,
    is_ticking: bool,
    is_closed: bool,
    requests_seen: RequestId,
    workers_seen: u32,
    clock: Clock,
    log: Log,
}

/// For connections.
impl Dispatcher {
    pub(crate) fn submit(&mut self, submission: Submission) -> Rc<Exchange> {
        let Submission { kind, label, route, opening, body_file } = submission;
        self.requests_seen += 1;
        let (id, now) = (self.requests_seen, self.clock.now());
        let exchange = Rc::new(Exchange::new(id, kind, label));
        if self.is_closed {
            exchange.end(Refusal::Stopping);
            return exchange;
        }
        self.scheduler.handle_arrival(id, body_file.is_none().then_some(route), now);
        let entry = Entry {
            exchange: exchange.clone(),
            route,
            opening,
            body_file,
            place: Place::Queued,
            arrived: now,
            status: None,
            is_timed: false,
            is_half_closed: false,
            is_abandoned: false,
        };
        self.entries.insert(id, entry);
        self.act_at(now);
        exchange
    }

    /// The first time, returns how soon to call `abandon_if_unstarted`.
    pub(crate) fn handle_half_close(&mut self, request: RequestId) -> Option<Duration> {
        let entry = self.entries.get_mut(&request).filter(|entry| !entry.is_half_closed)?;
        entry.is_half_closed = true;
        let waited = self.clock.now().duration_since(entry.arrived);
        self.tell_worker(request, Frame::HalfClosed);
        Some(HALF_CLOSED_PATIENCE.saturating_sub(waited))
    }

    pub(crate) fn abandon_if_unstarted(&mut self, exchange: &Exchange) {
        match self.entries.get(&exchange.id).map(|entry| entry.place) {
            Some(Place::Offered(link)) if !self.withdraw(link, exchange.id) => {}
            Some(Place::Running(_)) | None => {}
            Some(_) => self.abandon(exchange, Refusal::Departed),
        }
    }

    /// Nobody wants the reply any more. A request that has not started never will.
    pub(crate) fn abandon(&mut self, exchange: &Exchange, cause: Refusal) {
        exchange.end(cause);
        let Some(entry) = self.entries.get_mut(&exchange.id) else { return };
        if std::mem::replace(&mut entry.is_abandoned, true) {
            return;
        }
        let never_started = match entry.place {
            Place::Queued => true,
            Place::Offered(link) => self.withdraw(link, exchange.id),
            Place::Running(_) => false,
        };
        if never_started {
            self.scheduler.handle_departure(exchange.id);
            self.entries.remove(&exchange.id);
        } else {
            self.tell_worker(exchange.id, Frame::Gone);
        }
        self.act();
    }

    /// Sends part of a request body, or a WebSocket message, and charges it to the window.
    pub(crate) fn upload(&mut self, exchange: &Exchange, piece: Piece<'_>) {
        let mut rest = piece.bytes;
        loop {
            let (bytes, later) = rest.split_at(rest.len().min(MAX_PIECE));
            exchange.handle_uploaded(bytes.len());
            let last = piece.last && later.is_empty();
            self.tell_worker(exchange.id, Frame::Piece(Piece { bytes, last, ..piece }));
            if later.is_empty() {
                return;
            }
            rest = later;
        }
    }

    /// Lets the worker send more, now that a piece of its reply has left memory.
    pub(crate) fn acknowledge(&mut self, exchange: &Exchange, bytes: usize) {
        if let Some(credit) = exchange.consume(bytes) {
            self.tell_worker(exchange.id, Frame::Credit(credit));
        }
    }

    pub(crate) fn tell_worker(&mut self, request: RequestId, frame: Frame<'_>) {
        if let Some(entry) = self.entries.get(&request)
            && let Place::Offered(id) | Place::Running(id) = entry.place
            && let Some(link) = self.links.get_mut(&id)
        {
            link.send(request, frame);
            self.ring_soon(id);
        }
    }
}

/// For the front's own tasks.
impl Dispatcher {
    pub(crate) fn new(queue_timeout: Duration, log: Log) -> Self {
        Self {
            scheduler: Scheduler::new(queue_timeout),
            entries: FxHashMap::default(),
            links: FxHashMap::default(),
            doorbells_due: Vec::new(),
            polled: Vec::new(),
            signals: Rc::default(),
            is_ticking: false,
            is_closed: false,
            requests_seen: 0,
            workers_seen: 0,
            clock: Clock::new(),
            log,
        }
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.entries.is_empty()
    }

    /// Lets every worker go, and refuses whatever comes later. Call only when idle.
    pub(crate) fn close(&mut self) {
        self.is_closed = true;
        self.links.clear();
    }

    pub(super) fn add_worker(
        &mut self,
        concurrency: Concurrency,
        endpoints: Vec<Endpoint>,
    ) -> WorkerId {
        self.workers_seen = self.workers_seen.wrapping_add(1);
        let worker = WorkerId(self.workers_seen);
        if !self.is_closed {
            for (index, endpoint) in endpoints.into_iter().enumerate() {
                let _ = endpoint.prepare_to_sleep();
                self.links.insert(LinkId { worker, index }, Link::new(endpoint));
            }
            self.scheduler.handle_worker_ready(worker, concurrency);
            self.act();
        }
        worker
    }

    /// What it finished is delivered, what it never started is queued again, and the rest fails.
    pub(super) fn remove_worker(&mut self, worker: WorkerId) {
        let links: Vec<_> =
            self.links.keys().filter(|link| link.worker == worker).copied().collect();
        for link in links {
            self.withdraw_all(link);
            let _ = self.read_inbox(link);
            self.links.remove(&link);
        }
        self.scheduler.handle_worker_gone(worker);
        self.entries.retain(|_, entry| {
            let is_lost = matches!(entry.place, Place::Running(link) if link.worker == worker);
            if is_lost {
                entry.exchange.end(Refusal::WorkerLost);
            }
            !is_lost
        });
        self.act();
    }

    /// One doorbell serves all the frames that a turn of the event loop has sent down a link.
    pub(super) fn ring_doorbells(&mut self) {
        for id in self.doorbells_due.drain(..) {
            if let Some(link) = self.links.get_mut(&id) {
                link.needs_doorbell = false;
                link.endpoint.announce_sent();
            }
        }
    }

    /// Collects replies whose doorbell was put off, and moves stalled requests.
    /// Returns how soon another tick is needed, if one is.
    pub(super) fn tick(&mut self) -> Option<Duration> {
        for id in std::mem::take(&mut self.polled) {
            let Some(link) = self.links.get_mut(&id) else { continue };
            if std::mem::take(&mut link.was_used) || link.newest_offer().is_some() {
                self.polled.push(id);
            } else {
                link.is_polled = false;
                link.endpoint.set_polling(false);
            }
            self.collect(id);
        }
        let now = self.clock.now();
        self.scheduler.handle_tick(now);
        self.act_at(now);
        self.is_ticking = self.scheduler.wants_ticks() || !self.polled.is_empty();
        self.is_ticking.then(|| self.scheduler.tick_period())
    }

    pub(crate) fn act(&mut self) {
        let now = self.clock.now();
        self.act_at(now);
    }
}

impl Dispatcher {
    fn act_at(&mut self, now: Instant) {
        while let Some(action) = self.scheduler.poll_action(now) {
            match action {
                Action::Send { request, link, is_timed } => {
                    if let Err(refusal) = self.offer(request, link, is_timed, now) {
                        self.scheduler.handle_revoked(link, request);
                        self.scheduler.handle_skipped(link);
                        self.scheduler.handle_departure(request);
                        self.refuse(request, refusal);
                    }
                }
                Action::Revoke(link) => self.withdraw_all(link),
                Action::Expire(request) => self.refuse(request, Refusal::QueueTimeout),
            }
        }
        if !self.is_ticking && self.scheduler.wants_ticks() {
            self.is_ticking = true;
            self.signals.ticks_wanted.notify_one();
        }
    }

    fn offer(
        &mut self,
        request: RequestId,
        id: LinkId,
        is_timed: bool,
        now: Instant,
    ) -> Result<(), Refusal> {
        let (Some(entry), Some(link)) = (self.entries.get_mut(&request), self.links.get_mut(&id))
        else {
            return Err(Refusal::WorkerLost);
        };
        if entry.is_half_closed && now.duration_since(entry.arrived) > HALF_CLOSED_PATIENCE {
            return Err(Refusal::Departed);
        }
        let ticket = link.offer(request).ok_or(Refusal::NoResources)?;
        if let Some(file) = &entry.body_file
            && let Err(error) = link.endpoint.send_descriptor(file.as_fd(), false)
            // A dead worker is about to be noticed, and the request will then go to another.
            && error.kind() != std::io::ErrorKind::BrokenPipe
        {
            link.withdraw(request);
            return Err(Refusal::NoResources);
        }
        link.was_used = true;
        if !std::mem::replace(&mut link.is_polled, true) {
            link.endpoint.set_polling(true);
            self.polled.push(id);
        }
        link.send(request, Frame::Request { ticket: ticket.0, is_timed, opening: &entry.opening });
        if entry.is_half_closed {
            link.send(request, Frame::HalfClosed);
        }
        (entry.place, entry.is_timed) = (Place::Offered(id), is_timed);
        self.ring_soon(id);
        Ok(())
    }

    /// True if the request is back in the queue; false if it had started.
    fn withdraw(&mut self, id: LinkId, request: RequestId) -> bool {
        let is_revoked = self.links.get_mut(&id).is_some_and(|link| link.withdraw(request));
        if !is_revoked {
            self.handle_started(id, request);
        } else if let Some(entry) = self.entries.get_mut(&request) {
            entry.place = Place::Queued;
            self.scheduler.handle_revoked(id, request);
        }
        is_revoked
    }

    /// Newest first, so that the worker cannot start a request ahead of an older one.
    fn withdraw_all(&mut self, id: LinkId) {
        while let Some(request) = self.links.get(&id).and_then(Link::newest_offer) {
            self.withdraw(id, request);
        }
    }

    fn handle_started(&mut self, link: LinkId, request: RequestId) {
        self.scheduler.handle_started(link, request);
        if let Some(entry) = self.entries.get_mut(&request) {
            entry.place = Place::Running(link);
            entry.opening = Vec::new();
        }
    }

    fn refuse(&mut self, request: RequestId, refusal: Refusal) {
        if let Some(entry) = self.entries.remove(&request) {
            entry.exchange.end(refusal);
        }
    }

    fn ring_soon(&mut self, id: LinkId) {
        if let Some(link) = self.links.get_mut(&id)
            && !std::mem::replace(&mut link.needs_doorbell, true)
        {
            self.doorbells_due.push(id);
            self.signals.doorbells_due.notify_one();
        }
    }
}

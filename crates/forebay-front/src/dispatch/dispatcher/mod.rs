//! Knows where each request is, and does what the scheduler says.
//!
//! A request is queued, then offered on a link, then running. It goes back to the queue only if
//! its offer is withdrawn before the worker claims it. It leaves when the worker's end frame
//! comes, when its worker is lost, or when it is refused or abandoned without having started.

mod caps;
mod cut_off;
mod departures;
mod inbox;
mod listing;
mod survey;
mod watchdog;
mod workers;

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use caps::Gateway;
pub(crate) use caps::{Cap, RouteLimits};
use forebay_link::{Frame, Piece};
use forebay_sched::{
    Action, Arrival, CpuBudget, LinkId, Overload, Policy, RequestId, Scheduler, WINDOW, WorkerId,
};
use rustc_hash::FxHashMap;
pub(crate) use survey::{Decisions, RouteState, Survey, WorkerState};
use tokio::sync::Notify;
use tokio::sync::mpsc::UnboundedSender;
use watchdog::{Lateness, Watchdog};
pub(super) use workers::NewLink;
use workers::Worker;

use super::link::Link;
use crate::clock::Clock;
use crate::config::Config;
use crate::exchange::{Exchange, Kind};
use crate::log::{Level, Log};
use crate::orders::{Listing, ToSupervisor};
use crate::refusal::Refusal;
use crate::spares::Spares;
use crate::spool::BodyFile;

pub(crate) struct Submission {
    pub(crate) kind: Kind,
    pub(crate) label: String,
    /// What the scheduler is to take for its label, if not that.
    pub(crate) route: Option<String>,
    pub(crate) limits: Option<Box<RouteLimits>>,
    pub(crate) opening: Vec<u8>,
    /// Or the socket that the app is offered.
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
    body_file: Option<Arc<BodyFile>>,
    limits: Option<Box<RouteLimits>>,
    place: Place,
    /// The status of the reply, once its head has come.
    status: Option<u16>,
    is_websocket: bool,
    /// It is a stream whose client would connect again.
    is_resumable: bool,
    is_timed: bool,
    is_half_closed: bool,
    is_abandoned: bool,
    /// The supervisor has been told that it was cut off.
    is_reported: bool,
    /// How long the app has sent nothing, counted from the first sweep that saw it so.
    quiet_for: Option<Duration>,
    lateness: Lateness,
}

impl Entry {
    fn is_stream(&self) -> bool {
        self.is_websocket || self.exchange.is_event_stream.get()
    }
}

/// Wakes the dispatcher's helper tasks.
#[derive(Default)]
pub(crate) struct Signals {
    pub(super) doorbells_due: Notify,
    pub(super) ticks_wanted: Notify,
    pub(super) windows_wanted: Notify,
    pub(crate) weighing_wanted: Notify,
}

pub(crate) struct Dispatcher {
    scheduler: Scheduler,
    entries: FxHashMap<RequestId, Entry>,
    /// The requests whose clients closed their side at once, oldest first.
    half_closed: VecDeque<RequestId>,
    /// By the number of their route.
    gateways: FxHashMap<usize, Gateway>,
    queue_timeout: Duration,
    workers: FxHashMap<WorkerId, Worker>,
    links: FxHashMap<LinkId, Link>,
    ring_size: usize,
    spares: Rc<Spares>,
    supervisor: UnboundedSender<ToSupervisor>,
    doorbells_due: Vec<LinkId>,
    polled: Vec<LinkId>,
    pub(crate) signals: Rc<Signals>,
    is_ticking: bool,
    /// The present window is a long one, for an idle server.
    is_dozing: bool,
    /// What every new request gets, while there can be no worker for it.
    refusal: Option<Refusal>,
    /// Whether a stop waits for the app to notice that a stream has lost its client.
    pub(crate) awaits_cut_streams: bool,
    counts_requests: bool,
    watchdog: Watchdog,
    /// What the latest workers to die took with them, until the supervisor asks.
    losses: VecDeque<(u32, Listing)>,
    decisions: Decisions,
    requests_seen: RequestId,
    workers_seen: u32,
    links_seen: u64,
    clock: Clock,
    log: Log,
}

/// For connections.
impl Dispatcher {
    pub(crate) fn submit(&mut self, submission: Submission) -> Rc<Exchange> {
        let Submission { kind, label, route, limits, opening, body_file } = submission;
        self.requests_seen += 1;
        let (id, now) = (self.requests_seen, self.clock.now());
        let bytes = opening.len();
        let exchange = Rc::new(Exchange::new(id, kind, label, opening, now));
        if let Some(refusal) = self.refusal {
            exchange.end(refusal);
            return exchange;
        }
        let label = route.as_ref().unwrap_or(&exchange.label);
        let arrival = Arrival { id, label, bytes, may_go_ahead: body_file.is_none() };
        let cap = limits.as_ref().and_then(|limits| limits.cap);
        if std::mem::take(&mut self.is_dozing) {
            self.signals.windows_wanted.notify_one();
        }
        let entry = Entry {
            exchange: exchange.clone(),
            body_file,
            limits,
            place: Place::Queued,
            status: None,
            is_websocket: false,
            is_resumable: false,
            is_reported: false,
            is_timed: false,
            is_half_closed: false,
            is_abandoned: false,
            quiet_for: None,
            lateness: Lateness::InTime,
        };
        self.entries.insert(id, entry);
        let route = match cap {
            Some(cap) => {
                self.hold(cap, arrival, now);
                self.scheduler.name_route(label, now)
            }
            None => self.scheduler.handle_arrival(arrival, now),
        };
        route.into_iter().for_each(|route| _ = exchange.route.set(route));
        self.act_at(now);
        exchange
    }

    pub(crate) fn handle_stream(&mut self, request: RequestId, is_resumable: bool) {
        let now = self.clock.now();
        if let Some(entry) = self.entries.get_mut(&request) {
            entry.is_resumable = is_resumable;
        }
        self.scheduler.handle_stream(request, is_resumable, now);
        self.act_at(now);
    }

    /// Sends part of a request body, or a WebSocket message, and charges it to the window.
    pub(crate) fn upload(&mut self, exchange: &Exchange, piece: Piece<'_>) {
        if let Some(entry) = self.entries.get_mut(&exchange.id) {
            entry.quiet_for = None;
        }
        for part in piece.split() {
            exchange.handle_uploaded(part.bytes.len());
            self.tell_worker(exchange.id, Frame::Piece(part));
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
    pub(crate) fn new(
        config: &Config,
        supervisor: UnboundedSender<ToSupervisor>,
        spares: Rc<Spares>,
        log: Log,
    ) -> Self {
        let mut clock = Clock::new();
        // The real policy and budget come before the first worker does.
        let budget = CpuBudget { cores: 1.0, is_throttled: false };
        Self {
            scheduler: Scheduler::new(Policy::default(), budget, clock.now()),
            half_closed: VecDeque::new(),
            gateways: FxHashMap::default(),
            queue_timeout: config.queue_timeout,
            workers: FxHashMap::default(),
            ring_size: workers::ring_size(config),
            spares,
            supervisor,
            is_dozing: false,
            entries: FxHashMap::default(),
            links: FxHashMap::default(),
            doorbells_due: Vec::new(),
            polled: Vec::new(),
            signals: Rc::default(),
            is_ticking: false,
            refusal: None,
            awaits_cut_streams: true,
            counts_requests: false,
            watchdog: Watchdog::new(config, clock.now()),
            losses: VecDeque::new(),
            decisions: Decisions::new(),
            requests_seen: 0,
            workers_seen: 0,
            links_seen: 0,
            clock,
            log,
        }
    }

    pub(crate) fn now(&mut self) -> Instant {
        self.clock.now()
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.entries.values().all(|entry| {
            entry.lateness == Lateness::TimedOut
                || (!self.awaits_cut_streams && entry.is_abandoned && entry.is_stream())
        })
    }

    /// Lets every worker go, and refuses whatever comes later. Call only when idle.
    pub(crate) fn close(&mut self) {
        self.refusal = Some(Refusal::Stopping);
        for (worker, _) in self.worker_pids() {
            self.release_worker(worker);
        }
    }

    pub(crate) fn set_broken(&mut self, is_broken: bool) {
        if self.refusal != Some(Refusal::Stopping) {
            self.refusal = is_broken.then_some(Refusal::AppBroken);
        }
        if is_broken {
            self.refuse_queued(Refusal::AppBroken);
        }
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

    /// Returns how long the next window should be.
    pub(super) fn end_window(&mut self, own_cpu: Duration) -> Duration {
        let _ = self.spares.refill();
        self.read_workers_cpu();
        let now = self.clock.now();
        self.drop_half_closed(now);
        self.expire_capped(now);
        self.find_overdue(now);
        if let Some(time) = self.clock.take_freeze() {
            let message = format_args!(
                "resumed after being frozen for about {:.0}s, which no timeout counts",
                time.as_secs_f64()
            );
            self.log.write_once_a_minute("freeze", Level::Info, message);
        }
        self.scheduler.handle_window(now, own_cpu);
        self.act_at(now);
        while let Some(decision) = self.scheduler.poll_decision() {
            self.log.write_limited(decision.topic, Level::Info, &decision.text);
            self.note_decision(decision.text);
        }
        let period = self.scheduler.window_period();
        self.is_dozing = period > WINDOW;
        period
    }

    fn act(&mut self) {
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
                        self.scheduler.handle_departure(request, now);
                        self.refuse(request, refusal);
                    }
                }
                Action::Revoke(link) => self.withdraw_all(link),
                Action::Shed(request, Overload::Deadline) => {
                    self.refuse(request, Refusal::QueueTimeout)
                }
                Action::Shed(request, Overload::QueueFull) => {
                    self.refuse(request, Refusal::QueueFull)
                }
                Action::Open(link) => self.open_link(link, now),
                Action::Close(link) => self.close_link(link),
                Action::Want(workers) => _ = self.supervisor.send(ToSupervisor::Want { workers }),
                Action::Drain(worker) => self.announce_drain(worker),
                Action::Release(worker) => self.release_worker(worker),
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
        link.send(
            request,
            Frame::Request {
                ticket: ticket.0,
                is_timed,
                opening: &entry.exchange.opening.borrow(),
            },
        );
        if entry.is_half_closed {
            link.send(request, Frame::HalfClosed);
        }
        (entry.place, entry.is_timed) = (Place::Offered(id), is_timed);
        entry.exchange.pid.set(link.pid);
        entry.exchange.queued_for.set(Some(now.saturating_duration_since(entry.exchange.arrived)));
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
            entry.exchange.queued_for.set(None);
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
        }
    }

    fn refuse(&mut self, request: RequestId, refusal: Refusal) {
        if let Some(entry) = self.entries.remove(&request) {
            entry.exchange.end(refusal);
            self.leave_cap(&entry);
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

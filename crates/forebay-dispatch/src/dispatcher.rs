//! Takes events from connections, workers and timers, and does what the scheduler says of them.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use forebay_link::{Frame, Piece};
use forebay_sched::{
    Action, CpuBudget, ExitReason, LinkId, Overload, Policy, RequestId, Scheduler, StartOrder,
    WINDOW, WorkerId,
};

use crate::inbox;
use crate::ledger::{Ledger, RouteTime};
use crate::links::Links;
use crate::listing::Listing;
use crate::message::{Failure, Message, Submission};
use crate::request::{Client, HALF_CLOSED_PATIENCE, LATE_FIN, Request, State};
use crate::sampling::Sampling;
use crate::survey::Survey;
use crate::table::Table;
use crate::watchdog::{Late, Timeouts, Watchdog};

const MAX_IN_FLIGHT_NAMED: usize = 500;
const MAX_LOST_NAMED: usize = 20;
/// At a stop, for a thread to notice that its stream has lost its client. It does so only at its
/// next event, and unlike a task it cannot be cancelled.
const TIME_FOR_A_THREAD: Duration = Duration::from_secs(2);

/// What is to be done or told outside the front.
pub enum Notice {
    Start(StartOrder),
    /// It no longer counts, and is finishing its requests.
    Retiring(WorkerId, ExitReason),
    /// Its links are closed, and it still had these requests.
    Retired(WorkerId, Listing),
    /// It has died or broken its link, and took these with it.
    Lost(WorkerId, Listing, Option<io::Error>),
    /// A reload, a stop or the end of a worker has ended these.
    Cut {
        listing: Listing,
        will_reconnect: bool,
    },
    Late(Late),
}

/// After any event, call [`Self::poll_notice`] until it returns `None`.
pub struct Dispatcher<L> {
    table: Table<L>,
    watchdog: Watchdog,
    notices: VecDeque<Notice>,
    /// The requests whose clients closed their side at once, oldest first.
    half_closed: VecDeque<RequestId>,
    /// What every new request gets, while there can be no worker for it.
    refusal: Option<Failure>,
    stopped_at: Option<Instant>,
    requests_seen: RequestId,
}

/// Messages from a request's connection.
impl<L: Links> Dispatcher<L> {
    #[inline]
    pub fn submit(&mut self, submission: Submission, now: Instant) -> RequestId {
        self.requests_seen += 1;
        match self.refusal {
            Some(failure) => submission.caller.handle(Message::Failed(failure)),
            None => self.table.insert(self.requests_seen, submission, now),
        }
        self.requests_seen
    }

    /// Nobody wants the reply any more. A request that has not started never will.
    pub fn cancel(&mut self, id: RequestId, now: Instant) {
        self.give_up(id, Failure::Departed, now);
    }

    /// The same for a request that the server has ended, and whose client would have waited.
    pub fn cut_off(&mut self, id: RequestId, now: Instant) {
        self.give_up(id, Failure::NoResources, now);
    }

    fn give_up(&mut self, id: RequestId, cause: Failure, now: Instant) {
        if self.handle_departure(id, Client::Gone, cause, now) {
            self.table.tell_worker(id, Frame::Gone);
        }
    }

    pub fn handle_half_close(&mut self, id: RequestId, now: Instant) {
        let waiting = self.table.requests.get_mut(&id).filter(|it| it.client == Client::Waiting);
        let Some(request) = waiting else { return };
        if now < request.arrived + LATE_FIN {
            request.client = Client::HalfClosed;
            self.half_closed.push_back(id);
        } else {
            self.handle_departure(id, Client::HalfClosed, Failure::Departed, now);
        }
        self.table.tell_worker(id, Frame::HalfClosed);
    }

    /// Returns whether it is running, and has yet to be told.
    fn handle_departure(
        &mut self,
        id: RequestId,
        client: Client,
        cause: Failure,
        now: Instant,
    ) -> bool {
        if self.table.withdraw(id) {
            self.table.fail(id, cause);
        }
        let running = self.table.requests.get_mut(&id).filter(|it| it.client != Client::Gone);
        let Some(request) = running else { return false };
        let was_waiting = std::mem::replace(&mut request.client, client) == Client::Waiting;
        if was_waiting
            && cause == Failure::Departed
            && request.is_unanswered()
            && let State::Running(placement, _) = &mut request.state
        {
            self.table.scheduler.handle_abandoned(placement, now);
        }
        true
    }

    /// Part of the request's body, or a WebSocket message.
    pub fn upload(&mut self, id: RequestId, piece: Piece<'_>) {
        if let Some(run) = self.table.requests.get_mut(&id).and_then(Request::run_mut) {
            run.silence = None;
        }
        self.table.tell_worker(id, Frame::Piece(piece));
    }

    /// While the app waits for more of the body, its time does not run.
    pub fn handle_upload_wait(&mut self, id: RequestId, is_waiting: bool) {
        if let Some(run) = self.table.requests.get_mut(&id).and_then(Request::run_mut) {
            run.is_awaiting_upload = is_waiting;
        }
    }

    /// One piece of the reply has left memory, which may earn the worker `credit`.
    pub fn acknowledge(&mut self, id: RequestId, credit: Option<u32>) {
        let Some(run) = self.table.requests.get_mut(&id).and_then(Request::run_mut) else { return };
        run.unacknowledged = run.unacknowledged.saturating_sub(1);
        if let Some(credit) = credit.filter(|_| !run.is_complete) {
            self.table.tell_worker(id, Frame::Credit(credit));
        }
    }

    pub fn handle_event_stream(&mut self, id: RequestId, is_resumable: bool, now: Instant) {
        let state = self.table.requests.get_mut(&id).map(|request| &mut request.state);
        if let Some(State::Running(placement, _)) = state {
            self.table.scheduler.handle_stream(placement, is_resumable, now);
        }
    }

    /// A WSGI app has opened a WebSocket on its own socket, with no frame to say so.
    pub fn handle_websocket(&mut self, id: RequestId, now: Instant) {
        self.table.confirm_start(id);
        inbox::open_websocket(&mut self.table, id, now);
    }

    pub fn close_websocket(&mut self, id: RequestId, code: u16, reason: &str) {
        self.table.tell_worker(id, Frame::Close { code, reason });
    }
}

/// Events of workers and their links.
impl<L: Links> Dispatcher<L> {
    /// Reads all that has been sent on the link.
    pub fn collect(&mut self, link: LinkId, now: Instant) {
        if let Err(fault) = inbox::read(&mut self.table, link, now) {
            self.lose_worker(link.worker, Some(fault), now);
        }
    }

    /// One that closes before it has started anything stands for a thread that could not start.
    pub fn handle_link_closed(&mut self, link: LinkId, now: Instant) {
        self.table.withdraw_all(link);
        if inbox::read(&mut self.table, link, now).is_err()
            || self.table.scheduler.has_started_any(link)
        {
            return self.handle_worker_lost(link.worker, now);
        }
        self.table.links.close(link);
        self.table.scheduler.handle_link_lost(link, now);
    }

    pub fn handle_worker_lost(&mut self, worker: WorkerId, now: Instant) {
        self.lose_worker(worker, None, now);
    }

    fn lose_worker(&mut self, worker: WorkerId, fault: Option<io::Error>, now: Instant) {
        if self.table.scheduler.workers().any(|it| it.id == worker) {
            self.close_links(worker, now);
            let lost = self.remove_worker(worker, now, |_| Failure::WorkerLost);
            self.notices.push_back(Notice::Lost(worker, lost, fault));
        }
    }

    /// WebSockets have no end to wait for, and their clients can connect to another worker.
    fn begin_drain(&mut self, worker: WorkerId, reason: ExitReason, now: Instant) {
        self.notices.push_back(Notice::Retiring(worker, reason));
        let is_cut = |request: &Request| request.worker() == Some(worker) && request.is_websocket();
        self.report_cut(now, is_cut);
        let cut = self.table.requests.values().filter(|request| is_cut(request));
        cut.for_each(|request| request.tell_failure(Failure::Replaced));
    }

    fn release_worker(&mut self, worker: WorkerId, now: Instant) {
        self.close_links(worker, now);
        self.report_cut(now, |request| request.worker() == Some(worker));
        let cause = |is_stream| if is_stream { Failure::Replaced } else { Failure::OutOfTime };
        let unfinished = self.remove_worker(worker, now, cause);
        self.notices.push_back(Notice::Retired(worker, unfinished));
    }

    /// What it finished is delivered, and what it never started is queued again.
    fn close_links(&mut self, worker: WorkerId, now: Instant) {
        for link in self.table.scheduler.links(worker) {
            self.table.withdraw_all(link);
            let _ = inbox::read(&mut self.table, link, now);
            self.table.links.close(link);
        }
    }

    /// `cause` is told whether a request is a stream. Returns those that have failed.
    fn remove_worker(
        &mut self,
        worker: WorkerId,
        now: Instant,
        cause: fn(bool) -> Failure,
    ) -> Listing {
        let is_there = |request: &Request| request.worker() == Some(worker);
        let lost = Listing::of(&self.table.requests, MAX_LOST_NAMED, now, is_there);
        for id in self.table.find(is_there) {
            let is_stream = self.table.requests.get(&id).is_some_and(Request::is_stream);
            self.table.fail(id, cause(is_stream));
        }
        self.table.scheduler.handle_worker_gone(worker);
        self.table.links.dismiss(worker);
        lost
    }

    /// Tells of each once. A timeout has been reported as one, and a stream with no client has
    /// lost nothing.
    fn report_cut(&mut self, now: Instant, is_cut: impl Fn(&Request) -> bool) {
        for will_reconnect in [true, false] {
            let listing = Listing::of(&self.table.requests, MAX_LOST_NAMED, now, |request| {
                is_cut(request)
                    && request.is_resumable() == will_reconnect
                    && request.run().is_some_and(|run| !run.is_reported_cut)
                    && !(request.has_timed_out() || request.is_abandoned_stream())
            });
            if !listing.requests.is_empty() {
                self.notices.push_back(Notice::Cut { listing, will_reconnect });
            }
        }
        let cut = self.table.requests.values_mut().filter(|request| is_cut(request));
        cut.filter_map(Request::run_mut).for_each(|run| run.is_reported_cut = true);
    }
}

/// For `forebay profile`.
impl<L: Links> Dispatcher<L> {
    pub fn keep_ledger(&mut self, is_kept: bool, now: Instant) {
        self.table.ledger = is_kept.then(|| Ledger::new(now).into());
    }

    /// And whether it is a stream. With a ledger, it may have gone a moment ago.
    pub fn route_of(&self, id: RequestId) -> Option<(&str, bool)> {
        match self.table.requests.get(&id) {
            Some(request) => Some((request.route.as_deref()?, request.is_stream())),
            None => self.table.ledger.as_ref()?.recall(id),
        }
    }

    /// Since the ledger was begun.
    pub fn route_times(&mut self, now: Instant) -> Vec<RouteTime> {
        let Table { ledger, requests, .. } = &mut self.table;
        ledger.as_mut().map(|ledger| ledger.times(requests.values(), now)).unwrap_or_default()
    }
}

/// The server's life, and the passing of time.
impl<L: Links> Dispatcher<L> {
    pub fn new(links: L, policy: Policy, budget: CpuBudget, now: Instant) -> Self {
        let scheduler = Scheduler::new(policy, budget, now);
        Self {
            table: Table {
                requests: <_>::default(),
                scheduler,
                links,
                ledger: None,
                sampling: Sampling::new(now),
            },
            watchdog: Watchdog::new(now),
            notices: VecDeque::new(),
            half_closed: VecDeque::new(),
            refusal: None,
            stopped_at: None,
            requests_seen: 0,
        }
    }

    pub fn handle_policy(&mut self, policy: Policy, timeouts: Timeouts) {
        self.watchdog.timeouts = timeouts;
        self.table.scheduler.handle_policy(policy);
    }

    #[inline]
    pub fn scheduler(&self) -> &Scheduler {
        &self.table.scheduler
    }

    /// For the events that concern no request: readings, ticks, and workers that are ready or due.
    #[inline]
    pub fn scheduler_mut(&mut self) -> &mut Scheduler {
        &mut self.table.scheduler
    }

    #[inline]
    pub fn links(&mut self) -> &mut L {
        &mut self.table.links
    }

    #[inline]
    pub fn poll_notice(&mut self, now: Instant) -> Option<Notice> {
        while self.notices.is_empty()
            && let Some(action) = self.table.scheduler.poll_action(now)
        {
            self.act(action, now);
        }
        self.notices.pop_front()
    }

    #[inline]
    fn act(&mut self, action: Action, now: Instant) {
        let table = &mut self.table;
        match action {
            Action::Send(placement) => table.offer(placement, now),
            Action::Overstay(id) => {
                let state = table.requests.get_mut(&id).map(|request| &mut request.state);
                if let Some(State::Running(placement, _)) = state {
                    table.scheduler.handle_overstay(placement);
                }
            }
            Action::Revoke(link) => table.withdraw_all(link),
            Action::Shed(id, Overload::Deadline) => table.fail(id, Failure::QueueTimeout),
            Action::Shed(id, Overload::QueueFull) => table.fail(id, Failure::QueueFull),
            Action::Shed(id, Overload::Overtaken) => table.fail(id, Failure::Overtaken),
            Action::Open(link) if table.links.open(link) => {}
            Action::Open(link) => table.scheduler.handle_link_lost(link, now),
            Action::Close(link) => table.links.close(link),
            Action::Start => {
                self.notices.push_back(Notice::Start(table.scheduler.start_order().clone()))
            }
            Action::Drain(worker, reason) => self.begin_drain(worker, reason, now),
            Action::Release(worker) => self.release_worker(worker, now),
        }
    }

    /// How soon to call [`Self::handle_window`] again. If that shortens, call it at once.
    #[inline]
    pub fn window_period(&self) -> Duration {
        if self.stopped_at.is_some() { WINDOW } else { self.table.scheduler.window_period() }
    }

    /// `own_cpu` is the CPU time that the caller has used since the last.
    pub fn handle_window(&mut self, now: Instant, own_cpu: Duration) {
        let table = &mut self.table;
        let is_older = |table: &Table<L>, id: &RequestId, age| {
            table.requests.get(id).is_none_or(|request| now >= request.arrived + age)
        };
        while let Some(&id) =
            self.half_closed.front().filter(|id| is_older(table, id, HALF_CLOSED_PATIENCE))
        {
            self.half_closed.pop_front();
            if table.withdraw(id) {
                table.fail(id, Failure::Departed);
            }
        }
        table.sampling.handle_window(now);
        let late = self.watchdog.sweep(table, self.stopped_at.is_some(), now);
        self.notices.extend(late.into_iter().map(Notice::Late));
        let placements = table.requests.values().filter_map(Request::placement);
        table.scheduler.handle_window(now, own_cpu, placements);
    }

    /// While the app does not load, requests are refused instead of waiting for it.
    pub fn set_broken(&mut self, is_broken: bool) {
        if !self.is_closed() {
            self.refusal = is_broken.then_some(Failure::AppBroken);
        }
        if is_broken {
            self.refuse_queued(Failure::AppBroken);
        }
    }

    pub fn refuse_queued(&mut self, failure: Failure) {
        for id in self.table.find(|request| request.link().is_none()) {
            self.table.fail(id, failure);
        }
    }

    /// Their connections close the WebSockets.
    pub fn handle_stop(&mut self, now: Instant) {
        self.stopped_at = Some(now);
        self.table.scheduler.handle_stop();
        self.report_cut(now, Request::is_websocket);
    }

    /// Call before ending the event streams that their clients resume, or else `all`.
    pub fn report_streams_cut(&mut self, all: bool, now: Instant) {
        self.report_cut(now, |request| request.is_stream() && (all || request.is_resumable()));
    }

    /// Whether a stop has nothing left to wait for.
    pub fn is_idle(&self, now: Instant) -> bool {
        let gives_up_on_threads = self.table.scheduler.has_threads()
            && self.stopped_at.is_some_and(|at| now >= at + TIME_FOR_A_THREAD);
        self.table.requests.values().all(|request| {
            request.has_timed_out() || (gives_up_on_threads && request.is_abandoned_stream())
        })
    }

    /// Lets every worker go, and refuses whatever comes later.
    pub fn close(&mut self, now: Instant) {
        self.refusal = Some(Failure::Stopping);
        for worker in self.table.scheduler.workers().collect::<Vec<_>>() {
            self.release_worker(worker.id, now);
        }
    }

    pub fn is_closed(&self) -> bool {
        self.refusal == Some(Failure::Stopping)
    }

    pub fn is_serving(&self) -> bool {
        self.refusal.is_none() && self.table.scheduler.workers().any(|it| !it.is_draining)
    }

    pub fn list(&self, now: Instant) -> Listing {
        Listing::of(&self.table.requests, MAX_IN_FLIGHT_NAMED, now, |_| true)
    }

    pub fn survey(&self, now: Instant) -> Survey {
        Survey::of(&self.table.requests, &self.table.scheduler, now)
    }
}

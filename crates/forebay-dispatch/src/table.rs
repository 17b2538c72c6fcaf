//! Every request that has been submitted and is not yet gone. Only this file changes a state, and
//! it tells the scheduler, the link and the caller of each change.

use std::time::Instant;

use forebay_link::Frame;
use forebay_sched::{Arrival, LinkId, Placement, Report, RequestId, Scheduler};
use rustc_hash::FxHashMap;

use crate::ledger::Ledger;
use crate::links::{Links, Offer};
use crate::message::{Busy, Failure, Message, Spent, Submission};
use crate::request::{Client, Request, Run, State};
use crate::sampling::Sampling;

pub(crate) struct Table<L> {
    pub(crate) requests: FxHashMap<RequestId, Request>,
    pub(crate) scheduler: Scheduler,
    pub(crate) links: L,
    pub(crate) ledger: Option<Box<Ledger>>,
    pub(crate) sampling: Sampling,
}

impl<L: Links> Table<L> {
    #[inline]
    pub(crate) fn insert(&mut self, id: RequestId, submission: Submission, now: Instant) {
        let arrival = Arrival {
            id,
            label: submission.route.as_ref().unwrap_or(&submission.label),
            client: submission.client,
            is_write: submission.is_write,
            cap: submission.limits.cap,
            bytes: submission.opening.len(),
            may_go_ahead: submission.attachment.is_none(),
        };
        let route = self.scheduler.handle_arrival(arrival, now);
        let (state, route) = (State::Queued(route), self.scheduler.route_name(route));
        submission.caller.handle(Message::Queued(route.clone()));
        let request = Request {
            submission,
            arrived: now,
            route,
            is_timed: false,
            client: Client::Waiting,
            state,
        };
        self.requests.insert(id, request);
    }

    #[inline]
    pub(crate) fn offer(&mut self, placement: Placement, now: Instant) {
        let Placement { link, is_timed, .. } = placement;
        let Some(request) = self.requests.get_mut(&placement.id()) else { return };
        let Submission { opening, attachment, label, .. } = &request.submission;
        let is_timed = is_timed
            || self.scheduler.wants_pattern(placement.route, label)
            || self.sampling.take();
        let attachment = attachment.as_ref().map(|it| it.as_fd());
        let offer = Offer { request: placement.id(), opening, attachment, is_timed };
        let Some(ticket) = self.links.offer(link, offer) else {
            self.scheduler.handle_dropped(&placement);
            return self.fail(placement.id(), Failure::NoResources);
        };
        if request.client == Client::HalfClosed {
            self.links.send(link, placement.id(), Frame::HalfClosed);
        }
        (request.state, request.is_timed) = (State::Offered(placement, ticket), is_timed);
        let queued_for = now.saturating_duration_since(request.arrived);
        request.tell(Message::Offered { pid: link.worker.0, queued_for });
    }

    /// Settles its offer, if it has one. Returns whether it is now waiting for a worker.
    pub(crate) fn withdraw(&mut self, id: RequestId) -> bool {
        let Some(request) = self.requests.get_mut(&id) else { return false };
        if let State::Offered(placement, ticket) = request.state {
            if self.links.revoke(placement.link, ticket) {
                self.scheduler.handle_revoked(&placement);
                request.state = State::Queued(placement.route);
                request.tell(Message::Withdrawn);
            } else {
                self.scheduler.handle_started(&placement);
                request.state = State::Running(placement, Run::default());
            }
        }
        request.placement().is_none()
    }

    /// Newest first, so that the worker cannot start a request ahead of an older one.
    pub(crate) fn withdraw_all(&mut self, link: LinkId) {
        while let Some(id) = self.scheduler.newest_unstarted(link) {
            self.withdraw(id);
        }
    }

    #[inline]
    pub(crate) fn note_starts(&mut self, link: LinkId) {
        while let Some(id) = self.scheduler.oldest_unstarted(link)
            && let Some(request) = self.requests.get_mut(&id)
            && let State::Offered(placement, ticket) = request.state
            && self.links.has_started(link, ticket)
        {
            self.scheduler.handle_started(&placement);
            request.state = State::Running(placement, Run::default());
        }
    }

    /// For one that has given a sign of life, and so must have started.
    #[inline]
    pub(crate) fn confirm_start(&mut self, id: RequestId) -> Option<&mut Request> {
        if let State::Offered(placement, _) = &self.requests.get(&id)?.state {
            self.note_starts(placement.link);
            // Tasks on an event loop may start in another order than they were offered in.
            self.withdraw(id);
        }
        self.requests.get_mut(&id).filter(|request| request.run().is_some())
    }

    #[inline]
    pub(crate) fn finish(&mut self, id: RequestId, report: Report, now: Instant) {
        let Some(request) = self.requests.remove(&id) else { return };
        let mut busy = None;
        if let Some(placement) = request.placement() {
            busy = report.cpu.map(|computing| {
                // To the worker, a wait for a core looks like a call that blocks.
                let for_core = self.scheduler.wait_for_core(placement.link.worker, computing);
                Busy { computing, blocking: report.blocked.saturating_sub(for_core) }
            });
            let cpu = report.cpu.filter(|_| placement.is_timed);
            self.scheduler.handle_finished(placement, Report { cpu, ..report }, now);
        }
        if let Some(ledger) = &mut self.ledger {
            ledger.enter(id, &request, Some((now, report.wall)));
        }
        request.tell(Message::End(Spent { wall: report.wall, busy }));
    }

    /// If it is running, its worker must be going.
    pub(crate) fn fail(&mut self, id: RequestId, failure: Failure) {
        let Some(request) = self.requests.remove(&id) else { return };
        match &request.state {
            State::Queued(route) if failure == Failure::Departed => {
                self.scheduler.handle_departure(*route, id)
            }
            State::Queued(route) => self.scheduler.handle_cut_off(*route, id),
            State::Offered(placement, _) | State::Running(placement, _) => {
                self.scheduler.handle_dropped(placement)
            }
        }
        if let Some(ledger) = &mut self.ledger {
            ledger.enter(id, &request, None);
        }
        request.tell_failure(failure);
    }

    pub(crate) fn tell_worker(&mut self, id: RequestId, frame: Frame<'_>) {
        if let Some(link) = self.requests.get(&id).and_then(Request::link) {
            self.links.send(link, id, frame);
        }
    }

    /// Oldest first.
    pub(crate) fn find(&self, is_wanted: impl Fn(&Request) -> bool) -> Vec<RequestId> {
        let wanted = self.requests.iter().filter(|(_, request)| is_wanted(request));
        let mut ids: Vec<_> = wanted.map(|(id, _)| *id).collect();
        ids.sort_unstable();
        ids
    }
}

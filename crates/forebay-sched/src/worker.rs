//! One worker's links.
//!
//! The threads of an interpreter share its GIL, so brief requests gain nothing from running side
//! by side. They all go down one link, the lane, sent ahead so that its thread need not sleep
//! between them. Every other request gets an idle thread, or a new one. With no GIL, there is a
//! lane for each of the worker's cores.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use slab::Slab;

use crate::constants::*;
use crate::link::{Link, Offer, Pace, Quiet};
use crate::pool::{ExitReason, Life};
use crate::resources::Interpreter;
use crate::{CpuUse, RequestId, Threads, WorkerId, seconds_between};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Room {
    Link(usize),
    NewLink,
    NoThread,
    /// Its links are stuck or have enough in hand.
    NotNow,
}

pub(crate) enum Stall {
    Revoke(usize),
    Overstay(RequestId),
}

#[derive(Clone, Copy)]
pub(crate) struct Drain {
    pub(crate) deadline: Instant,
    /// Even those that their clients would resume elsewhere.
    pub(crate) awaits_streams: bool,
    pub(crate) reason: ExitReason,
}

pub(crate) struct Worker {
    pub(crate) id: WorkerId,
    /// `None` for an event loop.
    pub(crate) threads: Option<Threads>,
    links: Slab<Link>,
    /// The most recently idle is last, and is reused first while its caches are warm.
    idle: VecDeque<usize>,
    lanes: Vec<usize>,
    watched: Vec<usize>,
    stuck_links: usize,
    /// How often it has become stuck.
    pub(crate) stalls: u64,
    quiet: Quiet,
    paused_until: Option<Instant>,
    /// Requests on all its links, and those of them that are open streams.
    pub(crate) load: usize,
    pub(crate) streams: usize,
    /// Those of the streams whose clients would connect again.
    pub(crate) resumable_streams: usize,
    /// The app has work running in it that no request waits for.
    pub(crate) has_background_work: bool,
    pub(crate) interpreter: Interpreter,
    pub(crate) reading: Option<CpuUse>,
    /// Its resident bytes at the last reading, and their change in this window.
    pub(crate) size: Option<u64>,
    pub(crate) growth: f64,
    pub(crate) first_size: Option<u64>,
    /// Requests that a drain does not wait for.
    pub(crate) written_off: usize,
    pub(crate) drain: Option<Drain>,
    pub(crate) life: Life,
}

impl Worker {
    pub(crate) fn new(id: WorkerId, threads: Option<Threads>, life: Life) -> Self {
        Self {
            id,
            threads,
            links: Slab::new(),
            idle: VecDeque::new(),
            lanes: Vec::new(),
            watched: Vec::new(),
            stuck_links: 0,
            stalls: 0,
            quiet: Quiet::default(),
            paused_until: None,
            load: 0,
            streams: 0,
            resumable_streams: 0,
            has_background_work: false,
            interpreter: Interpreter::default(),
            reading: None,
            size: None,
            growth: 0.0,
            first_size: None,
            written_off: 0,
            drain: None,
            life,
        }
    }

    pub(crate) fn links(&self) -> usize {
        self.links.len()
    }

    #[inline]
    pub(crate) fn link(&self, index: usize) -> Option<&Link> {
        self.links.get(index)
    }

    pub(crate) fn link_indexes(&self) -> impl Iterator<Item = usize> {
        self.links.iter().map(|(index, _)| index)
    }

    pub(crate) fn busy_links(&self) -> usize {
        self.links.len() - self.idle.len()
    }

    pub(crate) fn has_unstarted(&self) -> bool {
        self.links.iter().any(|(_, link)| link.oldest_unstarted().is_some())
    }

    #[inline]
    pub(crate) fn is_draining(&self) -> bool {
        self.drain.is_some()
    }

    pub(crate) fn has_drained(&self, now: Instant) -> bool {
        self.drain.is_some_and(|drain| {
            // A stuck thread never gets to skip what was taken back from it.
            let revoked: usize = self.links.iter().map(|(_, link)| link.revoked).sum();
            let streams = if drain.awaits_streams { 0 } else { self.resumable_streams };
            self.load <= revoked + self.written_off + streams || now >= drain.deadline
        })
    }

    pub(crate) fn is_stuck(&self) -> bool {
        self.stuck_links > 0
    }

    /// `kept_back` of its threads are not for this request. A thread that keeps a scarce
    /// connection goes to a request that `wants_connection`, and to another only as the last.
    #[inline]
    pub(crate) fn room(
        &self,
        is_brief: bool,
        kept_back: usize,
        wants_connection: Option<bool>,
        now: Instant,
    ) -> Room {
        if self.is_stuck() {
            return Room::NotNow;
        }
        let shared = |index| match self.links.get(index) {
            Some(link)
                if link.not_picked_up() < MAX_UNSTARTED
                    && (!is_brief || link.work_ahead < LANE_WORK) =>
            {
                Room::Link(index)
            }
            _ => Room::NotNow,
        };
        let Some(threads) = self.threads else { return shared(0) };
        let own = || self.own_thread(threads, kept_back, wants_connection, now);
        let work = |lane: &&usize| self.link(**lane).map_or(0.0, |link| link.work_ahead);
        match self.lanes.iter().min_by(|one, other| work(one).total_cmp(&work(other))) {
            Some(&lane) if is_brief => {
                let has_core = self.lanes.len() as f64 + 0.5 < self.interpreter.width();
                match has_core.then(own) {
                    Some(room @ (Room::Link(_) | Room::NewLink)) => room,
                    _ => shared(lane),
                }
            }
            _ => own(),
        }
    }

    #[inline]
    fn own_thread(
        &self,
        threads: Threads,
        kept_back: usize,
        wants_connection: Option<bool>,
        now: Instant,
    ) -> Room {
        if self.busy_links() + kept_back >= threads.max {
            return Room::NoThread;
        }
        let suits = |index: &&usize| {
            wants_connection
                .is_none_or(|it| self.link(**index).is_some_and(|link| link.has_connected == it))
        };
        let may_open = self.links.len() < threads.max && self.may_open(now);
        let is_spared = may_open && wants_connection == Some(false);
        match self.idle.iter().rfind(suits).or(self.idle.back().filter(|_| !is_spared)) {
            Some(&index) => Room::Link(index),
            None if may_open => Room::NewLink,
            None => Room::NotNow,
        }
    }

    pub(crate) fn has_last_thread_in_lane(&self) -> bool {
        !self.lanes.is_empty()
            && !self.is_stuck()
            && self.threads.is_some_and(|threads| self.busy_links() >= threads.max)
    }

    /// Whether it has been sent enough to keep it going for this long.
    pub(crate) fn is_supplied_for(&self, time: Duration) -> bool {
        let lanes = if self.threads.is_some() { &self.lanes[..] } else { &[0] };
        let mut links = lanes.iter().filter_map(|lane| self.link(*lane));
        !lanes.is_empty() && links.all(|link| link.work_ahead > time.as_secs_f64())
    }

    /// `index` must be what [`Self::room`] has just returned.
    #[inline]
    pub(crate) fn accept(&mut self, index: usize, offer: Offer, is_brief: bool) {
        let Some(link) = self.links.get_mut(index) else { return };
        let was_idle = link.load() == 0;
        link.push(offer);
        if !std::mem::replace(&mut link.is_watched, true) {
            self.watched.push(index);
        }
        self.load += 1;
        if was_idle && let Some(place) = self.idle.iter().rposition(|idle| *idle == index) {
            self.idle.remove(place);
        }
        if is_brief && self.threads.is_some() && !self.lanes.contains(&index) {
            self.lanes.push(index);
        }
    }

    /// For a change that shows the link's thread or loop to be running.
    #[inline]
    pub(crate) fn progress(&mut self, index: usize, change: impl FnOnce(&mut Link)) {
        self.quiet.end();
        self.update(index, |link| {
            change(link);
            link.quiet.end();
            link.pace = Pace::Moving;
        });
    }

    /// Changes one link, and keeps the worker's own counts in step.
    #[inline]
    pub(crate) fn update(&mut self, index: usize, change: impl FnOnce(&mut Link)) {
        let Some(link) = self.links.get_mut(index) else { return };
        let (load_before, was_stuck) = (link.load(), link.pace == Pace::Stuck);
        change(link);
        self.load = self.load + link.load() - load_before;
        self.stalls += u64::from(self.stuck_links == 0 && link.pace == Pace::Stuck);
        self.stuck_links =
            self.stuck_links + usize::from(link.pace == Pace::Stuck) - usize::from(was_stuck);
        let became_idle = load_before > 0 && link.load() == 0;
        if became_idle {
            self.idle.push_back(index);
        }
        if became_idle || link.pace == Pace::Overstaying {
            self.lanes.retain(|lane| *lane != index);
        }
    }

    /// Reports the links that have stalled. Returns whether any still needs watching.
    pub(crate) fn watch(
        &mut self,
        now: Instant,
        is_another_moving: bool,
        mut report: impl FnMut(Stall),
    ) -> bool {
        let mut watched = std::mem::take(&mut self.watched);
        let is_threaded = self.threads.is_some();
        let is_quiet = !watched.is_empty() && self.quiet.outlasts(now, 0);
        watched.retain(|&index| {
            let is_lane = self.lanes.contains(&index);
            let mut is_watched = false;
            self.update(index, |link| {
                link.is_watched = is_lane || link.not_picked_up() > 0;
                is_watched = link.is_watched;
                if !is_watched {
                    return link.quiet.end();
                }
                let is_prompt = is_quiet && link.last_started.is_some();
                let patience = if is_prompt { 0 } else { SLOW_PICK_UP };
                if is_threaded && link.running > 0 {
                    if link.pace == Pace::Moving && link.quiet.outlasts(now, 0) {
                        link.pace = Pace::Overstaying;
                        link.last_started.into_iter().for_each(|id| report(Stall::Overstay(id)));
                    }
                } else if link.quiet.outlasts(now, patience) {
                    link.pace = Pace::Stuck;
                }
                let Some(oldest) = link.oldest_unstarted() else {
                    // Nothing but its own progress can change anything now.
                    link.is_watched = link.pace == Pace::Moving;
                    is_watched = link.is_watched;
                    return;
                };
                let least_patience = link.least_patience();
                let is_better_elsewhere = match link.pace {
                    Pace::Moving => false,
                    Pace::Overstaying => true,
                    Pace::Stuck if !link.quiet.outlasts(now, least_patience) => false,
                    // The worker's other threads would be just as stuck. Patience doubles with
                    // each move, or two slow workers could pass a request back and forth.
                    Pace::Stuck if is_another_moving => link.quiet.outlasts(now, oldest.moves),
                    // In the queue it shows what is lacking, so that a worker can be added for it.
                    Pace::Stuck => link.quiet.outlasts(now, SLOW_PICK_UP + 1),
                };
                if is_better_elsewhere || now >= oldest.deadline {
                    report(Stall::Revoke(index));
                }
            });
            is_watched
        });
        if watched.is_empty() {
            self.quiet.end();
        }
        self.watched = watched;
        !self.watched.is_empty()
    }
}

/// Threads come and go.
impl Worker {
    fn may_open(&self, now: Instant) -> bool {
        self.paused_until.is_none_or(|until| now >= until)
    }

    fn least_links(&self) -> usize {
        self.threads.map_or(1, |threads| threads.min)
    }

    pub(crate) fn spare_links(&self) -> usize {
        self.idle.len().min(self.links.len().saturating_sub(self.least_links()))
    }

    pub(crate) fn lacks_links(&self, now: Instant) -> bool {
        self.links.len() < self.least_links() && self.may_open(now) && !self.is_draining()
    }

    pub(crate) fn open_link(&mut self) -> usize {
        let index = self.links.insert(Link::default());
        self.idle.push_back(index);
        index
    }

    /// The link must have no request that is running or has yet to be revoked.
    pub(crate) fn handle_link_lost(&mut self, index: usize, now: Instant) {
        self.update(index, |link| (link.revoked, link.pace) = (0, Pace::Moving));
        self.idle.retain(|idle| *idle != index);
        self.forget(index);
        self.paused_until = Some(now + Duration::from_secs(1));
    }

    /// Closes the link that has been idle longest, if that is at least this long and it is spare.
    pub(crate) fn close_idle_link(&mut self, now: Instant, seconds: f64) -> Option<usize> {
        let index = *self.idle.front().filter(|_| self.links.len() > self.least_links())?;
        let since = self.links.get(index)?.idle_since.unwrap_or(now);
        (seconds_between(since, now) >= seconds).then(|| {
            self.idle.pop_front();
            self.forget(index);
            index
        })
    }

    pub(crate) fn handle_connected(&mut self, index: usize) {
        self.links.get_mut(index).into_iter().for_each(|link| link.has_connected = true);
    }

    /// Closes an idle link that may keep a connection, even if another must then be opened for it.
    pub(crate) fn close_connected_link(&mut self) -> Option<usize> {
        let is_used = |index: &usize| self.link(*index).is_some_and(|it| it.has_connected);
        let place = self.idle.iter().position(is_used).filter(|_| self.threads.is_some())?;
        self.idle.remove(place).inspect(|index| self.forget(*index))
    }

    pub(crate) fn note_idle_links(&mut self, now: Instant) {
        for index in self.idle.iter().rev() {
            match self.links.get_mut(*index) {
                Some(link) if link.idle_since.is_none() => link.idle_since = Some(now),
                _ => break,
            }
        }
    }

    fn forget(&mut self, index: usize) {
        self.links.try_remove(index);
        self.watched.retain(|watched| *watched != index);
    }
}

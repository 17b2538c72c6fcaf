//! Threads coming and going. Each may hold a database connection, so idle ones are not free.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::{Action, Scheduler};
use crate::constants::*;
use crate::journal::count_of;
use crate::worker::Worker;
use crate::{LinkId, seconds_between};

pub(super) struct ThreadCount {
    /// The most that were busy at once, fading.
    peak: f64,
    closing_until: VecDeque<Instant>,
    /// Threads come and go too often for a line each, so only doublings and halvings are told.
    told: usize,
    told_at: Instant,
    /// The replies that are being written to the spool, and until when a backlog of them counts.
    spooling_bytes: u64,
    spool_behind_until: Instant,
    window_due_at: Instant,
    /// For how many more windows a long turn of the front counts.
    slow_turns_for: u32,
}

impl ThreadCount {
    pub(super) fn new(now: Instant) -> Self {
        Self {
            peak: 0.0,
            closing_until: VecDeque::new(),
            told: 0,
            told_at: now,
            spooling_bytes: 0,
            spool_behind_until: now,
            window_due_at: now,
            slow_turns_for: 0,
        }
    }
}

impl Scheduler {
    pub(super) fn count_links(&self, of: impl Fn(&Worker) -> usize) -> usize {
        self.workers.iter().map(of).sum()
    }

    #[inline]
    pub(super) fn is_at_thread_cap(&self) -> bool {
        let cap = self.policy.thread_cap(self.streams);
        cap.is_some_and(|cap| {
            self.count_links(Worker::links) + self.threads.closing_until.len() >= cap
        })
    }

    /// `bytes` is positive as a write of a reply to the spool begins, and negative as it ends.
    pub fn handle_spooling(&mut self, bytes: i64, now: Instant) {
        if self.has_spool_backlog() {
            self.threads.spool_behind_until = now + SPOOL_BEHIND;
        }
        self.threads.spooling_bytes = self.threads.spooling_bytes.saturating_add_signed(bytes);
    }

    /// A window ends only between the front's turns, so a long turn makes it late. CPU time alone
    /// would count helper threads and long windows, and lateness alone the wait for a core.
    pub(super) fn note_turn(&mut self, front_cpu: Duration, now: Instant) {
        let turn =
            front_cpu.min(WINDOW + now.saturating_duration_since(self.threads.window_due_at));
        let left = self.threads.slow_turns_for.saturating_sub(1);
        self.threads.slow_turns_for = if turn >= LONG_TURN { LONG_TURN_WINDOWS } else { left };
        self.threads.window_due_at = now + self.window_period();
    }

    /// Threads that wait for the front look like any that wait, but each further one slows it
    /// down, and brings another reply into its memory.
    pub(super) fn is_front_behind(&self, now: Instant) -> bool {
        let could_fill_it =
            || self.count_links(Worker::links) as u64 >= self.buffer_budget / BUDGET_FOR_A_THREAD;
        self.has_spool_backlog()
            || now < self.threads.spool_behind_until
            || (self.threads.slow_turns_for > 0 && could_fill_it())
    }

    fn has_spool_backlog(&self) -> bool {
        self.threads.spooling_bytes
            > (self.buffer_budget / SPOOL_BACKLOG_ONE_IN).max(LEAST_SPOOL_BACKLOG)
    }

    /// Gives a worker another link, which the request takes at the next poll if it has opened.
    /// When load moves between workers, their threads move with it. False if it must wait.
    pub(super) fn open_link(&mut self, place: usize, now: Instant) -> bool {
        let needed = self.threads.peak.max(self.count_links(Worker::busy_links) as f64);
        // Workers do not peak together, so they keep a few more than were ever busy at once.
        let enough = ((1.0 + NOISE) * needed) as usize + 2 * self.workers.len();
        let is_capped = self.is_at_thread_cap();
        let must_wait = is_capped && self.policy.opens_threads_only_on_demand();
        let is_room_coming = must_wait && self.threads.closing_until.len() >= self.queued;
        if (is_capped || self.count_links(Worker::links) > enough)
            && !is_room_coming
            && let Some(worker) = self.workers.iter_mut().max_by_key(|worker| worker.spare_links())
            && let Some(index) = worker.close_idle_link(now, 0.0)
        {
            let link = LinkId { worker: worker.id, index };
            self.close_link(link, now);
        }
        let Some(worker) = self.workers.get_mut(place).filter(|_| !must_wait) else { return false };
        self.due.push_back(Action::Open(LinkId { worker: worker.id, index: worker.open_link() }));
        true
    }

    fn close_link(&mut self, link: LinkId, now: Instant) {
        self.due.push_back(Action::Close(link));
        if self.policy.opens_threads_only_on_demand() {
            self.threads.closing_until.push_back(now + CLOSING);
        }
    }

    pub(super) fn open_least_links(&mut self, now: Instant) {
        for worker in &mut self.workers {
            while worker.lacks_links(now) {
                self.due.push_back(Action::Open(LinkId {
                    worker: worker.id,
                    index: worker.open_link(),
                }));
            }
        }
    }

    pub(super) fn adjust_threads(&mut self, now: Instant, seconds: f64) {
        self.threads.closing_until.retain(|until| *until > now);
        let faded = self.threads.peak * (1.0 - seconds / IDLE_THREAD);
        self.threads.peak = faded.max(self.count_links(Worker::busy_links) as f64).max(1.0);

        let (mut idle, lacks_connections) = (Vec::new(), self.databases.is_short());
        for worker in &mut self.workers {
            worker.note_idle_links(now);
            let patience = if worker.is_draining() { 0.0 } else { IDLE_THREAD };
            while let Some(index) = worker
                .close_idle_link(now, patience)
                .or_else(|| lacks_connections.then(|| worker.close_connected_link())?)
            {
                idle.push(LinkId { worker: worker.id, index });
            }
        }
        idle.into_iter().for_each(|link| self.close_link(link, now));
        self.open_least_links(now);
        self.explain_threads(now, lacks_connections);
    }

    fn explain_threads(&mut self, now: Instant, lacks_connections: bool) {
        let Some(threads) = self.policy.threads.filter(|threads| !threads.is_exact()) else {
            return;
        };
        let count = self.count_links(Worker::links);
        let told = self.threads.told.max(threads.min * self.policy.min_workers);
        let has_halved = 2 * count <= told && count + EVIDENCE as usize <= told;
        let why = match lacks_connections {
            _ if count >= 2 * told && count >= told + EVIDENCE as usize => {
                "requests spend their time waiting, and there is CPU to spare"
            }
            true if has_halved => "idle ones may hold connections that others lack",
            false if has_halved && !self.workers.is_empty() => {
                "the others were idle, or their worker has gone"
            }
            _ => return,
        };
        if seconds_between(self.threads.told_at, now) >= 1.0 {
            (self.threads.told, self.threads.told_at) = (count, now);
            let workers = count_of(self.workers.len(), "worker");
            self.journal.write("threads", format!("threads {told} -> {count} in {workers}: {why}"));
        }
    }
}

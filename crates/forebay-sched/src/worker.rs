//! Chooses among one worker's links.
//!
//! The threads of an interpreter share its GIL, so brief requests gain nothing from running side
//! by side. They all go down one link, the lane, sent ahead so that its thread need not sleep
//! between them. Every other request gets an idle thread.

use std::time::{Duration, Instant};

use crate::WorkerId;
use crate::link::{Link, MAX_UNSTARTED, Pace};
use crate::queue::Request;

/// How much work may be sent ahead on a lane.
const LANE_WORK: Duration = Duration::from_millis(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Concurrency {
    /// This many links, each running one request at a time.
    Threads(usize),
    /// One link, running any number.
    EventLoop,
}

impl Concurrency {
    pub fn links(self) -> usize {
        match self {
            Self::Threads(count) => count,
            Self::EventLoop => 1,
        }
    }
}

pub(crate) struct Worker {
    pub(crate) id: WorkerId,
    concurrency: Concurrency,
    links: Vec<Link>,
    /// The most recently idle is last, and is reused first while its caches are warm.
    idle: Vec<usize>,
    lane: Option<usize>,
    stuck_links: usize,
    /// Requests on all its links.
    pub(crate) load: usize,
}

impl Worker {
    pub(crate) fn new(id: WorkerId, concurrency: Concurrency) -> Self {
        let count = concurrency.links();
        let links = std::iter::repeat_with(Link::default).take(count).collect();
        let idle = (0..count).rev().collect();
        Self { id, concurrency, links, idle, lane: None, stuck_links: 0, load: 0 }
    }

    /// The link that could take a request now.
    pub(crate) fn offer(&self, is_brief: bool) -> Option<usize> {
        if self.stuck_links > 0 {
            return None;
        }
        let has_room = |link: &Link| link.not_picked_up() < MAX_UNSTARTED;
        match (self.concurrency, self.lane) {
            (Concurrency::EventLoop, _) => self.links.first().is_some_and(has_room).then_some(0),
            (Concurrency::Threads(_), Some(lane)) if is_brief => {
                let link = self.links.get(lane)?;
                (has_room(link) && link.work_ahead < LANE_WORK).then_some(lane)
            }
            (Concurrency::Threads(_), _) => self.idle.last().copied(),
        }
    }

    /// Whether it has been sent enough to keep it going for this long.
    pub(crate) fn is_supplied_for(&self, time: Duration) -> bool {
        self.lane.and_then(|lane| self.links.get(lane)).is_some_and(|link| link.work_ahead > time)
    }

    /// `index` must be what [`Self::offer`] has just returned.
    pub(crate) fn accept(&mut self, index: usize, request: Request, brief_cost: Option<Duration>) {
        let Some(link) = self.links.get_mut(index) else { return };
        link.push(request, brief_cost.unwrap_or_default());
        self.load += 1;
        self.idle.pop_if(|idle| *idle == index);
        if brief_cost.is_some() && self.concurrency != Concurrency::EventLoop {
            self.lane = Some(index);
        }
    }

    /// Changes one link, and keeps the worker's own counts in step.
    pub(crate) fn update<T>(
        &mut self,
        index: usize,
        change: impl FnOnce(&mut Link) -> T,
    ) -> Option<T> {
        let link = self.links.get_mut(index)?;
        let (load_before, was_stuck) = (link.load(), link.pace == Pace::Stuck);
        let result = change(link);
        self.load = self.load + link.load() - load_before;
        self.stuck_links =
            self.stuck_links + usize::from(link.pace == Pace::Stuck) - usize::from(was_stuck);
        let became_idle = load_before > 0 && link.load() == 0;
        if became_idle {
            self.idle.push(index);
        }
        if self.lane == Some(index) && (became_idle || link.pace == Pace::Overstaying) {
            self.lane = None;
        }
        Some(result)
    }

    /// Calls `revoke` for each link whose unstarted requests should go back to the queue.
    /// Returns whether any link still needs watching.
    pub(crate) fn watch(
        &mut self,
        now: Instant,
        another_has_room: bool,
        mut revoke: impl FnMut(usize),
    ) -> bool {
        let is_threaded = self.concurrency != Concurrency::EventLoop;
        let mut needs_watching = false;
        for index in 0..self.links.len() {
            let is_lane = self.lane == Some(index);
            self.update(index, |link| {
                let oldest = link.oldest_unstarted().copied();
                if oldest.is_none() && !is_lane && (link.revoked == 0 || link.pace != Pace::Moving)
                {
                    return;
                }
                needs_watching = true;
                if link.has_stalled(now, 0) {
                    let is_running = is_threaded && link.running > 0;
                    link.pace = if is_running { Pace::Overstaying } else { Pace::Stuck };
                }
                let Some(oldest) = oldest else { return };
                let is_better_elsewhere = match link.pace {
                    Pace::Moving => false,
                    Pace::Overstaying => true,
                    // The worker's other threads would be just as stuck.
                    Pace::Stuck => another_has_room && link.has_stalled(now, oldest.moves),
                };
                if is_better_elsewhere || now >= oldest.deadline {
                    revoke(index);
                }
            });
        }
        needs_watching
    }
}

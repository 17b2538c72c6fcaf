//! A kind of request: a method and a path, with the segments that name a thing collapsed.

mod habits;
mod loop_shares;
mod profile;

use std::rc::Rc;
use std::time::Instant;

pub(crate) use forebay_routes::MAX_ROUTES;
pub use forebay_routes::{OTHER_ROUTES, RouteId};
use habits::{Silence, UncrowdedTime};
pub(crate) use loop_shares::{Ending, LoopShares, Opening};
use profile::Profile;
pub(crate) use profile::{Class, Cost, HEAVY_CPU};

pub(crate) type Routes = forebay_routes::Routes<Route>;

use crate::Outcome;
use crate::journal::Reminder;
use crate::limit::RouteLimit;
use crate::queue::Queue;
use crate::saturation::Traffic;

/// With this many of its requests past their time at once, a route is no longer trusted as brief.
const MAX_OVERSTAYERS: usize = 3;
/// Each request counts for at least this much service, so that free ones still take turns.
const LEAST_SERVICE: f64 = 50e-6;

pub(crate) struct Route {
    pub(crate) name: Rc<str>,
    /// Requests that were found and did not fail.
    served: u64,
    pub(crate) profile: Profile,
    pub(crate) uncrowded: UncrowdedTime,
    silence: Silence,
    pub(crate) queue: Queue,
    pub(crate) limit: RouteLimit,
    /// Queued or in a worker.
    pub(crate) requests: usize,
    /// In a worker, and neither brief nor an open stream.
    pub(crate) in_flight: usize,
    pub(crate) streams: usize,
    pub(crate) overstayers: usize,
    /// The service that it has had. The waiting route with the least goes first.
    pub(crate) usage: f64,
    pub(crate) sent_this_second: usize,
    pub(crate) sent_per_second: f64,
    pub(crate) traffic: Traffic,
    /// When a brake last kept its requests waiting.
    pub(crate) braked_at: Option<Instant>,
    pub(crate) overload_reminder: Reminder,
    pub(crate) slow_reminder: Reminder,
}

impl forebay_routes::RouteState for Route {
    fn has_requests(&self) -> bool {
        self.requests > 0
    }

    fn new(name: Rc<str>, now: Instant) -> Self {
        Self {
            name,
            served: 0,
            profile: Profile::default(),
            uncrowded: UncrowdedTime::default(),
            silence: Silence::default(),
            queue: Queue::default(),
            limit: RouteLimit::new(now),
            requests: 0,
            in_flight: 0,
            streams: 0,
            overstayers: 0,
            usage: 0.0,
            sent_this_second: 0,
            sent_per_second: 0.0,
            traffic: Traffic::default(),
            braked_at: None,
            overload_reminder: Reminder::default(),
            slow_reminder: Reminder::default(),
        }
    }
}

impl Route {
    #[inline]
    pub(crate) fn class(&self, may_go_ahead: bool) -> Class {
        match self.profile.class() {
            Class::Brief if self.overstayers >= MAX_OVERSTAYERS => Class::Unknown,
            Class::Brief if !may_go_ahead => Class::Light,
            class => class,
        }
    }

    /// What one request takes. Where slots are few, holding one is as much a service as CPU is.
    #[inline]
    pub(crate) fn service(&self, cpu: f64, slots: usize) -> f64 {
        cpu.max(self.profile.wall / slots as f64).max(LEAST_SERVICE)
    }

    pub(crate) fn note_crowding(&mut self, is_crowded: bool) {
        self.uncrowded.handle_window(self.served, self.profile.wall, is_crowded);
    }

    /// Call each second, once its traffic is complete.
    pub(crate) fn listen(&mut self, seconds: f64) {
        let oldest = (self.requests > self.streams).then_some(self.traffic.oldest);
        self.silence.handle_second(seconds, self.served, self.profile.wall, oldest);
    }

    /// It has stopped answering, and not because its requests keep their interpreters busy.
    pub(crate) fn hangs(&self) -> bool {
        self.silence.is_hung() && self.traffic.waiting_in_app > 0
    }

    pub(crate) fn overdue_after(&self) -> f64 {
        self.silence.overdue_after(self.profile.wall)
    }

    /// Errors and missing pages are often quick, so they stand for a route only until it succeeds.
    #[inline]
    pub(crate) fn handle_outcome(&mut self, outcome: Outcome, cost: Option<Cost>) {
        match outcome {
            Outcome::Served if self.served == 0 => {
                (self.served, self.profile) = (1, Profile::default());
            }
            Outcome::Served => self.served += 1,
            Outcome::NotFound | Outcome::Failed => {}
        }
        if let Some(cost) = cost.filter(|_| outcome == Outcome::Served || self.served == 0) {
            // A brief route has no limit, and one that fails may need it.
            let has_waited = cost.has_waited || outcome == Outcome::Failed;
            self.profile.handle_cost(Cost { has_waited, ..cost });
        }
    }
}

//! What is known of one kind of request.

mod latency;
mod probe;
mod profile;
mod silence;
mod slow_start;

use std::rc::Rc;
use std::time::Instant;

pub(crate) use latency::Reply;
use probe::Probe;
use profile::Profile;
pub(crate) use profile::{Class, Cost};
use silence::Silence;
use slow_start::SlowStart;

use crate::constants::{LEAST_LIMIT, OVERHEAD};
use crate::journal::Reminder;
use crate::queue::Queue;
use crate::resources::{DatabaseSet, Footprint, Hold};
use crate::saturation::Traffic;
use crate::{Cap, Outcome};

pub(crate) type Routes = forebay_routes::Routes<Route>;

pub(crate) struct Route {
    pub(crate) name: Rc<str>,
    pub(crate) cap: Option<Cap>,
    has_succeeded: bool,
    pub(crate) profile: Profile,
    pub(crate) footprint: Footprint,
    pub(crate) databases: DatabaseSet,
    /// None of its requests has finished, and they seem to have taken an interpreter.
    pub(crate) seems_long: bool,
    pub(crate) slow_start: SlowStart,
    pub(crate) probe: Probe,
    pub(crate) silence: Silence,
    pub(crate) queue: Queue,
    /// Why the last that had to wait did.
    pub(crate) hold: Hold,
    /// Queued or in a worker.
    pub(crate) requests: usize,
    /// In a worker, and neither brief nor an open stream; and since when there have been any.
    pub(crate) in_flight: usize,
    pub(crate) busy_since: Instant,
    pub(crate) streams: usize,
    /// Brief requests that are taking longer than that.
    pub(crate) overstayers: usize,
    /// The service that it has had. The waiting route with the least goes first.
    pub(crate) usage: f64,
    pub(crate) sent_per_second: f64,
    pub(crate) traffic: Traffic,
    pub(crate) reminder: Reminder,
    pub(crate) slow_reminder: Reminder,
}

impl forebay_routes::RouteState for Route {
    fn new(name: Rc<str>, now: Instant) -> Self {
        Self {
            name,
            cap: None,
            has_succeeded: false,
            profile: Profile::default(),
            footprint: Footprint::default(),
            databases: 0,
            seems_long: false,
            slow_start: SlowStart::default(),
            probe: Probe::default(),
            silence: Silence::default(),
            queue: Queue::default(),
            hold: Hold::default(),
            requests: 0,
            in_flight: 0,
            busy_since: now,
            streams: 0,
            overstayers: 0,
            usage: 0.0,
            sent_per_second: 0.0,
            traffic: Traffic::default(),
            reminder: Reminder::default(),
            slow_reminder: Reminder::default(),
        }
    }

    fn has_requests(&self) -> bool {
        self.requests > 0
    }
}

impl Route {
    #[inline]
    pub(crate) fn class(&self, may_go_ahead: bool) -> Class {
        match self.profile.class() {
            Class::Brief if self.overstayers + 1 >= LEAST_LIMIT => Class::Unknown,
            Class::Brief if !may_go_ahead => Class::Short,
            class => class,
        }
    }

    #[inline]
    pub(crate) fn starts_slowly(&self, class: Class) -> bool {
        (class == Class::Unknown && !self.seems_long)
            || (class == Class::Short && !self.slow_start.is_over)
    }

    pub(crate) fn is_held_by(&self, hold: Hold) -> bool {
        self.hold == hold && self.queue.len() > 0
    }

    /// What one request takes. Where slots are few, holding one is as much a service as CPU is.
    #[inline]
    pub(crate) fn service(&self, cpu: f64, slots: usize) -> f64 {
        cpu.max(self.profile.wall / slots as f64) + OVERHEAD
    }

    /// Errors and missing pages are often quick, so they stand for a route only until it succeeds.
    #[inline]
    pub(crate) fn handle_outcome(&mut self, outcome: Outcome, wall: f64, cost: Option<Cost>) {
        self.slow_start.handle_reply(self.queue.len());
        if outcome == Outcome::Served {
            self.silence.handle_success(wall);
            if !std::mem::replace(&mut self.has_succeeded, true) {
                self.profile = Profile::default();
            }
        }
        if let (None, Some(cost)) = (self.profile.means(), cost) {
            self.footprint.handle_first_cost(cost.cpu);
        }
        match cost {
            _ if outcome != Outcome::Served && self.has_succeeded => {}
            // Once it works, it may well be slow.
            Some(cost) if outcome == Outcome::Failed => {
                self.profile.handle_cost(Cost { needs_thread: true, ..cost })
            }
            Some(cost) => self.profile.handle_cost(cost),
            None => self.profile.handle_untimed(wall),
        }
    }
}

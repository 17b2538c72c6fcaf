//! Finds the time in the app, and the queues, that a hung or a full downstream is to blame for.

use std::time::Instant;

use super::{Placement, Scheduler};
use crate::gate::{BRIEF_OVERHEAD, FULL};
use crate::limit::{Turnover, is_near};
use crate::route::Class;
use crate::saturation::Capacity;
use crate::seconds_between;

/// Fewer requests that hang are no bottleneck, unless others wait behind them.
const MANY_HUNG: usize = 4;
/// Interpreters that are busier than this slow their own requests down.
const CONTENDED: f64 = 0.7;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Blame {
    /// The share of the time in the app that was a wait for it.
    pub(super) share_of_slots: f64,
    /// It keeps the slots taken, and so holds every route's queue.
    pub(super) holds_all: bool,
}

/// The requests in the app at the end of a second.
#[derive(Clone, Copy, Default)]
pub(super) struct Census {
    streams: usize,
    others: usize,
    /// Of those others that count towards the time in the app while they run.
    total_age: f64,
}

impl Scheduler {
    /// Also counts their part of the second, which started at `began`.
    pub(super) fn take_census<'a>(
        &mut self,
        began: Instant,
        now: Instant,
        placements: impl Iterator<Item = &'a Placement>,
    ) -> Census {
        let mut census = Census::default();
        let busy = self.workers.iter().filter(|it| it.gate.steady_cpu.max(it.gate.blocked) > FULL);
        let busy: Vec<_> = busy.map(|worker| worker.id).collect();
        for placement in placements {
            let age = seconds_between(placement.sent_at, now);
            let is_counted = placement.is_stream || placement.charge.class != Class::Brief;
            let in_slot = if is_counted { age.min(seconds_between(began, now)) } else { 0.0 };
            self.gauge.present.in_slots += in_slot;
            if placement.is_stream {
                census.streams += 1;
                continue;
            }
            census.others += 1;
            census.total_age += if is_counted { age } else { 0.0 };
            let Some(route) = self.routes.get_mut(placement.route) else { continue };
            route.traffic.oldest = route.traffic.oldest.max(age);
            if !busy.contains(&placement.link.worker) {
                route.traffic.waiting_in_app += 1;
                route.traffic.waited_in_app += in_slot;
            }
        }
        census
    }

    pub(super) fn blame_downstream(
        &mut self,
        census: Census,
        capacity: &Capacity,
    ) -> Option<Blame> {
        let span = self.gauge.present;
        let slots =
            (capacity.slots.0 as usize).min(self.most_in_workers.saturating_add(census.streams));
        let are_slots_full = self.queued > 0 && is_near(census.streams + census.others, slots);
        let (mut hung, mut hung_seconds, mut is_hung_queued) = (0, 0.0, false);
        for route in self.routes.iter_mut() {
            route.listen(span.seconds);
            if route.hangs() {
                hung += route.traffic.waiting_in_app;
                hung_seconds += route.traffic.waited_in_app;
                is_hung_queued |= route.queue.len() > 0;
            }
        }
        let holds_all = are_slots_full && 2 * hung > census.others;
        let in_streams = census.streams as f64 * span.seconds;
        self.run_trial(census, capacity, are_slots_full && !holds_all, span.in_slots - in_streams);

        let share = |seconds: f64| (seconds / span.in_slots.max(1e-9)).clamp(0.0, 1.0);
        if let Some(useful) = self.trial.useful_share() {
            let waited = hung_seconds.max((span.in_slots - in_streams) * (1.0 - useful));
            return Some(Blame { share_of_slots: share(waited), holds_all: true });
        }
        (holds_all || is_hung_queued || hung >= MANY_HUNG)
            .then(|| Blame { share_of_slots: share(hung_seconds), holds_all })
    }

    fn run_trial(&mut self, census: Census, capacity: &Capacity, is_full: bool, in_slots: f64) {
        let span = self.gauge.present;
        // With this, what was taken is that of the requests that ended, however they bunch.
        let aged = census.total_age - std::mem::replace(&mut self.census, census).total_age;
        let mut second =
            Turnover { seconds: span.seconds, taken: in_slots - aged, ..Turnover::default() };
        let (mut queued, mut is_braked) = (0.0, false);
        for route in self.routes.iter() {
            second.requests += route.traffic.started;
            second.uncrowded +=
                route.traffic.started * (route.uncrowded.seconds() + BRIEF_OVERHEAD);
            queued += route.traffic.queued;
            is_braked |= route.traffic.held > 0.0 && self.shared_brake.brake_of(route).is_some();
        }
        let busy = (span.ran + span.waited + span.blocked) / self.workers.len().max(1) as f64;
        let lacks_only_slots = is_full
            && queued > span.seconds / 2.0
            && busy < CONTENDED * span.seconds
            && !(is_braked || span.is_short_of_cpu(capacity) || self.policy.is_pinned());
        if let Some(text) =
            self.trial.handle_second(second, lacks_only_slots.then_some(census.others))
        {
            self.journal.write("limits", text);
        }
        self.set_most_in_workers();
    }

    pub(super) fn set_most_in_workers(&mut self) {
        let caps = [self.policy.max_concurrency, self.trial.slots()];
        self.most_in_workers = caps.into_iter().flatten().min().unwrap_or(usize::MAX);
    }
}

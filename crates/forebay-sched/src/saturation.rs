//! How much is asked of the server, over how much it can give.
//!
//! Use stops at 100%, however much more is asked. So what was used is measured, and what was left
//! unserved is added at its route's usual cost. The result falls as one over the number of
//! replicas, which is what an autoscaler's formula assumes.

use std::collections::VecDeque;
use std::rc::Rc;

use crate::constants::*;

/// What more requests would run into.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Limit {
    #[default]
    Cpu,
    /// The front's one thread, with other cores to spare.
    Front,
    /// The user allows fewer than there are cores for.
    Workers,
    Threads,
    MaxConcurrency,
    /// It has no room for another worker, or another request.
    Memory,
    /// The app blocks it.
    EventLoop,
    /// A database or another service.
    Downstream,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Saturation {
    pub value: f64,
    pub nearest: Limit,
    pub is_reached: bool,
    /// By the workers and the front.
    pub used_cores: f64,
}

/// The most that the server could grow to, each with what sets it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub(crate) cores: f64,
    /// In the cores that they could fill.
    pub(crate) workers: (f64, Limit),
    /// Requests inside the app at once. It may be infinite.
    pub(crate) slots: (f64, Limit),
}

/// Sums over some span of time, all in seconds.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub(crate) seconds: f64,
    pub(crate) front_cpu: f64,
    /// Of the workers: on a core, waiting for one, and held by a call that blocks.
    pub(crate) ran: f64,
    pub(crate) waited: f64,
    pub(crate) blocked: f64,
    pub(crate) in_slots: f64,
    /// What the requests that did not start would have taken. Negative while a queue drains.
    pub(crate) unserved_cpu: f64,
    pub(crate) unserved_slots: f64,
    /// The service that was asked for, and that was begun.
    pub(crate) offered: f64,
    pub(crate) started: f64,
    /// For which some request waited: for the server, of that for memory, and for a downstream.
    pub(crate) queued: f64,
    pub(crate) for_memory: f64,
    pub(crate) held: f64,
}

impl Span {
    fn plus(self, other: &Self) -> Self {
        Self {
            seconds: self.seconds + other.seconds,
            front_cpu: self.front_cpu + other.front_cpu,
            ran: self.ran + other.ran,
            waited: self.waited + other.waited,
            blocked: self.blocked + other.blocked,
            in_slots: self.in_slots + other.in_slots,
            unserved_cpu: self.unserved_cpu + other.unserved_cpu,
            unserved_slots: self.unserved_slots + other.unserved_slots,
            offered: self.offered + other.offered,
            started: self.started + other.started,
            queued: self.queued + other.queued,
            for_memory: self.for_memory + other.for_memory,
            held: self.held + other.held,
        }
    }

    /// How many cores' worth the workers' interpreters can do between them.
    fn interpreters(&self, capacity: &Capacity) -> f64 {
        let (workers, _) = capacity.workers;
        // Workers that use more than a core each run code that releases the GIL.
        if self.ran > (1.0 + NOISE) * workers * self.seconds { f64::INFINITY } else { workers }
    }

    /// The most used of the cores, the front and the interpreters, and the share of it that was.
    fn compute_use(&self, capacity: &Capacity) -> (f64, Limit) {
        let cores = (self.ran + self.front_cpu) / capacity.cores;
        let interpreters = (self.ran + self.blocked) / self.interpreters(capacity);
        let (used, limit) = match capacity.workers.1 {
            _ if self.front_cpu > cores.max(interpreters) => (
                self.front_cpu,
                if cores < FULL * self.seconds { Limit::Front } else { Limit::Cpu },
            ),
            _ if cores >= interpreters => (cores, Limit::Cpu),
            Limit::Workers if self.blocked > self.ran => (interpreters, Limit::EventLoop),
            limit => (interpreters, limit),
        };
        (used / self.seconds, limit)
    }

    pub(crate) fn is_short_of_cpu(&self, capacity: &Capacity) -> bool {
        self.compute_use(capacity).0 >= FULL
    }

    fn demand(&self, capacity: &Capacity) -> f64 {
        let busy = self.ran + self.blocked;
        let computing_share = if busy > 0.0 { self.ran / busy } else { 1.0 };
        let cpu = self.ran + self.front_cpu + self.unserved_cpu * computing_share;
        let demands = [
            cpu / capacity.cores,
            self.front_cpu,
            (busy + self.unserved_cpu) / self.interpreters(capacity),
            (self.in_slots + self.unserved_slots) / capacity.slots.0,
            // While requests wait, whatever for, what starts is all that the server can do.
            self.queued * self.offered / self.started.max(self.offered / MOST_SATURATION).max(1e-9),
        ];
        (demands.into_iter().fold(0.0, f64::max) / self.seconds).min(MOST_SATURATION)
    }

    fn saturation(&self, capacity: &Capacity) -> Saturation {
        let value = self.demand(capacity);
        let (compute_use, compute_limit) = self.compute_use(capacity);
        let slot_use = self.in_slots / capacity.slots.0 / self.seconds;
        let is_full = value >= REACHED || self.queued >= FULL * self.seconds;
        let is_held = self.held >= self.seconds / 4.0;
        // Other programs may be taking the cores.
        let wanted_cores = (self.ran + self.waited) / capacity.cores / self.seconds;
        let nearest = if is_held && !is_full {
            Limit::Downstream
        } else if self.for_memory > self.queued / 2.0 {
            Limit::Memory
        } else if compute_use >= slot_use.min(FULL) {
            compute_limit
        } else if wanted_cores > slot_use && slot_use < FULL {
            Limit::Cpu
        } else {
            capacity.slots.1
        };
        let used_cores = (self.ran + self.front_cpu) / self.seconds;
        Saturation { value, nearest, is_reached: is_full || is_held, used_cores }
    }
}

#[derive(Default)]
pub(crate) struct Gauge {
    /// The second that is under way.
    pub(crate) present: Span,
    /// Newest first.
    past: VecDeque<Span>,
    pub(crate) latest: Saturation,
    pub(crate) downstream_route: Option<Rc<str>>,
}

impl Gauge {
    /// `route` is the one that has most requests waiting for a downstream, if any has.
    pub(crate) fn end_second(&mut self, capacity: &Capacity, route: Option<Rc<str>>) {
        // A flood on a downstream looks like any other, until there is evidence.
        if route.is_some() && self.past.iter().all(|span| span.held == 0.0) {
            self.past.clear();
        }
        self.past.push_front(std::mem::take(&mut self.present));
        self.past.truncate(SATURATION_SECONDS);
        let total = self.past.iter().fold(Span::default(), |total, span| {
            if total.seconds < SATURATION_SECONDS as f64 { total.plus(span) } else { total }
        });
        self.latest = total.saturation(capacity);
        self.downstream_route = route.or(self.downstream_route.take()).filter(|_| total.held > 0.0);
    }
}

/// What one route was asked in the present second.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Traffic {
    pub(crate) arrived: f64,
    pub(crate) started: f64,
    pub(crate) in_slots: f64,
    /// How long it had a queue: for CPU or a slot, for memory, and for a downstream.
    pub(crate) queued: f64,
    pub(crate) for_memory: f64,
    pub(crate) held: f64,
    /// At the end of the second: the age of its oldest running request, and how many were in
    /// interpreters with time to spare.
    pub(crate) oldest: f64,
    pub(crate) waiting_in_app: usize,
}

//! Whether one interpreter has CPU to spare.
//!
//! To a thread, waiting for the GIL looks like waiting for I/O, so only the process's CPU clock can
//! say. A request is charged its route's CPU when it is sent, and another is admitted while little
//! is owed. The debt is paid as requests compute, and by time for which the interpreter is idle.
//! So a full interpreter takes one in for each one out, and one whose requests wait takes more, but
//! no faster than it could compute them.
//!
//! Short, long and unknown requests each have a debt, and a right to a share of the interpreter.
//!
//! One with no GIL may have several cores. Its debts are those of one that is so many times as fast.

use std::time::Instant;

use crate::constants::*;
use crate::route::Class;
use crate::{CpuUse, blend, seconds_between};

/// What a short request would meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Contention {
    Quiet,
    /// It has had long requests lately.
    Shared,
    /// One is computing, or a request has used far more than was expected.
    Taken,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Charge {
    pub(crate) class: Class,
    pub(crate) cpu: f64,
}

/// Seconds on a core, waiting for one, and held by a call that blocks the loop or the GIL.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spent {
    pub(crate) ran: f64,
    pub(crate) waited: f64,
    pub(crate) blocked: f64,
}

#[derive(Default)]
struct Debt {
    requests: usize,
    owed: f64,
    owed_since: Option<Instant>,
    /// Idle time that may yet turn out to be a step of the CPU clock.
    idle: f64,
    /// How far the charges are ahead of that share.
    lead: f64,
}

impl Debt {
    fn charge(&mut self, cpu: f64, arrived: Instant, now: Instant) {
        // One that has waited for this place follows without a gap.
        if self.owed <= 0.0 && (self.owed_since.is_none() || arrived >= now) {
            (self.owed_since, self.idle) = (Some(now), 0.0);
        }
        self.requests += 1;
        self.owed += cpu;
        self.lead = (self.lead + cpu).min(self.lead.max(2.0 * cpu + WINDOW.as_secs_f64()));
    }

    fn refund(&mut self, cpu: f64, share: f64) {
        self.requests = self.requests.saturating_sub(1);
        // With no credit, a refund just short of one request would let in only one for two out.
        self.owed = (self.owed - cpu * share).max(-cpu);
        if self.requests == 0 {
            self.owed = self.owed.min(0.0);
        }
    }

    fn handle_window(&mut self, now: Instant, seconds: f64, spent: Spent) {
        if self.requests == 0 {
            *self = Self::default();
        }
        let due = (spent.ran + spent.blocked) * FAIR_SHARE - self.lead;
        self.lead = (-due).max(0.0);
        self.owed_since = self.owed_since.filter(|_| self.owed > 0.0);
        let Some(since) = self.owed_since else { return };
        // The quiet before a request came says nothing of it.
        let look = seconds.min(seconds_between(since, now));
        let least = if look < seconds { 0.0 } else { -WINDOW.as_secs_f64() };
        self.idle = (self.idle + look - spent.ran - spent.waited - spent.blocked).max(least);
        let idle = (self.idle - LEAST_OWED).max(0.0);
        self.idle -= idle;
        self.owed = (self.owed - idle - due.max(0.0)).max(0.0);
        self.owed_since = self.owed_since.filter(|_| self.owed > 0.0);
    }
}

/// How many threads can compute at once.
#[derive(Clone, Copy)]
struct Width {
    /// As far as the app allows. It is infinite if they take no turns at a GIL or a loop.
    most: f64,
    /// Within the worker's share of the cores.
    cores: f64,
}

impl Default for Width {
    fn default() -> Self {
        Self { most: 1.0, cores: 1.0 }
    }
}

#[derive(Default)]
pub(crate) struct Interpreter {
    width: Width,
    short: Debt,
    long: Debt,
    unknown: Debt,
    /// The CPU that its long requests have had so far. If that paid only at their end, those that
    /// share the GIL would end together, and the next would all do their waiting together.
    long_progress: f64,
    /// Two charges. The rest may be one odd request's, or no request's at all.
    most_progress: f64,
    long_at: Option<Instant>,
    has_had_long: bool,
    /// If it is never idle now, since when.
    busy_since: Option<Instant>,
    /// The CPU that requests which are still running have used, since it was last idle.
    unfinished: f64,
    /// Of those that have ended in this window: their CPU, and the time that they blocked the loop.
    finished: f64,
    reported_blocked: f64,
    has_had_requests: bool,
    has_finished_any: bool,
    /// The share of the time that the app's own threads take while there is no request.
    background: f64,
    pub(crate) last_window: Spent,
    /// In cores.
    pub(crate) lately: Spent,
    /// The share of the last second on a core.
    pub(crate) steady_cpu: f64,
}

impl Interpreter {
    /// `serial` is the share of its work that takes turns, and `cores` is its share of the budget.
    pub(crate) fn handle_serial_share(&mut self, serial: f64, cores: f64) {
        self.width.most = serial.abs().recip().max(1.0);
        self.handle_cores(cores);
    }

    pub(crate) fn handle_cores(&mut self, cores: f64) {
        self.width.cores = cores.min(self.width.most).max(1.0);
    }

    /// The cores that it can fill.
    #[inline]
    pub(crate) fn width(&self) -> f64 {
        self.width.cores
    }

    /// And that it could, if it had them to itself.
    pub(crate) fn most_width(&self) -> f64 {
        self.width.most
    }

    /// Whether none of its requests waits for another's turn to end.
    #[inline]
    pub(crate) fn is_free_threaded(&self) -> bool {
        self.width.most.is_infinite()
    }

    /// A request of this class would have a core of its own, beside those that are running.
    #[inline]
    pub(crate) fn has_further_core(&self, class: Class) -> bool {
        let others =
            if class == Class::Short { self.short.requests } else { self.costly_requests() };
        others > 0 && others as f64 + 0.5 < self.width()
    }

    /// `allowance` is the debt that the request's route can bear.
    #[inline]
    pub(crate) fn admits(&self, class: Class, allowance: f64) -> bool {
        // With no GIL to wait for, those beyond its cores would all run, and contend for objects.
        let would_contend = class == Class::Short && self.is_free_threaded() && self.busy() >= FULL;
        let allowance = if would_contend { allowance } else { allowance.max(LEAST_OWED) };
        match class {
            Class::Brief => true,
            // One that turns out long has used its charge, but those that follow may be its like.
            Class::Short if self.is_overrun() && self.short.requests < LEAST_LIMIT => true,
            Class::Short => self.short.owed < allowance,
            // It is known only to within a window or two.
            Class::Long => {
                self.long.owed - (self.long_progress - LATELY / 2.0).max(0.0) < allowance
            }
            Class::Unknown => self.unknown.owed < allowance,
        }
    }

    #[inline]
    pub(crate) fn contention(&self) -> Contention {
        if self.is_free_threaded() {
            Contention::Quiet
        } else if self.long.owed >= LEAST_OWED || self.is_overrun() {
            Contention::Taken
        } else if self.has_had_long {
            Contention::Shared
        } else {
            Contention::Quiet
        }
    }

    #[inline]
    fn is_overrun(&self) -> bool {
        self.unfinished > LONG_CPU + self.short.owed.clamp(0.0, LONG_CPU)
    }

    /// The CPU that its running requests have used. Its first ones also load templates and modules,
    /// as they would in any further worker, and so count only if they go on and on.
    #[inline]
    pub(crate) fn in_the_way(&self) -> f64 {
        if self.has_finished_any || self.unfinished > WARMING_UP { self.unfinished } else { 0.0 }
    }

    /// No known long request explains why it is taken.
    pub(crate) fn is_taken_by_unknown(&self) -> bool {
        self.is_overrun() && self.unknown.requests > 0 && self.long.requests == 0
    }

    /// The share of the time, lately.
    pub(crate) fn busy(&self) -> f64 {
        self.busy_cores() / self.width()
    }

    pub(crate) fn busy_cores(&self) -> f64 {
        (self.lately.ran + self.lately.waited + self.lately.blocked).min(self.width())
    }

    /// Other than brief ones, now or earlier in this window.
    pub(crate) fn has_had_requests(&self) -> bool {
        self.has_had_requests
    }

    /// The requests that may be using much of the CPU.
    pub(crate) fn costly_requests(&self) -> usize {
        self.long.requests + self.unknown.requests
    }

    /// Each unknown request that it has borne is a sign that the next will cost little.
    pub(crate) fn cost_of_unknown(&self) -> f64 {
        LONG_CPU / (self.unknown.requests + 1) as f64
    }

    #[inline]
    pub(crate) fn charge(&mut self, Charge { class, cpu }: Charge, arrived: Instant, now: Instant) {
        let cpu = cpu / self.width();
        if class == Class::Long {
            (self.long_at, self.has_had_long, self.most_progress) = (Some(now), true, 2.0 * cpu);
            self.long_progress = self.long_progress.min(self.most_progress);
        }
        self.has_had_requests |= class != Class::Brief;
        self.debt(class).into_iter().for_each(|debt| debt.charge(cpu, arrived, now));
    }

    /// `used` is the CPU that the request took, if it ran.
    #[inline]
    pub(crate) fn refund(
        &mut self,
        Charge { class, cpu }: Charge,
        used: Option<f64>,
        sent_at: Instant,
    ) {
        let is_crowded = used.is_some() && self.busy_since.is_some_and(|since| since <= sent_at);
        let share = if is_crowded { REFUND_WHEN_NEVER_IDLE } else { 1.0 };
        self.has_finished_any |= used.is_some();
        let width = self.width();
        self.debt(class).into_iter().for_each(|debt| debt.refund(cpu / width, share));
        let used = used.map_or(0.0, |used| (used + OVERHEAD) / width);
        self.long_progress -= used;
        // Twice, so that what is not measured of many small requests never adds up to a long one.
        (self.finished, self.unfinished) = (self.finished + used, self.unfinished - 2.0 * used);
    }

    #[inline]
    fn debt(&mut self, class: Class) -> Option<&mut Debt> {
        match class {
            Class::Brief => None,
            Class::Short => Some(&mut self.short),
            Class::Long => Some(&mut self.long),
            Class::Unknown => Some(&mut self.unknown),
        }
    }

    /// Returns as much of the time as can be believed: waiting for a core or the GIL looks the same.
    pub(crate) fn handle_blocking(&mut self, seconds: f64) -> f64 {
        if self.lately.ran + self.lately.waited >= 0.5 || seconds < TICK.as_secs_f64() {
            return 0.0;
        }
        self.reported_blocked = (self.reported_blocked + seconds).min(1.0);
        seconds
    }

    /// With no reading, it goes by what has finished and by whether the worker is picking up work.
    pub(crate) fn handle_window(
        &mut self,
        now: Instant,
        seconds: f64,
        reading: Option<CpuUse>,
        is_stuck: bool,
        requests: usize,
    ) {
        let (finished, width) = (std::mem::take(&mut self.finished), self.width());
        let (ran, waited) = match reading {
            Some(CpuUse { ran, waited }) => {
                (ran.as_secs_f64() / width, waited.as_secs_f64() / width)
            }
            None if is_stuck || self.long.owed >= LEAST_OWED => (seconds, 0.0),
            None => (finished.min(seconds), 0.0),
        };
        // Whatever has delayed the window has stopped the worker too, which so only seems idle.
        let is_late = seconds > LATELY / 2.0;
        // Time that is reported late must make up for the window that lacked it.
        let runnable = (ran + waited).min(seconds + LEAST_OWED);
        let reported = self.reported_blocked.min(seconds);
        self.reported_blocked -= reported;
        let is_blocked = is_stuck && runnable < seconds / 2.0 && !is_late;
        let blocked = if is_blocked { seconds } else { reported }.min(seconds - runnable).max(0.0);
        let spent = Spent { ran: ran.min(runnable), waited: (runnable - ran).max(0.0), blocked };
        self.last_window = Spent { ran: ran * width, waited: spent.waited * width, blocked };

        let weight = 1.0 - (-2.0 * seconds / LATELY).exp();
        blend(&mut self.lately.ran, self.last_window.ran / seconds, weight);
        blend(&mut self.lately.waited, self.last_window.waited / seconds, weight);
        blend(&mut self.lately.blocked, blocked / seconds, weight);
        blend(&mut self.steady_cpu, self.last_window.ran / seconds, seconds);
        self.busy_since = self.busy_since.or(Some(now)).filter(|_| self.busy() >= NEVER_IDLE);
        self.has_had_long = self.long_at.is_some_and(|at| seconds_between(at, now) < 1.0);
        self.has_had_requests = self.short.requests + self.costly_requests() > 0;

        if requests == 0 && finished == 0.0 {
            blend(&mut self.background, ran / seconds, weight);
        }
        let used = ran + blocked - self.background * seconds;
        let is_known = self.long.requests > 0 && self.unknown.requests == 0;
        let most = if is_known { self.most_progress } else { 0.0 };
        self.long_progress = (self.long_progress + used).min(most).max(0.0);
        let has_paused = runnable + blocked < seconds / 2.0;
        let so_far = if has_paused { used - 2.0 * finished } else { self.unfinished + used };
        self.unfinished = if requests == 0 { 0.0 } else { so_far.max(0.0) };

        let seconds = if is_late { (runnable + blocked).min(seconds) } else { seconds };
        for debt in [&mut self.short, &mut self.long] {
            debt.handle_window(now, seconds, spent);
        }
        // An unknown request has a right only to the time that others are seen to have used.
        let ran = spent.ran.min(finished);
        let waited = spent.waited + spent.ran + blocked - ran;
        self.unknown.handle_window(now, seconds, Spent { ran, waited, blocked: 0.0 });
    }
}

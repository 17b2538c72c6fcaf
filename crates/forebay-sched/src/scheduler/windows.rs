//! What is done at the end of each window: the gates, the limits, the threads and the pool.

use std::time::{Duration, Instant};

use super::{Placement, Scheduler, WINDOW, find};
use crate::limit::Change;
use crate::pool::{ExitReason, Resize};
use crate::route::Class;
use crate::{CpuBudget, CpuUse, Memory, WorkerId, blend, seconds_between};

const IDLE_WINDOW: Duration = Duration::from_secs(1);
const LATE_WINDOWS: f64 = 3.0;
/// An arrival ends an idle window, and its moment in the queue must not stand for all of that.
const LONGEST_SAMPLE: f64 = 0.1;
/// A queue is hopeless if it would take this many times the timeout to serve.
const HOPELESS: f64 = 1.5;

impl Scheduler {
    /// Call for each worker just before [`Self::handle_window`], if it can be read.
    pub fn handle_cpu(&mut self, worker: WorkerId, reading: CpuUse) {
        if let Some(worker) = find(&mut self.workers, worker) {
            worker.reading = Some(reading);
        }
    }

    /// Whether [`CpuUse::waited`], which is costly to read, could change any decision.
    pub fn needs_run_queue(&self, worker: WorkerId) -> bool {
        let could_grow = self.workers.len() < self.pool.computing_workers(&self.policy);
        self.worker(worker)
            .is_some_and(|worker| could_grow || worker.gate.has_requests() || worker.is_stuck())
    }

    pub fn handle_cpu_budget(&mut self, budget: CpuBudget) {
        self.pool.handle_budget(budget);
    }

    /// `read_at` is when the reading began.
    pub fn handle_memory(&mut self, memory: Memory, read_at: Instant) {
        for worker in &mut self.workers {
            let size = memory.workers.iter().find(|(id, _)| *id == worker.id);
            size.into_iter().for_each(|(_, size)| worker.life.handle_size(*size, read_at));
        }
        self.pool.handle_memory(memory, read_at);
        self.starts.handle_reading(read_at);
    }

    /// How soon the next window should end. If that shortens, end the present one at once.
    #[inline]
    pub fn window_period(&self) -> Duration {
        let is_idle =
            self.requests == self.streams && self.window_at > self.active_at + IDLE_WINDOW;
        if is_idle && !self.workers.iter().any(|it| it.is_draining() || it.is_stuck()) {
            IDLE_WINDOW
        } else {
            WINDOW
        }
    }

    /// `front_cpu` is the CPU time that the caller has used in the window, and `placements` are
    /// those of all the requests that are in workers.
    pub fn handle_window<'a>(
        &mut self,
        now: Instant,
        front_cpu: Duration,
        placements: impl Iterator<Item = &'a Placement>,
    ) {
        let seconds = seconds_between(std::mem::replace(&mut self.window_at, now), now).max(1e-3);
        let is_late = seconds > LATE_WINDOWS * WINDOW.as_secs_f64();
        for worker in &mut self.workers {
            let (reading, is_stuck) = (worker.reading.take(), worker.is_stuck());
            worker.gate.handle_window(now, seconds, reading, is_stuck, is_late);
        }
        self.note_crowding(now);
        self.note_window(seconds, seconds.min(LONGEST_SAMPLE), front_cpu.as_secs_f64());
        blend(&mut self.demand.front_cpu, front_cpu.as_secs_f64() / seconds, seconds / 0.1);
        if seconds_between(self.second_at, now) >= 1.0 {
            self.handle_second(now, placements);
        }
        let has_error_limit = self.adjust_limits(now, seconds);
        self.adjust_threads(now, seconds, has_error_limit);
        self.adjust_pool(now, seconds);
    }

    fn handle_second<'a>(&mut self, now: Instant, placements: impl Iterator<Item = &'a Placement>) {
        let began = std::mem::replace(&mut self.second_at, now);
        let seconds = seconds_between(began, now);
        self.weigh_demand(began, now, placements);
        self.routes.handle_second(now);
        for route in self.routes.iter_mut() {
            route.limit.handle_second(route.in_flight);
            let sent = std::mem::take(&mut route.sent_this_second) as f64;
            blend(&mut route.sent_per_second, sent / seconds, 0.2);
        }
        let timeout = self.policy.queue_timeout.as_secs_f64();
        for id in self.waiting.clone() {
            let Some(route) = self.routes.get(id) else { continue };
            let waited =
                route.queue.oldest().map_or(0.0, |oldest| seconds_between(oldest.arrived, now));
            // Slow requests start in waves, so the rate alone would be too low between two.
            let rate =
                route.sent_per_second.max(route.in_flight as f64 / route.profile.wall.max(waited));
            if waited > timeout / 3.0 && route.queue.len() as f64 > HOPELESS * rate * timeout {
                for _ in 0..(rate / 4.0).clamp(2.0, 1000.0) as usize {
                    self.note_wait_in_vain(id, "the queue cannot drain within --queue-timeout");
                }
            }
            self.explain_overload(id, now);
        }
    }

    /// Returns whether errors are limiting anything. Also counts the demand that is not held back.
    fn adjust_limits(&mut self, now: Instant, seconds: f64) -> bool {
        if self.policy.is_pinned() {
            return false;
        }
        let mut tell = |name: &str, change| {
            let text = match change {
                Some(Change::Cut(text)) => {
                    self.threads.handle_cut(now);
                    text
                }
                Some(Change::Other(text)) => text,
                None => return,
            };
            self.journal.write("limits", format!("{name} {text}"));
        };
        let change = self.shared_brake.handle_window(now, seconds, &mut self.routes);
        tell(&self.shared_brake.name, change);
        let has_shared_limit = self.shared_brake.has_limit();
        let may_open_shared = !self.shared_brake.needs_steady_load(now);

        let mut has_error_limit = has_shared_limit;
        for route in self.routes.iter_mut() {
            let change = route.limit.handle_window(now, seconds, route.in_flight, may_open_shared);
            tell(&route.name, change);
            has_error_limit |= route.limit.has_error_limit();
            if !(route.limit.is_braking() || (has_shared_limit && route.limit.is_shared())) {
                self.demand.waiting += route.queue.len();
                if matches!(route.profile.class(), Class::Light | Class::Unknown)
                    || self.demand.lacked_a_thread
                {
                    self.demand.waiting_for_threads += route.queue.len();
                }
            }
        }
        has_error_limit
    }

    fn adjust_pool(&mut self, now: Instant, seconds: f64) {
        let fresh = crate::pool::Demand { front_cpu: self.demand.front_cpu, ..Default::default() };
        let demand = std::mem::replace(&mut self.demand, fresh);
        let resize = self.pool.handle_window(
            now,
            seconds,
            &self.policy,
            &self.workers,
            demand,
            &mut self.journal,
        );
        self.starts.is_stale = true;
        match resize {
            Some(Resize::Spare(id)) => self.drain(id, true, ExitReason::Spare, now),
            Some(Resize::Evict(id)) => self.drain(id, false, ExitReason::Memory, now),
            Some(Resize::Count) | None => {}
        }
        self.release_drained(now);
    }
}

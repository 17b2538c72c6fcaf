//! What is done at the end of each window: the readings are taken in, and the pool is sized.

use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Placement, Scheduler, find};
use crate::constants::*;
use crate::journal::describe_bytes;
use crate::pool::Demand;
use crate::queue::ServingOrder;
use crate::resources::Hold;
use crate::route::Class;
use crate::{CpuBudget, CpuUse, DatabaseUse, Memory, WorkerId, seconds_between};

impl Scheduler {
    /// Call for each worker just before [`Self::handle_window`], if it can be read.
    pub fn handle_cpu(&mut self, worker: WorkerId, reading: CpuUse) {
        find(&mut self.workers, worker).into_iter().for_each(|it| it.reading = Some(reading));
    }

    /// Likewise, with its resident bytes. Only their change is used, as some are shared.
    pub fn handle_size(&mut self, worker: WorkerId, bytes: u64) {
        if let Some(worker) = find(&mut self.workers, worker) {
            worker.growth += bytes as f64 - worker.size.replace(bytes).unwrap_or(bytes) as f64;
            worker.first_size.get_or_insert(bytes);
        }
    }

    /// Likewise for each database. Returns this instance's share of it, if that is known.
    pub fn handle_database(&mut self, reading: DatabaseUse, now: Instant) -> Option<usize> {
        let waiting = self.waiting.iter().filter_map(|id| self.routes.get(*id));
        let held = waiting.filter(|route| route.hold == Hold::Database);
        let wanted = held.fold(0, |set, route| set | route.databases);
        let most = self.policy.max_db_connections;
        self.databases.handle_reading(reading, most, wanted, now, &mut self.journal)
    }

    /// The share of the worker's CPU time that only one thread at a time can use. Under a GIL, and
    /// until this is called, that is all of it.
    pub fn handle_serial_share(&mut self, worker: WorkerId, share: f64) {
        let cores = self.cores_of_a_worker();
        if let Some(worker) = find(&mut self.workers, worker) {
            worker.interpreter.handle_serial_share(share, cores);
        }
    }

    fn cores_of_a_worker(&self) -> f64 {
        self.pool.budget.cores.ceil() / self.serving().count().max(1) as f64
    }

    /// Whether [`CpuUse::waited`], which is costly to read, could change any decision.
    pub fn needs_run_queue(&self, worker: WorkerId) -> bool {
        let could_grow = self.workers.len() < self.pool.computing_workers(&self.policy);
        let is_busy =
            |it: &crate::worker::Worker| it.interpreter.has_had_requests() || it.is_stuck();
        self.worker(worker).is_some_and(|worker| could_grow || is_busy(worker))
    }

    pub fn handle_cpu_budget(&mut self, budget: CpuBudget) {
        self.pool.budget = budget;
    }

    pub fn handle_buffer_budget(&mut self, bytes: u64) {
        self.buffer_budget = bytes;
    }

    /// `read_at` is when the reading began.
    pub fn handle_memory(&mut self, mut memory: Memory, read_at: Instant) {
        // Each window adds its change, so the reading must be as of the last one.
        for (id, then) in std::mem::take(&mut memory.resident) {
            let size = self.worker(id).and_then(|worker| worker.size).unwrap_or(then);
            memory.grow(size as f64 - then as f64);
        }
        for worker in &mut self.workers {
            let size = memory.workers.iter().find(|(id, _)| *id == worker.id);
            size.into_iter().for_each(|(_, size)| worker.life.handle_size(*size, read_at));
        }
        self.pool.memory.handle_reading(memory, self.memory.held, read_at);
        self.starts.handle_reading(read_at);
    }

    /// How soon the next window should end. If that shortens, end the present one at once.
    #[inline]
    pub fn window_period(&self) -> Duration {
        let second = Duration::from_secs(1);
        let is_idle = self.requests == self.streams && self.window_at > self.active_at + second;
        let has_work = || self.workers.iter().any(|it| it.is_draining() || it.is_stuck());
        if is_idle && !has_work() && !self.databases.is_short() { second } else { WINDOW }
    }

    /// `front_cpu` is the CPU time that the caller has used in the window, and `placements` are
    /// those of all the requests that are in workers.
    pub fn handle_window<'a>(
        &mut self,
        now: Instant,
        front_cpu: Duration,
        placements: impl Iterator<Item = &'a Placement> + Clone,
    ) {
        let seconds = seconds_between(std::mem::replace(&mut self.window_at, now), now);
        let seconds = seconds.max(TICK.as_secs_f64());
        let cores = self.cores_of_a_worker();
        for worker in &mut self.workers {
            let (reading, is_stuck) = (worker.reading.take(), worker.is_stuck());
            worker.interpreter.handle_cores(cores);
            worker.interpreter.handle_window(now, seconds, reading, is_stuck, worker.load);
        }
        let charged =
            placements.clone().filter(|it| it.charge.class != Class::Brief && !it.is_stream);
        self.weigh_memory(now, seconds, charged.clone());
        self.databases.handle_window(now, seconds);
        self.adjust_routes(now, seconds, charged);
        self.note_demand(seconds, front_cpu.as_secs_f64());
        if seconds_between(self.second_at, now) >= 1.0 {
            let began = std::mem::replace(&mut self.second_at, now);
            self.weigh_demand(began, now, placements);
            self.routes.handle_second(now);
            // An overload is over once its queue has gone.
            let unqueued = self.routes.iter_mut().filter(|route| route.queue.len() == 0);
            unqueued.for_each(|route| route.queue.order = ServingOrder::default());
            self.waiting.clone().into_iter().for_each(|route| _ = self.review_queue(route, now));
        }
        self.note_turn(front_cpu, now);
        self.adjust_threads(now, seconds);
        self.adjust_pool(now, seconds);
    }

    fn weigh_memory<'a>(
        &mut self,
        now: Instant,
        seconds: f64,
        placements: impl Iterator<Item = &'a Placement>,
    ) {
        let mut running = FxHashMap::<_, FxHashSet<_>>::default();
        if self.workers.iter().any(|worker| worker.growth > 0.0) {
            placements
                .for_each(|it| _ = running.entry(it.link.worker).or_default().insert(it.route));
        }
        for worker in &mut self.workers {
            let routes = running.remove(&worker.id).unwrap_or_default();
            self.memory.handle_change(
                std::mem::take(&mut worker.growth),
                &routes,
                &mut self.routes,
            );
        }
        let promised =
            self.pool.promised_memory(&self.policy, &self.workers, !self.starts.is_failing, now);
        let memory = self.pool.memory.latest().map(|it| (it.limit, it.used + promised));
        let (change, kept) = self.memory.handle_window(now, seconds, memory, &mut self.routes);
        self.pool.memory.handle_growth(seconds, change, kept);
        self.pool.memory.promised_to_requests = self.memory.promised();
    }

    fn adjust_routes<'a>(
        &mut self,
        now: Instant,
        seconds: f64,
        placements: impl Iterator<Item = &'a Placement>,
    ) {
        let has_room = self.serving().any(|it| !it.interpreter.is_taken_by_unknown());
        for route in self.routes.iter_mut() {
            if has_room && route.starts_slowly(route.class(true)) {
                route.slow_start.advance(now, seconds.min(LATELY), route.in_flight);
            }
            route.seems_long = false;
            if let Some(news) = route.probe.handle_window(now, route.in_flight) {
                self.journal.write("limits", format!("{} {news}", route.name));
            }
            if route.is_held_by(Hold::Memory) && route.reminder.is_due(now) {
                let (count, each) = (route.in_flight, describe_bytes(route.footprint.bytes as u64));
                let news = format!("waits for memory, with {count} running that hold {each} each");
                self.journal.write("limits", format!("{} {news}", route.name));
            }
            if route.is_held_by(Hold::Front) && route.reminder.is_due(now) {
                let news = "gets no more threads while the front is behind with its replies";
                self.journal.write("limits", format!("{} {news}", route.name));
            }
        }
        let taken = self.workers.iter().filter(|it| it.interpreter.is_taken_by_unknown());
        let taken: Vec<_> = taken.map(|worker| worker.id).collect();
        for placement in placements {
            let Some(route) = self.routes.get_mut(placement.route) else { continue };
            route.seems_long |=
                placement.charge.class == Class::Unknown && taken.contains(&placement.link.worker);
            let age = seconds_between(placement.sent_at, now);
            route.probe.handle_running(placement.concurrency as usize, age);
        }
    }

    fn adjust_pool(&mut self, now: Instant, seconds: f64) {
        let fresh = Demand { front_cpu: self.demand.front_cpu, ..Demand::default() };
        let demand = std::mem::replace(&mut self.demand, fresh);
        self.pool.most_connected = self.databases.most_workers();
        self.pool.most_starting = self.databases.most_starting();
        let running = self.routes.iter().filter(|route| route.in_flight > 0);
        let longest = running.map(|it| it.profile.means().map_or(f64::INFINITY, |(_, wall)| wall));
        let longest = SETTLING.as_secs_f64() + RISE * longest.fold(0.0, f64::max);
        self.pool.memory.time_to_drain = longest.min(self.policy.graceful_timeout.as_secs_f64());
        let is_settled = !self.has_draining() && self.starts.is_reading_current();
        let (policy, workers, journal) = (&self.policy, &self.workers[..], &mut self.journal);
        let going = match self.pool.memory.is_short(policy) {
            true if is_settled => self.pool.evict(now, policy, workers, journal),
            true => None,
            false => self.pool.handle_window(now, seconds, policy, workers, demand, journal),
        };
        if let Some((id, reason)) = going {
            self.drain(id, reason == crate::ExitReason::Spare, reason, now);
        }
        self.starts.is_stale = true;
        self.release_drained(now);
    }
}

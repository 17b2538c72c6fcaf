//! What the front can read of CPU and memory, and how often.

use forebay_sched::{CpuBudget, CpuUse, Memory, WorkerId};

use super::supervisor::Stage;
use super::{World, duration};
use crate::agenda::FrontEvent;
use crate::{CpuSensor, MB};

const CLOCK_STEP: f64 = 0.004;
const THROTTLED_SHARE: f64 = 0.05;
const FRONT_BYTES: u64 = 20 * MB;
const FRESH_FORK_BYTES: u64 = 3 * MB;
const THREAD_BYTES: u64 = 100 << 10;

impl World<'_> {
    pub(super) fn read_cpu(&mut self, replica: usize) {
        for index in self.replicas[replica].workers.clone() {
            let (size, sensor) = (self.allocated(index), self.scenario.cpu_sensor);
            let front = &mut self.replicas[replica];
            front.scheduler().handle_size(WorkerId(index as u32), size);
            if sensor == CpuSensor::Missing
                || (sensor == CpuSensor::Patchy && self.random.share() < 1.0 / 3.0)
            {
                continue;
            }
            let worker = &mut self.workers[index];
            let times =
                worker.interpreters.values().map(|it| it.ran_and_waited(&front.cores, self.now));
            let (ran, waited) = times.fold((0.0, 0.0), |sum, it| (sum.0 + it.0, sum.1 + it.1));
            let ran = (ran / CLOCK_STEP).floor() * CLOCK_STEP;
            let waited = if sensor == CpuSensor::NoRunQueue { 0.0 } else { waited };
            let before = std::mem::replace(&mut worker.cpu_read, (ran, waited));
            let reading =
                CpuUse { ran: duration(ran - before.0), waited: duration(waited - before.1) };
            front.scheduler().handle_cpu(WorkerId(index as u32), reading);
        }
    }

    pub(super) fn read_budgets(&mut self, replica: usize) {
        let (front, cores) = (&mut self.replicas[replica], self.scenario.cpus());
        let (read_at, throttled_before) = front.budgets_read;
        if !front.is_dozing || self.now >= read_at + 10.0 {
            let throttled = front.cores.throttled_seconds;
            front.budgets_read = (self.now, throttled);
            let is_throttled =
                throttled - throttled_before > THROTTLED_SHARE * (self.now - read_at);
            front.scheduler().handle_cpu_budget(CpuBudget { cores, is_throttled });
            self.read_memory(replica);
        }
        let period = if self.weigh(replica) > self.scenario.memory_limit / 2 { 0.25 } else { 1.0 };
        self.tell_front(replica, period, FrontEvent::ReadBudgets);
    }

    pub(super) fn read_memory(&mut self, replica: usize) {
        let (now, limit, used) = (self.instant(), self.scenario.memory_limit, self.weigh(replica));
        let ready = self.replicas[replica].workers.iter();
        let ready = ready.filter(|worker| self.workers[**worker].stage != Stage::Starting);
        let sizes = |of: fn(&Self, usize) -> u64| {
            ready.clone().map(|&worker| (WorkerId(worker as u32), of(self, worker))).collect()
        };
        let (workers, resident) = (sizes(Self::private), sizes(Self::allocated));
        self.replicas[replica]
            .scheduler()
            .handle_memory(Memory { limit, used, own: used, buffers: 0, workers, resident }, now);
    }

    /// The replica's memory, which also counts towards the peak.
    pub(super) fn weigh(&mut self, replica: usize) -> u64 {
        let policy = &self.scenario.policy;
        let template = if policy.is_preloaded { policy.app_size } else { 0 };
        let workers = self.replicas[replica].workers.iter().map(|worker| self.private(*worker));
        let used = FRONT_BYTES + template + workers.sum::<u64>();
        self.history.peak_memory = self.history.peak_memory.max(used);
        if used > self.scenario.memory_limit {
            self.history.out_of_memory_at.get_or_insert(self.now);
        }
        used
    }

    pub(super) fn private(&self, worker: usize) -> u64 {
        let (app, policy) = (self.scenario.app, &self.scenario.policy);
        let grown =
            (self.workers[worker].requests_started as f64 / app.requests_to_copy as f64).min(1.0);
        let share = if policy.is_preloaded { app.copied_share * grown } else { 1.0 };
        FRESH_FORK_BYTES + (share * policy.app_size as f64) as u64 + self.allocated(worker)
    }

    /// What shows in its resident size, as the copying of a shared page does not.
    fn allocated(&self, worker: usize) -> u64 {
        let worker = &self.workers[worker];
        THREAD_BYTES * (worker.links.len() + worker.pool.len()) as u64
            + self.scenario.app.leak_per_request * worker.requests_started as u64
            + worker.held_by_requests
    }
}

//! How much CPU and memory the server may use, and how much memory it does.
//!
//! Limits can change while it runs. Weighing a large process takes milliseconds, so this is read
//! off the front's thread.

use std::rc::Rc;
use std::time::{Duration, Instant};

use forebay_sched::{CpuBudget, Memory, WorkerId};
use forebay_sys::sensors::{
    Host, MemoryUse, SizeMeter, family_memory, process_memory, thread_cpu_time,
};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::fallback::or_warn;
use crate::app::workers::Workers;
use crate::log::Log;
use crate::{budget, clock};

const PERIOD: Duration = Duration::from_secs(1);
const PERIOD_WHEN_TIGHT: Duration = Duration::from_millis(250);
const PERIOD_WHEN_AMPLE: Duration = Duration::from_secs(3);
const PERIOD_WHEN_IDLE: Duration = Duration::from_secs(10);
/// Reading may take no more than one part in this many of a core.
const PAUSE_PER_COST: u32 = 30;
/// An allowance for the program that is run where there is no `/proc`.
const COST_OF_PS: Duration = Duration::from_millis(30);
/// A quota that holds the server back for more than this share of the time is used up.
const THROTTLED: f64 = 0.05;

pub(crate) async fn watch_budgets(workers: Rc<Workers>) {
    let log = workers.log.clone();
    let mut reader = Reader { host: Host::new(), throttled: None, least_front: u64::MAX, log };
    loop {
        let (began, limits) = (clock::now(), workers.limits.get());
        let ids: Vec<_> = workers.dispatcher().scheduler().workers().map(|it| it.id).collect();
        workers.memory_reading.is_set.set(true);
        let in_kernel = budget::spooled_in_memory() + budget::in_sockets();
        let read = spawn_blocking(move || {
            let before = thread_cpu_time();
            let readings = (reader.cpu(limits.cpu), reader.memory(limits.memory, &ids, in_kernel));
            let cost = thread_cpu_time().saturating_sub(before);
            (reader, ids, readings, if forebay_sys::LINUX_CALLS { cost } else { cost + COST_OF_PS })
        });
        let Ok((returned, ids, (cpu, memory), cost)) = read.await else { return };
        reader = returned;
        // The limit with least room left need not be the lowest, and there may be no reading.
        let known = [memory.as_ref().map(|it| it.limit), limits.memory];
        if let Some(limit) = known.into_iter().flatten().min() {
            let last = || workers.dispatcher().scheduler().memory().cloned();
            let sizes = memory.clone().or_else(last).unwrap_or_default();
            budget::fit_into(&Memory { limit, ..sizes });
        }
        let watches_sizes = workers.dispatcher().scheduler().watches_sizes();
        let period = match memory.as_ref().map(|memory| memory.used as f64 / memory.limit as f64) {
            _ if watches_sizes => PERIOD_WHEN_TIGHT,
            Some(0.5..) => PERIOD_WHEN_TIGHT,
            Some(0.1..) => PERIOD,
            _ => PERIOD_WHEN_AMPLE,
        };
        workers.memory_reading.is_set.set(false);
        workers.with(|dispatcher, _| {
            let scheduler = dispatcher.scheduler_mut();
            scheduler.handle_cpu_budget(cpu);
            scheduler.handle_buffer_budget(budget::limit());
            // A decision that waits for a reading must make do with the last.
            if let Some(memory) = memory.or_else(|| scheduler.memory().cloned()) {
                scheduler.handle_memory(memory, began);
            }
            // A worker's growth is measured from its size before any request.
            workers.memory_reading.set_if(|| scheduler.workers().any(|it| !ids.contains(&it.id)));
        });

        let pause = async {
            sleep(period.max(cost * PAUSE_PER_COST)).await;
            let is_idle = || !workers.short_windows.is_set.get() && !watches_sizes;
            while is_idle() && clock::now() < began + PERIOD_WHEN_IDLE {
                sleep(period).await;
            }
        };
        tokio::select! {
            () = pause => {}
            () = workers.memory_reading.rung.notified() => {}
        }
    }
}

struct Reader {
    host: Host,
    throttled: Option<(Duration, Instant)>,
    /// The front's size with no clients.
    least_front: u64,
    log: Log,
}

impl Reader {
    fn cpu(&mut self, limit: Option<f64>) -> CpuBudget {
        let cores = limit.unwrap_or_else(|| {
            let fallback = "counting every core; --cpu-limit sets the budget";
            let quota = or_warn(self.host.cpu_quota(), &self.log, "the CPU quota", fallback);
            self.host.cores_within(quota.flatten())
        });
        let total =
            or_warn(self.host.throttled_time(), &self.log, "CPU throttling", "assuming none");
        let before =
            std::mem::replace(&mut self.throttled, total.map(|total| (total, Instant::now())));
        let is_throttled = total.zip(before).is_some_and(|(total, (before, at))| {
            total.saturating_sub(before) > at.elapsed().mul_f64(THROTTLED)
        });
        CpuBudget { cores, is_throttled }
    }

    /// `in_kernel` is in sockets and in a RAM file system, and so in no process's size.
    fn memory(
        &mut self,
        limit: Option<u64>,
        workers: &[WorkerId],
        in_kernel: u64,
    ) -> Option<Memory> {
        let fallback = "workers are added without regard to it; --workers bounds them";
        let family = family_memory(std::os::unix::process::parent_id());
        let listed = family.iter().find(|(pid, _)| *pid == std::process::id());
        let front = listed.map_or_else(|| process_memory(std::process::id()), |(_, it)| Ok(*it));
        let front = or_warn(front, &self.log, "the server's memory", fallback)?;
        self.least_front = self.least_front.min(front.proportional);
        // Unlike the budget's count, this includes the rings and what is free but not yet trimmed.
        let buffers = front.proportional - self.least_front + in_kernel;
        let mut memory = Memory { own: in_kernel, buffers, ..Memory::default() };
        for (pid, size) in family {
            memory.own += size.proportional;
            if let Some(&id) = workers.iter().find(|id| id.0 == pid) {
                let resident = SizeMeter::new(pid).and_then(|meter| meter.read());
                memory.workers.push((id, size.private));
                memory.resident.extend(resident.map(|bytes| (id, bytes)));
            }
        }

        let fallback = "--memory-limit sets the budget";
        let cgroup =
            or_warn(self.host.cgroup_memory(memory.own), &self.log, "the memory limit", fallback);
        let machine = or_warn(
            self.host.machine_memory(memory.own),
            &self.log,
            "the machine's memory",
            fallback,
        );
        let tightest = MemoryUse::tightest(memory.own, limit, cgroup.flatten(), machine)?;
        Some(Memory { limit: tightest.limit, used: tightest.used, ..memory })
    }
}

//! How much CPU and memory the server may use, and how much memory it does.
//!
//! Limits can change while it runs. Weighing a large process takes milliseconds, so this is read
//! off the front's thread.

use std::rc::Rc;
use std::time::{Duration, Instant};

use forebay_sched::{CpuBudget, Memory, WorkerId};
use forebay_sys::sensors::{Host, MemoryUse, process_memory, process_tree, thread_cpu_time};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::or_explain;
use crate::front::Front;
use crate::log::Log;

const PERIOD: Duration = Duration::from_secs(1);
const PERIOD_WHEN_TIGHT: Duration = Duration::from_millis(250);
const PERIOD_WHEN_AMPLE: Duration = Duration::from_secs(3);
const PERIOD_WHEN_IDLE: Duration = Duration::from_secs(10);
/// Reading may take no more than one part in this many of a core.
const THRIFT: u32 = 30;
/// A quota that holds the server back for more than this share of the time is used up.
const THROTTLED: f64 = 0.05;

pub(crate) async fn watch_budgets(front: Rc<Front>) {
    let mut reader = Reader {
        host: Host::new(),
        cpu_limit: front.config.cpu_limit,
        memory_limit: front.config.memory_limit,
        throttled: None,
        log: front.log.clone(),
    };
    let signals = front.dispatcher.borrow().signals.clone();
    loop {
        let workers = front.dispatcher.borrow().worker_pids();
        let read = spawn_blocking(move || {
            let before = thread_cpu_time();
            let readings = (reader.cpu(), reader.memory(&workers));
            (reader, readings, thread_cpu_time().saturating_sub(before))
        });
        let Ok((returned, (cpu, memory), cost)) = read.await else { return };
        reader = returned;
        let period = match memory.as_ref().map(|memory| memory.used as f64 / memory.limit as f64) {
            Some(0.5..) => PERIOD_WHEN_TIGHT,
            Some(0.1..) => PERIOD,
            _ => PERIOD_WHEN_AMPLE,
        };
        front.dispatcher.borrow_mut().handle_budgets(cpu, memory);

        let read_at = Instant::now();
        let pause = async {
            sleep(period.max(cost * THRIFT)).await;
            while front.dispatcher.borrow().is_dozing() && read_at.elapsed() < PERIOD_WHEN_IDLE {
                sleep(period).await;
            }
        };
        tokio::select! {
            () = pause => {}
            () = signals.weighing_wanted.notified() => {}
        }
    }
}

struct Reader {
    host: Host,
    cpu_limit: Option<f64>,
    memory_limit: Option<u64>,
    throttled: Option<(Duration, Instant)>,
    log: Log,
}

impl Reader {
    fn cpu(&mut self) -> CpuBudget {
        let cores = self.cpu_limit.unwrap_or_else(|| {
            let fallback = "counting every core; --cpu-limit sets the budget";
            let quota = or_explain(self.host.cpu_quota(), &self.log, "the CPU quota", fallback);
            self.host.cores_within(quota.flatten())
        });
        let total =
            or_explain(self.host.throttled_time(), &self.log, "CPU throttling", "assuming none");
        let before =
            std::mem::replace(&mut self.throttled, total.map(|total| (total, Instant::now())));
        let is_throttled = total.zip(before).is_some_and(|(total, (before, at))| {
            total.saturating_sub(before) > at.elapsed().mul_f64(THROTTLED)
        });
        CpuBudget { cores, is_throttled }
    }

    fn memory(&self, workers: &[(WorkerId, u32)]) -> Option<Memory> {
        let fallback = "workers are added without regard to it; --workers bounds them";
        or_explain(process_memory(std::process::id()), &self.log, "the server's memory", fallback)?;
        let mut memory = Memory::default();
        for pid in process_tree(std::os::unix::process::parent_id()) {
            // It may have exited since it was listed.
            let Ok(size) = process_memory(pid) else { continue };
            memory.own += size.proportional;
            let worker = workers.iter().find(|(_, worker)| *worker == pid);
            memory.workers.extend(worker.map(|(id, _)| (*id, size.private)));
        }

        let fallback = "--memory-limit sets the budget";
        let cgroup = or_explain(self.host.cgroup_memory(), &self.log, "the memory limit", fallback);
        let machine =
            or_explain(self.host.machine_memory(), &self.log, "the machine's memory", fallback);
        let tightest =
            MemoryUse::tightest(memory.own, self.memory_limit, cgroup.flatten(), machine)?;
        Some(Memory { limit: tightest.limit, used: tightest.used, ..memory })
    }
}

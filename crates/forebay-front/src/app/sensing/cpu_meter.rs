//! Each worker's use of the CPU and its size, window by window.

use std::io;
use std::time::Duration;

use forebay_sched::{CpuUse, Scheduler, WorkerId};
use forebay_sys::sensors::{ReportedClock, RunQueue, SizeMeter, process_cpu_time};
use rustc_hash::FxHashMap;

use super::fallback::or_warn;
use crate::log::Log;

/// A worker that has just died cannot be read either, and that is no fault of the sensor.
const FAILURES_TO_TELL: u32 = 50;

/// Where the system does not show the workers' own.
pub(in crate::app) type ReportedClocks = FxHashMap<WorkerId, ReportedClock>;

#[derive(Default)]
pub(in crate::app) struct CpuMeters(FxHashMap<WorkerId, CpuMeter>);

impl CpuMeters {
    pub(in crate::app) fn read(
        &mut self,
        scheduler: &mut Scheduler,
        clocks: &ReportedClocks,
        log: &Log,
    ) {
        let workers: Vec<_> = scheduler.workers().map(|worker| worker.id).collect();
        self.0.retain(|id, _| workers.contains(id));
        for id in workers {
            let read = |meter: &mut CpuMeter| {
                meter.read(clocks.get(&id), scheduler.needs_run_queue(id), log)
            };
            match self.0.get_mut(&id).map(read) {
                None => _ = self.0.insert(id, CpuMeter::new(id.0)),
                Some(reading) => reading.into_iter().for_each(|it| scheduler.handle_cpu(id, it)),
            }
            // The slower reading of memory reports a sensor that fails.
            let size = self.0.get(&id).and_then(|meter| meter.size.as_ref()?.read().ok());
            size.into_iter().for_each(|bytes| scheduler.handle_size(id, bytes));
        }
    }
}

struct CpuMeter {
    pid: u32,
    ran: Option<Duration>,
    run_queue: RunQueue,
    size: Option<SizeMeter>,
    failures: u32,
}

impl CpuMeter {
    fn new(pid: u32) -> Self {
        let ran = process_cpu_time(pid).ok();
        Self {
            pid,
            ran,
            run_queue: RunQueue::new(pid),
            size: SizeMeter::new(pid).ok(),
            failures: 0,
        }
    }

    fn read(
        &mut self,
        clock: Option<&ReportedClock>,
        with_run_queue: bool,
        log: &Log,
    ) -> Option<CpuUse> {
        let total = clock.map_or_else(|| process_cpu_time(self.pid), ReportedClock::read);
        let waited = if with_run_queue { self.run_queue.waited() } else { Ok(Duration::ZERO) };
        self.failures =
            if total.is_ok() && waited.is_ok() { 0 } else { self.failures.saturating_add(1) };
        let read = |reading: io::Result<Duration>, subject, fallback| match self.failures {
            ..FAILURES_TO_TELL => reading.ok(),
            _ => or_warn(reading, log, subject, fallback),
        };
        let total = read(total, "the workers' CPU time", "going by what their requests take");
        let waited = read(waited, "the workers' wait for a core", "going by their CPU time alone");
        let before = self.ran.replace(total?)?;
        Some(CpuUse { ran: total?.saturating_sub(before), waited: waited.unwrap_or_default() })
    }
}

//! Readings of CPU and memory. A limit that cannot be read is passed over: the front reports it.

use std::collections::HashMap;
use std::os::fd::{IntoRawFd, RawFd};

use forebay_sched::Memory;
use forebay_sys::sensors::{self, Host, MemoryUse, ProcessStat};
use pyo3::prelude::*;

#[pyfunction]
pub(crate) fn cpu_budget() -> f64 {
    let host = Host::new();
    host.cores_within(host.cpu_quota().ok().flatten())
}

#[pyfunction]
pub(crate) fn memory_limit() -> Option<u64> {
    let host = Host::new();
    let levels = [host.cgroup_memory(0).ok().flatten(), host.machine_memory(0).ok()];
    levels.into_iter().flatten().map(|level| level.limit).min()
}

#[pyfunction]
pub(crate) fn memory_room(own_limit: Option<u64>) -> Option<(f64, f64, u64, u64)> {
    let sizes = sensors::family_memory(std::process::id()).into_iter();
    let own = sizes.map(|(_, size)| size.proportional).reduce(u64::saturating_add)?;
    let host = Host::new();
    let (cgroup, machine) = (host.cgroup_memory(own).ok().flatten(), host.machine_memory(own).ok());
    let MemoryUse { limit, used } = MemoryUse::tightest(own, own_limit, cgroup, machine)?;
    let room = Memory { limit, used, own, ..Memory::default() }.room();
    Some((room.planned, room.at_most, used, limit))
}

#[pyfunction]
pub(crate) fn expected_size(app_size: u64, is_forked: bool, workers: Vec<(u64, u64)>) -> u64 {
    forebay_sched::expected_size(app_size, is_forked, &workers)
}

#[pyfunction]
pub(crate) fn process_memory(pid: u32) -> (u64, u64, u64) {
    let size = sensors::process_memory(pid).unwrap_or_default();
    (size.private, size.proportional, size.resident)
}

#[pyfunction]
pub(crate) fn family_memory(root: u32) -> HashMap<u32, u64> {
    sensors::family_memory(root).into_iter().map(|(pid, size)| (pid, size.proportional)).collect()
}

#[pyfunction]
pub(crate) fn report_cpu_time() -> PyResult<RawFd> {
    Ok(sensors::report_cpu_time()?.into_raw_fd())
}

#[pyfunction]
pub(crate) fn has_children() -> bool {
    sensors::has_children()
}

#[pyfunction]
pub(crate) fn may_hold_write_lock(descriptor: RawFd) -> bool {
    sensors::may_hold_write_lock(descriptor)
}

#[pyfunction]
pub(crate) fn process_tree(root: u32) -> Vec<u32> {
    sensors::process_tree(root)
}

type Stat = (String, String, u32, u32, f64, u32);

#[pyfunction]
pub(crate) fn processes(pids: Option<Vec<u32>>) -> HashMap<u32, Stat> {
    let stat =
        |it: ProcessStat| (it.name, it.state, it.parent, it.group, it.cpu_seconds, it.threads);
    sensors::processes(pids).into_iter().map(|(pid, it)| (pid, stat(it))).collect()
}

#[pyfunction]
pub(crate) fn waits_for_a_core(pid: u32) -> HashMap<u32, f64> {
    sensors::waits_for_a_core(pid).map(|(id, time)| (id, time.as_secs_f64())).collect()
}

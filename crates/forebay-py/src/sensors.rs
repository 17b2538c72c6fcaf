//! Readings of CPU and memory. A limit that cannot be read is passed over: the front reports it.

use forebay_sys::sensors::{Host, MemoryUse, process_memory, process_tree};
use pyo3::prelude::*;

pub(crate) fn add_to(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(cpu_budget, module)?)?;
    module.add_function(wrap_pyfunction!(memory_limit, module)?)?;
    module.add_function(wrap_pyfunction!(resident_memory, module)?)?;
    module.add_function(wrap_pyfunction!(private_memory, module)?)?;
    module.add_function(wrap_pyfunction!(memory_use, module)?)
}

#[pyfunction]
fn cpu_budget() -> f64 {
    let host = Host::new();
    host.cores_within(host.cpu_quota().ok().flatten())
}

#[pyfunction]
fn memory_limit() -> Option<u64> {
    let host = Host::new();
    let levels = [host.cgroup_memory().ok().flatten(), host.machine_memory().ok()];
    levels.into_iter().flatten().map(|level| level.limit).min()
}

#[pyfunction]
fn resident_memory() -> Option<u64> {
    Some(process_memory(std::process::id()).ok()?.resident)
}

#[pyfunction]
fn private_memory(pid: u32) -> Option<u64> {
    Some(process_memory(pid).ok()?.private)
}

#[pyfunction]
fn memory_use(own_limit: Option<u64>) -> Option<(u64, u64, u64)> {
    let sizes = process_tree(std::process::id()).into_iter().flat_map(process_memory);
    let own = sizes.map(|size| size.proportional).reduce(u64::saturating_add)?;
    let host = Host::new();
    let (cgroup, machine) = (host.cgroup_memory().ok().flatten(), host.machine_memory().ok());
    MemoryUse::tightest(own, own_limit, cgroup, machine).map(|it| (it.limit, it.used, own))
}

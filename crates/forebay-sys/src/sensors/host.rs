//! What this process may use of the machine.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use super::cgroup::Cgroup;
use super::cpu_quota;
use super::memory_use::{self, MemoryUse};

/// The cgroups are found once. Their limits are read afresh, since those change while it runs.
///
/// A missing file means no limit. An unreadable or garbled one is an error that names it.
#[derive(Clone, Debug)]
pub struct Host {
    root: PathBuf,
    cpu: OnceLock<Cgroup>,
    memory: OnceLock<Cgroup>,
}

impl Host {
    pub fn new() -> Self {
        Self::at(Path::new("/"))
    }

    /// Looks for `proc/self/cgroup`, `proc/self/mountinfo`, `proc/meminfo` and the mounts in `root`.
    pub fn at(root: &Path) -> Self {
        Self { root: root.to_owned(), cpu: OnceLock::new(), memory: OnceLock::new() }
    }

    /// The cores that this process may run on, whatever its quota. At least one.
    pub fn cores(&self) -> usize {
        affinity().or_else(|| system_number(libc::_SC_NPROCESSORS_ONLN)).unwrap_or(1)
    }

    /// The least quota up the cgroup tree, in cores.
    pub fn cpu_quota(&self) -> io::Result<Option<f64>> {
        cpu_quota::least_quota(self.cgroup(&self.cpu, "cpu")?)
    }

    /// How many cores' worth of time it can have under `quota`.
    pub fn cores_within(&self, quota: Option<f64>) -> f64 {
        quota.unwrap_or(f64::INFINITY).min(self.cores() as f64)
    }

    /// The time that quotas have held the cgroup back so far, summed over cores.
    /// It is zero without a quota, so it falls if one is lifted.
    pub fn throttled_time(&self) -> io::Result<Duration> {
        cpu_quota::throttled_time(self.cgroup(&self.cpu, "cpu")?)
    }

    /// The level of the cgroup tree that has the least room left. Where only a limit is to be
    /// found, `own` is taken for its use.
    pub fn cgroup_memory(&self, own: u64) -> io::Result<Option<MemoryUse>> {
        let cgroup = self.cgroup(&self.memory, "memory")?;
        if cgroup.levels.is_empty() {
            let limit = memory_use::unmounted_limit(&self.root)?;
            return Ok(limit.map(|limit| MemoryUse { limit, used: own }));
        }
        memory_use::of_fullest_level(cgroup)
    }

    /// Where only its size is to be found, `own` is taken for its use.
    pub fn machine_memory(&self, own: u64) -> io::Result<MemoryUse> {
        match (!crate::LINUX_CALLS).then(|| system_number(libc::_SC_PHYS_PAGES)).flatten() {
            Some(pages) => {
                Ok(MemoryUse { limit: (pages * rustix::param::page_size()) as u64, used: own })
            }
            None => memory_use::of_machine(&self.root),
        }
    }

    fn cgroup<'a>(&self, known: &'a OnceLock<Cgroup>, controller: &str) -> io::Result<&'a Cgroup> {
        if let Some(cgroup) = known.get() {
            return Ok(cgroup);
        }
        let found = Cgroup::find(&self.root, controller)?;
        Ok(known.get_or_init(|| found))
    }
}

impl Default for Host {
    fn default() -> Self {
        Self::new()
    }
}

fn system_number(name: libc::c_int) -> Option<usize> {
    // SAFETY: it takes an integer and touches no memory.
    usize::try_from(unsafe { libc::sysconf(name) }).ok().filter(|number| *number > 0)
}

#[cfg(linux_calls)]
fn affinity() -> Option<usize> {
    // Room for the most CPUs that a kernel can be built for.
    let mut mask = [0_u64; 8192 / 64];
    // SAFETY: the call writes at most the given size, and any bits are a valid mask.
    let result =
        unsafe { libc::sched_getaffinity(0, size_of_val(&mask), mask.as_mut_ptr().cast()) };
    let count = mask.iter().map(|word| word.count_ones() as usize).sum();
    (result == 0 && count > 0).then_some(count)
}

#[cfg(not(linux_calls))]
fn affinity() -> Option<usize> {
    None
}

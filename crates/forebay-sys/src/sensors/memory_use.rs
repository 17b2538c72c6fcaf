//! How much memory a cgroup or the machine has, and how much of it is taken.

use std::io;
use std::path::Path;

use super::cgroup::{Cgroup, Version};
use super::files::KernelFile;

/// Version 1 writes "no limit" as the largest multiple of the page size.
const UNLIMITED: u64 = 1 << 62;

/// In bytes. `used` leaves out what the kernel can easily take back, and may exceed `limit`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryUse {
    pub limit: u64,
    pub used: u64,
}

impl MemoryUse {
    /// The limit that leaves least room to a server whose processes take `own` bytes.
    pub fn tightest(
        own: u64,
        own_limit: Option<u64>,
        cgroup: Option<Self>,
        machine: Option<Self>,
    ) -> Option<Self> {
        let available = machine.map(|machine| machine.room() + own);
        let own_limits = [own_limit, available].into_iter().flatten();
        own_limits.map(|limit| Self { limit, used: own }).chain(cgroup).min_by_key(Self::room)
    }

    fn room(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }
}

pub(super) fn of_machine(root: &Path) -> io::Result<MemoryUse> {
    let file = KernelFile::read(root.join("proc/meminfo"))?;
    let limit = file.required_total("MemTotal:")?;
    Ok(MemoryUse { limit, used: limit.saturating_sub(file.required_total("MemAvailable:")?) })
}

pub(super) fn of_fullest_level(cgroup: &Cgroup) -> io::Result<Option<MemoryUse>> {
    let mut limited = Vec::new();
    for level in &cgroup.levels {
        let limit = match cgroup.version {
            Version::V1 if Some(level) == cgroup.levels.last() => {
                limit_in(level, "memory.limit_in_bytes")?.min(inherited_limit(level)?)
            }
            Version::V1 => limit_in(level, "memory.limit_in_bytes")?,
            Version::V2 => limit_in(level, "memory.max")?.min(limit_in(level, "memory.high")?),
        };
        if limit < UNLIMITED {
            limited.push(MemoryUse { limit, used: used(cgroup.version, level)? });
        }
    }
    Ok(limited.into_iter().min_by_key(|level| i128::from(level.limit) - i128::from(level.used)))
}

/// Heroku mounts no cgroup, and leaves this one plain file where it would be.
pub(super) fn unmounted_limit(root: &Path) -> io::Result<Option<u64>> {
    let limit = limit_in(&root.join("sys/fs/cgroup/memory"), "memory.limit_in_bytes")?;
    Ok((limit < UNLIMITED).then_some(limit))
}

fn limit_in(level: &Path, name: &str) -> io::Result<u64> {
    match KernelFile::read_if_present(level.join(name))? {
        Some(file) if file.text.trim() != "max" => file.number(&file.text),
        _ => Ok(UNLIMITED),
    }
}

/// Version 1 also tells of the ancestors that a container cannot see, such as its pod.
fn inherited_limit(level: &Path) -> io::Result<u64> {
    let stat = KernelFile::read_if_present(level.join("memory.stat"))?;
    let limit = stat.map_or(Ok(None), |stat| stat.total("hierarchical_memory_limit"))?;
    Ok(limit.unwrap_or(UNLIMITED))
}

/// Less the caches of files and of their names, which grow until they meet the limit. Shared memory
/// and tmpfs are in neither, and so still count. Version 1 does not tell of the names.
fn used(version: Version, level: &Path) -> io::Result<u64> {
    let (usage, caches): (_, &[_]) = match version {
        Version::V1 => ("memory.usage_in_bytes", &["total_active_file", "total_inactive_file"]),
        Version::V2 => ("memory.current", &["active_file", "inactive_file", "slab_reclaimable"]),
    };
    let usage = KernelFile::read(level.join(usage))?;
    let mut used = usage.number(&usage.text)?;
    if let Some(stat) = KernelFile::read_if_present(level.join("memory.stat"))? {
        for cache in caches {
            used = used.saturating_sub(stat.total(cache)?.unwrap_or(0));
        }
    }
    Ok(used)
}

//! A cgroup's CPU quota, and the time that it has been held back for.

use std::io;
use std::path::Path;
use std::time::Duration;

use super::cgroup::{Cgroup, Version};
use super::files::KernelFile;

pub(super) fn least_quota(cgroup: &Cgroup) -> io::Result<Option<f64>> {
    let quotas = cgroup.levels.iter().map(|level| quota(cgroup.version, level));
    Ok(quotas.collect::<io::Result<Vec<_>>>()?.into_iter().flatten().reduce(f64::min))
}

/// Each level counts only what its own quota caused, so they are added up.
pub(super) fn throttled_time(cgroup: &Cgroup) -> io::Result<Duration> {
    let mut total = Duration::ZERO;
    for level in &cgroup.levels {
        if quota(cgroup.version, level)?.is_some()
            && let Some(stat) = KernelFile::read_if_present(level.join("cpu.stat"))?
        {
            total = total.saturating_add(match cgroup.version {
                Version::V1 => Duration::from_nanos(stat.required_total("throttled_time")?),
                Version::V2 => Duration::from_micros(stat.required_total("throttled_usec")?),
            });
        }
    }
    Ok(total)
}

fn quota(version: Version, level: &Path) -> io::Result<Option<f64>> {
    match version {
        Version::V1 => quota_v1(level),
        Version::V2 => quota_v2(level),
    }
}

fn quota_v1(level: &Path) -> io::Result<Option<f64>> {
    let quota = KernelFile::read_if_present(level.join("cpu.cfs_quota_us"))?;
    let Some(quota) = quota.filter(|file| file.text.trim() != "-1") else { return Ok(None) };
    let Some(period) = KernelFile::read_if_present(level.join("cpu.cfs_period_us"))? else {
        return Ok(None);
    };
    Ok(Some(positive(&quota, &quota.text)? / positive(&period, &period.text)?))
}

fn quota_v2(level: &Path) -> io::Result<Option<f64>> {
    let Some(file) = KernelFile::read_if_present(level.join("cpu.max"))? else { return Ok(None) };
    match file.text.split_once(' ').ok_or_else(|| file.garbled())? {
        ("max", _) => Ok(None),
        (quota, period) => Ok(Some(positive(&file, quota)? / positive(&file, period)?)),
    }
}

fn positive(file: &KernelFile, word: &str) -> io::Result<f64> {
    match file.number(word)? {
        0 => Err(file.garbled()),
        number => Ok(number as f64),
    }
}

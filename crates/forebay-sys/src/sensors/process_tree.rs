//! A process and its descendants.
//!
//! Linux lists children by thread, if it was built to, and parents by process. Whichever means
//! fewer files is read: a worker may have a thousand threads, and a host as many processes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use super::files::{KernelFile, require_linux};
use super::ps;
use super::threads::{TaskDirectory, Threads};

/// With no more threads than this, the host's processes are not worth counting.
const FEW_THREADS: usize = 32;

/// The root comes first. A process that starts or ends meanwhile may be left out.
pub fn process_tree(root: u32) -> Vec<u32> {
    from_children(root).unwrap_or_else(|| tree_among(&processes(None), root))
}

fn from_children(root: u32) -> Option<Vec<u32>> {
    require_linux().ok()?;
    fs::metadata(format!("/proc/{root}/task/{root}/children")).ok()?;
    let (mut threads, mut processes) = (0, None);
    descend(root, |pid| {
        let tasks = format!("/proc/{pid}/task");
        threads += fs::metadata(&tasks).map_or(0, |tasks| tasks.nlink().saturating_sub(2) as usize);
        if threads > FEW_THREADS && threads > *processes.get_or_insert_with(|| ids("/proc").len()) {
            return None;
        }
        let lists = ids(&tasks).into_iter().map(|id| format!("{tasks}/{id}/children"));
        let mut children = Vec::new();
        for list in lists.flat_map(KernelFile::read) {
            children.extend(list.text.split_ascii_whitespace().flat_map(str::parse::<u32>));
        }
        Some(children)
    })
}

pub(super) fn tree_among(all: &[(u32, ProcessStat)], root: u32) -> Vec<u32> {
    let children_of = |pid| {
        let children = all.iter().filter(|(_, it)| it.parent == pid);
        Some(children.map(|(child, _)| *child).collect())
    };
    descend(root, children_of).unwrap_or_default()
}

fn descend(root: u32, mut children_of: impl FnMut(u32) -> Option<Vec<u32>>) -> Option<Vec<u32>> {
    let (mut tree, mut unvisited) = (Vec::new(), vec![root]);
    while let Some(pid) = unvisited.pop() {
        // A child is listed twice if the thread that made it ends meanwhile.
        if !tree.contains(&pid) {
            tree.push(pid);
            unvisited.extend(children_of(pid)?);
        }
    }
    Some(tree)
}

/// Those of `pids` that exist, or else all.
pub fn processes(pids: Option<Vec<u32>>) -> Vec<(u32, ProcessStat)> {
    if !crate::LINUX_CALLS {
        let is_wanted = |pid: &u32| pids.as_ref().is_none_or(|pids| pids.contains(pid));
        return ps::all_processes().into_iter().filter(|(pid, _)| is_wanted(pid)).collect();
    }
    let pids = pids.unwrap_or_else(|| ids("/proc"));
    pids.into_iter().filter_map(|pid| Some((pid, process_stat(pid)?))).collect()
}

pub struct ProcessStat {
    pub name: String,
    pub state: String,
    pub parent: u32,
    pub group: u32,
    /// On Linux, with those of its reaped children.
    pub cpu_seconds: f64,
    /// Only Linux counts more than one.
    pub threads: u32,
    /// In bytes.
    pub resident: u64,
}

/// The line is `PID (NAME) STATE PARENT ...`, and the name may hold anything.
fn process_stat(pid: u32) -> Option<ProcessStat> {
    let stat = KernelFile::read(format!("/proc/{pid}/stat")).ok()?;
    let (name, rest) = stat.text.split_once('(')?.1.rsplit_once(')')?;
    let fields: Vec<_> = rest.split_ascii_whitespace().collect();
    let number = |place: usize| fields.get(place)?.parse::<u32>().ok();
    let ticks: f64 = fields.get(11..15)?.iter().flat_map(|it| it.parse::<f64>()).sum();
    Some(ProcessStat {
        name: name.into(),
        state: fields.first()?.to_string(),
        parent: number(1)?,
        group: number(2)?,
        cpu_seconds: ticks / rustix::param::clock_ticks_per_second() as f64,
        threads: number(17)?,
        resident: u64::from(number(21)?) * rustix::param::page_size() as u64,
    })
}

/// For each of the process's threads, how long it has been ready to run and not running.
pub fn waits_for_a_core(pid: u32) -> impl Iterator<Item = (u32, Duration)> {
    ids(&format!("/proc/{pid}/task")).into_iter().filter_map(move |id| {
        let times = TaskDirectory::open(pid).ok()?.times(id).ok()??;
        Some((id, Duration::from_nanos(times.waited)))
    })
}

fn ids(directory: &str) -> Vec<u32> {
    let entries = require_linux()
        .and_then(|()| fs::read_dir(directory))
        .into_iter()
        .flatten()
        .map_while(Result::ok);
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

//! The memory of one process.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::files::{KernelFile, garbled, require_linux};
use super::process_tree::{process_tree, processes, tree_among};
use crate::LINUX_CALLS;

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProcessMemory {
    /// What its exit would free.
    pub private: u64,
    /// With each shared page divided among its users, so that it can be summed over processes.
    pub proportional: u64,
    pub resident: u64,
}

impl ProcessMemory {
    /// `ps` does not say what is shared.
    fn unshared(resident: u64) -> Self {
        Self { private: resident, proportional: resident, resident }
    }
}

/// The kernel walks the process's page tables for this, which takes milliseconds for a large one.
pub fn process_memory(pid: u32) -> io::Result<ProcessMemory> {
    if !LINUX_CALLS {
        let (_, stat) = processes(Some(vec![pid])).pop().ok_or(Errno::SRCH)?;
        return Ok(ProcessMemory::unshared(stat.resident));
    }
    read(&PathBuf::from(format!("/proc/{pid}")), rustix::param::page_size() as u64)
}

/// The process and those of its descendants that can be read.
pub fn family_memory(root: u32) -> Vec<(u32, ProcessMemory)> {
    if !LINUX_CALLS {
        let all = processes(None);
        let tree = tree_among(&all, root);
        let members = all.iter().filter(|(pid, _)| tree.contains(pid));
        return members.map(|(pid, it)| (*pid, ProcessMemory::unshared(it.resident))).collect();
    }
    process_tree(root)
        .into_iter()
        .filter_map(|pid| Some((pid, process_memory(pid).ok()?)))
        .collect()
}

/// Reads a process's resident bytes, without those of files, in a few microseconds.
pub struct SizeMeter(File);

impl SizeMeter {
    pub fn new(pid: u32) -> io::Result<Self> {
        require_linux()?;
        File::open(format!("/proc/{pid}/statm")).map(Self)
    }

    pub fn read(&self) -> io::Result<u64> {
        let mut bytes = [0; 128];
        let length = self.0.read_at(&mut bytes, 0)?;
        let text = str::from_utf8(bytes.get(..length).unwrap_or_default()).unwrap_or_default();
        let mut pages = text.split(' ').skip(1).map(|word| word.parse::<u64>().ok());
        let (resident, of_files) = pages
            .next()
            .flatten()
            .zip(pages.next().flatten())
            .ok_or_else(|| garbled("statm".as_ref()))?;
        Ok(resident.saturating_sub(of_files).saturating_mul(rustix::param::page_size() as u64))
    }
}

/// The rollup came with Linux 4.14, and both maps are closed for a process that changed its user.
fn read(process: &Path, page_size: u64) -> io::Result<ProcessMemory> {
    from_maps(&process.join("smaps_rollup"))
        .or_else(|_| from_maps(&process.join("smaps")))
        .or_else(|_| from_page_counts(&process.join("statm"), page_size))
}

fn from_maps(path: &Path) -> io::Result<ProcessMemory> {
    let file = KernelFile::read(path)?;
    let clean = file.required_total("Private_Clean:")?;
    Ok(ProcessMemory {
        private: clean.saturating_add(file.required_total("Private_Dirty:")?),
        proportional: file.required_total("Pss:")?,
        resident: file.required_total("Rss:")?,
    })
}

/// It errs on the high side: pages that are shared since a fork count as private.
fn from_page_counts(path: &Path, page_size: u64) -> io::Result<ProcessMemory> {
    let file = KernelFile::read(path)?;
    let bytes = |field| {
        let pages = file.number(file.text.split(' ').nth(field).unwrap_or_default())?;
        io::Result::Ok(pages.saturating_mul(page_size))
    };
    let (resident, of_files) = (bytes(1)?, bytes(2)?);
    Ok(ProcessMemory {
        private: resident.saturating_sub(of_files),
        proportional: resident,
        resident,
    })
}

#[cfg(all(test, linux_calls))]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn each_missing_file_falls_back_on_the_next() {
        let process = tempfile::tempdir().unwrap();
        let write = |name, text: &str| fs::write(process.path().join(name), text).unwrap();
        let kilobytes = || {
            let memory = read(process.path(), 4096).unwrap();
            [memory.private, memory.proportional, memory.resident].map(|bytes| bytes / 1024)
        };
        let map = "00400000-0048a000 r-xp 00000000 fd:03 960637 /bin/bash\nRss:  40 kB\n\
            Pss:  20 kB\nPss_Anon:  9 kB\nPrivate_Clean:  4 kB\nPrivate_Dirty:  8 kB\n";

        assert!(read(process.path(), 4096).unwrap_err().to_string().contains("statm"));
        write("statm", "900 100 25 1 0 50 0\n");
        assert_eq!(kilobytes(), [300, 400, 400]);
        write("smaps", &map.repeat(2));
        assert_eq!(kilobytes(), [24, 40, 80]);
        write("smaps_rollup", map);
        assert_eq!(kilobytes(), [12, 20, 40]);
    }
}

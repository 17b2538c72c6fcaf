//! The threads of a process, as `/proc/PID/task` shows them.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::files::{garbled, require_linux, unreadable};

/// The most threads that are listed at once.
pub(super) const PAGE: usize = 32;
const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

/// Nanoseconds since a thread began.
#[derive(Clone, Copy, Default)]
pub(super) struct Times {
    pub(super) ran: u64,
    pub(super) waited: u64,
}

pub(super) trait Threads {
    fn count(&self) -> io::Result<usize>;
    /// The ids of up to [`PAGE`] threads, oldest first, after passing over `skip` of them.
    fn page(&self, skip: usize) -> io::Result<Vec<u32>>;
    /// `None` if the thread has ended.
    fn times(&mut self, id: u32) -> io::Result<Option<Times>>;
}

pub(super) struct TaskDirectory {
    pid: u32,
    path: PathBuf,
    directory: OwnedFd,
    /// By thread. Opening a file costs several times as much as reading it.
    files: Vec<(u32, OwnedFd)>,
}

impl TaskDirectory {
    pub(super) fn open(pid: u32) -> io::Result<Self> {
        require_linux()?;
        let path = PathBuf::from(format!("/proc/{pid}/task"));
        match rustix::fs::open(&path, READ | OFlags::DIRECTORY, Mode::empty()) {
            Ok(directory) => Ok(Self { pid, path, directory, files: Vec::new() }),
            Err(error) => Err(unreadable(&path, error.into())),
        }
    }

    pub(super) fn close_files_except(&mut self, is_kept: impl Fn(u32) -> bool) {
        self.files.retain(|(id, _)| is_kept(*id));
    }

    fn read(&mut self, id: u32, into: &mut [u8]) -> Result<usize, Errno> {
        if let Some((_, file)) = self.files.iter().find(|(open, _)| *open == id) {
            return rustix::io::pread(file, into, 0);
        }
        let file = rustix::fs::openat(&self.directory, file_name(id), READ, Mode::empty())?;
        let length = rustix::io::read(&file, into)?;
        self.files.push((id, file));
        Ok(length)
    }

    #[cfg(linux_calls)]
    fn list(&self, skip: usize) -> io::Result<Vec<u32>> {
        // An offset here counts entries, of which the first two are `.` and `..`.
        rustix::fs::seek(&self.directory, rustix::fs::SeekFrom::Start(skip as u64 + 2))?;
        // The kernel lists as many as fit, and each takes up to 32 bytes.
        let mut buffer = [std::mem::MaybeUninit::uninit(); (PAGE + 1) * 32];
        let mut entries = rustix::fs::RawDir::new(&self.directory, &mut buffer);
        let mut ids = Vec::with_capacity(PAGE);
        for _ in 0..PAGE {
            let Some(entry) = entries.next().transpose()? else { break };
            ids.extend(entry.file_name().to_str().ok().and_then(|id| id.parse::<u32>().ok()));
        }
        Ok(ids)
    }

    #[cfg(not(linux_calls))]
    fn list(&self, _skip: usize) -> io::Result<Vec<u32>> {
        Err(ErrorKind::Unsupported.into())
    }
}

impl Threads for TaskDirectory {
    fn count(&self) -> io::Result<usize> {
        // The directory has a link for each thread, beside the usual two.
        match rustix::fs::fstat(&self.directory).map(|status| status.st_nlink as usize) {
            Ok(links @ 3..) => Ok(links - 2),
            Ok(_) => Err(unreadable(&self.path, Errno::SRCH.into())),
            Err(error) => Err(unreadable(&self.path, error.into())),
        }
    }

    fn page(&self, skip: usize) -> io::Result<Vec<u32>> {
        self.list(skip).map_err(|error| unreadable(&self.path, error))
    }

    fn times(&mut self, id: u32) -> io::Result<Option<Times>> {
        let mut bytes = [0; 64];
        let read = self.read(id, &mut bytes);
        let path = || self.path.join(file_name(id));
        // The main thread's file lasts as long as the process, unless the kernel has no such files.
        let is_main = id == self.pid;
        let length = match read {
            Ok(length) => length,
            Err(Errno::NOENT | Errno::SRCH) if !is_main => return Ok(None),
            Err(error) => return Err(unreadable(&path(), error.into())),
        };
        let text = str::from_utf8(bytes.get(..length).unwrap_or_default()).unwrap_or_default();
        let mut numbers = text.split_ascii_whitespace().map(|word| word.parse().ok());
        match [(); 3].map(|()| numbers.next().flatten()) {
            [Some(0), Some(0), Some(0)] if is_main => {
                let error = io::Error::new(ErrorKind::Unsupported, "the kernel keeps no figures");
                Err(unreadable(&path(), error))
            }
            [Some(ran), Some(waited), Some(_turns)] => Ok(Some(Times { ran, waited })),
            _ => Err(garbled(&path())),
        }
    }
}

fn file_name(id: u32) -> String {
    format!("{id}/schedstat")
}

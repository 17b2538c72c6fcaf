//! The threads of a process, as `/proc/PID/task` shows them.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::files::{garbled, unreadable};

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
    fn times(&self, id: u32) -> io::Result<Option<Times>>;
}

pub(super) struct TaskDirectory {
    pid: u32,
    path: PathBuf,
    directory: OwnedFd,
}

impl TaskDirectory {
    pub(super) fn open(pid: u32) -> io::Result<Self> {
        let path = PathBuf::from(format!("/proc/{pid}/task"));
        match rustix::fs::open(&path, READ | OFlags::DIRECTORY, Mode::empty()) {
            Ok(directory) => Ok(Self { pid, path, directory }),
            Err(error) => Err(unreadable(&path, error.into())),
        }
    }

    #[cfg(target_os = "linux")]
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

    #[cfg(not(target_os = "linux"))]
    fn list(&self, _skip: usize) -> io::Result<Vec<u32>> {
        Err(ErrorKind::Unsupported.into())
    }
}

impl Threads for TaskDirectory {
    fn count(&self) -> io::Result<usize> {
        // The directory has a link for each thread, beside the usual two.
        match rustix::fs::fstat(&self.directory) {
            Ok(status) => Ok((status.st_nlink as usize).saturating_sub(2)),
            Err(error) => Err(unreadable(&self.path, error.into())),
        }
    }

    fn page(&self, skip: usize) -> io::Result<Vec<u32>> {
        self.list(skip).map_err(|error| unreadable(&self.path, error))
    }

    fn times(&self, id: u32) -> io::Result<Option<Times>> {
        let (name, mut bytes) = (format!("{id}/schedstat"), [0; 64]);
        let read = rustix::fs::openat(&self.directory, &name, READ, Mode::empty())
            .and_then(|file| rustix::io::read(file, &mut bytes));
        // The main thread's file lasts as long as the process, unless the kernel has no such files.
        let is_main = id == self.pid;
        let length = match read {
            Ok(length) => length,
            Err(Errno::NOENT | Errno::SRCH) if !is_main => return Ok(None),
            Err(error) => return Err(unreadable(&self.path.join(name), error.into())),
        };
        let text = str::from_utf8(bytes.get(..length).unwrap_or_default()).unwrap_or_default();
        let mut numbers = text.split_ascii_whitespace().map(|word| word.parse().ok());
        match [(); 3].map(|()| numbers.next().flatten()) {
            [Some(0), Some(0), Some(0)] if is_main => {
                let error = io::Error::new(ErrorKind::Unsupported, "the kernel keeps no figures");
                Err(unreadable(&self.path.join(name), error))
            }
            [Some(ran), Some(waited), Some(_turns)] => Ok(Some(Times { ran, waited })),
            _ => Err(garbled(&self.path.join(name))),
        }
    }
}

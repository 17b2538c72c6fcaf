//! Unlinked files for bodies that do not fit in memory, under one quota.
//! Whatever may wait for the disk runs on a helper thread.

use std::cell::Cell;
use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use futures_util::future::LocalBoxFuture;
use tokio::task::{spawn_blocking, yield_now};

use crate::budget::{self, Pressure};
use crate::log::{Level, Log};

/// A slow client keeps about three of these in memory.
const READ_SIZE: u64 = 128 * 1024;
/// While memory is tight, it keeps two of these.
const TIGHT_READ_SIZE: u64 = 8 * 1024;

/// Bytes counted against the quota until this is dropped.
#[derive(Default)]
struct Reservation {
    bytes: AtomicU64,
    total: Arc<AtomicU64>,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.total.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}

/// A spool file, a static file, or a file that an app replied with.
pub(crate) struct BodyFile {
    file: File,
    reservation: Reservation,
}

impl BodyFile {
    pub(crate) fn outside_the_spool(file: impl Into<OwnedFd>) -> Arc<Self> {
        Arc::new(Self { file: file.into().into(), reservation: Reservation::default() })
    }

    pub(crate) fn spooled_bytes(&self) -> u64 {
        self.reservation.bytes.load(Relaxed)
    }
}

impl AsFd for BodyFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

#[derive(Clone)]
pub(crate) struct FileRange {
    pub(crate) file: Arc<BodyFile>,
    offset: u64,
    pub(crate) length: u64,
}

impl FileRange {
    pub(crate) fn new(file: Arc<BodyFile>, offset: u64, length: u64) -> Self {
        Self { file, offset, length }
    }

    pub(crate) fn part(self, offset: u64, length: u64) -> Self {
        Self { offset: self.offset.saturating_add(offset), length, ..self }
    }

    /// `None` if nothing is left.
    pub(crate) fn next_block(&mut self) -> Option<LocalBoxFuture<'static, io::Result<Bytes>>> {
        let most = if budget::are_replies_tight() { TIGHT_READ_SIZE } else { READ_SIZE };
        let (file, offset, length) = (self.file.clone(), self.offset, self.length.min(most));
        self.offset = offset.saturating_add(length);
        self.length -= length;
        // Made here, so that the budget counts it before the next reply is let through.
        let mut block = Some(vec![0; length as usize]).filter(|it| !it.is_empty())?;
        Some(Box::pin(async move {
            // A client that never pauses must not keep the thread to itself.
            yield_now().await;
            if forebay_sys::read_if_cached(&file.file, &mut block, offset) {
                return Ok(block.into());
            }
            let read = move || file.file.read_exact_at(&mut block, offset).map(|()| block.into());
            spawn_blocking(read).await?
        }))
    }
}

pub(crate) struct Spool {
    pub(crate) quota: Cell<u64>,
    used: Arc<AtomicU64>,
    directory: Arc<Path>,
    is_in_memory: bool,
    log: Log,
}

impl Spool {
    pub(crate) fn new(log: Log) -> Self {
        let given = std::env::var_os("TMPDIR").filter(|it| !it.is_empty());
        let directory: Arc<Path> =
            given.map_or_else(|| on_a_disk("/tmp", "/var/tmp"), PathBuf::from).into();
        let is_in_memory = forebay_sys::is_in_memory(&directory);
        let used = Arc::<AtomicU64>::default();
        if is_in_memory {
            budget::include_spool(used.clone());
        }
        Self { quota: Cell::new(0), used, directory, is_in_memory, log }
    }

    /// Whether the memory budget stays below `pressure` with this much more spooled.
    pub(crate) fn stays_below(&self, pressure: Pressure, bytes: u64) -> bool {
        !self.is_in_memory || budget::pressure_with(bytes) < pressure
    }

    /// Whether an upload of this size finds no room even when the server is idle.
    pub(crate) fn is_too_small_for(&self, bytes: u64) -> bool {
        // Refusals begin at six eighths, and one is allowed for what the front always holds.
        bytes > self.quota.get() || (self.is_in_memory && bytes > budget::limit() / 8 * 5)
    }

    pub(crate) fn has_room_for_upload(&self, bytes: u64) -> bool {
        self.used.load(Relaxed).saturating_add(bytes) <= self.quota.get()
    }

    /// A reply or an ASGI upload that finds no room only waits, while a WSGI upload fails. So they
    /// get half the quota, and any one of them a quarter.
    pub(crate) fn has_room_to_spare(&self, file: Option<&BodyFile>, bytes: u64) -> bool {
        self.used.load(Relaxed) + bytes <= self.quota.get() / 2
            && file.map_or(0, BodyFile::spooled_bytes) + bytes <= self.quota.get() / 4
            && self.stays_below(Pressure::Tight, bytes)
    }

    /// Appends to `file`, or to a new one, and logs any failure. The bytes are counted at once, before the write.
    /// A file takes one append at a time, and its own offset stays at its start.
    pub(crate) fn append(
        &self,
        file: Option<Arc<BodyFile>>,
        pieces: Vec<Bytes>,
    ) -> impl Future<Output = Option<FileRange>> + use<> {
        let length = pieces.iter().map(Bytes::len).sum::<usize>() as u64;
        self.used.fetch_add(length, Relaxed);
        let reserved = Reservation { bytes: length.into(), total: self.used.clone() };
        let directory = self.directory.clone();
        let write = spawn_blocking(move || {
            let file = match file {
                Some(file) => file,
                None => {
                    let reservation =
                        Reservation { bytes: 0.into(), total: reserved.total.clone() };
                    Arc::new(BodyFile {
                        file: forebay_sys::nameless_file(&directory)?,
                        reservation,
                    })
                }
            };
            let offset = file.spooled_bytes();
            match pieces.as_slice() {
                [only] => file.file.write_all_at(only, offset)?,
                several => file.file.write_all_at(&several.concat(), offset)?,
            }
            file.reservation.bytes.fetch_add(reserved.bytes.swap(0, Relaxed), Relaxed);
            Ok(FileRange { file, offset, length })
        });
        let (log, directory) = (self.log.clone(), self.directory.clone());
        async move {
            let written = async { write.await? }.await;
            written.inspect_err(|it| log_failure(&log, &directory, it)).ok()
        }
    }
}

/// The usual directory, unless it is in memory and the other is a disk that can be written.
fn on_a_disk(usual: &str, other: &str) -> PathBuf {
    let is_in_memory = |it: &str| forebay_sys::is_in_memory(Path::new(it));
    let is_better = is_in_memory(usual)
        && !is_in_memory(other)
        && forebay_sys::nameless_file(Path::new(other)).is_ok();
    if is_better { other } else { usual }.into()
}

fn log_failure(log: &Log, directory: &Path, error: &io::Error) {
    let message =
        format!("cannot spool to {}: {error}; TMPDIR sets the directory", directory.display());
    log.write_limited("spool", Level::Error, message);
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_directory_in_memory_gives_way_only_to_a_disk_that_can_be_written() {
        let (memory, disk) = ("/dev/shm", env!("CARGO_MANIFEST_DIR"));

        assert_eq!(on_a_disk(memory, disk), Path::new(disk));
        assert_eq!(on_a_disk(memory, "/missing"), Path::new(memory));
        assert_eq!(on_a_disk(disk, "/var/tmp"), Path::new(disk));
    }
}

//! The memory that the two ends of a link share.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::mm::{MapFlags, ProtFlags};

use crate::claims::CLAIM_SLOTS;
use crate::overflow::Overflow;
use crate::platform;
use crate::wish::Wish;

/// Keeps words that different processes write on different cache lines.
#[repr(C, align(128))]
pub(crate) struct Line<T>(pub(crate) T);

/// What one end publishes.
#[repr(C)]
pub(crate) struct EndState {
    /// Bytes ever put in its outbox, and the count at which the ring last began afresh.
    pub(crate) written: Line<[AtomicU64; 2]>,
    /// Bytes ever taken from its inbox.
    pub(crate) read: Line<AtomicU64>,
    pub(crate) wishes: Line<Wishes>,
    /// Of its outbox.
    pub(crate) overflow: Line<Overflow>,
}

/// When an end wants its doorbell rung.
#[repr(C)]
pub(crate) struct Wishes {
    pub(crate) for_frames: Wish,
    pub(crate) for_room: Wish,
    /// It looks at its inbox on a timer, so the doorbell can be put off.
    pub(crate) polling: Wish,
}

/// Made of atomics alone, so any bytes are a valid value and either process may write them.
#[repr(C)]
pub(crate) struct Header {
    pub(crate) version: AtomicU32,
    pub(crate) front: EndState,
    pub(crate) worker: EndState,
    pub(crate) claims: [AtomicU64; CLAIM_SLOTS],
}

const HEADER_SIZE: usize = size_of::<Header>();

/// A [`Header`] followed by two rings of equal size.
pub(crate) struct Page {
    start: NonNull<u8>,
    ring_size: usize,
}

// SAFETY: the mapping belongs to no thread, and is reached only through atomics and raw copies.
unsafe impl Send for Page {}

impl Page {
    pub(crate) fn create(ring_size: usize) -> io::Result<(Self, OwnedFd)> {
        let file = platform::shared_memory(HEADER_SIZE + 2 * ring_size.next_power_of_two())?;
        Ok((Self::open(file.as_fd())?, file))
    }

    pub(crate) fn open(file: BorrowedFd<'_>) -> io::Result<Self> {
        let size = usize::try_from(rustix::fs::fstat(file)?.st_size).unwrap_or(0);
        let ring_size = size.saturating_sub(HEADER_SIZE) / 2;
        if !ring_size.is_power_of_two() {
            return Err(io::Error::other("the link's shared memory has the wrong size"));
        }
        let (size, access) = (HEADER_SIZE + 2 * ring_size, ProtFlags::READ | ProtFlags::WRITE);
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        let start =
            unsafe { rustix::mm::mmap(ptr::null_mut(), size, access, MapFlags::SHARED, file, 0)? };
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::OutOfMemory)?;
        Ok(Self { start, ring_size })
    }

    #[inline]
    pub(crate) fn header(&self) -> &Header {
        // SAFETY: the mapping is page-aligned, is larger than a header and lives as long as `self`.
        unsafe { self.start.cast().as_ref() }
    }

    #[inline]
    pub(crate) fn ring_size(&self) -> usize {
        self.ring_size
    }

    /// The one or two runs of memory that hold `length` bytes at `position` in a ring.
    #[inline]
    fn runs(&self, second_ring: bool, position: u64, length: usize) -> [(*mut u8, usize); 2] {
        let length = length.min(self.ring_size);
        let offset = position as usize & (self.ring_size - 1);
        let before_wrap = length.min(self.ring_size - offset);
        let ring = HEADER_SIZE + usize::from(second_ring) * self.ring_size;
        let ring = self.start.as_ptr().wrapping_add(ring);
        [(ring.wrapping_add(offset), before_wrap), (ring, length - before_wrap)]
    }

    #[inline]
    pub(crate) fn write(&self, second_ring: bool, position: u64, bytes: &[u8]) {
        let [(first, split), (second, rest)] = self.runs(second_ring, position, bytes.len());
        // SAFETY: both runs lie inside the ring, and together are no longer than `bytes`.
        // No reference into a ring is ever made, so nothing aliases them.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), first, split);
            if rest > 0 {
                ptr::copy_nonoverlapping(bytes.as_ptr().add(split), second, rest);
            }
        }
    }

    /// Frees the whole pages of a ring from `offset` on. They then read as zeros.
    #[cfg(linux_calls)]
    pub(crate) fn release(&self, second_ring: bool, offset: usize) {
        let page = rustix::param::page_size();
        let ring = HEADER_SIZE + usize::from(second_ring) * self.ring_size;
        let (from, to) =
            ((ring + offset).next_multiple_of(page), (ring + self.ring_size) / page * page);
        if from < to {
            let start = self.start.as_ptr().wrapping_add(from).cast();
            // SAFETY: the range lies inside the ring, into which no reference is ever made.
            let _ =
                unsafe { rustix::mm::madvise(start, to - from, rustix::mm::Advice::LinuxRemove) };
        }
    }

    /// Here they are a file's pages, which the kernel takes back by itself.
    #[cfg(not(linux_calls))]
    pub(crate) fn release(&self, _second_ring: bool, _offset: usize) {}

    /// Replaces the contents of `into`.
    #[inline]
    pub(crate) fn read(&self, second_ring: bool, position: u64, length: usize, into: &mut Vec<u8>) {
        let [(first, split), (second, rest)] = self.runs(second_ring, position, length);
        into.clear();
        into.reserve_exact(split + rest);
        // SAFETY: both runs lie inside the ring, and `into` has room for what is copied.
        unsafe {
            ptr::copy_nonoverlapping(first, into.as_mut_ptr(), split);
            if rest > 0 {
                ptr::copy_nonoverlapping(second, into.as_mut_ptr().add(split), rest);
            }
            into.set_len(split + rest);
        }
    }

    /// The word at `position`, rounded down to a multiple of 8 so that it never wraps.
    #[inline]
    pub(crate) fn word(&self, second_ring: bool, position: u64) -> u64 {
        let [(word, length), _] = self.runs(second_ring, position & !7, 8);
        let mut bytes = [0; 8];
        // SAFETY: the run lies inside the ring, and is no longer than `bytes`.
        unsafe { ptr::copy_nonoverlapping(word, bytes.as_mut_ptr(), length) };
        u64::from_ne_bytes(bytes)
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        let size = HEADER_SIZE + 2 * self.ring_size;
        // SAFETY: this is the mapping that `open` made, and every borrow of it has ended.
        let _ = unsafe { rustix::mm::munmap(self.start.as_ptr().cast(), size) };
    }
}

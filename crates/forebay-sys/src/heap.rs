//! Counts the bytes that Rust has allocated, which includes what libraries keep out of sight.

use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicIsize, AtomicUsize};

/// No other thread has its stack within this much below where the count began.
const MAIN_STACK: usize = 256 * 1024;

/// Where the main thread's stack was when the count began, or 0 before that.
static STACK_TOP: AtomicUsize = AtomicUsize::new(0);
/// Only one thread writes it, so that the busiest needs no locked instruction.
static BY_MAIN_THREAD: AtomicIsize = AtomicIsize::new(0);
static BY_OTHERS: AtomicIsize = AtomicIsize::new(0);

/// An allocator that keeps the count.
pub struct Counted<A>(pub A);

/// Call it on the thread that allocates most. Until then nothing is counted.
pub fn start_counting_heap() {
    let _ = STACK_TOP.compare_exchange(0, stack_address(), Relaxed, Relaxed);
}

/// What has been allocated since the count began, less what has been freed.
#[inline]
pub fn heap_bytes() -> u64 {
    BY_MAIN_THREAD.load(Relaxed).wrapping_add(BY_OTHERS.load(Relaxed)).max(0) as u64
}

/// It tells threads apart for less than a thread-local, which in a shared library is a call.
#[inline]
fn stack_address() -> usize {
    let local = 0_u8;
    (&raw const local).addr()
}

#[inline]
fn count(change: isize) {
    let top = STACK_TOP.load(Relaxed);
    if top == 0 {
        return;
    }
    match top.wrapping_sub(stack_address()) < MAIN_STACK {
        true => BY_MAIN_THREAD.store(BY_MAIN_THREAD.load(Relaxed).wrapping_add(change), Relaxed),
        false => _ = BY_OTHERS.fetch_add(change, Relaxed),
    }
}

#[inline]
fn count_unless_null(block: *mut u8, change: isize) -> *mut u8 {
    if !block.is_null() {
        count(change);
    }
    block
}

// SAFETY: each call goes unchanged to the allocator inside. Counting neither allocates nor panics.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Counted<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller has promised what this needs.
        count_unless_null(unsafe { self.0.alloc(layout) }, layout.size() as isize)
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller has promised what this needs.
        count_unless_null(unsafe { self.0.alloc_zeroed(layout) }, layout.size() as isize)
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller has promised what this needs.
        let block = unsafe { self.0.realloc(block, layout, size) };
        count_unless_null(block, size as isize - layout.size() as isize)
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller has promised what this needs.
        unsafe { self.0.dealloc(block, layout) }
    }
}

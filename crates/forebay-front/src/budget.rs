//! The one budget for all that the front holds on its clients' behalf.
//!
//! The allocator does the counting, so no buffer is missed, whichever library keeps it. The fuller
//! the budget is, the more the front gives up: see [`Pressure`]. A small request meets none of it.
//!
//! What the kernel holds in the clients' sockets may take as much again. More than that counts here.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use forebay_sched::Memory;
use futures_util::FutureExt;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

use crate::clock;

/// A head, a body or a message of up to this size is never refused or kept waiting.
pub(crate) const SMALL: u64 = 16 * 1024;
/// A machine that is nearly full still leaves the front enough to work with.
const LEAST_LIMIT: u64 = 8 * 1024 * 1024;
/// What a blocked connection keeps in hyper, which cannot be spooled or taken back.
const KEPT_WHEN_BLOCKED: u64 = 256 * 1024;
/// How long a shortage is reported for, so that a scrape sees it.
pub(crate) const SHORTAGE_LASTS: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Pressure {
    None,
    /// From a half. Reads are small, uploads are spooled at once, large WebSocket messages take
    /// turns, and nothing more is cached or compressed.
    Tight,
    /// From three quarters. Large requests and replies are refused, and stalled ones are cut off.
    /// The last quarter is for those that have begun.
    Full,
    /// Whoever adds to a large buffer is cut off.
    Over,
}

struct Budget {
    limit: Cell<u64>,
    claimed: Cell<i64>,
    in_sockets: Cell<u64>,
    /// The part of that which is unread input.
    socket_input: Cell<u64>,
    blocked_sockets: Cell<u64>,
    peak: Cell<u64>,
    short_at: Cell<Option<Instant>>,
}

thread_local! {
    static BUDGET: Budget = const {
        Budget {
            limit: Cell::new(u64::MAX),
            claimed: Cell::new(0),
            in_sockets: Cell::new(0),
            socket_input: Cell::new(0),
            blocked_sockets: Cell::new(0),
            peak: Cell::new(0),
            short_at: Cell::new(None),
        }
    };
    static OVERDRAFT: Arc<Semaphore> = Semaphore::new(1).into();
    static SOCKETS_TIGHTENED: Arc<Notify> = Arc::default();
    static SPOOLED_IN_MEMORY: OnceCell<Arc<AtomicU64>> = const { OnceCell::new() };
}

pub(crate) fn fit_into(memory: &Memory) {
    // A reload that takes the room for a moment must not cut off transfers that have begun.
    let in_use = (2 * held()).min(limit());
    BUDGET.with(|it| it.limit.set(share_of(memory, in_use).max(LEAST_LIMIT)));
}

/// The sockets may take as much again, and both must fit beside the workers.
fn share_of(memory: &Memory, in_use: u64) -> u64 {
    let most = memory.limit / 4;
    let left = memory.limit.saturating_sub(memory.own.saturating_sub(memory.buffers));
    (left / 2).max(in_use).clamp(most / 4, most)
}

/// `u64::MAX` if memory cannot be measured.
pub(crate) fn limit() -> u64 {
    BUDGET.with(|it| it.limit.get())
}

/// For a spool that lies on a RAM file system.
pub(crate) fn include_spool(used: Arc<AtomicU64>) {
    SPOOLED_IN_MEMORY.with(|it| it.set(used).ok());
}

#[inline]
pub(crate) fn spooled_in_memory() -> u64 {
    SPOOLED_IN_MEMORY.with(|it| it.get().map_or(0, |used| used.load(Relaxed)))
}

/// The kernel's buffers for one socket held `before` when they were last counted.
pub(crate) fn recount_socket(before: u64, now: u64) {
    BUDGET.with(|it| it.in_sockets.update(|total| total - before + now));
    if now > 0 && are_sockets_tight() {
        SOCKETS_TIGHTENED.with(|it| it.notify_waiters());
    }
}

/// Likewise, for what it has yet to read.
pub(crate) fn recount_socket_input(before: u64, now: u64) {
    BUDGET.with(|it| it.socket_input.update(|total| total - before + now));
    recount_socket(before, now);
}

pub(crate) fn in_sockets() -> u64 {
    BUDGET.with(|it| it.in_sockets.get())
}

pub(crate) fn count_blocked_socket(change: i64) {
    BUDGET.with(|it| it.blocked_sockets.update(|count| count.saturating_add_signed(change)));
}

/// Whether long replies should go by way of the spool, in small blocks. The first clients that
/// read slowly would otherwise take half of the budget, and leave too little for the next.
pub(crate) fn are_replies_tight() -> bool {
    let blocked = BUDGET.with(|it| it.blocked_sockets.get());
    blocked * KEPT_WHEN_BLOCKED >= limit() / 8 || pressure() >= Pressure::Tight
}

/// Whether reads should be small, and uploads spooled at once. Buffers that grew to empty full
/// sockets would keep their half of the budget while the clients filled those again.
#[inline]
pub(crate) fn is_input_tight() -> bool {
    BUDGET.with(|it| it.socket_input.get()) >= limit() / 2 || pressure() >= Pressure::Tight
}

/// Whether the kernel should take little more of any reply.
#[inline]
pub(crate) fn are_sockets_tight() -> bool {
    in_sockets() >= limit() / 2
}

pub(crate) async fn until_sockets_are_tight() {
    if !are_sockets_tight() {
        SOCKETS_TIGHTENED.with(Arc::clone).notified_owned().await;
    }
}

/// How far they have passed their share, if the budget is full.
pub(crate) fn sockets_excess() -> u64 {
    if pressure() >= Pressure::Full { beyond_sockets_share() } else { 0 }
}

#[inline]
fn beyond_sockets_share() -> u64 {
    in_sockets().saturating_sub(limit())
}

#[inline]
pub(crate) fn held() -> u64 {
    let counted = forebay_sys::heap_bytes() + spooled_in_memory() + beyond_sockets_share();
    BUDGET.with(|it| {
        let held = counted.saturating_add_signed(it.claimed.get());
        it.peak.set(it.peak.get().max(held));
        held
    })
}

#[inline]
pub(crate) fn pressure() -> Pressure {
    pressure_with(0)
}

/// What it would be with this many bytes more.
#[inline]
pub(crate) fn pressure_with(bytes: u64) -> Pressure {
    pressure_at(held().saturating_add(bytes))
}

/// For one who waits to read, since only reading empties the sockets.
pub(crate) fn pressure_without_sockets() -> Pressure {
    pressure_at(held().saturating_sub(beyond_sockets_share()))
}

#[inline]
fn pressure_at(held: u64) -> Pressure {
    let quarter = limit() / 4;
    match () {
        () if held < 2 * quarter => Pressure::None,
        () if held < 3 * quarter => Pressure::Tight,
        () if held < 4 * quarter => Pressure::Full,
        () => Pressure::Over,
    }
}

/// 1 where refusals begin.
pub(crate) fn fullness() -> f64 {
    held() as f64 / (0.75 * limit() as f64)
}

/// Call when a client is refused, cut off or kept waiting for want of room.
pub(crate) fn note_shortage() {
    BUDGET.with(|it| it.short_at.set(Some(clock::now())));
}

pub(crate) fn was_short_lately() -> bool {
    BUDGET.with(|it| it.short_at.get()).is_some_and(|at| clock::now() < at + SHORTAGE_LASTS)
}

/// Corrects the allocator's count until it is dropped.
pub(crate) struct Claim(i64);

impl Claim {
    /// For memory that is about to be allocated, or that a C library allocates.
    pub(crate) fn new(bytes: u32) -> Self {
        Self::of(bytes.into())
    }

    /// For memory that is allocated and mostly left untouched.
    pub(crate) fn exempt(bytes: u32) -> Self {
        Self::of(-i64::from(bytes))
    }

    fn of(change: i64) -> Self {
        BUDGET.with(|it| it.claimed.update(|claimed| claimed + change));
        Self(change)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        BUDGET.with(|it| it.claimed.update(|claimed| claimed - self.0));
    }
}

/// Lets those who wait for room go on without, one at a time and in order. Otherwise all could wait
/// half-way for ever, and the largest would never get their turn.
pub(crate) fn overdraft() -> impl Future<Output = Option<OwnedSemaphorePermit>> {
    OVERDRAFT.with(Arc::clone).acquire_owned().map(Result::ok)
}

/// The most that has been held since this was last asked.
pub(crate) fn take_peak() -> u64 {
    let now = held();
    BUDGET.with(|it| it.peak.replace(now))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unread_input_makes_reads_small_and_unsent_replies_do_not() {
        fit_into(&Memory { limit: 1 << 40, ..Memory::default() });

        recount_socket(0, limit() / 2);
        assert!(are_sockets_tight() && !is_input_tight());

        recount_socket_input(0, limit() / 2);
        assert!(is_input_tight());
    }

    #[test]
    fn it_gives_way_to_large_workers_but_not_to_its_own_buffers() {
        let share = |own, buffers, in_use| {
            share_of(&Memory { limit: 1600, own, buffers, ..Memory::default() }, in_use)
        };

        assert_eq!([800, 1200, 2000].map(|own| share(own, 0, 0)), [400, 200, 100]);
        assert_eq!(share(1500, 700, 0), 400);
        assert_eq!(share(1400, 0, 300), 300);
    }
}

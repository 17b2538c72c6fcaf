//! Decides who may touch the part of a ring that only a large backlog reaches: the writer, or the
//! front as it gives those pages back to the system. Neither ever waits for the other.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

const RELEASED: u32 = 0;
const USED: u32 = 1;
/// It has not been written since the front last looked.
const STALE: u32 = 2;
const TAKEN: u32 = 3;

#[repr(transparent)]
pub(crate) struct Overflow(AtomicU32);

impl Overflow {
    /// Returns false, and does not call `write`, while the pages are being released.
    pub(crate) fn write(&self, write: impl FnOnce()) -> bool {
        let is_ours = self.0.swap(TAKEN, SeqCst) != TAKEN;
        if is_ours {
            write();
            self.0.store(USED, SeqCst);
        }
        is_ours
    }

    /// `release` says whether it could. It is called at the second look with no write between.
    pub(crate) fn release_if_stale(&self, release: impl FnOnce() -> bool) {
        let change = |from, to| self.0.compare_exchange(from, to, SeqCst, SeqCst).is_ok();
        if self.0.load(SeqCst) != RELEASED && !change(USED, STALE) && change(STALE, TAKEN) {
            self.0.store(if release() { RELEASED } else { STALE }, SeqCst);
        }
    }
}

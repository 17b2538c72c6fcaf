//! What one end of a link has asked of the other, such as a doorbell.
//!
//! One side states its wish and then looks at the ring. The other changes the ring and then looks
//! at the wish. A fence on each side means that at least one of them sees the other.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::atomic::{AtomicU32, fence};

#[derive(Default)]
#[repr(transparent)]
pub(crate) struct Wish(AtomicU32);

impl Wish {
    #[inline]
    pub(crate) fn state(&self, is_wished: bool) {
        self.0.store(is_wished.into(), Relaxed);
        fence(SeqCst);
    }

    #[inline]
    pub(crate) fn stands(&self) -> bool {
        fence(SeqCst);
        self.0.load(Relaxed) != 0
    }

    /// Returns whether it stood, and so must now be granted.
    #[inline]
    pub(crate) fn take(&self) -> bool {
        self.stands() && self.0.swap(0, Relaxed) != 0
    }
}

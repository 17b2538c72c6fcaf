//! Tells a flood of reset streams from clients that give up waiting.
//!
//! A reset frees a stream's place at once, while its request may go on running. So the limit on
//! streams alone would not bound the work that one connection can cause.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A stream that lasts longer has been held back by the limit on streams.
const QUICK: Duration = Duration::from_millis(500);
pub(super) const MAX_QUICK: u32 = 1000;
pub(super) const PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Resets {
    since: Cell<Option<Instant>>,
    count: Cell<u32>,
}

impl Resets {
    pub(super) fn handle_reset(&self, opened: Instant, now: Instant) {
        if self.is_flood() || now.duration_since(opened) >= QUICK {
            return;
        }
        if self.since.get().is_none_or(|since| now.duration_since(since) >= PERIOD) {
            self.since.set(Some(now));
            self.count.set(0);
        }
        self.count.update(|count| count + 1);
    }

    pub(super) fn is_flood(&self) -> bool {
        self.count.get() > MAX_QUICK
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_flood(age_millis: u64, gap_millis: u64) -> bool {
        let (resets, mut now) = (Resets::default(), Instant::now());
        for _ in 0..5000 {
            now += Duration::from_millis(gap_millis);
            resets.handle_reset(now, now + Duration::from_millis(age_millis));
        }
        resets.is_flood()
    }

    #[test]
    fn only_many_quick_resets_are_a_flood() {
        assert_eq!([is_flood(0, 9), is_flood(0, 11), is_flood(1000, 1)], [true, false, false]);
    }
}

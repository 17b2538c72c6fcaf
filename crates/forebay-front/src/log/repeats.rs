//! Keeps a line that would be written again and again from filling the log.

use std::collections::HashMap;
use std::time::{Duration, Instant};

/// What clients can cause at will is logged at most `BURST` times in `BURST_PERIOD` for each topic.
const BURST: u32 = 10;
const BURST_PERIOD: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Repeats {
    bursts: HashMap<&'static str, Burst>,
    said: HashMap<&'static str, Instant>,
}

struct Burst {
    began: Instant,
    lines: u32,
}

impl Repeats {
    /// `None` if the line is to be left out, or else how many were left out before it.
    pub(super) fn admit_to_burst(&mut self, topic: &'static str, now: Instant) -> Option<u32> {
        let fresh = || Burst { began: now, lines: 0 };
        let burst = self.bursts.entry(topic).or_insert_with(fresh);
        let mut left_out = 0;
        if now.duration_since(burst.began) >= BURST_PERIOD {
            left_out = std::mem::replace(burst, fresh()).lines.saturating_sub(BURST);
        }
        burst.lines = burst.lines.saturating_add(1);
        (burst.lines <= BURST).then_some(left_out)
    }

    /// Whether the line is the first of its topic for `period`.
    pub(super) fn admit_once_in(
        &mut self,
        period: Duration,
        topic: &'static str,
        now: Instant,
    ) -> bool {
        let is_due = self.said.get(topic).is_none_or(|at| now.duration_since(*at) >= period);
        if is_due {
            self.said.insert(topic, now);
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_after_a_flood_tells_how_many_were_left_out() {
        let (mut repeats, start) = (Repeats::default(), Instant::now());

        let written = (0..BURST + 3).filter_map(|_| repeats.admit_to_burst("flood", start));

        assert_eq!(written.collect::<Vec<_>>(), [0; BURST as usize]);
        assert_eq!(repeats.admit_to_burst("other", start), Some(0));
        assert_eq!(repeats.admit_to_burst("flood", start + BURST_PERIOD), Some(3));
        assert_eq!(repeats.admit_to_burst("flood", start + BURST_PERIOD), Some(0));
    }

    #[test]
    fn a_line_that_is_left_out_does_not_put_off_the_next() {
        let (mut repeats, start) = (Repeats::default(), Instant::now());
        let [minute, half] = [60, 30].map(Duration::from_secs);

        let written =
            [0, 1, 2].map(|step| repeats.admit_once_in(minute, "topic", start + half * step));

        assert_eq!(written, [true, false, true]);
    }
}

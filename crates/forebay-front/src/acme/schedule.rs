//! When to order a name's certificate.
//!
//! Let's Encrypt allows five failed validations of a name in an hour, and five certificates for it in
//! a week. A failure to reach it counts against neither.

use std::ops::Range;
use std::time::{Duration, SystemTime};

const HOUR: u64 = 3600;
/// In seconds, after each failed order in a row. The first is short, to try the other challenge.
/// They leave two of an hour's five for restarts.
const AFTER_REFUSALS: [u64; 6] = [5, 600, HOUR, 2 * HOUR, 4 * HOUR, 6 * HOUR];
const LONGEST_AFTER_SILENCE: u64 = 600;
const MOST_IN_AN_HOUR: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Failure {
    /// No order was placed.
    Unreached,
    Refused,
    RateLimited,
}

#[derive(Clone, Copy)]
pub(super) struct Schedule {
    pub(super) due: SystemTime,
    /// Each in a row.
    pub(super) refusals: usize,
    silences: u32,
}

impl Schedule {
    pub(super) fn new() -> Self {
        Self { due: SystemTime::UNIX_EPOCH, refusals: 0, silences: 0 }
    }

    pub(super) fn failures(&self) -> usize {
        self.refusals + self.silences as usize
    }

    /// It is renewed with a third of its life left. One that has just come waits for a third of
    /// that life whatever its dates are, or a wrong clock would order without end.
    pub(super) fn of(validity: &Range<SystemTime>, issued_at: Option<SystemTime>) -> Self {
        let third = validity.end.duration_since(validity.start).unwrap_or_default() / 3;
        let soonest = issued_at.map(|at| at + third.max(Duration::from_secs(1)));
        let due = validity.end - third;
        Self { due: soonest.map_or(due, |soonest| due.max(soonest)), ..Self::new() }
    }

    pub(super) fn handle_failure(&mut self, failure: Failure, now: SystemTime) {
        let usual = AFTER_REFUSALS.get(self.refusals).copied().unwrap_or(6 * HOUR);
        let seconds = match failure {
            Failure::Unreached => 2_u64.saturating_pow(self.silences).min(LONGEST_AFTER_SILENCE),
            Failure::Refused => usual,
            Failure::RateLimited => usual.max(HOUR),
        };
        match failure {
            Failure::Unreached => self.silences = self.silences.saturating_add(1),
            _ => (self.refusals, self.silences) = (self.refusals + 1, 0),
        }
        self.due = now + Duration::from_secs(seconds);
    }
}

/// Forgets the orders that no longer count. If too many do, returns the seconds until one is allowed.
pub(super) fn wait_after(orders: &mut Vec<u64>, now: u64) -> Option<u64> {
    orders.retain(|began| now.abs_diff(*began) < HOUR);
    let oldest = orders.iter().min().filter(|_| orders.len() >= MOST_IN_AN_HOUR)?;
    Some((oldest + HOUR - now).min(HOUR))
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: SystemTime = SystemTime::UNIX_EPOCH;

    fn day(number: u64) -> SystemTime {
        START + Duration::from_secs(number * 24 * HOUR)
    }

    #[test]
    fn a_certificate_is_renewed_with_a_third_left_but_never_at_once() {
        assert_eq!(Schedule::of(&(day(0)..day(90)), Some(day(0))).due, day(60));
        assert_eq!(Schedule::of(&(day(0)..day(90)), Some(day(400))).due, day(430));
        assert_eq!(Schedule::of(&(day(0)..day(90)), None).due, day(60));
    }

    #[test]
    fn a_name_that_never_validates_is_tried_three_times_in_the_first_hour() {
        let (mut schedule, mut tries) = (Schedule::new(), Vec::new());
        while schedule.due < day(2) {
            tries.push(schedule.due.duration_since(START).unwrap().as_secs() / HOUR);
            schedule.handle_failure(Failure::Refused, schedule.due);
        }

        assert_eq!(tries, [0, 0, 0, 1, 3, 7, 13, 19, 25, 31, 37, 43]);
    }

    #[test]
    fn restarts_cannot_pass_the_hourly_limit() {
        let (mut orders, mut placed) = (Vec::new(), 0);
        for now in (0..2 * HOUR).step_by(10) {
            if wait_after(&mut orders, now).is_none() {
                orders.push(now);
                placed += 1;
            }
        }

        assert_eq!(placed, 2 * MOST_IN_AN_HOUR);
    }
}

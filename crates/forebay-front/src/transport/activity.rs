//! What a connection is doing, and whether it has been at it for too long.
//!
//! The request path only sets flags. Time is added by the sweeper, one period at a time,
//! so no request pays for a timer and a frozen container times nothing out.

use std::cell::Cell;
use std::time::Duration;

/// A body or a reply must move at least this fast while the server waits on the client.
const MIN_BYTES_PER_SECOND: f64 = 1024.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    /// Nothing has come yet.
    #[default]
    New,
    /// Part of a head has come.
    Head,
    Request,
    Reply,
    /// Between requests.
    Idle,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    /// It is not in use, and can simply be closed.
    Unused,
    /// It is closed at once, though not for being slow: its descriptor is needed, its reply has
    /// no end and the server is stopping, or it seems to have left.
    Unwanted,
    HeadTooSlow,
    TransferTooSlow,
    /// Its request or its reply is piling up in memory that has no room for it.
    Overfull,
}

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) new: Duration,
    pub(super) head: Duration,
    pub(super) idle: Duration,
    pub(super) transfer: Duration,
    /// How long a reply to a half-closed connection may pause.
    pub(super) pause: Duration,
}

#[derive(Default)]
pub(crate) struct Activity {
    phase: Cell<Phase>,
    /// Time in this phase, counted from the first sweep that saw it.
    age: Cell<Option<Duration>>,
    holds: Cell<u32>,
    has_had_a_request: Cell<bool>,
    /// It has made two requests or more, and no sweep has found it idle since.
    is_in_demand: Cell<bool>,
    pub(crate) is_awaiting_body: Cell<bool>,
    /// Time spent waiting on the client, and the bytes moved when that count began.
    waited: Cell<Option<(Duration, u64)>>,
    /// Once the client has closed its side, the bytes moved by the latest sweep.
    half_closed_at: Cell<Option<u64>>,
}

impl Activity {
    fn enter(&self, phase: Phase) {
        self.phase.set(phase);
        self.age.set(None);
    }

    pub(super) fn hold(&self) {
        self.holds.set(self.holds.get() + 1);
    }

    pub(super) fn release(&self) {
        self.holds.set(self.holds.get().saturating_sub(1));
        if self.holds.get() == 0 {
            self.enter(Phase::Idle);
        }
    }

    /// A head's time does not run until the request before it is over.
    pub(super) fn handle_head_begun(&self) {
        if matches!(self.phase.get(), Phase::New | Phase::Idle) {
            self.enter(Phase::Head);
        }
    }

    /// The first head has its own time, as browsers open connections before they need them.
    pub(super) fn handle_handshake_done(&self) {
        self.enter(Phase::New);
    }

    pub(crate) fn handle_half_close(&self) {
        self.half_closed_at.set(self.half_closed_at.get().or(Some(0)));
    }

    pub(crate) fn handle_request(&self) {
        self.is_in_demand.set(self.has_had_a_request.replace(true));
        self.enter(Phase::Request);
        self.waited.set(None);
    }

    pub(crate) fn handle_reply(&self) {
        self.enter(Phase::Reply);
    }

    pub(super) fn is_idle(&self) -> bool {
        self.phase.get() == Phase::Idle
    }

    pub(super) fn is_in_demand(&self) -> bool {
        self.is_in_demand.get()
    }

    /// It is idle, and there is no reason to expect its next request at once.
    pub(super) fn is_resting(&self) -> bool {
        self.is_idle() && !self.is_in_demand.get()
    }

    /// Returns whether it is idle, and was not resting already.
    pub(super) fn begin_rest(&self) -> bool {
        self.is_idle() && self.is_in_demand.take()
    }

    pub(super) fn is_reading_head(&self) -> bool {
        self.phase.get() == Phase::Head
    }

    /// For an HTTP/2 connection, its open streams.
    pub(super) fn holds(&self) -> u32 {
        self.holds.get()
    }

    /// How long it has kept the server waiting without moving enough.
    pub(super) fn stalled_for(&self) -> Duration {
        self.waited.get().map_or(Duration::ZERO, |(waited, _)| waited)
    }

    pub(super) fn is_owed_a_reply(&self) -> bool {
        matches!(self.phase.get(), Phase::Head | Phase::Request)
    }

    pub(crate) fn may_make_a_request(&self) -> bool {
        self.phase.get() != Phase::Reply
    }

    /// How long it has gone without a whole head to show, if that is what it is doing.
    pub(super) fn unused_for(&self) -> Option<Duration> {
        self.age
            .get()
            .filter(|_| matches!(self.phase.get(), Phase::New | Phase::Head | Phase::Idle))
    }

    /// `moved` gives the bytes that have passed either way since the connection began.
    pub(super) fn handle_sweep(
        &self,
        period: Duration,
        limits: Limits,
        is_write_blocked: bool,
        moved: impl FnOnce() -> u64,
    ) -> Option<Verdict> {
        if is_write_blocked || self.is_awaiting_body.get() {
            self.age.set(None);
            let is_too_slow = self.is_too_slow(period, limits.transfer, moved());
            return is_too_slow.then_some(Verdict::TransferTooSlow);
        }
        let is_half_closed = self.half_closed_at.get().is_some();
        if is_half_closed && matches!(self.phase.get(), Phase::Request | Phase::Reply) {
            let moved = Some(moved());
            if self.half_closed_at.replace(moved) != moved {
                self.age.set(None);
            }
        }
        let age = self.age.get().map_or(Duration::ZERO, |age| age + period);
        self.age.set(Some(age));
        match self.phase.get() {
            Phase::New if age >= limits.new => Some(Verdict::Unused),
            Phase::Idle if age >= limits.idle => Some(Verdict::Unused),
            Phase::Head if age >= limits.head => Some(Verdict::HeadTooSlow),
            // It sends no more, and there has long been nothing to write that would show if it left.
            Phase::Request if is_half_closed && age >= limits.transfer => Some(Verdict::Unwanted),
            Phase::Reply if is_half_closed && age >= limits.pause => Some(Verdict::Unwanted),
            _ => None,
        }
    }

    fn is_too_slow(&self, period: Duration, timeout: Duration, moved: u64) -> bool {
        let quota = (timeout.as_secs_f64() * MIN_BYTES_PER_SECOND).ceil() as u64;
        let (waited, mark) = match self.waited.get() {
            Some((waited, mark)) if moved.saturating_sub(mark) < quota => (waited + period, mark),
            _ => (Duration::ZERO, moved),
        };
        self.waited.set(Some((waited, mark)));
        waited >= timeout
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const LIMITS: Limits = Limits {
        new: Duration::from_secs(30),
        head: Duration::from_secs(30),
        idle: Duration::from_secs(620),
        transfer: Duration::from_secs(60),
        pause: Duration::from_secs(10),
    };

    /// The second at which an upload at this rate is cut off.
    fn cut_off_at(bytes_per_second: u64) -> Option<u64> {
        let activity = Activity::default();
        activity.handle_request();
        activity.is_awaiting_body.set(true);
        (0..1000).find(|second| {
            activity.handle_sweep(SECOND, LIMITS, false, || second * bytes_per_second).is_some()
        })
    }

    #[test]
    fn a_transfer_must_keep_up_a_kilobyte_a_second() {
        assert_eq!([0, 1000, 1024].map(cut_off_at), [Some(60), Some(60), None]);
    }

    #[test]
    fn a_trickle_does_not_extend_the_time_for_a_head() {
        let activity = Activity::default();
        let cut_off = (0..1000).find(|_| {
            activity.handle_head_begun();
            activity.handle_sweep(SECOND, LIMITS, false, || 0) == Some(Verdict::HeadTooSlow)
        });

        assert_eq!(cut_off, Some(30));
    }

    #[test]
    fn a_half_closed_client_is_served_until_its_reply_pauses() {
        let activity = Activity::default();
        activity.handle_reply();
        activity.handle_half_close();
        let cut_off = (0..1000).find(|second| {
            activity.handle_sweep(SECOND, LIMITS, false, || 100.min(*second)).is_some()
        });

        assert_eq!(cut_off, Some(110));
    }

    #[test]
    fn waiting_for_the_app_is_not_the_clients_fault() {
        let activity = Activity::default();
        activity.handle_request();

        assert!((0..1000).all(|_| activity.handle_sweep(SECOND, LIMITS, false, || 0).is_none()));
    }
}

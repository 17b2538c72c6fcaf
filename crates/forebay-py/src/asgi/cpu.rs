//! Tells apart the CPU time of requests that share a loop.

use std::time::Duration;

use forebay_sys::sensors::own_cpu_time;

use crate::link::CpuTime;

/// The CPU time of every timed request's own task so far.
#[derive(Default)]
pub(super) struct Ledger(Duration);

pub(super) struct Account {
    own: Duration,
    /// What the process had used outside timed tasks when the request began.
    stray_before: Duration,
}

impl Ledger {
    pub(super) fn open(&self) -> Account {
        Account { own: Duration::ZERO, stray_before: self.stray() }
    }

    pub(super) fn add(&mut self, account: &mut Account, step: Duration) {
        self.0 = self.0.saturating_add(step);
        account.own = account.own.saturating_add(step);
    }

    pub(super) fn close(&self, account: &Account) -> CpuTime {
        CpuTime { own: account.own, stray: self.stray().saturating_sub(account.stray_before) }
    }

    fn stray(&self) -> Duration {
        own_cpu_time().saturating_sub(self.0)
    }
}

//! Tells apart the CPU time of requests that share a loop.

use std::time::Duration;

use forebay_sys::sensors::own_cpu_time;

use crate::link::CpuTime;

/// The CPU time of every timed request's own task so far.
#[derive(Default)]
pub(super) struct Ledger(Duration);

pub(super) struct Account {
    used: CpuTime,
    /// What the process had used outside timed tasks when the request began.
    stray_before: Duration,
}

impl Ledger {
    pub(super) fn open(&self) -> Account {
        Account { used: CpuTime::default(), stray_before: self.stray() }
    }

    pub(super) fn add(&mut self, account: &mut Account, cpu: Duration, wall: Duration) {
        self.0 = self.0.saturating_add(cpu);
        account.used.own = account.used.own.saturating_add(cpu);
        account.used.blocked = account.used.blocked.saturating_add(wall.saturating_sub(cpu));
    }

    pub(super) fn close(&self, account: &Account) -> CpuTime {
        CpuTime { stray: self.stray().saturating_sub(account.stray_before), ..account.used }
    }

    fn stray(&self) -> Duration {
        own_cpu_time().saturating_sub(self.0)
    }
}

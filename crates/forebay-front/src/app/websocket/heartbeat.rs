//! Finds clients that have vanished. Its pings also keep proxies from closing the connection.

use std::task::Context;
use std::time::Duration;

use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

const PING_INTERVAL: Duration = Duration::from_secs(20);
const MAX_UNANSWERED_PINGS: u32 = 3;

pub(super) struct Heartbeat {
    ticks: Interval,
    silent_intervals: u32,
    is_ping_due: bool,
}

impl Heartbeat {
    pub(super) fn new() -> Self {
        let mut ticks = interval_at(Instant::now() + PING_INTERVAL, PING_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { ticks, silent_intervals: 0, is_ping_due: false }
    }

    pub(super) fn handle_input(&mut self) {
        self.silent_intervals = 0;
    }

    /// An answer cannot be heard unless the front `is_listening`, as the app keeps up.
    pub(super) fn is_alive(&mut self, context: &mut Context<'_>, is_listening: bool) -> bool {
        while self.ticks.poll_tick(context).is_ready() {
            self.is_ping_due = self.silent_intervals > 0;
            self.silent_intervals = if is_listening { self.silent_intervals + 1 } else { 1 };
        }
        self.silent_intervals <= MAX_UNANSWERED_PINGS + 1
    }

    pub(super) fn take_ping(&mut self) -> bool {
        std::mem::take(&mut self.is_ping_due)
    }
}

//! Time as the front has lived it. It stands still while the process is frozen, so that no request
//! expires for that.

use std::cell::Cell;
use std::future::pending;
use std::time::{Duration, Instant};

/// The front reads the clock at least once a second, so a longer gap means that it was frozen.
const LONGEST_GAP: Duration = Duration::from_secs(2);

thread_local! {
    /// The real time at the latest reading, and the time that was given for it.
    static CLOCK: Cell<Option<(Instant, Instant)>> = const { Cell::new(None) };
    static FROZEN_FOR: Cell<Option<Duration>> = const { Cell::new(None) };
}

pub(crate) fn now() -> Instant {
    let real = tokio::time::Instant::now().into_std();
    let (last_read, mut now) = CLOCK.get().unwrap_or((real, real));
    match real.duration_since(last_read) {
        gap if gap < LONGEST_GAP => now += gap,
        gap => FROZEN_FOR.set(Some(gap)),
    }
    CLOCK.set(Some((real, now)));
    now
}

/// What [`now`] gave last, which saves a reading.
pub(crate) fn latest() -> Instant {
    CLOCK.get().map_or_else(now, |(_, latest)| latest)
}

/// About how long the latest freeze lasted, if there has been one since this was last asked.
pub(crate) fn take_freeze() -> Option<Duration> {
    FROZEN_FOR.take()
}

/// `None` is for ever.
pub(crate) async fn sleep(time: Option<Duration>) {
    let Some(time) = time else { return pending().await };
    let deadline = now() + time;
    while let Some(left) = deadline.checked_duration_since(now()).filter(|it| !it.is_zero()) {
        tokio::time::sleep(left).await;
    }
}

//! Gives the front's free memory back to the system, even while a light load goes on.

use std::rc::Rc;
use std::time::Duration;

use super::workers::Workers;
use crate::budget;

const PERIOD: Duration = Duration::from_secs(1);
const WORTH_TRIMMING: u64 = 4 * 1024 * 1024;

/// Calls `trim_memory` once a whole period has needed under half as much as an earlier one.
pub(crate) async fn trim_after_peaks(workers: Rc<Workers>, trim_memory: fn()) {
    let mut highest = 0;
    loop {
        tokio::time::sleep(PERIOD).await;
        workers.dispatcher().links().release_stale_pages();
        let recent = budget::take_peak();
        highest = recent.max(highest);
        if highest > 2 * recent + WORTH_TRIMMING {
            trim_memory();
            highest = recent;
        }
    }
}

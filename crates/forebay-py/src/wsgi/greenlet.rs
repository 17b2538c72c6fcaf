//! What a link does differently when a greenlet serves it, and so shares its thread with others.
//!
//! A switch copies the frames of [`super::run`] off the stack until the greenlet resumes. That is
//! sound, as all that others can reach is on the heap. PyO3's one piece of state for each thread
//! counts the calls in progress, which may end in any order, provided that none switches inside
//! `Python::detach`.

use std::time::{Duration, Instant};

use pyo3::intern;
use pyo3::prelude::*;

use crate::link::{CpuTime, Link};

/// How long a link that always has work keeps the thread.
const TURN: Duration = Duration::from_millis(1);

/// A `HubWaits`, as `_native.pyi` describes it. Its waits raise whatever is thrown into them.
pub(super) struct HubWaits(pub(super) Py<PyAny>);

impl HubWaits {
    pub(super) fn pause(&self, py: Python<'_>) -> PyResult<()> {
        self.0.call_method0(py, intern!(py, "pause")).map(drop)
    }

    pub(super) fn start_timing(&self, py: Python<'_>) -> PyResult<()> {
        self.0.call_method0(py, intern!(py, "start_timing")).map(drop)
    }

    pub(super) fn stop_timing(&self, py: Python<'_>) -> PyResult<CpuTime> {
        let (cpu, held): (u64, u64) =
            self.0.call_method0(py, intern!(py, "stop_timing"))?.extract(py)?;
        let [own, blocked] = [cpu, held.saturating_sub(cpu)].map(Duration::from_nanos);
        Ok(CpuTime { own, blocked })
    }
}

pub(super) struct Turns {
    hub_waits: HubWaits,
    resumed_at: Instant,
    shared_at: Instant,
}

impl Turns {
    pub(super) fn new(hub_waits: HubWaits) -> Self {
        Self { hub_waits, resumed_at: Instant::now(), shared_at: Instant::now() }
    }

    pub(super) fn wait_for_frames(&mut self, py: Python<'_>, link: &mut Link) -> PyResult<()> {
        if link.prepare_to_sleep() && !link.is_closed() {
            link.ring();
            self.hub_waits.0.call_method0(py, intern!(py, "wait"))?;
            self.resumed_at = Instant::now();
            forebay_sys::exit_if_forked_child();
            link.answer_doorbell(false);
        }
        Ok(())
    }

    /// Between two chunks. The greenlet may keep the thread, so its turn does not begin again.
    pub(super) fn share_if_due(&mut self, py: Python<'_>) -> PyResult<()> {
        if self.resumed_at.max(self.shared_at).elapsed() < TURN {
            return Ok(());
        }
        let result = self.hub_waits.0.call_method0(py, intern!(py, "share"));
        self.shared_at = Instant::now();
        result.map(drop)
    }

    pub(super) fn give_way_if_due(&mut self, py: Python<'_>) -> PyResult<()> {
        if self.resumed_at.elapsed() < TURN {
            return Ok(());
        }
        let result = self.hub_waits.0.call_method0(py, intern!(py, "give_way"));
        self.resumed_at = Instant::now();
        result.map(drop)
    }
}

//! Stops the other threads of a Python that has no GIL, in which a frame can be freed while it is read.
//!
//! CPython has no public call for that, but exports the one that its collector and `asyncio` use.

use pyo3::ffi::{self, PyInterpreterState, PyInterpreterState_Get};
use pyo3::prelude::*;
use rustc_hash::FxHashMap;

unsafe extern "C" {
    fn _PyEval_StopTheWorld(interpreter: *mut PyInterpreterState);
    fn _PyEval_StartTheWorld(interpreter: *mut PyInterpreterState);
}

pub(crate) struct Stopped<'py> {
    py: Python<'py>,
}

impl<'py> Stopped<'py> {
    pub(crate) fn new(py: Python<'py>) -> Self {
        // SAFETY: this thread is attached to the interpreter.
        unsafe { _PyEval_StopTheWorld(PyInterpreterState_Get()) };
        Self { py }
    }

    /// By each thread's ident. `sys._current_frames` lets them run on before it returns.
    pub(crate) fn innermost_frames(&self) -> FxHashMap<u64, Bound<'py, PyAny>> {
        let mut frames = FxHashMap::default();
        let Some(place) = place_of_ident(self.py) else { return frames };
        // SAFETY: a thread must run to leave the list or to change its frames, and none can. Every
        // state has the same layout. Each frame is a new reference, or null.
        unsafe {
            let mut thread = ffi::PyInterpreterState_ThreadHead(PyInterpreterState_Get());
            while !thread.is_null() {
                let frame = ffi::PyThreadState_GetFrame(thread).cast();
                if let Some(frame) = Bound::from_owned_ptr_or_opt(self.py, frame) {
                    frames.insert(thread.cast::<u64>().add(place).read(), frame);
                }
                thread = ffi::PyThreadState_Next(thread);
            }
        }
        frames
    }
}

impl Drop for Stopped<'_> {
    fn drop(&mut self) {
        // SAFETY: this thread stopped the others, and is still attached.
        unsafe { _PyEval_StartTheWorld(PyInterpreterState_Get()) };
    }
}

/// Which word of a thread's state is its ident. No call reads that, and it moves between versions.
fn place_of_ident(_attached: Python<'_>) -> Option<usize> {
    const FEWEST_WORDS: usize = 32;
    // SAFETY: an attached thread has a state, which is longer than that and begins zeroed.
    unsafe {
        let (own, ident) =
            (ffi::PyThreadState_Get().cast::<u64>(), ffi::PyThread_get_thread_ident());
        (0..FEWEST_WORDS).find(|place| own.add(*place).read() == ident)
    }
}

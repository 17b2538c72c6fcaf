//! Reads the frames and coroutines of other threads, which is safe only while those stand still.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyString, PyTuple};
use rustc_hash::FxHashMap;

#[cfg(Py_GIL_DISABLED)]
use crate::world::Stopped;

/// Of a deeper stack, the innermost frames are kept.
const MAX_DEPTH: usize = 300;

/// Runs no Python code, and nothing in `read` may stop the threads itself.
fn with_others_stopped<T>(py: Python<'_>, read: impl FnOnce() -> T) -> T {
    #[cfg(Py_GIL_DISABLED)]
    let _stopped = Stopped::new(py);
    uncollected(py, read)
}

/// Before Python 3.12, making a frame object can start a collection, whose finalisers let other
/// threads run and end. The process then deadlocks or crashes (CPython's gh-106883).
fn uncollected<T>(py: Python<'_>, read: impl FnOnce() -> T) -> T {
    // SAFETY: these versions have a GIL, which is held, and each call only sets a flag.
    let was_enabled = py.version_info() < (3, 12) && unsafe { pyo3::ffi::PyGC_Disable() } == 1;
    let result = read();
    if was_enabled {
        // SAFETY: as above.
        unsafe { pyo3::ffi::PyGC_Enable() };
    }
    result
}

type ByThread<T> = FxHashMap<u64, T>;

/// `read` gets each thread's innermost frame, and they stay where they are until it returns.
fn with_innermost_frames<'py, T>(
    py: Python<'py>,
    read: impl FnOnce(&ByThread<Bound<'py, PyAny>>) -> PyResult<T>,
) -> PyResult<T> {
    #[cfg(Py_GIL_DISABLED)]
    {
        let stopped = Stopped::new(py);
        let frames = stopped.innermost_frames();
        read(&frames)
    }
    #[cfg(not(Py_GIL_DISABLED))]
    {
        let find = py.import(intern!(py, "sys"))?.getattr(intern!(py, "_current_frames"))?;
        uncollected(py, || read(&find.call0()?.extract()?))
    }
}

/// Attributes that CPython itself computes, such as a coroutine's `cr_frame`, at one instant.
#[pyfunction]
pub(crate) fn peek<'py>(
    py: Python<'py>,
    attributes: Vec<(Bound<'py, PyAny>, Bound<'py, PyString>)>,
) -> PyResult<Vec<Bound<'py, PyAny>>> {
    with_others_stopped(py, || attributes.iter().map(|(owner, name)| owner.getattr(name)).collect())
}

/// Before Python 3.13, this leaves a copy of them in the frame until it ends.
#[pyfunction]
pub(crate) fn locals_of<'py>(frame: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    let py = frame.py();
    let (locals, copy) = (intern!(py, "f_locals"), intern!(py, "copy"));
    with_others_stopped(py, || frame.getattr(locals)?.call_method0(copy))
}

/// The frame and its callers, oldest first.
#[pyfunction]
pub(crate) fn call_chain(innermost: Bound<'_, PyAny>) -> PyResult<Vec<Bound<'_, PyAny>>> {
    let names = Names::new(innermost.py());
    with_others_stopped(innermost.py(), || names.chain(&innermost, usize::MAX))
}

/// The same for every thread, or only for one.
#[pyfunction]
#[pyo3(signature = (thread = None))]
pub(crate) fn call_chains(
    py: Python<'_>,
    thread: Option<u64>,
) -> PyResult<ByThread<Vec<Bound<'_, PyAny>>>> {
    let names = Names::new(py);
    with_innermost_frames(py, |frames| {
        let wanted = frames.iter().filter(|(ident, _)| thread.is_none_or(|it| it == **ident));
        wanted.map(|(ident, frame)| Ok((*ident, names.chain(frame, usize::MAX)?))).collect()
    })
}

/// The file, line and function of the frame and its callers, oldest first.
#[pyfunction]
pub(crate) fn places_of(innermost: Bound<'_, PyAny>) -> PyResult<Bound<'_, PyTuple>> {
    let names = Names::new(innermost.py());
    with_others_stopped(innermost.py(), || names.places(&innermost))
}

/// The same for each of these threads, at one instant.
#[pyfunction]
pub(crate) fn thread_stacks(
    py: Python<'_>,
    threads: Vec<u64>,
) -> PyResult<Vec<Bound<'_, PyTuple>>> {
    let (names, none) = (Names::new(py), py.None().into_bound(py));
    with_innermost_frames(py, |frames| {
        threads.iter().map(|thread| names.places(frames.get(thread).unwrap_or(&none))).collect()
    })
}

/// They are made beforehand, since a thread that is stopped may hold the lock for that.
struct Names<'py>([&'py Bound<'py, PyString>; 5]);

impl<'py> Names<'py> {
    fn new(py: Python<'py>) -> Self {
        Self([
            intern!(py, "f_back"),
            intern!(py, "f_code"),
            intern!(py, "co_filename"),
            intern!(py, "f_lineno"),
            intern!(py, "co_name"),
        ])
    }

    fn chain(
        &self,
        innermost: &Bound<'py, PyAny>,
        most: usize,
    ) -> PyResult<Vec<Bound<'py, PyAny>>> {
        let ([back, ..], mut frame, mut chain) = (self.0, innermost.clone(), Vec::new());
        while !frame.is_none() && chain.len() < most {
            let caller = frame.getattr(back)?;
            chain.push(std::mem::replace(&mut frame, caller));
        }
        chain.reverse();
        Ok(chain)
    }

    fn places(&self, innermost: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
        let [_, code, file, line, function] = self.0;
        let place = |frame: &Bound<'py, PyAny>| {
            let code = frame.getattr(code)?;
            Ok((code.getattr(file)?, frame.getattr(line)?, code.getattr(function)?))
        };
        let places: PyResult<Vec<_>> =
            self.chain(innermost, MAX_DEPTH)?.iter().map(place).collect();
        PyTuple::new(innermost.py(), places?)
    }
}

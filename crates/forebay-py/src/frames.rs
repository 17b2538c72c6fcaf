//! Reads the frames and coroutines of other threads, which is safe only while those stand still.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

/// Of a deeper stack, the innermost frames are kept.
const MAX_DEPTH: usize = 300;

/// Runs no Python code, and nothing in `read` may stop the threads itself.
fn with_others_stopped<T>(py: Python<'_>, read: impl FnOnce() -> T) -> T {
    #[cfg(Py_GIL_DISABLED)]
    let _stopped = world::Stopped::new(py);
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

/// With no GIL, a frame can be popped while it is read. CPython has no public way to prevent that,
/// but exports the one that its collector and `asyncio` use.
#[cfg(Py_GIL_DISABLED)]
mod world {
    use pyo3::Python;
    use pyo3::ffi::{PyInterpreterState, PyInterpreterState_Get};

    unsafe extern "C" {
        fn _PyEval_StopTheWorld(interpreter: *mut PyInterpreterState);
        fn _PyEval_StartTheWorld(interpreter: *mut PyInterpreterState);
    }

    pub(super) struct Stopped<'py>(#[expect(dead_code)] Python<'py>);

    impl<'py> Stopped<'py> {
        pub(super) fn new(py: Python<'py>) -> Self {
            // SAFETY: this thread is attached to the interpreter.
            unsafe { _PyEval_StopTheWorld(PyInterpreterState_Get()) };
            Self(py)
        }
    }

    impl Drop for Stopped<'_> {
        fn drop(&mut self) {
            // SAFETY: this thread stopped the others, and is still attached.
            unsafe { _PyEval_StartTheWorld(PyInterpreterState_Get()) };
        }
    }
}

/// Each thread's innermost frame, by its ident.
#[pyfunction]
pub(crate) fn current_frames(py: Python<'_>) -> PyResult<Bound<'_, PyAny>> {
    let read = py.import(intern!(py, "sys"))?.getattr(intern!(py, "_current_frames"))?;
    uncollected(py, || read.call0())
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

/// A thread's frames, oldest first.
#[pyfunction]
pub(crate) fn call_chain(innermost: Bound<'_, PyAny>) -> PyResult<Vec<Bound<'_, PyAny>>> {
    let names = Names::new(innermost.py());
    with_others_stopped(innermost.py(), || names.chain(&innermost, usize::MAX))
}

/// The file, line and function of each frame in each of these stacks, oldest first.
#[pyfunction]
pub(crate) fn places_of<'py>(
    py: Python<'py>,
    innermost: Vec<Bound<'py, PyAny>>,
) -> PyResult<Vec<Bound<'py, PyTuple>>> {
    let names = Names::new(py);
    // They are dropped only afterwards, as the last reference to a frame may run finalisers.
    let mut chains = Vec::new();
    with_others_stopped(py, || {
        let places_of = |frame| {
            let chain = names.chain(frame, MAX_DEPTH)?;
            let places = chain.iter().map(|it| names.place(it)).collect::<PyResult<Vec<_>>>();
            chains.push(chain);
            PyTuple::new(py, places?)
        };
        innermost.iter().map(places_of).collect()
    })
}

/// Under a GIL, no bytecode runs between finding the frames and reading them.
#[pyfunction]
pub(crate) fn thread_stacks(
    py: Python<'_>,
    threads: Vec<u64>,
) -> PyResult<Vec<Bound<'_, PyTuple>>> {
    let frames = current_frames(py)?.cast_into::<PyDict>()?;
    let frame_of = |thread| frames.call_method1(intern!(py, "get"), (thread,));
    places_of(py, threads.into_iter().map(frame_of).collect::<PyResult<_>>()?)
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

    fn place(&self, frame: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
        let [_, code, file, line, function] = self.0;
        let code = frame.getattr(code)?;
        (code.getattr(file)?, frame.getattr(line)?, code.getattr(function)?)
            .into_pyobject(frame.py())
    }
}

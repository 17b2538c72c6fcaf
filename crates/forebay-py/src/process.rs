//! What the server's processes need of the system and Python does not offer.

use std::cell::RefCell;
use std::ffi::{CString, OsString};
use std::os::fd::{AsFd, RawFd};
use std::os::unix::ffi::OsStringExt;

use forebay_sys::{NotInherited, Program, Trimmer};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

#[pyfunction]
pub(crate) fn run_front(py: Python<'_>, supervisor: RawFd) -> PyResult<()> {
    // The stop signals stay blocked, as the supervisor started this process.
    forebay_sys::name_process(c"forebay-front");
    // SAFETY: the front's process was started with this descriptor, and has no other use for it.
    let supervisor = unsafe { forebay_sys::adopt(supervisor) }?;
    let trim_memory = || {
        mimalloc::collect(true);
        // zstd's encoders come from there.
        forebay_sys::trim_malloc();
    };
    Ok(py.detach(|| forebay_front::run(supervisor, trim_memory))?)
}

/// It takes bytes, as this interpreter may not have the supervisor's encoding.
#[pyfunction]
pub(crate) fn run_keeper(
    lifeline: RawFd,
    command: Vec<Vec<u8>>,
    environment: Vec<(Vec<u8>, Vec<u8>)>,
    directory: Vec<u8>,
    descriptors: Vec<RawFd>,
) -> PyResult<()> {
    forebay_sys::name_process(c"forebay-keeper");
    let text = OsString::from_vec;
    let program = Program {
        command: command.into_iter().map(text).collect(),
        environment: environment.into_iter().map(|(name, it)| (text(name), text(it))).collect(),
        directory: text(directory),
        descriptors,
    };
    // SAFETY: the keeper's process was started with this descriptor, and only exits after this call.
    Ok(unsafe { forebay_sys::keep(forebay_sys::adopt(lifeline)?.into(), &program) }?)
}

#[pyfunction]
pub(crate) fn limit_arenas(count: u16) {
    forebay_sys::limit_arenas(count);
}

#[pyfunction]
pub(crate) fn trim_malloc() {
    forebay_sys::trim_malloc();
}

#[pyfunction]
pub(crate) fn trim_until_readable(py: Python<'_>, socket: RawFd) -> PyResult<()> {
    thread_local!(static TRIMMER: RefCell<Trimmer> = RefCell::default());
    // SAFETY: it is never closed here, so it is only borrowed.
    let socket = std::mem::ManuallyDrop::new(unsafe { forebay_sys::adopt(socket) }?);
    let wait =
        |it: &mut Trimmer| it.trim_until_readable(socket.as_fd(), || mimalloc::collect(true));
    py.detach(|| TRIMMER.with_borrow_mut(wait));
    Ok(())
}

#[pyfunction]
pub(crate) fn find_certificate_fault(chain: &str, key: &str) -> Option<String> {
    forebay_front::find_certificate_fault(chain, key)
}

#[pyfunction]
pub(crate) fn find_roots_fault(roots: &str) -> Option<String> {
    forebay_front::find_roots_fault(roots)
}

#[pyfunction]
pub(crate) fn log_line(format: &str, level: &str, message: &str) -> PyResult<Vec<u8>> {
    forebay_front::log_line(format, level, message)
        .ok_or_else(|| PyValueError::new_err("no such format or level"))
}

#[pyfunction]
pub(crate) fn name_process(name: &str) -> PyResult<()> {
    forebay_sys::name_process(&CString::new(name)?);
    Ok(())
}

#[pyfunction]
pub(crate) fn ignore_stop_signals() -> PyResult<()> {
    Ok(forebay_sys::ignore_stop_signals()?)
}

#[pyfunction]
pub(crate) fn die_when_closed(lifeline: RawFd) -> PyResult<()> {
    // SAFETY: it is never closed here, so it is only borrowed.
    let lifeline = std::mem::ManuallyDrop::new(unsafe { forebay_sys::adopt(lifeline) }?);
    Ok(forebay_sys::die_when_closed(lifeline.as_fd())?)
}

#[pyfunction]
pub(crate) fn enlarge_buffers(socket: RawFd) -> PyResult<()> {
    // SAFETY: it is never closed here, so it is only borrowed.
    let socket = std::mem::ManuallyDrop::new(unsafe { forebay_sys::adopt(socket) }?);
    forebay_sys::enlarge_buffers(socket.as_fd());
    Ok(())
}

/// The descriptor must then stay open for the life of the process.
#[pyfunction]
pub(crate) fn keep_from_children(descriptor: RawFd) -> PyResult<()> {
    // SAFETY: it is never closed here, so it is only borrowed.
    std::mem::forget(NotInherited::new(unsafe { forebay_sys::adopt(descriptor) }?));
    Ok(())
}

#[pyfunction]
pub(crate) fn is_forked_child() -> bool {
    forebay_sys::is_forked_child()
}

#[pyfunction]
pub(crate) fn handle_in_a_snapshot(signal: i32) -> PyResult<()> {
    Ok(forebay_sys::handle_in_a_snapshot(signal)?)
}

#[pyfunction]
pub(crate) fn handle_in_a_snapshot_when_asked(
    py: Python<'_>,
    signal: i32,
    asks: RawFd,
) -> PyResult<()> {
    // SAFETY: the caller gives it up.
    let asks = std::fs::File::from(unsafe { forebay_sys::adopt(asks) }?);
    Ok(py.detach(|| forebay_sys::handle_in_a_snapshot_when_asked(signal, asks))?)
}

#[pyfunction]
pub(crate) fn signal_thread(pid: i32, thread: i32, signal: i32) -> PyResult<()> {
    Ok(forebay_sys::signal_thread(pid, thread, signal)?)
}

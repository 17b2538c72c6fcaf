//! Sends what an app returns: a list, a file wrapper or any other iterable.

use std::os::fd::{BorrowedFd, RawFd};

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString, PyTuple};

use super::reply::Flow;
use super::shared_reply::SharedReply;
use crate::errors::wrong_type;
use crate::text::into_bytes;

const CHUNK: &str = "each chunk of the body";

#[inline]
pub(super) fn send(
    reply: &SharedReply,
    body: &Bound<'_, PyAny>,
    file_wrapper: &Bound<'_, PyAny>,
) -> PyResult<()> {
    let py = body.py();
    if let Ok(list) = body.cast_exact::<PyList>() {
        return match list.len() {
            1 => send_whole(py, reply, &[into_bytes(CHUNK, list.get_item(0)?)?]),
            _ => send_whole(py, reply, &into_chunks(list.iter())?),
        };
    }
    if let Ok(tuple) = body.cast_exact::<PyTuple>() {
        return send_whole(py, reply, &into_chunks(tuple.iter())?);
    }
    if body.get_type().is(file_wrapper) && send_file(reply, body)? {
        return Ok(());
    }
    send_stream(reply, body)
}

fn send_whole(py: Python<'_>, reply: &SharedReply, chunks: &[Bound<'_, PyBytes>]) -> PyResult<()> {
    let chunks = || chunks.iter().map(|chunk| chunk.as_bytes()).filter(|chunk| !chunk.is_empty());
    let mut reply = reply.lock(py)?;
    reply.suggest_length(chunks().map(|chunk| chunk.len() as u64).sum());
    for chunk in chunks() {
        if reply.write(py, chunk, true)? != Flow::WantsMore {
            return Ok(());
        }
    }
    reply.finish(py)
}

fn send_stream(reply: &SharedReply, body: &Bound<'_, PyAny>) -> PyResult<()> {
    let py = body.py();
    let is_text = body.is_instance_of::<PyBytes>() || body.is_instance_of::<PyString>();
    if body.is_none() || (is_text && !body.is_empty()?) {
        return Err(wrong_type(
            "what the app returns",
            "an iterable of bytes, such as [body]",
            body,
        ));
    }
    for chunk in body.try_iter()? {
        let chunk = into_bytes(CHUNK, chunk?)?;
        let flow = match chunk.as_bytes() {
            b"" => reply.lock(py)?.idle(py)?,
            bytes => reply.lock(py)?.write(py, bytes, false)?,
        };
        if flow != Flow::WantsMore {
            return Ok(());
        }
    }
    reply.lock(py)?.finish(py)
}

fn send_file(reply: &SharedReply, wrapper: &Bound<'_, PyAny>) -> PyResult<bool> {
    let py = wrapper.py();
    // A pipe, or the like, may give other bytes each time.
    if wrapper.call_method0(intern!(py, "seekable")).and_then(|it| it.is_truthy()).unwrap_or(false)
    {
        reply.lock(py)?.offer_ranges();
    }
    let range: Option<(RawFd, u64, u64)> =
        wrapper.call_method0(intern!(py, "file_range"))?.extract()?;
    let Some((file @ 0.., offset, size)) = range else { return Ok(false) };
    // SAFETY: the wrapper keeps its file open until it is closed, which is after this.
    let file = unsafe { BorrowedFd::borrow_raw(file) };
    reply.lock(py)?.send_file(py, file, offset, size)
}

fn into_chunks<'py>(
    items: impl Iterator<Item = Bound<'py, PyAny>>,
) -> PyResult<Vec<Bound<'py, PyBytes>>> {
    items.map(|item| into_bytes(CHUNK, item)).collect()
}

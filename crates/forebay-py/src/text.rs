//! Between bytes on the wire and Python's objects.

use std::borrow::Cow;

use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyList, PyMemoryView, PyString, PyTuple};

use crate::errors::wrong_type;

#[inline]
pub(crate) fn from_latin1<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyString>> {
    let (start, length) = (bytes.as_ptr().cast(), bytes.len() as ffi::Py_ssize_t);
    // SAFETY: the slice is valid, and the call returns a new `str`, or null with an error set.
    unsafe {
        let text = ffi::PyUnicode_DecodeLatin1(start, length, std::ptr::null());
        Ok(Bound::from_owned_ptr_or_err(py, text)?.cast_into_unchecked())
    }
}

#[inline]
pub(crate) fn as_latin1<'a>(what: &str, text: &'a Bound<'_, PyAny>) -> PyResult<Cow<'a, [u8]>> {
    let text = text.cast::<PyString>().map_err(|_| wrong_type(what, "str", text))?;
    let bytes = match text.to_str() {
        Ok(ascii) if ascii.is_ascii() => return Ok(ascii.as_bytes().into()),
        other => other.ok().and_then(|it| it.chars().map(|it| u8::try_from(it).ok()).collect()),
    };
    match bytes {
        Some(bytes) => Ok(Cow::Owned(bytes)),
        None => Err(PyValueError::new_err(format!(
            "{what} is not Latin-1: {:.80}",
            text.repr()?.to_str()?
        ))),
    }
}

/// Anything but plain `bytes` is copied, since it could change before it has been sent.
#[inline]
pub(crate) fn into_bytes<'py>(
    what: &str,
    data: Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyBytes>> {
    let data = match data.cast_into_exact::<PyBytes>() {
        Ok(bytes) => return Ok(bytes),
        Err(error) => error.into_inner(),
    };
    if let Ok(bytes) = data.cast::<PyBytes>() {
        return Ok(PyBytes::new(data.py(), bytes.as_bytes()));
    }
    if data.is_instance_of::<PyByteArray>() || data.is_instance_of::<PyMemoryView>() {
        return Ok(data.py().get_type::<PyBytes>().call1((data,))?.cast_into()?);
    }
    Err(wrong_type(what, "bytes", &data))
}

/// Calls `visit` with each name and value of an iterable of pairs.
#[inline]
pub(crate) fn for_each_header<'py>(
    headers: &Bound<'py, PyAny>,
    mut visit: impl FnMut(&Bound<'py, PyAny>, &Bound<'py, PyAny>) -> PyResult<()>,
) -> PyResult<()> {
    let mut visit_pair = |pair: Bound<'py, PyAny>| {
        let pair = match pair.cast_into::<PyTuple>() {
            Ok(pair) => pair,
            Err(error) => as_tuple(&error.into_inner())?,
        };
        match pair.len() {
            2 => visit(&*pair.get_borrowed_item(0)?, &*pair.get_borrowed_item(1)?),
            _ => Err(PyValueError::new_err("each header must be a pair of a name and a value")),
        }
    };
    match headers.cast_exact::<PyList>() {
        Ok(list) => list.iter().try_for_each(visit_pair),
        Err(_) => headers.try_iter()?.try_for_each(|pair| visit_pair(pair?)),
    }
}

fn as_tuple<'py>(pair: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyTuple>> {
    if pair.is_instance_of::<PyString>() || pair.is_instance_of::<PyBytes>() {
        return Err(wrong_type("each header", "a pair of a name and a value", pair));
    }
    PyTuple::new(pair.py(), pair.try_iter()?.take(3).collect::<PyResult<Vec<_>>>()?)
}

pub(crate) const REQUEST_ID: &[u8] = b"x-request-id";

/// As the front names it.
pub(crate) fn name_of_request<'a>(
    method: &str,
    raw_path: &[u8],
    ids: impl IntoIterator<Item = &'a [u8]>,
) -> String {
    let label = forebay_link::label(method, &String::from_utf8_lossy(raw_path));
    forebay_link::with_id(&label, forebay_link::request_id(ids))
}

/// `headers` is a scope's list, in which the app may have put anything since.
#[pyfunction]
pub(crate) fn request_label(method: &str, raw_path: &[u8], headers: &Bound<'_, PyAny>) -> String {
    let mut ids = Vec::new();
    let _ = for_each_header(headers, |name, value| {
        if name.cast::<PyBytes>()?.as_bytes() == REQUEST_ID {
            ids.push(value.cast::<PyBytes>()?.as_bytes().to_vec());
        }
        Ok(())
    });
    name_of_request(method, raw_path, ids.iter().map(Vec::as_slice))
}

/// Remembers the latest `str` made from bytes that seldom change, such as a method or a host.
#[derive(Default)]
pub(crate) struct Latest {
    bytes: Vec<u8>,
    text: Option<Py<PyString>>,
}

impl Latest {
    #[inline]
    pub(crate) fn get<'py>(
        &mut self,
        py: Python<'py>,
        bytes: &[u8],
    ) -> PyResult<&Bound<'py, PyString>> {
        let text = match self.text.take() {
            Some(text) if self.bytes == bytes => text,
            _ => {
                bytes.clone_into(&mut self.bytes);
                from_latin1(py, bytes)?.unbind()
            }
        };
        Ok(self.text.insert(text).bind(py))
    }
}

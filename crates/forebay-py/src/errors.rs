//! The exceptions that an app can get from the server.

use forebay_link::{DecodeError, HeadError};
use pyo3::exceptions::{PyBrokenPipeError, PyOSError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;

pyo3::create_exception!(
    forebay._native,
    ClientGone,
    PyBrokenPipeError,
    "Nothing more can reach the client."
);

pub(crate) fn client_gone() -> PyErr {
    ClientGone::new_err("the client has disconnected")
}

pub(crate) fn bad_head(error: HeadError) -> PyErr {
    PyValueError::new_err(error.to_string())
}

pub(crate) fn bad_frame(error: DecodeError) -> PyErr {
    PyOSError::new_err(error.to_string())
}

/// The app has broken a rule of its interface.
pub(crate) fn misuse(message: impl Into<String>) -> PyErr {
    PyRuntimeError::new_err(message.into())
}

pub(crate) fn too_short(missing: u64) -> PyErr {
    misuse(format!("the body is {missing} bytes short of its Content-Length"))
}

#[cold]
pub(crate) fn wrong_type(what: &str, wanted: &str, found: &Bound<'_, PyAny>) -> PyErr {
    match found.get_type().name() {
        Ok(found) => PyTypeError::new_err(format!("{what} must be {wanted}, not {found}")),
        Err(error) => error,
    }
}

//! The exceptions that an app can get from the server.

use forebay_link::HeadError;
use pyo3::exceptions::{PyBrokenPipeError, PyTypeError, PyValueError};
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

#[cold]
pub(crate) fn wrong_type(what: &str, wanted: &str, found: &Bound<'_, PyAny>) -> PyErr {
    match found.get_type().name() {
        Ok(found) => PyTypeError::new_err(format!("{what} must be {wanted}, not {found}")),
        Err(error) => error,
    }
}

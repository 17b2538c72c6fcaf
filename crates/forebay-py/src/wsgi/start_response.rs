//! The two callables through which a WSGI app replies.

use std::sync::Arc;

use forebay_link::{Frame, HeadWriter};
use pyo3::prelude::*;

use super::reply::Flow;
use super::shared_reply::SharedReply;
use crate::errors::{bad_head, client_gone};
use crate::text::{as_latin1, for_each_header, into_bytes};

#[pyclass(frozen, module = "forebay._native")]
pub(super) struct StartResponse {
    pub(super) reply: Arc<SharedReply>,
    pub(super) request: u64,
}

#[pymethods]
impl StartResponse {
    #[pyo3(signature = (status, headers, exc_info = None))]
    fn __call__(
        &self,
        py: Python<'_>,
        status: &Bound<'_, PyAny>,
        headers: &Bound<'_, PyAny>,
        exc_info: Option<&Bound<'_, PyAny>>,
    ) -> PyResult<Write> {
        let mut head =
            HeadWriter::from_status_line(&as_latin1("the status", status)?).map_err(bad_head)?;
        for_each_header(headers, |name, value| {
            let (name, value) =
                (as_latin1("a header's name", name)?, as_latin1("a header's value", value)?);
            head.header(&name, &value).map_err(bad_head)
        })?;
        let exc_info = exc_info.filter(|exc_info| exc_info.is_truthy().unwrap_or(true));
        let is_in_time = self.reply.lock_for(py, self.request)?.start(head, exc_info.is_some())?;
        match exc_info {
            Some(exc_info) if !is_in_time => Err(PyErr::from_value(exc_info.get_item(1)?)),
            _ => Ok(Write { reply: self.reply.clone(), request: self.request }),
        }
    }

    fn tell_pattern(&self, py: Python<'_>, depth: u8, variables: u16, tail: u8) -> PyResult<()> {
        let pattern = Frame::Pattern { depth, variables, tail };
        self.reply.lock_for(py, self.request)?.inbox.send(py, pattern);
        Ok(())
    }
}

#[pyclass(frozen, module = "forebay._native")]
struct Write {
    reply: Arc<SharedReply>,
    request: u64,
}

#[pymethods]
impl Write {
    fn __call__(&self, py: Python<'_>, data: Bound<'_, PyAny>) -> PyResult<()> {
        let data = into_bytes("the argument of write()", data)?;
        let mut reply = self.reply.lock_for(py, self.request)?;
        match reply.write(py, data.as_bytes(), false)? {
            Flow::Satisfied if reply.has_discarded_enough() => Err(client_gone()),
            Flow::ClientGone => Err(client_gone()),
            Flow::WantsMore | Flow::Satisfied => Ok(()),
        }
    }
}

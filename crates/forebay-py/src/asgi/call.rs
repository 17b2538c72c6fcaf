//! One call of the app, as its task sees it.

use std::time::Duration;

use forebay_link::Frame;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::event::Event;
use super::link::AsgiLink;
use super::message::Message;
use super::websocket::ABNORMAL;
use crate::link::CpuTime;

#[pyclass(frozen, module = "forebay._native")]
pub(crate) struct Call {
    pub(super) link: Py<AsgiLink>,
    #[pyo3(get)]
    pub(super) request: u64,
    #[pyo3(get)]
    pub(super) is_timed: bool,
    pub(super) is_websocket: bool,
}

#[pymethods]
impl Call {
    fn receive<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyDict>>> {
        let if_over = || match self.is_websocket {
            true => Event::Disconnect { code: ABNORMAL, reason: String::new() },
            false => Event::HttpDisconnect,
        };
        let event = self.link.get().act(py, |hub| hub.receive(py, self.request, if_over))?;
        event.map(|event| event.into_dict(py)).transpose()
    }

    fn send(&self, message: &Bound<'_, PyAny>) -> PyResult<Option<bool>> {
        let (py, message) = (message.py(), Message::parse(message)?);
        self.link.get().act(py, |hub| hub.send(py, self.request, message))?
    }

    fn has_backlog(&self, py: Python<'_>) -> PyResult<bool> {
        self.link.get().act(py, |hub| hub.has_backlog(self.request))
    }

    fn is_deserted(&self, py: Python<'_>) -> PyResult<bool> {
        self.link.get().act(py, |hub| hub.is_deserted(self.request))
    }

    fn set_cpu(
        &self,
        py: Python<'_>,
        cpu_nanoseconds: i64,
        blocked_nanoseconds: i64,
    ) -> PyResult<()> {
        let [own, blocked] = [cpu_nanoseconds, blocked_nanoseconds]
            .map(|count| Duration::from_nanos(count.try_into().unwrap_or(0)));
        self.link.get().act(py, |hub| hub.set_cpu(self.request, CpuTime { own, blocked }))
    }

    fn tell_pattern(&self, py: Python<'_>, depth: u8, variables: u16, tail: u8) -> PyResult<()> {
        let pattern = Frame::Pattern { depth, variables, tail };
        self.link.get().act(py, |hub| hub.tell(py, self.request, pattern))
    }

    fn note_database_use(&self, py: Python<'_>, mask: u64) -> PyResult<()> {
        self.link.get().act(py, |hub| hub.note_database_use(py, self.request, mask))
    }

    fn finish(&self, py: Python<'_>, has_failed: bool) -> PyResult<()> {
        self.link.get().act(py, |hub| hub.finish(py, self.request, has_failed))
    }
}

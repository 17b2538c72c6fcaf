//! The messages that an app receives.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};

use super::channel::Received;

pub(super) enum Event {
    Request(Received),
    HttpDisconnect,
    Connect,
    Data(Received),
    Disconnect { code: u16, reason: String },
}

impl Event {
    pub(super) fn into_dict(self, py: Python<'_>) -> PyResult<Bound<'_, PyDict>> {
        let message = PyDict::new(py);
        let set_type = |kind| message.set_item(intern!(py, "type"), kind);
        match self {
            Self::Request(piece) => {
                set_type(intern!(py, "http.request"))?;
                message.set_item(intern!(py, "body"), PyBytes::new(py, piece.bytes()))?;
                message.set_item(intern!(py, "more_body"), !piece.last)?;
            }
            Self::HttpDisconnect => set_type(intern!(py, "http.disconnect"))?,
            Self::Connect => set_type(intern!(py, "websocket.connect"))?,
            Self::Data(data) => {
                set_type(intern!(py, "websocket.receive"))?;
                let text = data.text.then(|| PyString::from_bytes(py, data.bytes())).transpose()?;
                let bytes = (!data.text).then(|| PyBytes::new(py, data.bytes()));
                message.set_item(intern!(py, "bytes"), bytes)?;
                message.set_item(intern!(py, "text"), text)?;
            }
            Self::Disconnect { code, reason } => {
                set_type(intern!(py, "websocket.disconnect"))?;
                message.set_item(intern!(py, "code"), code)?;
                message.set_item(intern!(py, "reason"), reason)?;
            }
        }
        Ok(message)
    }
}

//! The messages that an app sends.

use std::fs::File;
use std::io;
use std::path::PathBuf;

use forebay_link::HeadWriter;
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBytes, PyDict, PyMapping, PyString};

use crate::errors::{bad_head, wrong_type};
use crate::text::{as_latin1, for_each_header, into_bytes};

/// A close frame holds 125 bytes, of which the code takes two.
const MAX_CLOSE_REASON: usize = 123;

pub(super) enum Message {
    Reply(ReplyPart),
    /// An HTTP reply in place of a WebSocket.
    Denial(ReplyPart),
    Accept(HeadWriter),
    Data {
        bytes: PyBackedBytes,
        text: bool,
    },
    Close {
        code: u16,
        reason: String,
    },
}

pub(super) enum ReplyPart {
    Head(HeadWriter),
    Body {
        bytes: PyBackedBytes,
        more: bool,
    },
    /// The rest of the body.
    File {
        file: File,
        size: u64,
    },
}

impl Message {
    #[inline]
    pub(super) fn parse(message: &Bound<'_, PyAny>) -> PyResult<Self> {
        let py = message.py();
        let Ok(message) = message.cast::<PyDict>() else {
            let mapping = message
                .cast::<PyMapping>()
                .map_err(|_| wrong_type("a message", "a dict", message))?;
            let copy = PyDict::new(py);
            copy.update(mapping)?;
            return Self::parse(&copy);
        };
        let kind = required(message, intern!(py, "type"))?;
        match &*as_latin1("a message's type", &kind)? {
            b"http.response.start" => head(message).map(Self::Reply),
            b"http.response.body" => body(message).map(Self::Reply),
            b"http.response.pathsend" => file(message).map(Self::Reply),
            b"websocket.send" => data(message),
            b"websocket.accept" => accept(message).map(Self::Accept),
            b"websocket.close" => close(message),
            b"websocket.http.response.start" => head(message).map(Self::Denial),
            b"websocket.http.response.body" => body(message).map(Self::Denial),
            _ => Err(PyValueError::new_err(format!("unknown message type {}", kind.repr()?))),
        }
    }
}

#[inline]
fn optional<'py>(
    message: &Bound<'py, PyDict>,
    key: &Bound<'py, PyString>,
) -> PyResult<Option<Bound<'py, PyAny>>> {
    Ok(message.get_item(key)?.filter(|value| !value.is_none()))
}

#[inline]
fn required<'py>(
    message: &Bound<'py, PyDict>,
    key: &Bound<'py, PyString>,
) -> PyResult<Bound<'py, PyAny>> {
    optional(message, key)?
        .ok_or_else(|| PyValueError::new_err(format!("the message has no '{key}'")))
}

#[inline]
fn head(message: &Bound<'_, PyDict>) -> PyResult<ReplyPart> {
    let status = required(message, intern!(message.py(), "status"))?;
    let status = status.extract().map_err(|_| wrong_type("the status", "int", &status))?;
    with_headers(HeadWriter::from_code(status).map_err(bad_head)?, message).map(ReplyPart::Head)
}

#[inline]
fn with_headers(mut head: HeadWriter, message: &Bound<'_, PyDict>) -> PyResult<HeadWriter> {
    if let Some(headers) = optional(message, intern!(message.py(), "headers"))? {
        for_each_header(&headers, |name, value| {
            let written = match (name.cast::<PyBytes>(), value.cast::<PyBytes>()) {
                (Ok(name), Ok(value)) => head.header(name.as_bytes(), value.as_bytes()),
                _ => head
                    .header(&field("a header's name", name)?, &field("a header's value", value)?),
            };
            written.map_err(bad_head)
        })?;
    }
    Ok(head)
}

/// ASGI asks for bytes, but other servers take `str` too, and apps have come to rely on it.
fn field(what: &str, field: &Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
    match field.is_instance_of::<PyString>() {
        true => as_latin1(what, field).map(Vec::from),
        false => Ok(into_bytes(what, field.clone())?.as_bytes().into()),
    }
}

#[inline]
fn body(message: &Bound<'_, PyDict>) -> PyResult<ReplyPart> {
    let py = message.py();
    let bytes = match optional(message, intern!(py, "body"))? {
        Some(body) => into_bytes("the body", body)?,
        None => PyBytes::new(py, b""),
    };
    let more =
        optional(message, intern!(py, "more_body"))?.map_or(Ok(false), |more| more.is_truthy())?;
    Ok(ReplyPart::Body { bytes: bytes.into(), more })
}

fn file(message: &Bound<'_, PyDict>) -> PyResult<ReplyPart> {
    let path = required(message, intern!(message.py(), "path"))?;
    let path: PathBuf = path.extract().map_err(|_| wrong_type("the path", "str", &path))?;
    let (file, metadata) = forebay_sys::open_regular(&path)
        .map_err(|error| io::Error::new(error.kind(), format!("cannot send {path:?}: {error}")))?;
    Ok(ReplyPart::File { file, size: metadata.len() })
}

fn accept(message: &Bound<'_, PyDict>) -> PyResult<HeadWriter> {
    let mut head = HeadWriter::switching_protocols();
    if let Some(chosen) = optional(message, intern!(message.py(), "subprotocol"))? {
        let chosen = as_latin1("the subprotocol", &chosen)?;
        if !chosen.is_empty() {
            head.header(b"sec-websocket-protocol", &chosen).map_err(bad_head)?;
        }
    }
    with_headers(head, message)
}

fn data(message: &Bound<'_, PyDict>) -> PyResult<Message> {
    let py = message.py();
    if let Some(bytes) = optional(message, intern!(py, "bytes"))? {
        return Ok(Message::Data { bytes: into_bytes("'bytes'", bytes)?.into(), text: false });
    }
    let text = optional(message, intern!(py, "text"))?;
    let text =
        text.ok_or_else(|| PyValueError::new_err("the message has neither 'bytes' nor 'text'"))?;
    let text = text.cast::<PyString>().map_err(|_| wrong_type("'text'", "str", &text))?;
    Ok(Message::Data { bytes: text.encode_utf8()?.into(), text: true })
}

fn close(message: &Bound<'_, PyDict>) -> PyResult<Message> {
    let py = message.py();
    let code = optional(message, intern!(py, "code"))?.map_or(Ok(1000), |code| code.extract())?;
    let reason = optional(message, intern!(py, "reason"))?;
    let mut reason = reason.map_or(Ok(String::new()), |reason| reason.extract())?;
    if let Some(end) = (0..=MAX_CLOSE_REASON).rfind(|end| reason.is_char_boundary(*end)) {
        reason.truncate(end);
    }
    Ok(Message::Close { code, reason })
}

//! Makes each request's environ from a copy of one that already has most of its keys.

use forebay_link::{COMMON_NAMES, Name, Opening, Protocol, VARIABLE_MARK};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::errors::bad_frame;
use crate::text::{Latest, from_latin1};

/// A copy has room for this many keys, so that a browser's headers do not make it grow.
const ROOM: usize = 40;
/// Each thread keeps its own values.
const LONGEST_KEPT: usize = 256;

pub(super) struct Environs {
    template: Py<PyDict>,
    /// The key and the latest value for each common name. Most values repeat.
    common: Vec<(Py<PyString>, Latest)>,
    method: Latest,
    server_name: Latest,
    server_port: Latest,
    remote_address: Latest,
}

impl Environs {
    /// `shared` holds the keys that are the same for every request.
    pub(super) fn new(shared: &Bound<'_, PyDict>) -> PyResult<Self> {
        let py = shared.py();
        let template = PyDict::new(py);
        for (key, value) in shared {
            template.set_item(PyString::intern(py, key.extract()?), value)?;
        }
        template.set_item(intern!(py, "SERVER_PROTOCOL"), intern!(py, "HTTP/1.1"))?;
        template.set_item(intern!(py, "QUERY_STRING"), "")?;
        let always_set = [
            "wsgi.input",
            "REQUEST_METHOD",
            "PATH_INFO",
            "RAW_URI",
            "REQUEST_URI",
            "SERVER_NAME",
            "SERVER_PORT",
            "REMOTE_ADDR",
            "REMOTE_PORT",
        ];
        for key in always_set {
            template.set_item(PyString::intern(py, key), py.None())?;
        }
        // A dict doubles when it grows, and does not shrink when a key is deleted.
        let padding: Vec<_> =
            (template.len()..=ROOM / 2 + 1).map(|number| number.to_string()).collect();
        padding.iter().try_for_each(|key| template.set_item(key, py.None()))?;
        padding.iter().try_for_each(|key| template.del_item(key))?;

        let common_key = |name: &&str| PyString::intern(py, &key_for(name.as_bytes())).unbind();
        Ok(Self {
            template: template.unbind(),
            common: COMMON_NAMES.iter().map(|name| (common_key(name), Latest::default())).collect(),
            method: Latest::default(),
            server_name: Latest::default(),
            server_port: Latest::default(),
            remote_address: Latest::default(),
        })
    }

    #[inline]
    pub(super) fn make<'py>(
        &mut self,
        opening: &Opening<'_>,
        input: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let py = input.py();
        let environ = self.template.bind(py).copy()?;
        environ.set_item(intern!(py, "wsgi.input"), input)?;
        environ.set_item(intern!(py, "REQUEST_METHOD"), self.method.get(py, opening.method)?)?;
        let target = from_latin1(py, opening.target)?;
        environ.set_item(intern!(py, "RAW_URI"), &target)?;
        environ.set_item(intern!(py, "REQUEST_URI"), &target)?;
        let path =
            if opening.path == opening.target { target } else { from_latin1(py, opening.path)? };
        environ.set_item(intern!(py, "PATH_INFO"), path)?;
        if !opening.query.is_empty() {
            environ.set_item(intern!(py, "QUERY_STRING"), from_latin1(py, opening.query)?)?;
        }
        let version = match opening.protocol {
            Protocol::Http10 => Some(intern!(py, "HTTP/1.0")),
            Protocol::Http2 => Some(intern!(py, "HTTP/2")),
            Protocol::Http11 | Protocol::WebSocket => None,
        };
        if let Some(version) = version {
            environ.set_item(intern!(py, "SERVER_PROTOCOL"), version)?;
        }
        if opening.is_secure {
            environ.set_item(intern!(py, "wsgi.url_scheme"), intern!(py, "https"))?;
        }
        self.add_addresses(&environ, opening)?;
        for header in opening.headers() {
            let (name, value) = header.map_err(bad_frame)?;
            let common = match name {
                Name::Common(id) => self.common.get_mut(usize::from(id)),
                Name::Other(_) => None,
            };
            match common {
                Some((key, latest)) if !name.is_private() && value.len() <= LONGEST_KEPT => {
                    environ.set_item(&*key, latest.get(py, value)?)?
                }
                Some((key, _)) => environ.set_item(&*key, from_latin1(py, value)?)?,
                None => environ.set_item(key_for(name.as_bytes()), from_latin1(py, value)?)?,
            }
        }
        Ok(environ)
    }

    #[inline]
    fn add_addresses(
        &mut self,
        environ: &Bound<'_, PyDict>,
        opening: &Opening<'_>,
    ) -> PyResult<()> {
        let (py, mut digits) = (environ.py(), itoa::Buffer::new());
        let (name, port) = match opening.server.port {
            Some(port) => (opening.server.host, digits.format(port).as_bytes()),
            None => name_and_port_from_host(opening),
        };
        environ.set_item(intern!(py, "SERVER_NAME"), self.server_name.get(py, name)?)?;
        environ.set_item(intern!(py, "SERVER_PORT"), self.server_port.get(py, port)?)?;
        environ.set_item(
            intern!(py, "REMOTE_ADDR"),
            self.remote_address.get(py, opening.client.host)?,
        )?;
        match opening.client.port {
            Some(port) => {
                let port = from_latin1(py, digits.format(port).as_bytes())?;
                environ.set_item(intern!(py, "REMOTE_PORT"), port)
            }
            None => environ.del_item(intern!(py, "REMOTE_PORT")),
        }
    }
}

fn key_for(name: &[u8]) -> String {
    if let Some(variable) = name.strip_prefix(VARIABLE_MARK.as_bytes()) {
        return String::from_utf8_lossy(variable).into();
    }
    let mut key = String::with_capacity(name.len() + 5);
    if !matches!(name, b"content-length" | b"content-type") {
        key.push_str("HTTP_");
    }
    key.extend(
        name.iter().map(|&byte| if byte == b'-' { '_' } else { byte.to_ascii_uppercase().into() }),
    );
    key
}

/// A Unix socket has neither, and PEP 3333 lets neither be empty.
fn name_and_port_from_host<'a>(opening: &Opening<'a>) -> (&'a [u8], &'a [u8]) {
    let host = opening.headers().flatten().find(|(name, _)| name.as_bytes() == b"host");
    let host = host.map(|(_, value)| value).unwrap_or_default();
    let mut halves = host.rsplitn(2, |byte| *byte == b':');
    let (name, port) = match (halves.next(), halves.next()) {
        (Some(port), Some(name)) if port.iter().all(u8::is_ascii_digit) => (name, port),
        _ => (host, &b""[..]),
    };
    let usual: &[u8] = if opening.is_secure { b"443" } else { b"80" };
    (if name.is_empty() { b"localhost" } else { name }, if port.is_empty() { usual } else { port })
}

//! Makes each request's scope from a copy of one that already has its keys.

use forebay_link::{Address, COMMON_NAMES, Name, Opening, Protocol, VARIABLE_MARK};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyList, PyString, PyTuple};

use crate::errors::bad_frame;
use crate::text::from_latin1;

pub(super) struct Scopes {
    http: Py<PyDict>,
    websocket: Py<PyDict>,
    http_extensions: Py<PyDict>,
    versions: Py<PyDict>,
    /// What the app's lifespan has stored.
    state: Py<PyDict>,
    /// The latest pair for each common name. Most values repeat, and a pair cannot be changed.
    common_pairs: Py<PyList>,
    /// The latest server address, as a list of one.
    server: Py<PyList>,
}

impl Scopes {
    pub(super) fn new(state: Bound<'_, PyDict>, root_path: &str) -> PyResult<Self> {
        let py = state.py();
        let dict = |items: &[(&str, &str)], always_set: &[&str]| {
            let dict = PyDict::new(py);
            for (key, value) in items.iter().copied().chain(always_set.iter().map(|key| (*key, "")))
            {
                dict.set_item(PyString::intern(py, key), PyString::intern(py, value))?;
            }
            PyResult::Ok(dict.unbind())
        };
        let keys = [
            "asgi",
            "path",
            "raw_path",
            "query_string",
            "headers",
            "client",
            "server",
            "state",
            "extensions",
        ];
        let template = |items: &[(&str, &str)]| {
            dict(&[items, &[("http_version", "1.1"), ("root_path", root_path)]].concat(), &keys)
        };
        let extensions = PyDict::new(py);
        extensions.set_item(intern!(py, "http.response.pathsend"), PyDict::new(py))?;
        Ok(Self {
            http: template(&[("type", "http"), ("scheme", "http"), ("method", "GET")])?,
            websocket: template(&[("type", "websocket"), ("scheme", "ws")])?,
            http_extensions: extensions.unbind(),
            versions: dict(&[("version", "3.0"), ("spec_version", "2.3")], &[])?,
            state: state.unbind(),
            common_pairs: PyList::new(
                py,
                COMMON_NAMES
                    .iter()
                    .map(|name| (PyBytes::new(py, name.as_bytes()), PyBytes::new(py, b""))),
            )?
            .unbind(),
            server: PyList::new(py, [("", py.None())])?.unbind(),
        })
    }

    #[inline]
    pub(super) fn make<'py>(
        &self,
        py: Python<'py>,
        opening: &Opening<'_>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let is_websocket = opening.protocol == Protocol::WebSocket;
        let scope = if is_websocket { &self.websocket } else { &self.http }.bind(py).copy()?;
        if is_websocket {
            add_websocket_keys(&scope, opening)?;
        } else {
            scope.set_item(intern!(py, "extensions"), self.http_extensions.bind(py).copy()?)?;
            if opening.method != b"GET" {
                scope.set_item(intern!(py, "method"), from_latin1(py, opening.method)?)?;
            }
        }
        match opening.protocol {
            Protocol::Http10 => scope.set_item(intern!(py, "http_version"), intern!(py, "1.0"))?,
            Protocol::Http2 => scope.set_item(intern!(py, "http_version"), intern!(py, "2"))?,
            Protocol::Http11 | Protocol::WebSocket => {}
        }
        if opening.is_secure {
            let scheme = if is_websocket { intern!(py, "wss") } else { intern!(py, "https") };
            scope.set_item(intern!(py, "scheme"), scheme)?;
        }
        scope.set_item(intern!(py, "asgi"), self.versions.bind(py).copy()?)?;
        scope.set_item(intern!(py, "path"), String::from_utf8_lossy(opening.path))?;
        scope.set_item(intern!(py, "raw_path"), PyBytes::new(py, opening.raw_path))?;
        scope.set_item(intern!(py, "query_string"), PyBytes::new(py, opening.query))?;
        scope.set_item(intern!(py, "headers"), self.headers(&scope, opening)?)?;
        let client = Address { port: opening.client.port.or(Some(0)), ..opening.client };
        let client = (!client.host.is_empty()).then(|| address(py, client)).transpose()?;
        scope.set_item(intern!(py, "client"), client)?;
        scope.set_item(intern!(py, "server"), self.server(py, opening.server)?)?;
        scope.set_item(intern!(py, "state"), self.state.bind(py).copy()?)?;
        Ok(scope)
    }

    #[inline]
    fn headers<'py>(
        &self,
        scope: &Bound<'py, PyDict>,
        opening: &Opening<'_>,
    ) -> PyResult<Bound<'py, PyList>> {
        let (py, mut pairs) = (scope.py(), Vec::with_capacity(32));
        for header in opening.headers() {
            let (name, value) = header.map_err(bad_frame)?;
            pairs.push(match name {
                Name::Common(id) if !name.is_private() => self.common_pair(py, id.into(), value)?,
                Name::Other(name) if name.starts_with(VARIABLE_MARK.as_bytes()) => {
                    add_to_tls_extension(scope, name, value)?;
                    continue;
                }
                _ => (PyBytes::new(py, name.as_bytes()), PyBytes::new(py, value))
                    .into_pyobject(py)?,
            });
        }
        PyList::new(py, pairs)
    }

    #[inline]
    fn common_pair<'py>(
        &self,
        py: Python<'py>,
        id: usize,
        value: &[u8],
    ) -> PyResult<Bound<'py, PyTuple>> {
        let pairs = self.common_pairs.bind(py);
        let latest = pairs.get_item(id)?.cast_into::<PyTuple>()?;
        if latest.get_borrowed_item(1)?.cast::<PyBytes>()?.as_bytes() == value {
            return Ok(latest);
        }
        let pair = (latest.get_borrowed_item(0)?, PyBytes::new(py, value)).into_pyobject(py)?;
        pairs.set_item(id, &pair)?;
        Ok(pair)
    }

    #[inline]
    fn server<'py>(&self, py: Python<'py>, server: Address<'_>) -> PyResult<Bound<'py, PyTuple>> {
        let latest = self.server.bind(py).get_item(0)?.cast_into::<PyTuple>()?;
        let (host, port): (&str, Option<u16>) = latest.extract()?;
        if (host.as_bytes(), port) == (server.host, server.port) {
            return Ok(latest);
        }
        let server = address(py, server)?;
        self.server.bind(py).set_item(0, &server)?;
        Ok(server)
    }
}

#[inline]
fn address<'py>(py: Python<'py>, address: Address<'_>) -> PyResult<Bound<'py, PyTuple>> {
    (String::from_utf8_lossy(address.host), address.port).into_pyobject(py)
}

/// `variable` describes the client's certificate, under its name in a WSGI environ.
#[cold]
fn add_to_tls_extension(scope: &Bound<'_, PyDict>, variable: &[u8], value: &[u8]) -> PyResult<()> {
    let (py, extensions) = (scope.py(), scope.as_any().get_item("extensions")?);
    if !extensions.contains("tls")? {
        let tls = PyDict::new(py);
        for key in
            ["server_cert", "client_cert_name", "client_cert_error", "tls_version", "cipher_suite"]
        {
            tls.set_item(key, py.None())?;
        }
        tls.set_item("client_cert_chain", PyList::empty(py))?;
        extensions.set_item("tls", tls)?;
    }
    let (tls, text) = (extensions.get_item("tls")?, String::from_utf8_lossy(value));
    match variable {
        _ if value.is_empty() => Ok(()),
        b"=SSL_CLIENT_S_DN" => tls.set_item("client_cert_name", text),
        b"=SSL_CLIENT_CERT" => tls.set_item("client_cert_chain", [text]),
        b"=SSL_CLIENT_VERIFY" if value.starts_with(b"FAILED") => {
            tls.set_item("client_cert_error", text)
        }
        _ => Ok(()),
    }
}

fn add_websocket_keys(scope: &Bound<'_, PyDict>, opening: &Opening<'_>) -> PyResult<()> {
    let py = scope.py();
    let fields = opening
        .headers()
        .flatten()
        .filter(|(name, _)| name.as_bytes() == b"sec-websocket-protocol");
    let offered =
        fields.flat_map(|(_, field)| field.split(|byte| *byte == b',')).map(<[u8]>::trim_ascii);
    let offered = offered.filter(|name| !name.is_empty()).map(|name| from_latin1(py, name));
    scope.set_item(intern!(py, "subprotocols"), offered.collect::<PyResult<Vec<_>>>()?)?;
    let extensions = PyDict::new(py);
    extensions.set_item(intern!(py, "websocket.http.response"), PyDict::new(py))?;
    scope.set_item(intern!(py, "extensions"), extensions)
}

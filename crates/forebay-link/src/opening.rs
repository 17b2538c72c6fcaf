//! All that a worker is told of a request when it begins.

use crate::names::{COMMON_NAMES, Name};
use crate::wire::{DecodeError, Reader, patch, put_bytes};

const OTHER_NAME: u8 = u8::MAX;
pub const VARIABLE_MARK: &str = "=";
/// The variables that describe a client's certificate begin with this. ASGI gets only those.
pub const CLIENT_CERTIFICATE: &str = "SSL_CLIENT_";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Http10,
    Http11,
    WebSocket,
    Http2,
}

/// Where the request body is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body<'a> {
    Whole(&'a [u8]),
    /// These bytes, and then pieces once the worker gives credit.
    Begun(&'a [u8]),
    /// In the descriptor that was sent just before the frame.
    File,
    /// There is none. That descriptor is a socket, on which the app may open a WebSocket.
    Socket,
}

/// One end of a connection. A Unix socket has no port, and its path is the host.
/// A client that a proxy has named has no port either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Address<'a> {
    pub host: &'a [u8],
    pub port: Option<u16>,
}

impl<'a> Address<'a> {
    fn encode(self, buffer: &mut Vec<u8>) {
        put_bytes(buffer, self.host);
        buffer.extend_from_slice(&self.port.unwrap_or(0).to_le_bytes());
    }

    #[inline]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self { host: reader.bytes()?, port: Some(reader.u16()?).filter(|port| *port != 0) })
    }
}

/// Both ends of a connection and its security, encoded once for all its requests.
#[derive(Clone, Debug)]
pub struct Addresses(Box<[u8]>);

impl Addresses {
    pub fn new(client: Address<'_>, server: Address<'_>, is_secure: bool) -> Self {
        let mut buffer = Vec::with_capacity(client.host.len() + server.host.len() + 13);
        client.encode(&mut buffer);
        server.encode(&mut buffer);
        buffer.push(is_secure.into());
        Self(buffer.into())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening<'a> {
    pub protocol: Protocol,
    pub client: Address<'a>,
    pub server: Address<'a>,
    pub is_secure: bool,
    pub method: &'a [u8],
    /// The path and query as the client sent them.
    pub target: &'a [u8],
    pub raw_path: &'a [u8],
    /// The path, percent-decoded. For WSGI it lacks the root path.
    pub path: &'a [u8],
    pub query: &'a [u8],
    pub body: Body<'a>,
    headers: Reader<'a>,
}

impl<'a> Opening<'a> {
    #[inline]
    pub fn decode(bytes: &'a [u8]) -> Result<Self, DecodeError> {
        let mut reader = Reader(bytes);
        let protocol = match reader.u8()? {
            0 => Protocol::Http10,
            1 => Protocol::Http11,
            2 => Protocol::WebSocket,
            3 => Protocol::Http2,
            _ => return Err(DecodeError::Invalid("protocol")),
        };
        let client = Address::decode(&mut reader)?;
        let server = Address::decode(&mut reader)?;
        let is_secure = reader.flag()?;
        let method = reader.bytes()?;
        let target = reader.bytes()?;
        let mut halves = target.splitn(2, |byte| *byte == b'?');
        let (raw_path, query) =
            (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
        let path = if reader.flag()? { reader.bytes()? } else { raw_path };
        let headers = Reader(reader.bytes()?);
        let body = match reader.u8()? {
            0 => Body::Whole(reader.rest()),
            1 => Body::Begun(reader.rest()),
            2 => Body::File,
            3 => Body::Socket,
            _ => return Err(DecodeError::Invalid("body")),
        };
        Ok(Self {
            protocol,
            client,
            server,
            is_secure,
            method,
            target,
            raw_path,
            path,
            query,
            body,
            headers,
        })
    }

    #[inline]
    pub fn headers(&self) -> impl Iterator<Item = Result<(Name<'a>, &'a [u8]), DecodeError>> {
        self.headers.repeat(|reader| {
            let name = match reader.u8()? {
                OTHER_NAME => Name::Other(reader.bytes()?),
                id if usize::from(id) < COMMON_NAMES.len() => Name::Common(id),
                _ => return Err(DecodeError::Invalid("header id")),
            };
            Ok((name, reader.bytes()?))
        })
    }
}

pub struct OpeningWriter {
    buffer: Vec<u8>,
    headers_at: usize,
}

impl OpeningWriter {
    /// `decoded_path` is needed only if it differs from the path in `target`.
    #[inline]
    pub fn new(
        protocol: Protocol,
        addresses: &Addresses,
        method: &[u8],
        target: &[u8],
        decoded_path: Option<&[u8]>,
    ) -> Self {
        let mut buffer = Vec::with_capacity(1000);
        buffer.push(protocol as u8);
        buffer.extend_from_slice(&addresses.0);
        put_bytes(&mut buffer, method);
        put_bytes(&mut buffer, target);
        buffer.push(decoded_path.is_some().into());
        if let Some(path) = decoded_path {
            put_bytes(&mut buffer, path);
        }
        put_bytes(&mut buffer, &[]);
        Self { headers_at: buffer.len(), buffer }
    }

    /// `name` must be in lower case.
    #[inline]
    pub fn header(&mut self, name: &str, value: &[u8]) {
        self.named(Name::of(name), value);
    }

    #[inline]
    pub fn named(&mut self, name: Name<'_>, value: &[u8]) {
        match name {
            Name::Common(id) => self.buffer.push(id),
            Name::Other(name) => {
                self.buffer.push(OTHER_NAME);
                put_bytes(&mut self.buffer, name);
            }
        }
        put_bytes(&mut self.buffer, value);
    }

    /// For a WSGI environ, under its own name. It travels as a header that no client can send.
    pub fn variable(&mut self, name: &str, value: &[u8]) {
        self.header(&[VARIABLE_MARK, name].concat(), value);
    }

    #[inline]
    pub fn finish(mut self, body: Body<'_>) -> Vec<u8> {
        let length = (self.buffer.len() - self.headers_at) as u32;
        patch(&mut self.buffer, self.headers_at - 4, &length.to_le_bytes());
        let (kind, bytes) = match body {
            Body::Whole(bytes) => (0, bytes),
            Body::Begun(bytes) => (1, bytes),
            Body::File => (2, &[][..]),
            Body::Socket => (3, &[][..]),
        };
        self.buffer.push(kind);
        self.buffer.extend_from_slice(bytes);
        self.buffer
    }
}

//! Encodes a request's head for the link, doing here whatever would be slower in the worker.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashSet;
use std::io;
use std::time::{SystemTime, UNIX_EPOCH};

use forebay_http1::target;
use forebay_link::{CLIENT_CERTIFICATE, Name, OpeningWriter, Protocol};
use http::header::{COOKIE, HeaderName, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderMap, Version};
use percent_encoding::percent_decode_str;

use super::loading::Interface;
use crate::log::{Level, Log};
use crate::message::headers::{SCRIPT_NAME, is_reserved};
use crate::message::path::{encode, strip};
use crate::message::peer::{Peer, Proxies};
use crate::settings::Settings;
use crate::transport::request::Request;

/// The most names of dropped headers that are remembered, and so logged.
const MAX_DROPPED_NAMES: usize = 64;
static REQUEST_START: HeaderName = HeaderName::from_static("x-request-start");

pub(super) struct Encoder {
    root_path: String,
    proxies: Proxies,
    underscore_headers: Vec<String>,
    /// Headers whose dropping has been logged.
    dropped: RefCell<HashSet<Box<str>>>,
    log: Log,
}

impl Encoder {
    pub(super) fn new(settings: &Settings, log: &Log) -> io::Result<Self> {
        Ok(Self {
            root_path: settings.get("root_path")?,
            proxies: settings.get("forwarded_allow_ips")?,
            underscore_headers: settings.get("underscore_headers")?,
            dropped: RefCell::default(),
            log: log.clone(),
        })
    }

    #[inline]
    pub(super) fn begin(
        &self,
        request: &mut Request,
        interface: Interface,
        protocol: Protocol,
    ) -> OpeningWriter {
        let has_start = request.parts.headers.contains_key(&REQUEST_START)
            && self.keep_start_if_trusted(request);
        let Request { parts, peer, .. } = &*request;
        let mut writer = self.without_headers(request, interface, protocol);
        match (&request.internal, interface) {
            (Some(own), _) => {
                // Its client's start would pass for a long wait in the queue.
                let kept = own.headers.iter().filter(|(name, _)| **name != *REQUEST_START.as_str());
                kept.for_each(|(name, value)| writer.header(name, value))
            }
            (None, Interface::Asgi) => {
                write_for_scope(parts, &mut writer);
                let variables = peer.variables.as_deref().unwrap_or_default().iter();
                let own = variables.filter(|(name, _)| name.starts_with(CLIENT_CERTIFICATE));
                own.for_each(|(name, value)| writer.variable(name, value));
            }
            (None, Interface::Wsgi) => {
                self.write_for_environ(peer, &parts.headers, &mut writer);
                for (name, value) in peer.variables.as_deref().unwrap_or_default() {
                    writer.variable(name, value);
                }
                if let Some(root) = &peer.root_path {
                    writer.variable("SCRIPT_NAME", root.as_bytes());
                }
            }
        }
        if !has_start {
            write_start(request.arrived, &mut writer);
        }
        writer
    }

    /// A proxy that sends a PROXY header has not read the request, so only its client can have set it.
    #[inline(never)]
    fn keep_start_if_trusted(&self, request: &mut Request) -> bool {
        let sender = request.client.peer();
        let is_trusted = match sender.is_named {
            true => sender.is_behind_a_web_server || self.proxies.lists(sender.ip),
            false => self.proxies.trusts(sender.ip),
        };
        if !is_trusted {
            request.parts.headers.remove(&REQUEST_START);
        }
        is_trusted
    }

    /// A path may come with the root path or without. WSGI wants it without, and ASGI with.
    #[inline]
    fn without_headers(
        &self,
        request: &Request,
        interface: Interface,
        protocol: Protocol,
    ) -> OpeningWriter {
        let Request { parts, peer, .. } = request;
        let (method, target) = (parts.method.as_str().as_bytes(), &*target::whole(parts));
        let start = |target: &str, path: Option<&[u8]>| {
            OpeningWriter::new(protocol, &peer.addresses, method, target.as_bytes(), path)
        };
        let root = peer.root_path(&self.root_path);
        if root.is_empty() && !target.as_bytes().contains(&b'%') || target == "*" {
            return start(target, None);
        }
        let raw_path = target.split_once('?').map_or(target, |(path, _)| path);
        let path: Cow<[u8]> = percent_decode_str(raw_path).into();
        match (interface, strip(&path, root)) {
            (Interface::Wsgi, Some(inside)) => start(target, Some(inside)),
            (Interface::Asgi, None) => {
                start(&(encode(root.as_bytes()) + target), Some(&[root.as_bytes(), &path].concat()))
            }
            _ => start(target, Some(&path)),
        }
    }

    /// An environ has one value for each name, and its body has already been unchunked.
    fn write_for_environ(&self, peer: &Peer, headers: &HeaderMap, writer: &mut OpeningWriter) {
        let is_wanted = |name: &HeaderName| {
            name != TRANSFER_ENCODING
                && !is_reserved(name.as_str())
                && ((peer.root_path.is_some() && *name == SCRIPT_NAME)
                    || !self.is_dropped(name.as_str()))
        };
        if headers.len() == headers.keys_len() {
            for (name, value) in headers {
                let known = Name::of(name.as_str());
                if matches!(known, Name::Common(_)) || is_wanted(name) {
                    writer.named(known, value.as_bytes());
                }
            }
            return;
        }
        for name in headers.keys().filter(|name| is_wanted(name)) {
            writer.header(name.as_str(), &join(headers, name));
        }
    }

    /// `X_User` and `X-User` share a key in an environ, so a client could use the one to
    /// overwrite what a proxy put in the other.
    fn is_dropped(&self, name: &str) -> bool {
        if !name.as_bytes().contains(&b'_')
            || self.underscore_headers.iter().any(|kept| kept == name)
        {
            return false;
        }
        let name = name.get(..100).unwrap_or(name);
        let mut logged = self.dropped.borrow_mut();
        if logged.len() < MAX_DROPPED_NAMES && logged.insert(name.into()) {
            let message = format_args!(
                "dropped the header {name}: under WSGI a name with an underscore can pose as another; \
             --underscore-headers lets it through"
            );
            self.log.write(Level::Warning, message);
        }
        true
    }
}

/// As nginx's `t=${msec}`, from which monitoring agents work out the time in the queue.
#[inline]
fn write_start(arrived: SystemTime, writer: &mut OpeningWriter) {
    let mut rest = arrived.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
    let mut text = *b"t=0000000000.000";
    for digit in text.iter_mut().rev().filter(|it| **it == b'0') {
        (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
    }
    writer.header(REQUEST_START.as_str(), &text);
}

/// HTTP/2 splits the cookies, and apps look only at the first header (RFC 9113 §8.2.3).
fn write_for_scope(parts: &Parts, writer: &mut OpeningWriter) {
    let headers = &parts.headers;
    let joins_cookies = parts.version == Version::HTTP_2 && headers.contains_key(COOKIE);
    headers
        .iter()
        .filter(|(name, _)| !is_reserved(name.as_str()) && (!joins_cookies || *name != COOKIE))
        .for_each(|(name, value)| writer.header(name.as_str(), value.as_bytes()));
    if joins_cookies {
        writer.header(COOKIE.as_str(), &join(headers, &COOKIE));
    }
}

fn join(headers: &HeaderMap, name: &HeaderName) -> Vec<u8> {
    let values: Vec<_> = headers.get_all(name).iter().map(|value| value.as_bytes()).collect();
    values.join(if name == COOKIE { &b"; "[..] } else { b"," })
}

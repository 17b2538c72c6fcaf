//! Encodes a request's head for the link, doing here whatever would be slower in the worker.

use std::borrow::Cow;

use forebay_link::{OpeningWriter, Protocol};
use http::header::{COOKIE, HeaderName, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderMap, Version};
use percent_encoding::percent_decode_str;

use super::target;
use crate::client::Peer;
use crate::config::Interface;
use crate::edge::{SCRIPT_NAME, encode, strip};
use crate::front::Front;
use crate::headers::is_reserved;
use crate::log::Level;

/// The most names of dropped headers that are remembered, and so logged.
const MAX_DROPPED_NAMES: usize = 64;

pub(super) fn begin(
    front: &Front,
    peer: &Peer,
    parts: &Parts,
    protocol: Protocol,
) -> OpeningWriter {
    let (method, target) = (parts.method.as_str().as_bytes(), target::whole(parts));
    let mut writer = without_headers(front, peer, protocol, method, &target);
    match front.interface.get() {
        Interface::Asgi => write_for_scope(parts, &mut writer),
        Interface::Wsgi => {
            write_for_environ(front, peer, &parts.headers, &mut writer);
            for (name, value) in peer.variables.as_deref().unwrap_or_default() {
                writer.variable(name, value);
            }
            if let Some(root) = &peer.root_path {
                writer.variable("SCRIPT_NAME", root.as_bytes());
            }
        }
    }
    writer
}

/// A path may come with the root path or without. WSGI wants it without, and ASGI with.
#[inline]
pub(crate) fn without_headers(
    front: &Front,
    peer: &Peer,
    protocol: Protocol,
    method: &[u8],
    target: &str,
) -> OpeningWriter {
    let start = |target: &str, path: Option<&[u8]>| {
        OpeningWriter::new(protocol, &peer.addresses, method, target.as_bytes(), path)
    };
    let root = peer.root_path(&front.config);
    if root.is_empty() && !target.as_bytes().contains(&b'%') || target == "*" {
        return start(target, None);
    }
    let raw_path = target.split_once('?').map_or(target, |(path, _)| path);
    let path: Cow<[u8]> = percent_decode_str(raw_path).into();
    match (front.interface.get(), strip(&path, root)) {
        (Interface::Wsgi, Some(inside)) => start(target, Some(inside)),
        (Interface::Asgi, None) => {
            start(&(encode(root.as_bytes()) + target), Some(&[root.as_bytes(), &path].concat()))
        }
        _ => start(target, Some(&path)),
    }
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

/// An environ has one value for each name, and its body has already been unchunked.
fn write_for_environ(front: &Front, peer: &Peer, headers: &HeaderMap, writer: &mut OpeningWriter) {
    let is_wanted = |name: &HeaderName| {
        name != TRANSFER_ENCODING
            && !is_reserved(name.as_str())
            && ((peer.root_path.is_some() && *name == SCRIPT_NAME)
                || !is_dropped(front, name.as_str()))
    };
    if headers.len() == headers.keys_len() {
        for (name, value) in headers.iter().filter(|(name, _)| is_wanted(name)) {
            writer.header(name.as_str(), value.as_bytes());
        }
        return;
    }
    for name in headers.keys().filter(|name| is_wanted(name)) {
        writer.header(name.as_str(), &join(headers, name));
    }
}

fn join(headers: &HeaderMap, name: &HeaderName) -> Vec<u8> {
    let values: Vec<_> = headers.get_all(name).iter().map(|value| value.as_bytes()).collect();
    values.join(if name == COOKIE { &b"; "[..] } else { b"," })
}

/// `X_User` and `X-User` share a key in an environ, so a client could use the one to
/// overwrite what a proxy put in the other.
fn is_dropped(front: &Front, name: &str) -> bool {
    if !name.as_bytes().contains(&b'_')
        || front.config.underscore_headers.iter().any(|kept| kept == name)
    {
        return false;
    }
    let name = name.get(..100).unwrap_or(name);
    let mut logged = front.dropped_headers.borrow_mut();
    if logged.len() < MAX_DROPPED_NAMES && logged.insert(name.into()) {
        let message = format_args!(
            "dropped the header {name}: under WSGI a name with an underscore can pose as another; \
             --underscore-headers lets it through"
        );
        front.log.write(Level::Warning, message);
    }
    true
}

//! Believes what proxies say of a client, as far back as they are trusted.

use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use http::header::InvalidHeaderName;
use http::{HeaderMap, HeaderName};
use ipnet::IpNet;
use serde::Deserialize;

use super::Path;
use crate::client::Peer;
use crate::config::{Config, Interface};
use crate::front::Front;
use crate::headers::list;
use crate::log::Level;

static FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub(crate) static SCRIPT_NAME: HeaderName = HeaderName::from_static("script_name");

#[derive(Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Proxy {
    /// Whoever connects, but not the proxies that it names.
    Nearest,
    #[serde(untagged)]
    Network(IpNet),
}

/// A header by which a proxy gives the scheme, and its value that stands for HTTPS.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct SchemeHeader {
    name: HeaderName,
    value: String,
}

impl TryFrom<String> for SchemeHeader {
    type Error = InvalidHeaderName;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let (name, value) = text.split_once('=').unwrap_or_default();
        Ok(Self { name: name.parse()?, value: value.trim().into() })
    }
}

impl SchemeHeader {
    /// Most proxies replace it. If they add to it, the one that saw the client knows best.
    fn says_secure(&self, headers: &HeaderMap, hops: usize) -> Option<bool> {
        let said = list(headers, &self.name).rev().take(hops.max(1)).last()?;
        let said = if said.eq_ignore_ascii_case(b"wss") { b"https" } else { said };
        Some(said.eq_ignore_ascii_case(self.value.as_bytes()))
    }
}

/// Of the other end of a connection. `None` stands for a Unix socket.
pub(crate) fn is_trusted(front: &Front, ip: Option<IpAddr>) -> bool {
    let config = &front.config;
    is_listed(config, ip)
        || config.forwarded_allow_ips.iter().any(|it| matches!(it, Proxy::Nearest))
}

fn is_listed(config: &Config, ip: Option<IpAddr>) -> bool {
    let mut proxies = config.forwarded_allow_ips.iter();
    ip.is_none_or(|ip| proxies.any(|it| matches!(it, Proxy::Network(it) if it.contains(&ip))))
}

#[inline]
pub(super) fn find_client(front: &Front, peer: Rc<Peer>, headers: &HeaderMap) -> Rc<Peer> {
    let Config { scheme_headers, script_name_header, .. } = &front.config;
    let is_forwarding = |name: &HeaderName| {
        *name == FOR
            || scheme_headers.iter().any(|it| it.name == *name)
            || (*script_name_header && *name == SCRIPT_NAME)
    };
    match headers.keys().any(is_forwarding) {
        true => believe(front, peer, headers),
        false => peer,
    }
}

#[inline(never)]
fn believe(front: &Front, peer: Rc<Peer>, headers: &HeaderMap) -> Rc<Peer> {
    if peer.hides_a_stranger {
        return peer;
    } else if is_trusted(front, peer.ip) {
        return Rc::new(follow(front, &peer, headers));
    }
    let message = format_args!(
        "ignoring X-Forwarded-For and its like from {peer}; if that is your proxy, add it to \
         --forwarded-allow-ips"
    );
    front.log.write_once("forwarding", Level::Warning, message);
    peer
}

/// Each proxy adds its own client on the right, so all to the left of a stranger may be made up.
fn follow(front: &Front, proxy: &Peer, headers: &HeaderMap) -> Peer {
    let config = &front.config;
    let (mut ip, mut port, mut hops, mut hides_a_stranger) = (proxy.ip, proxy.port, 0_usize, false);
    for hop in list(headers, &FOR).rev() {
        // A PROXY header or a uwsgi packet was the nearest proxy's word, and it has only one.
        let is_nearest = hops == 0 && !proxy.is_named;
        if !is_nearest && !is_listed(config, ip) {
            break;
        }
        let Some(address) = parse_hop(hop) else {
            hides_a_stranger = true;
            break;
        };
        (ip, port, hops) = (Some(address.0.to_canonical()), address.1, hops + 1);
    }
    let is_secure = config.scheme_headers.iter().find_map(|it| it.says_secure(headers, hops));
    let mut client = proxy.client(ip, port, is_secure.unwrap_or(proxy.is_secure));
    client.hides_a_stranger = hides_a_stranger;
    if config.script_name_header && front.interface.get() == Interface::Wsgi {
        client.root_path = script_name(headers);
    }
    client
}

/// Normalised, so that no URL that is built on it can begin as a host does.
fn script_name(headers: &HeaderMap) -> Option<Box<str>> {
    let given = headers.get_all(&SCRIPT_NAME).iter().next_back()?;
    let path = Path::new(str::from_utf8(given.as_bytes()).ok()?, "");
    str::from_utf8(path.under("")?).ok().map(Box::from)
}

/// Azure's proxies add the port.
fn parse_hop(hop: &[u8]) -> Option<(IpAddr, Option<u16>)> {
    let text = str::from_utf8(hop).ok()?;
    let bare = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(text);
    let with_port = || text.parse().ok().map(|it: SocketAddr| (it.ip(), Some(it.port())));
    bare.parse().ok().map(|ip| (ip, None)).or_else(with_port)
}

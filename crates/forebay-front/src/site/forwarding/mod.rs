//! Believes what proxies say of a client, as far back as they are trusted.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;

use http::header::InvalidHeaderName;
use http::{HeaderMap, HeaderName};
use serde::Deserialize;

use crate::log::{Level, Log};
use crate::message::headers::{SCRIPT_NAME, list};
use crate::message::path::Path;
use crate::message::peer::{Peer, Proxies};
use crate::message::response::Response;
use crate::settings::Settings;
use crate::transport::request::Request;
use crate::transport::stage::{Service, Stage};

static FOR: HeaderName = HeaderName::from_static("x-forwarded-for");

pub(super) struct Forwarding {
    proxies: Proxies,
    /// The first that a request has decides.
    scheme_headers: Vec<SchemeHeader>,
    takes_script_name: bool,
    log: Log,
}

/// A header by which a proxy gives the scheme, and its value that stands for HTTPS.
#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct SchemeHeader {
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

impl Stage for Forwarding {
    #[inline]
    fn respond(
        &self,
        request: &mut Request,
        next: &impl Service,
    ) -> impl Future<Output = Response> {
        let is_forwarding = |name: &HeaderName| {
            *name == FOR
                || self.scheme_headers.iter().any(|it| it.name == *name)
                || (self.takes_script_name && *name == SCRIPT_NAME)
        };
        if request.parts.headers.keys().any(is_forwarding) && !request.peer.hides_its_client {
            self.believe(request);
        }
        next.call(request)
    }
}

impl Forwarding {
    pub(super) fn new(settings: &Settings, log: &Log) -> io::Result<Self> {
        Ok(Self {
            proxies: settings.get("forwarded_allow_ips")?,
            scheme_headers: settings.get("scheme_headers")?,
            takes_script_name: settings.get("script_name_header")? && settings.get("is_wsgi")?,
            log: log.clone(),
        })
    }

    #[inline(never)]
    fn believe(&self, request: &mut Request) {
        if self.proxies.trusts(request.peer.ip) {
            request.peer = Rc::new(self.follow(&request.peer, &request.parts.headers));
            return;
        }
        let message = format_args!(
            "ignoring X-Forwarded-For and its like from {}; if that is your proxy, add it to \
             --forwarded-allow-ips",
            request.peer
        );
        self.log.write_once("forwarding", Level::Warning, message);
    }

    /// Each proxy adds its own client on the right, so all to the left of a stranger may be made up.
    fn follow(&self, proxy: &Peer, headers: &HeaderMap) -> Peer {
        let (mut ip, mut port, mut hops, mut hides_its_client) =
            (proxy.ip, proxy.port, 0_usize, false);
        for hop in list(headers, &FOR).rev() {
            // A PROXY header or a uwsgi packet was the nearest proxy's word, and it has only one.
            let is_nearest = hops == 0 && !proxy.is_named;
            if !is_nearest && !self.proxies.lists(ip) {
                break;
            }
            let Some(address) = parse_hop(hop) else {
                hides_its_client = true;
                break;
            };
            (ip, port, hops) = (Some(address.0.to_canonical()), address.1, hops + 1);
        }
        let is_secure = self.scheme_headers.iter().find_map(|it| it.says_secure(headers, hops));
        let mut client = proxy.client(ip, port, is_secure.unwrap_or(proxy.is_secure));
        (client.hides_its_client, client.is_behind_a_web_server) = (hides_its_client, true);
        if self.takes_script_name {
            client.root_path = script_name(headers);
        }
        client
    }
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

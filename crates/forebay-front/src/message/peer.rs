//! Who is asking: the other end of a connection, or the client that a proxy has named.

use std::hash::{BuildHasher, RandomState};
use std::net::{IpAddr, SocketAddr};
use std::rc::Rc;
use std::sync::LazyLock;

use forebay_link::{Address, Addresses};
use ipnet::IpNet;
use rustix::net::{SocketAddrAny, SocketAddrUnix};
use serde::Deserialize;

/// The server's end of a connection, as apps are told it.
pub(crate) struct LocalEnd {
    host: Vec<u8>,
    pub(crate) port: Option<u16>,
}

impl LocalEnd {
    pub(crate) fn new(address: SocketAddrAny) -> Rc<Self> {
        if let Ok(address) = SocketAddr::try_from(address.clone()) {
            let host = address.ip().to_canonical().to_string().into_bytes();
            return Rc::new(Self { host, port: Some(address.port()) });
        }
        let unix = SocketAddrUnix::try_from(address).ok();
        let path = unix.as_ref().and_then(SocketAddrUnix::path_bytes);
        Rc::new(Self { host: path.unwrap_or_default().to_vec(), port: None })
    }
}

/// `--forwarded-allow-ips`. An address of `None` stands for a Unix socket.
#[derive(Deserialize)]
pub(crate) struct Proxies(Vec<Proxy>);

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Proxy {
    /// Whoever connects, but not the proxies that it names.
    Nearest,
    #[serde(untagged)]
    Network(IpNet),
}

impl Proxies {
    /// For the other end of a connection.
    pub(crate) fn trusts(&self, ip: Option<IpAddr>) -> bool {
        self.lists(ip) || self.0.iter().any(|it| matches!(it, Proxy::Nearest))
    }

    pub(crate) fn lists(&self, ip: Option<IpAddr>) -> bool {
        ip.is_none_or(|ip| {
            self.0.iter().any(|it| matches!(it, Proxy::Network(it) if it.contains(&ip)))
        })
    }
}

pub(crate) type Variables = Rc<[(String, Vec<u8>)]>;

#[derive(Clone)]
pub(crate) struct Peer {
    /// `None` on a Unix socket.
    pub(crate) ip: Option<IpAddr>,
    /// By which clients take turns in the queue.
    pub(crate) key: u64,
    /// The address as text, or empty.
    pub(crate) host: String,
    pub(crate) port: Option<u16>,
    pub(crate) is_secure: bool,
    /// A proxy has given its address.
    pub(crate) is_named: bool,
    /// That proxy has read the request, and will read the reply, as one that sends a PROXY header may not.
    pub(crate) is_behind_a_web_server: bool,
    /// It is a proxy that has named its client in a way that cannot be read.
    pub(crate) hides_its_client: bool,
    pub(crate) addresses: Addresses,
    /// For the environ: what a proxy that speaks uwsgi has, or what its certificate says.
    pub(crate) variables: Option<Variables>,
    /// What a proxy has given in place of `--root-path`.
    pub(crate) root_path: Option<Box<str>>,
    local: Rc<LocalEnd>,
}

/// One client may have a whole IPv6 /64. The hash is keyed, so that none can choose its collisions.
fn key_of(ip: Option<IpAddr>) -> u64 {
    static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
    match ip {
        Some(IpAddr::V6(ip)) => HASHER.hash_one(ip.to_bits() >> 64),
        _ => HASHER.hash_one(ip),
    }
}

impl Peer {
    pub(crate) fn new(
        ip: Option<IpAddr>,
        port: Option<u16>,
        local: Rc<LocalEnd>,
        is_secure: bool,
    ) -> Self {
        let ip = ip.map(|ip| ip.to_canonical());
        let host = ip.map(|ip| ip.to_string()).unwrap_or_default();
        let client = Address { host: host.as_bytes(), port };
        let server = Address { host: &local.host, port: local.port };
        let addresses = Addresses::new(client, server, is_secure);
        Self {
            ip,
            key: key_of(ip),
            host,
            port,
            is_secure,
            is_named: false,
            is_behind_a_web_server: false,
            hides_its_client: false,
            addresses,
            variables: None,
            root_path: None,
            local,
        }
    }

    /// The client that this proxy speaks for.
    pub(crate) fn client(&self, ip: Option<IpAddr>, port: Option<u16>, is_secure: bool) -> Self {
        Self {
            is_named: true,
            variables: self.variables.clone(),
            ..Self::new(ip, port, self.local.clone(), is_secure)
        }
    }

    #[inline]
    pub(crate) fn root_path<'a>(&'a self, usual: &'a str) -> &'a str {
        self.root_path.as_deref().unwrap_or(usual)
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&[u8]> {
        let found = self.variables.as_ref()?.iter().rfind(|(other, _)| other == name);
        found.map(|(_, value)| value.as_slice())
    }

    pub(crate) fn is_loopback(&self) -> bool {
        self.ip.is_some_and(|ip| ip.is_loopback())
    }
}

impl std::fmt::Display for Peer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.ip, self.hides_its_client) {
            (_, true) => formatter.write_str("a client whose X-Forwarded-For cannot be read"),
            (Some(ip), false) => ip.fmt(formatter),
            (None, false) => formatter.write_str("a Unix socket's client with no X-Forwarded-For"),
        }
    }
}

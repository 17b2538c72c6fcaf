//! Accepts connections, as far as descriptors allow.

use std::io;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use forebay_sys::Watched;
use rustix::io::Errno;
use rustix::net::{getsockname, sockopt};
use rustix::process::{Resource, getrlimit};
use serde::Deserialize;
use tokio::io::Interest;

use super::clients::Clients;
use super::connection;
use crate::clock;
use crate::log::Level;
use crate::message::peer::{LocalEnd, Peer};
use crate::spares::Spares;

/// Descriptors kept for links and spool files: a quarter of the limit, up to this many.
const MAX_RESERVE: u64 = 4096;
const RETRY_PAUSE: Duration = Duration::from_millis(10);
/// At a stop, the most connections taken from the backlog, which closing would reset.
const LAST_ACCEPTS: usize = 4096;

pub(crate) fn max_connections() -> usize {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    usize::try_from(limit - (limit / 4).min(MAX_RESERVE)).unwrap_or(usize::MAX)
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Scheme {
    Http,
    Https,
    Uwsgi,
}

pub(crate) struct Listener {
    socket: Watched,
    /// `None` if it listens on every address, so that each connection must be asked.
    local: Option<Rc<LocalEnd>>,
    pub(crate) scheme: Scheme,
    max_clients: usize,
    spares: Rc<Spares>,
    /// If it is a TCP listener with TLS.
    pub(crate) https_port: Option<u16>,
}

impl Listener {
    pub(crate) fn new(socket: OwnedFd, scheme: Scheme, spares: Rc<Spares>) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        let address = getsockname(&socket)?;
        let is_wildcard = SocketAddr::try_from(address.clone())
            .is_ok_and(|address| address.ip().is_unspecified());
        let local = LocalEnd::new(address);
        Ok(Self {
            https_port: local.port.filter(|_| scheme == Scheme::Https),
            spares,
            socket: Watched::new(socket, Interest::READABLE)?,
            local: (!is_wildcard).then_some(local),
            scheme,
            max_clients: max_connections(),
        })
    }

    pub(crate) async fn accept_until_draining(self, clients: Rc<Clients>) {
        tokio::select! {
            biased;
            () = clients.draining() => {}
            () = self.accept_for_ever(&clients) => {}
        }
        for _ in 0..LAST_ACCEPTS {
            if self.accept(&clients).is_err() {
                break;
            }
        }
    }

    async fn accept_for_ever(&self, clients: &Rc<Clients>) {
        loop {
            let accepted = self.socket.async_io(Interest::READABLE, |_| self.accept(clients)).await;
            let Err(error) = accepted else { continue };
            match Errno::from_io_error(&error) {
                Some(Errno::CONNABORTED | Errno::INTR) => continue,
                Some(Errno::MFILE | Errno::NFILE) => {
                    let closed = clients.evict_idle();
                    if closed == 0 {
                        clients.ran_out_at.set(Some(clock::now()));
                    }
                    let message = format_args!(
                        "out of descriptors with {} connections open: closed {closed} idle ones; \
                         raise the limit with ulimit -n",
                        clients.connections.get(),
                    );
                    clients.log.write_limited("descriptors", Level::Warning, message);
                }
                _ => {
                    let message = format_args!("cannot accept a connection: {error}");
                    clients.log.write_limited("accept", Level::Error, message);
                }
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    fn accept(&self, clients: &Rc<Clients>) -> io::Result<()> {
        if clients.connections.get() >= self.max_clients {
            return Err(Errno::MFILE.into());
        }
        self.spares.refill()?;
        let (socket, peer) = forebay_sys::accept(self.socket.as_fd())?;
        let peer = peer.and_then(|peer| SocketAddr::try_from(peer).ok());
        if peer.is_some() {
            let _ = sockopt::set_tcp_nodelay(&socket, true);
        }
        let local = match &self.local {
            Some(local) => local.clone(),
            None => LocalEnd::new(getsockname(&socket)?),
        };
        let (ip, port) = peer.map(|peer| (peer.ip(), peer.port())).unzip();
        let peer = Peer::new(ip, port, local, self.scheme == Scheme::Https);
        connection::spawn(clients, socket, peer, self.scheme == Scheme::Uwsgi)
    }
}

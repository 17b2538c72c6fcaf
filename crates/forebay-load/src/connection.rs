//! One HTTP/1.1 connection, closed when it is dropped.

use std::io;
use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::OwnedSemaphorePermit;
use tokio::task::{JoinHandle, spawn_local};

pub(crate) struct Connection {
    pub(crate) sender: SendRequest<Full<Bytes>>,
    driver: JoinHandle<()>,
}

impl Connection {
    /// The slot is given back when the socket closes, whichever side closes it.
    pub(crate) async fn open(
        address: SocketAddr,
        source: Option<IpAddr>,
        slot: OwnedSemaphorePermit,
    ) -> io::Result<Self> {
        let socket = match source {
            Some(source) => bound_to(source)?.connect(address).await?,
            None => TcpStream::connect(address).await?,
        };
        socket.set_nodelay(true)?;
        let (sender, driver) =
            http1::handshake(TokioIo::new(socket)).await.map_err(io::Error::other)?;
        let driver = spawn_local(async move {
            // A failure that matters also reaches the request that it interrupts.
            let _ = driver.await;
            drop(slot);
        });
        Ok(Self { sender, driver })
    }

    /// Closes the connection, and waits until its slot is free.
    pub(crate) async fn close(mut self) {
        self.driver.abort();
        let _ = (&mut self.driver).await;
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.driver.abort();
    }
}

fn bound_to(source: IpAddr) -> io::Result<TcpSocket> {
    let socket = if source.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.bind((source, 0).into())?;
    Ok(socket)
}

/// Reads a body to its end, and returns its first `keep` bytes.
pub(crate) async fn read_body(mut body: Incoming, keep: usize) -> hyper::Result<Vec<u8>> {
    let mut kept = Vec::new();
    while let Some(frame) = body.frame().await {
        if let Some(data) = frame?.data_ref() {
            kept.extend(data.iter().take(keep - kept.len()));
        }
    }
    Ok(kept)
}

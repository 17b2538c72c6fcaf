//! Each datagram on a wake socket is a path to poll now. It can ask for nothing else.

use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;

use forebay_sys::Watched;
use rustix::net::{RecvFlags, recv};
use tokio::io::Interest;
use tokio::task::{coop, spawn_local};

use super::handoff::MAX_PATH;
use super::registry::Registry;
use crate::clock;

pub(crate) fn listen_for_wakes(registry: &Rc<Registry>, socket: OwnedFd) -> io::Result<()> {
    let (registry, socket) = (registry.clone(), Watched::new(socket, Interest::READABLE)?);
    spawn_local(async move {
        // One more than a path can be, so that a datagram that was cut short matches none.
        let mut bytes = [0; MAX_PATH + 1];
        loop {
            let receive = |socket: &OwnedFd| Ok(recv(socket, &mut bytes, RecvFlags::DONTWAIT)?.0);
            let length = socket.async_io(Interest::READABLE, receive).await.unwrap_or(0);
            if let Some(Ok(path)) = bytes.get(..length).map(str::from_utf8) {
                registry.wake(path, clock::now());
            }
            // A sender that never pauses must not keep the thread to itself.
            coop::consume_budget().await;
        }
    });
    Ok(())
}

//! Lines of JSON, some with descriptors, to and from the supervisor or a worker.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use forebay_sys::{Watched, receive_with_descriptors, send_with_descriptors};
use rustix::net::Shutdown;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::Interest;

const MAX_MESSAGE: usize = 1024 * 1024;

pub(crate) struct Control {
    socket: Watched,
    unread: Vec<u8>,
    descriptors: VecDeque<OwnedFd>,
}

impl Control {
    pub(crate) fn new(socket: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        let socket = Watched::new(socket, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self { socket, unread: Vec::new(), descriptors: VecDeque::new() })
    }

    /// Only one of the two may receive, and only one may send.
    pub(crate) fn try_clone(&self) -> io::Result<Self> {
        Self::new(self.socket.get_ref().try_clone()?)
    }

    /// Fails with `UnexpectedEof` once the other end has closed. Safe to cancel.
    pub(crate) async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        self.receive_after(|| {}).await
    }

    /// Calls `make_room` before each read, as the kernel drops a descriptor that does not fit.
    pub(crate) async fn receive_after<T: DeserializeOwned>(
        &mut self,
        make_room: impl Fn(),
    ) -> io::Result<T> {
        loop {
            if let Some(end) = memchr::memchr(b'\n', &self.unread) {
                let line = self.unread.drain(..=end);
                return Ok(serde_json::from_slice(line.as_slice())?);
            }
            if self.unread.len() > MAX_MESSAGE {
                return Err(io::Error::other("a control message is too long"));
            }
            let read = |socket: &OwnedFd| {
                make_room();
                let mut bytes = [0; 8192];
                let count = receive_with_descriptors(
                    socket.as_fd(),
                    &mut bytes,
                    &mut self.descriptors,
                    false,
                )?;
                self.unread.extend(bytes.iter().take(count));
                Ok(count)
            };
            if self.socket.async_io(Interest::READABLE, read).await? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
    }

    /// The descriptor that came with the message just received.
    pub(crate) fn take_descriptor(&mut self) -> io::Result<OwnedFd> {
        self.descriptors.pop_front().ok_or_else(|| rustix::io::Errno::MFILE.into())
    }

    pub(crate) async fn send(
        &self,
        message: &impl Serialize,
        mut descriptors: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        let mut line = serde_json::to_vec(message)?;
        line.push(b'\n');
        while !line.is_empty() {
            let write =
                |socket: &OwnedFd| send_with_descriptors(socket.as_fd(), &line, descriptors, false);
            let count = self.socket.async_io(Interest::WRITABLE, write).await?;
            line.drain(..count);
            descriptors = &[];
        }
        Ok(())
    }

    pub(crate) fn finish_sending(&self) {
        let _ = rustix::net::shutdown(self.socket.get_ref(), Shutdown::Write);
    }
}

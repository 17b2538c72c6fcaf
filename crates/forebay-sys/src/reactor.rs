//! Registers a descriptor with tokio.

use std::io;
use std::ops::Deref;
use std::os::fd::OwnedFd;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// A descriptor whose readiness can be awaited.
pub struct Watched(AsyncFd<OwnedFd>);

impl Watched {
    /// Must be called inside a runtime.
    pub fn new(descriptor: OwnedFd, interest: Interest) -> io::Result<Self> {
        // SAFETY: the descriptor is owned, and only shared references to it are handed out,
        // so it can be neither closed nor replaced while it is registered.
        Ok(Self(unsafe { AsyncFd::register_with_interest(descriptor, interest) }?))
    }
}

impl Deref for Watched {
    type Target = AsyncFd<OwnedFd>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

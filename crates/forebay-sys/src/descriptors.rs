//! Descriptors that pass between processes, and the room for them.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, FromRawFd, OwnedFd, RawFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, FdFlags};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::platform;

/// Room for the most descriptors that one message of ours carries.
const SPACE: usize = rustix::cmsg_space!(ScmRights(4));
/// macOS reports no maximum, yet may refuse more than this.
pub const MOST_DESCRIPTORS_IF_UNLIMITED: u64 = 10_240;

/// Takes over a descriptor that is known only by number, and makes it close-on-exec.
///
/// # Safety
///
/// Nothing else may use or close the descriptor afterwards.
pub unsafe fn adopt(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: F_SETFD touches no memory, and fails if the number is not an open descriptor.
    if unsafe { libc::fcntl(number, libc::F_SETFD, libc::FD_CLOEXEC) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: it is open, and the caller gives it up.
    Ok(unsafe { OwnedFd::from_raw_fd(number) })
}

/// If it is not to wait, the socket must be non-blocking: macOS heeds no flag for that in a send.
pub fn send_with_descriptors(
    socket: BorrowedFd<'_>,
    bytes: &[u8],
    descriptors: &[BorrowedFd<'_>],
    wait: bool,
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors for one message"));
    }
    let flags = if wait { SendFlags::empty() } else { SendFlags::DONTWAIT };
    loop {
        match rustix::net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, flags) {
            Err(Errno::INTR) => {}
            // So macOS says that the socket is too full for the descriptors.
            Err(Errno::MSGSIZE) if wait => {
                _ = poll(&mut [PollFd::new(&socket, PollFlags::OUT)], None)
            }
            Err(Errno::MSGSIZE) => return Err(Errno::AGAIN.into()),
            result => return Ok(result?),
        }
    }
}

/// Appends to `descriptors`, which are close-on-exec. The kernel drops those that do not fit
/// under this process's limit.
pub fn receive_with_descriptors(
    socket: BorrowedFd<'_>,
    bytes: &mut [u8],
    descriptors: &mut impl Extend<OwnedFd>,
    wait: bool,
) -> io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); SPACE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = if wait { RecvFlags::empty() } else { RecvFlags::DONTWAIT };
    let flags = flags | platform::RECEIVE_CLOSE_ON_EXEC;
    let message = loop {
        match rustix::net::recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, flags) {
            // uvloop makes every descriptor that it watches non-blocking.
            Err(Errno::AGAIN) if wait => poll(&mut [PollFd::new(&socket, PollFlags::IN)], None)?,
            // macOS has dropped descriptors that did not fit, and kept the bytes for the next read.
            Err(Errno::MSGSIZE) => continue,
            result => break result?,
        };
    };
    for item in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = item {
            descriptors.extend(received.inspect(|descriptor| {
                if platform::RECEIVE_CLOSE_ON_EXEC.is_empty() {
                    let _ = rustix::io::fcntl_setfd(descriptor, FdFlags::CLOEXEC);
                }
            }));
        }
    }
    Ok(message.bytes)
}

/// Raises the limit on open descriptors as far as this process may.
pub fn raise_descriptor_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.current.max(limit.maximum.or(Some(MOST_DESCRIPTORS_IF_UNLIMITED)));
    let _ = setrlimit(Resource::Nofile, limit);
}

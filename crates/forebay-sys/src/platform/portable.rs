use std::ffi::CStr;
use std::fs::File;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
use std::{env, io, mem, ptr};

use libc::c_int;
use rustix::fs::OFlags;
use rustix::io::FdFlags;
use rustix::net::{RecvFlags, SocketAddrAny, sockopt};

pub(crate) const RECEIVE_CLOSE_ON_EXEC: RecvFlags = RecvFlags::empty();
pub(crate) const FOR_SEARCHING: OFlags = OFlags::RDONLY;
/// About what Linux gives a Unix socket. macOS gives 8 KB.
const SOCKET_BUFFER: usize = 200 * 1024;

static LIFELINE: AtomicI32 = AtomicI32::new(-1);

/// Not `shm_open`, since macOS rounds up the size of what that makes.
pub(crate) fn shared_memory(size: usize) -> io::Result<OwnedFd> {
    let file = nameless_file(&env::temp_dir()).or_else(|_| nameless_file(Path::new("/tmp")))?;
    file.set_len(size as u64)?;
    Ok(file.into())
}

pub fn nameless_file(directory: &Path) -> io::Result<File> {
    Ok(tempfile::NamedTempFile::new_in(directory)?.into_file())
}

pub fn read_if_cached(_file: &File, _block: &mut [u8], _offset: u64) -> bool {
    false
}

pub fn accept(listener: BorrowedFd<'_>) -> io::Result<(OwnedFd, Option<SocketAddrAny>)> {
    let (socket, address) = rustix::net::acceptfrom(listener)?;
    rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
    rustix::io::ioctl_fionbio(&socket, true)?;
    Ok((socket, address))
}

pub fn enlarge_buffers(socket: BorrowedFd<'_>) {
    let _ = sockopt::set_socket_send_buffer_size(socket, SOCKET_BUFFER);
    let _ = sockopt::set_socket_recv_buffer_size(socket, SOCKET_BUFFER);
}

/// The kernel can only send SIGIO, whose handler then does the killing. A thread that waited would
/// make every later fork unsafe. It serves one socket in a process.
pub fn die_when_closed(socket: BorrowedFd<'_>) -> io::Result<()> {
    LIFELINE.store(socket.as_raw_fd(), SeqCst);
    // SAFETY: all zeros is a valid `sigaction`, the handler is async-signal-safe, and F_SETOWN
    // touches no memory.
    let failed = unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = die_if_readable as extern "C" fn(c_int) as libc::sighandler_t;
        action.sa_flags = libc::SA_RESTART;
        libc::sigaction(libc::SIGIO, &action, ptr::null_mut()) < 0
            || libc::fcntl(socket.as_raw_fd(), libc::F_SETOWN, libc::getpid()) < 0
    };
    if failed {
        return Err(io::Error::last_os_error());
    }
    Ok(rustix::fs::fcntl_setfl(socket, rustix::fs::fcntl_getfl(socket)? | OFlags::ASYNC)?)
}

/// The signal also comes when the socket has room again.
extern "C" fn die_if_readable(_: c_int) {
    let mut entry = libc::pollfd { fd: LIFELINE.load(SeqCst), events: libc::POLLIN, revents: 0 };
    // SAFETY: the calls are async-signal-safe, and there is one entry. A poll that does not wait
    // leaves errno alone.
    unsafe {
        if libc::poll(&mut entry, 1, 0) == 1 {
            libc::kill(libc::getpid(), libc::SIGKILL);
        }
    }
}

pub fn is_in_memory(_directory: &Path) -> bool {
    false
}

pub fn name_process(_name: &CStr) {}

pub fn signal_thread(_pid: i32, _thread: i32, _signal: i32) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(target_vendor = "apple")]
pub fn unsent_bytes(socket: BorrowedFd<'_>) -> u64 {
    let (mut unsent, mut size): (c_int, _) = (0, size_of::<c_int>() as libc::socklen_t);
    let into = (&raw mut unsent).cast();
    // SAFETY: it writes at most the given size, or nothing if it fails.
    unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_NWRITE, into, &mut size)
    };
    u64::try_from(unsent).unwrap_or(0)
}

#[cfg(not(target_vendor = "apple"))]
pub fn unsent_bytes(_socket: BorrowedFd<'_>) -> u64 {
    0
}

pub fn input_memory(_socket: BorrowedFd<'_>) -> u64 {
    0
}

pub fn limit_unsent_bytes(_socket: BorrowedFd<'_>, _bytes: u32) {}

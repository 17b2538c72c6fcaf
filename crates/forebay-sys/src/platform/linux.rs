use std::ffi::CStr;
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;

use rustix::fs::{MemfdFlags, OFlags, SealFlags};
use rustix::io::ReadWriteFlags;
use rustix::net::{RecvFlags, SocketAddrAny, SocketFlags};

pub(crate) const RECEIVE_CLOSE_ON_EXEC: RecvFlags = RecvFlags::CMSG_CLOEXEC;
/// Opens a directory that may not be listed.
pub(crate) const FOR_SEARCHING: OFlags = OFlags::PATH;

pub(crate) fn shared_memory(size: usize) -> io::Result<OwnedFd> {
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let memory = rustix::fs::memfd_create(c"forebay-link", flags)?;
    rustix::fs::ftruncate(&memory, size as u64)?;
    // Shrinking it would crash whoever has it mapped. Some sandboxes have no seals.
    let _ = rustix::fs::fcntl_add_seals(&memory, SealFlags::SHRINK);
    Ok(memory)
}

pub fn nameless_file(directory: &Path) -> io::Result<File> {
    tempfile::tempfile_in(directory)
}

/// Fills `block`, unless that would wait for the disk, or the file system cannot tell.
pub fn read_if_cached(file: &File, block: &mut [u8], offset: u64) -> bool {
    let (length, flags) = (block.len(), ReadWriteFlags::NOWAIT);
    rustix::io::preadv2(file, &mut [IoSliceMut::new(block)], offset, flags) == Ok(length)
}

/// The new socket is non-blocking and close-on-exec.
pub fn accept(listener: BorrowedFd<'_>) -> io::Result<(OwnedFd, Option<SocketAddrAny>)> {
    Ok(rustix::net::acceptfrom_with(listener, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC)?)
}

/// Gives a Unix socket room for a burst of messages, which here it has already.
pub fn enlarge_buffers(_socket: BorrowedFd<'_>) {}

/// Has the kernel kill this process when the other end of `socket` closes or is written to.
/// It needs no thread and no GIL.
pub fn die_when_closed(socket: BorrowedFd<'_>) -> io::Result<()> {
    const F_SETSIG: libc::c_int = 10;
    // SAFETY: these commands take integers and touch no memory.
    let failed = unsafe {
        libc::fcntl(socket.as_raw_fd(), libc::F_SETOWN, libc::getpid()) < 0
            || libc::fcntl(socket.as_raw_fd(), F_SETSIG, libc::SIGKILL) < 0
    };
    if failed {
        return Err(io::Error::last_os_error());
    }
    Ok(rustix::fs::fcntl_setfl(socket, rustix::fs::fcntl_getfl(socket)? | OFlags::ASYNC)?)
}

/// Whether files there take memory that the kernel cannot write to a disk.
pub fn is_in_memory(directory: &Path) -> bool {
    const TMPFS_AND_RAMFS: [u32; 2] = [0x0102_1994, 0x8584_58f6];
    rustix::fs::statfs(directory).is_ok_and(|it| TMPFS_AND_RAMFS.contains(&(it.f_type as u32)))
}

/// Sets the name that `ps` and `top` show, up to 15 bytes.
pub fn name_process(name: &CStr) {
    // SAFETY: the name is a valid C string, which the kernel copies.
    unsafe { libc::prctl(libc::PR_SET_NAME, name.as_ptr()) };
}

/// Signals one thread of another process, and so interrupts none of the others.
pub fn signal_thread(pid: i32, thread: i32, signal: i32) -> io::Result<()> {
    // SAFETY: it takes integers and touches no memory.
    match unsafe { libc::syscall(libc::SYS_tgkill, pid, thread, signal) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

/// Bytes written to `socket` that its peer has not yet taken.
pub fn unsent_bytes(socket: BorrowedFd<'_>) -> u64 {
    let mut unsent: libc::c_int = 0;
    // SAFETY: this request writes one int, or nothing if it fails.
    unsafe { libc::ioctl(socket.as_raw_fd(), libc::TIOCOUTQ, &mut unsent) };
    u64::try_from(unsent).unwrap_or(0)
}

/// The memory that the kernel is charged for a socket's unread input. Each packet keeps its whole
/// buffer and a record, so small ones take several times their bytes.
pub fn input_memory(socket: BorrowedFd<'_>) -> u64 {
    // It is the first of the counters, and the kernel writes as many as there is room for.
    let (mut allocated, mut size) = (0_u32, size_of::<u32>() as libc::socklen_t);
    let into = (&raw mut allocated).cast();
    // SAFETY: it writes at most the given size, or nothing if it fails.
    unsafe {
        libc::getsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_MEMINFO, into, &mut size)
    };
    allocated.into()
}

/// A TCP socket then takes no more while this much waits to be sent. What is in flight does
/// not count, so a fast client far away loses no speed. Other sockets stay as they are.
pub fn limit_unsent_bytes(socket: BorrowedFd<'_>, bytes: u32) {
    let (level, name) = (libc::IPPROTO_TCP, libc::TCP_NOTSENT_LOWAT);
    let (value, size) = ((&raw const bytes).cast(), size_of::<u32>() as libc::socklen_t);
    // SAFETY: it reads the given size, which is that of `bytes`.
    unsafe { libc::setsockopt(socket.as_raw_fd(), level, name, value, size) };
}

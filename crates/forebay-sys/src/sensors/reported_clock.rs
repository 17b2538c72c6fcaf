//! Another process's CPU clock, where the system does not show it: a thread there is asked.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;
use std::{mem, ptr, thread};

use super::own_cpu_time;

/// Starts the thread, which needs no GIL and gets no signal. Returns the socket for the asker.
pub fn report_cpu_time() -> io::Result<OwnedFd> {
    let (mut ours, theirs) = UnixStream::pair()?;
    let answer = move || -> io::Result<()> {
        loop {
            ours.read_exact(&mut [0])?;
            ours.write_all(&(own_cpu_time().as_nanos() as u64).to_ne_bytes())?;
        }
    };
    // SAFETY: all zeros is a valid set of signals, and the sets outlive the calls.
    unsafe {
        let (mut all, mut usual) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut usual);
        let started = thread::Builder::new().spawn(answer);
        libc::pthread_sigmask(libc::SIG_SETMASK, &usual, ptr::null_mut());
        started.map(|_| theirs.into())
    }
}

pub struct ReportedClock(UnixStream);

impl ReportedClock {
    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        let mut socket = UnixStream::from(socket);
        socket.set_nonblocking(true)?;
        socket.write_all(b"?")?;
        Ok(Self(socket))
    }

    /// It never waits, so it gives the time as of the last call, and asks again.
    pub fn read(&self) -> io::Result<Duration> {
        let mut answer = [0; 8];
        if (&self.0).read(&mut answer)? < answer.len() {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        (&self.0).write_all(b"?")?;
        Ok(Duration::from_nanos(u64::from_ne_bytes(answer)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reading_is_as_of_the_one_before() {
        let clock = ReportedClock::new(report_cpu_time().unwrap()).unwrap();
        let next = || std::iter::repeat_with(|| clock.read()).flatten().next().unwrap();
        let before = own_cpu_time();

        next();

        let reading = next();
        assert!(before <= reading && reading <= own_cpu_time());
    }
}

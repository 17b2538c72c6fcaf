//! Stands between the supervisor and one run of a side process, so that nothing outlives the run.
//!
//! A program may close its descriptors, fork, and leave its session, so no lifeline of its own would
//! hold. The keeper holds one for it, and adopts its orphans. It exits when the last has gone.
//!
//! | On the lifeline | The keeper |
//! |---|---|
//! | A byte | Sends TERM to the program, which knows best how to stop its children |
//! | Its end | Kills the program and all its descendants |
//!
//! It answers with lines of JSON: `started` and then `exited`, or else `failed`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;
use std::{fs, mem, ptr, thread};

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions, kill_process, kill_process_group, wait};

use crate::LINUX_CALLS;
use crate::sensors::{ProcessStat, process_tree, processes};

/// Between rounds of killing, as a process may fork while the others are listed.
const PAUSE: Duration = Duration::from_millis(20);
const ORPHANS_PAUSE: Duration = Duration::from_millis(100);
const LAST_SIGNAL: libc::c_int = 64;

/// Its pid may then be another's.
static IS_REAPED: AtomicBool = AtomicBool::new(false);

pub struct Program {
    /// A path, and the arguments.
    pub command: Vec<OsString>,
    pub environment: Vec<(OsString, OsString)>,
    pub directory: OsString,
    /// What it inherits besides the standard three.
    pub descriptors: Vec<RawFd>,
}

/// Takes over the process, which must have all signals blocked.
///
/// # Safety
///
/// It closes every other descriptor, so nothing in the process may use one afterwards.
pub unsafe fn keep(mut lifeline: UnixStream, program: &Program) -> io::Result<()> {
    for descriptor in open_descriptors() {
        let is_wanted =
            descriptor == lifeline.as_raw_fd() || program.descriptors.contains(&descriptor);
        if descriptor > 2 && !is_wanted {
            // SAFETY: the caller has given them up.
            unsafe { libc::close(descriptor) };
        }
    }
    rustix::io::fcntl_setfd(&lifeline, rustix::io::FdFlags::CLOEXEC)?;
    #[cfg(linux_calls)]
    rustix::process::set_child_subreaper(Some(rustix::process::getpid()))?;

    let orders = lifeline.try_clone()?;
    // The supervisor may have gone, which the orders then show.
    let mut report = |kind: &str, number: i32| {
        let line = format!("{{\"type\":\"{kind}\",\"number\":{number}}}\n");
        let _ = lifeline.write_all(line.as_bytes());
    };
    let child = match start(program) {
        Ok(child) => child,
        Err(error) => {
            report("failed", error.raw_os_error().unwrap_or(libc::EINVAL));
            return Ok(());
        }
    };
    report("started", child.as_raw_pid());
    if let Err(error) = thread::Builder::new().spawn(move || obey(orders, child)) {
        signal_all(child, Signal::KILL);
        return Err(error);
    }
    loop {
        match wait(WaitOptions::empty()) {
            Ok(Some((pid, status))) if pid == child && !IS_REAPED.swap(true, SeqCst) => {
                report("exited", status.as_raw());
                signal_all(child, Signal::TERM);
            }
            Ok(_) | Err(Errno::INTR) => {}
            Err(_) => break,
        }
    }
    // Orphans that could not be adopted cannot be waited for either.
    while !LINUX_CALLS && !members(child).is_empty() {
        thread::sleep(ORPHANS_PAUSE);
    }
    Ok(())
}

fn start(program: &Program) -> io::Result<Pid> {
    let (path, arguments) = program.command.split_first().ok_or(Errno::INVAL)?;
    let mut command = Command::new(path);
    command.args(arguments).env_clear().envs(program.environment.iter().cloned());
    // A script's `kill 0` must not reach the keeper.
    command.current_dir(&program.directory).process_group(0);
    // SAFETY: these calls are async-signal-safe, and the set outlives them.
    unsafe {
        command.pre_exec(|| {
            for signal in 1..=LAST_SIGNAL {
                libc::signal(signal, libc::SIG_DFL);
            }
            let mut none = mem::zeroed();
            libc::sigemptyset(&mut none);
            libc::sigprocmask(libc::SIG_SETMASK, &none, ptr::null_mut());
            #[cfg(linux_calls)]
            rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
            Ok(())
        })
    };
    Ok(Pid::from_child(&command.spawn()?))
}

fn obey(mut orders: UnixStream, child: Pid) {
    while let Ok(1..) = orders.read(&mut [0]) {
        if !IS_REAPED.load(SeqCst) {
            let _ = kill_process(child, Signal::TERM);
        }
    }
    loop {
        signal_all(child, Signal::KILL);
        thread::sleep(PAUSE);
    }
}

fn signal_all(child: Pid, signal: Signal) {
    let members = members(child);
    // With no table of processes, the program's group is all that is known.
    if members.is_empty() {
        let _ = kill_process_group(child, signal);
    }
    for pid in members.into_iter().filter_map(|pid| Pid::from_raw(pid as i32)) {
        let _ = kill_process(pid, signal);
    }
}

/// The keeper's descendants. Where it adopts no orphans, those in the program's group are added.
fn members(child: Pid) -> BTreeSet<u32> {
    let mut members = BTreeSet::from_iter(process_tree(std::process::id()).into_iter().skip(1));
    if !LINUX_CALLS {
        let is_member = |it: &ProcessStat| it.group == child.as_raw_pid() as u32 && it.state != "Z";
        members.extend(processes(None).iter().filter(|(_, it)| is_member(it)).map(|(pid, _)| pid));
    }
    members
}

fn open_descriptors() -> Vec<RawFd> {
    let listing = fs::read_dir(if LINUX_CALLS { "/proc/self/fd" } else { "/dev/fd" });
    let entries = listing.into_iter().flatten().map_while(Result::ok);
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
}

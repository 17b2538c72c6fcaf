//! The readers of processes, on real ones.
#![cfg(linux_calls)]
#![allow(clippy::unwrap_used)]

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use forebay_sys::sensors::{
    Host, RunQueue, own_cpu_time, process_cpu_time, process_memory, process_tree,
};

/// A shell with a child of its own, and that child's pid. Both end when their input closes.
fn family() -> (Child, u32) {
    let mut shell = Command::new("sh")
        .args(["-c", "sh -c 'echo $$; read line'; true"])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let line = BufReader::new(shell.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (shell, line.parse().unwrap())
}

fn beside_idle_threads<T>(count: usize, action: impl FnOnce() -> T) -> T {
    let gate = RwLock::new(());
    thread::scope(|scope| {
        let _closed = gate.write().unwrap();
        for _ in 0..count {
            scope.spawn(|| drop(gate.read()));
        }
        action()
    })
}

#[test]
fn a_tree_has_every_descendant_and_nothing_else() {
    let (mut shell, grandchild) = family();

    assert_eq!(process_tree(shell.id()), [shell.id(), grandchild]);
    for threads in [0, 500] {
        let ours = beside_idle_threads(threads, || process_tree(std::process::id()));
        assert!(ours.contains(&shell.id()) && ours.contains(&grandchild));
    }
    shell.wait().unwrap();
}

#[test]
fn a_child_can_be_read_until_it_ends() {
    let (mut shell, _) = family();
    let pid = shell.id();
    let mut queue = RunQueue::new(pid);

    let memory = process_memory(pid).unwrap();
    assert!(0 < memory.private && memory.private <= memory.proportional);
    assert!(memory.proportional <= memory.resident);
    assert!(process_cpu_time(pid).unwrap() > Duration::ZERO);
    assert_eq!(queue.waited().unwrap(), Duration::ZERO);

    shell.wait().unwrap();

    assert!(process_memory(pid).is_err());
    assert!(process_cpu_time(pid).is_err());
    assert!(queue.waited().is_err());
    assert_eq!(process_tree(pid), [pid]);
}

#[test]
fn both_cpu_clocks_are_the_same_clock() {
    let before = own_cpu_time();
    let by_pid = process_cpu_time(std::process::id()).unwrap();

    assert!(before <= by_pid && by_pid <= own_cpu_time());
    assert!(process_cpu_time(0).is_err() && process_cpu_time(u32::MAX).is_err());
}

#[test]
fn more_busy_threads_than_cores_are_seen_to_wait() {
    let is_done = AtomicBool::new(false);
    let mut queue = RunQueue::new(std::process::id());
    let deadline = Instant::now() + Duration::from_secs(60);
    let is_running = || !is_done.load(Relaxed) && Instant::now() < deadline;

    thread::scope(|scope| {
        for _ in 0..=Host::new().cores() {
            scope.spawn(|| while is_running() {});
        }
        beside_idle_threads(100, || {
            let mut waited = Duration::ZERO;
            while waited < Duration::from_millis(20) {
                assert!(is_running());
                waited += queue.waited().unwrap();
            }
        });
        is_done.store(true, Relaxed);
    });
}

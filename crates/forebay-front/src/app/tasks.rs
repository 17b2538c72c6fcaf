//! The tasks that drive the dispatcher: one for each worker and link, and three helpers.

use std::collections::VecDeque;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::Duration;

use forebay_sched::{Decision, Lifetime, LinkId, TICK, WINDOW, WorkerId};
use forebay_sys::Watched;
use forebay_sys::sensors::{ReportedClock, own_cpu_time};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::mpsc;
use tokio::task::{JoinSet, yield_now};

use super::links::NewLink;
use super::nap;
use super::sensing::cpu_meter::CpuMeters;
use super::workers::Workers;
use crate::clock;
use crate::control::Control;
use crate::log::Level;
use crate::log::app_output::AppOutput;
use crate::spares::Spares;

const LIFE_CHECK: Duration = Duration::from_secs(1);
/// Looks for further requests before a doorbell is rung.
const MOST_GATHERINGS: usize = 8;
const EXIT_CHECK: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum FromWorker {
    Log {
        level: Level,
        text: String,
    },
    /// The text follows the name of the request's route.
    Blocking {
        request: Option<u64>,
        text: String,
    },
    /// Of its requests' CPU time, what only one thread at a time can use.
    Serial {
        share: f64,
    },
    /// It has taken the oldest link that was on its way. Not sent on Linux.
    Received,
    /// With the socket of a [`ReportedClock`]. Not sent on Linux.
    Clock,
}

/// Runs after the connections that woke with it, so that they share a doorbell.
pub(crate) async fn ring_doorbells(workers: Rc<Workers>) {
    let wanted = workers.dispatcher().links().doorbells.wanted.clone();
    loop {
        wanted.notified().await;
        // A worker that takes the only core at once would get a burst a few requests at a time.
        let mut requests = 1;
        for _ in 0..MOST_GATHERINGS {
            let (count, has_one_core) = {
                let dispatcher = workers.dispatcher();
                (dispatcher.scheduler().requests(), dispatcher.scheduler().has_one_core())
            };
            if !has_one_core || count <= std::mem::replace(&mut requests, count) {
                break;
            }
            yield_now().await;
        }
        workers.dispatcher().links().ring_doorbells();
    }
}

/// Collects replies whose doorbell was put off, and moves stalled requests.
pub(crate) async fn tick(workers: Rc<Workers>) {
    loop {
        workers.ticks.rung.notified().await;
        let mut period = TICK;
        while workers.ticks.is_set.get() {
            // tokio rounds a deadline up to its next whole millisecond.
            tokio::time::sleep(period.saturating_sub(TICK / 2)).await;
            workers.with(|dispatcher, now| {
                for link in dispatcher.links().handle_tick() {
                    dispatcher.collect(link, now);
                }
                dispatcher.scheduler_mut().handle_tick(now);
            });
            let mut dispatcher = workers.dispatcher();
            let is_wanted =
                dispatcher.scheduler().wants_ticks() || dispatcher.links().wants_ticks();
            workers.ticks.is_set.set(is_wanted);
            period = match dispatcher.scheduler().nap() {
                // The next tick is then due as it ends.
                Some(time) => {
                    nap::allow(time);
                    TICK
                }
                None => dispatcher.scheduler().tick_period(),
            };
        }
    }
}

/// `trim_memory` is called when load ends.
pub(crate) async fn end_windows(
    workers: Rc<Workers>,
    spares: Rc<Spares>,
    trim_memory: fn(),
    on_decision: impl Fn(Decision),
) {
    let (mut period, mut cpu, mut meters) = (WINDOW, own_cpu_time(), CpuMeters::default());
    loop {
        let _ = tokio::time::timeout(period, workers.short_windows.rung.notified()).await;
        let _ = spares.refill();
        let before = std::mem::replace(&mut cpu, own_cpu_time());
        workers.with(|dispatcher, now| {
            meters.read(dispatcher.scheduler_mut(), &workers.clocks.borrow(), &workers.log);
            if let Some(databases) = &mut *workers.databases.borrow_mut() {
                databases.read(dispatcher.scheduler_mut(), has_exited, now);
            }
            dispatcher.handle_window(now, cpu.saturating_sub(before));
        });
        if let Some(time) = clock::take_freeze() {
            let message = format_args!(
                "resumed after being frozen for about {:.0}s, which no timeout counts",
                time.as_secs_f64()
            );
            workers.log.write_once_a_minute("freeze", Level::Info, message);
        }
        let mut dispatcher = workers.dispatcher();
        std::iter::from_fn(|| dispatcher.scheduler_mut().poll_decision()).for_each(&on_decision);
        let next = dispatcher.window_period();
        workers.short_windows.is_set.set(next == WINDOW);
        if next > std::mem::replace(&mut period, next) {
            trim_memory();
        }
    }
}

/// Puts the worker into service at once. The future must then be run until the worker exits.
pub(crate) fn enrol(
    workers: &Rc<Workers>,
    output: &Rc<AppOutput>,
    worker: WorkerId,
    lifetime: Lifetime,
    socket: io::Result<OwnedFd>,
) -> Option<impl Future<Output = ()> + use<>> {
    let control = socket.and_then(Control::new).inspect_err(|error| {
        let message = format_args!(
            "cannot link to worker {}: {error}; raise the limit with ulimit -n",
            worker.0
        );
        workers.log.write_limited("workers", Level::Error, message);
    });
    let (sender, new_links) = mpsc::unbounded_channel();
    workers.with(|dispatcher, now| {
        if !dispatcher.is_closed() {
            dispatcher.links().workers.insert(worker, sender);
            dispatcher.scheduler_mut().handle_worker_ready(worker, lifetime, now);
        }
        if control.is_err() {
            dispatcher.handle_worker_lost(worker, now);
        }
    });
    workers.memory_reading.set_if(|| true);
    Some(serve_worker(workers.clone(), output.clone(), worker, control.ok()?, new_links))
}

/// Hands a worker its links and relays its log.
async fn serve_worker(
    workers: Rc<Workers>,
    output: Rc<AppOutput>,
    worker: WorkerId,
    mut control: Control,
    mut new_links: mpsc::UnboundedReceiver<NewLink>,
) {
    let mut doorbells = JoinSet::new();
    let mut is_leaving = false;
    // macOS shuts down a socket on its way that no process has open: see `_channel.InFlight`.
    let mut in_flight = VecDeque::new();
    loop {
        tokio::select! {
            biased;
            link = new_links.recv(), if !is_leaving => match link {
                Some(NewLink { id, serial, doorbell, socket_and_memory: [socket, memory] }) => {
                    while doorbells.try_join_next().is_some() {}
                    doorbells.spawn_local(answer_doorbell(workers.clone(), id, serial, doorbell));
                    let message = json!({ "type": "link" });
                    // If this fails the link closes, and the dispatcher hears of that.
                    let sent = control.send(&message, &[socket.as_fd(), memory.as_fd()]).await;
                    if sent.is_ok() && !forebay_sys::LINUX_CALLS {
                        in_flight.push_back(socket);
                    }
                }
                None => {
                    is_leaving = true;
                    control.finish_sending();
                }
            },
            message = control.receive() => match message {
                Ok(FromWorker::Log { level, text }) => output.relay(level, &text),
                Ok(FromWorker::Blocking { request, text }) => {
                    let dispatcher = workers.dispatcher();
                    let route = request.and_then(|id| dispatcher.route_of(id));
                    let subject = route.map_or("a task of the app", |(name, _)| name);
                    let line = format_args!("{subject} {text}");
                    workers.log.write_limited("blocking", Level::Warning, line);
                }
                Ok(FromWorker::Serial { share }) => workers.with(|dispatcher, _| {
                    dispatcher.scheduler_mut().handle_serial_share(worker, share);
                }),
                Ok(FromWorker::Received) => drop(in_flight.pop_front()),
                Ok(FromWorker::Clock) => {
                    let clock = control.take_descriptor().and_then(ReportedClock::new);
                    workers.clocks.borrow_mut().extend(clock.map(|clock| (worker, clock)));
                }
                Err(_) => break,
            },
            () = tokio::time::sleep(if is_leaving { EXIT_CHECK } else { LIFE_CHECK }) => {
                if has_exited(worker.0) {
                    break;
                }
            }
        }
    }
    workers.clocks.borrow_mut().remove(&worker);
    workers.with(|dispatcher, now| dispatcher.handle_worker_lost(worker, now));
}

/// A child that the app forked during its import may hold the channel open after the worker's death.
fn has_exited(pid: u32) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}

async fn answer_doorbell(workers: Rc<Workers>, link: LinkId, serial: u64, doorbell: Watched) {
    while let Ok(mut ready) = doorbell.readable().await {
        ready.clear_ready();
        let Some(is_open) = workers.dispatcher().links().answer_doorbell(link, serial) else {
            return;
        };
        if !is_open {
            return workers.with(|dispatcher, now| dispatcher.handle_link_closed(link, now));
        }
        workers.with(|dispatcher, now| dispatcher.collect(link, now));
    }
}

//! Starts the front, follows the supervisor's orders, and drains.

use std::io;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::time::Duration;

use tokio::runtime::{Builder, LocalOptions};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinSet, spawn_local};

use crate::admin::Status;
use crate::control::Control;
use crate::front::Front;
use crate::listener::Listener;
use crate::log::{Level, Log};
use crate::orders::{Answer, Listing, Order, Question, ToSupervisor};
use crate::panics::exit_on_panic;
use crate::refusal::Refusal;
use crate::{VERSION, admin, client, compress, dispatch, metrics, parking, sensing, tls};

/// For the disk, apart from those that are compressing.
const HELPER_THREADS: usize = 8 + compress::MAX_THREADS;
const DRAIN_CHECK: Duration = Duration::from_millis(5);

/// Serves until the supervisor says to stop, or closes its end of `supervisor`.
/// `trim_memory` has the allocator give back what it is keeping, and is called when load ends.
pub fn run(supervisor: OwnedFd, trim_memory: fn()) -> io::Result<()> {
    forebay_sys::raise_descriptor_limit();
    let runtime = Builder::new_current_thread()
        .enable_io()
        .enable_time()
        .max_blocking_threads(HELPER_THREADS)
        .thread_name("forebay-helper")
        .build_local(LocalOptions::default())?;
    let result = runtime.block_on(async {
        let mut supervisor = Control::new(supervisor)?;
        let (config, files) = match supervisor.receive().await? {
            Order::Start { version, config, files } if version == VERSION => (*config, files),
            _ => return Err(io::Error::other("forebay was upgraded while running; restart it")),
        };
        let files = files.into_iter().map(|file| Ok((file, supervisor.take_descriptor()?)));
        let files = files.collect::<io::Result<_>>()?;
        let log = Log::start(config.log_level, config.log_format, files)?;
        exit_on_panic(log.clone());
        // It holds little: a few messages for each worker, route and question.
        let (outbox, unsent) = mpsc::unbounded_channel();
        spawn_local(tell_supervisor(supervisor.try_clone()?, unsent));
        let front = Front::new(config, outbox.clone(), log);
        dispatch::spawn_helpers(&front, trim_memory);
        let result = serve(&front, supervisor, outbox).await;
        front.app_output.finish();
        front.log.flush();
        result
    });
    runtime.shutdown_background();
    match result {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
        other => other,
    }
}

async fn serve(
    front: &Rc<Front>,
    mut supervisor: Control,
    outbox: mpsc::UnboundedSender<ToSupervisor>,
) -> io::Result<()> {
    spawn_local(metrics::keep_history(front.clone()));
    spawn_local(sensing::watch_budgets(front.clone()));
    let (stop, stopping) = watch::channel(false);
    spawn_local(client::sweep(front.clone(), stopping.clone()));
    let (mut listeners, mut accepting, mut workers) = (Vec::new(), JoinSet::new(), JoinSet::new());
    loop {
        let order = tokio::select! {
            biased;
            order = supervisor.receive_after(|| front.spares.release()) => order?,
            () = drain(front, &mut accepting, &mut workers), if front.is_draining.get() => return Ok(()),
        };
        match order {
            Order::Start { .. } => return Err(io::Error::other("the front was started twice")),
            Order::Listen { scheme } => {
                listeners.push(Listener::new(front, supervisor.take_descriptor()?, scheme)?);
            }
            Order::Admin => admin::listen(front, supervisor.take_descriptor()?)?,
            Order::Output { to } => {
                front.app_output.read_from(supervisor.take_descriptor()?, to)?
            }
            Order::Reopen { file } => match supervisor.take_descriptor() {
                Ok(descriptor) => front.log.switch_to(file, descriptor),
                Err(error) => {
                    front.log.write(Level::Error, format_args!("cannot reopen the log: {error}"))
                }
            },
            Order::Certificate { chain, key } => {
                front.tls.replace(Some(tls::configure(&chain, &key).map_err(io::Error::other)?));
            }
            Order::Wakes => parking::listen_for_wakes(front, supervisor.take_descriptor()?)?,
            Order::Plan(plan) => {
                front.dispatcher.borrow_mut().handle_policy(front.config.policy(&plan));
                front.findings.replace(plan.findings);
            }
            Order::Worker { pid, max_requests } => {
                while workers.try_join_next().is_some() {}
                let socket = supervisor.take_descriptor();
                if let Some(attend) = dispatch::enrol(front, pid, max_requests, socket) {
                    workers.spawn_local(attend);
                }
            }
            Order::Retire { pids, awaits_streams } => {
                let mut dispatcher = front.dispatcher.borrow_mut();
                pids.into_iter().for_each(|pid| dispatcher.retire(pid, awaits_streams));
            }
            Order::Background { pid, has_work } => {
                front.dispatcher.borrow_mut().handle_background_work(pid, has_work)
            }
            Order::Accept { interface } => {
                front.interface.set(interface.unwrap_or(front.interface.get()));
                front.outage.lacks_interface.set(interface.is_none());
                for listener in listeners.drain(..) {
                    accepting.spawn_local(listener.accept_until(front.clone(), stopping.clone()));
                }
            }
            Order::Broken { text } => {
                front.dispatcher.borrow_mut().set_broken(text.is_some());
                front.outage.set_traceback(text);
            }
            Order::Log { level, text } => front.log.write(level, text),
            Order::Decision { text } => front.dispatcher.borrow_mut().note_decision(text),
            Order::Tallies(tallies) => front.metrics.borrow_mut().tallies = tallies,
            Order::Ask { number, question } => {
                let _ =
                    outbox.send(ToSupervisor::Answer { number, answer: answer(front, question) });
            }
            Order::Leave => front.is_leaving.set(true),
            Order::Stop { is_interrupt } => {
                front.is_interrupted.set(is_interrupt);
                front.dispatcher.borrow_mut().report_websockets_closed();
                listeners.clear();
                front.is_leaving.set(true);
                front.is_draining.set(true);
                stop.send_replace(true);
            }
        }
    }
}

fn answer(front: &Front, question: Question) -> Answer {
    Answer::Listing(match question {
        Question::Status => return Answer::Status(Box::new(Status::of(front))),
        Question::Nothing => Listing::default(),
        Question::InFlight => {
            let mut listing = front.dispatcher.borrow_mut().list_in_flight();
            front.lot.add_to(&mut listing, front.now());
            listing
        }
        Question::LastParked => Listing { omitted: front.lot.close(), ..Listing::default() },
        Question::LostWith(pid) => front.dispatcher.borrow_mut().take_loss(pid),
    })
}

/// A task of its own, or each side could be waiting for the other to read a long message.
async fn tell_supervisor(supervisor: Control, mut unsent: mpsc::UnboundedReceiver<ToSupervisor>) {
    while let Some(message) = unsent.recv().await {
        // If the supervisor has gone, the next read says so.
        let _ = supervisor.send(&message, &[]).await;
    }
}

/// Safe to cancel and to call again. The supervisor enforces the deadline.
async fn drain(front: &Front, accepting: &mut JoinSet<()>, workers: &mut JoinSet<()>) {
    while accepting.join_next().await.is_some() {}
    let may_need_a_worker = || {
        !front.dispatcher.borrow().is_idle()
            || front.clients.borrow().iter().any(|(_, client)| client.activity.may_make_a_request())
    };
    while may_need_a_worker() {
        while workers.try_join_next().is_some() {}
        if workers.is_empty() {
            front.dispatcher.borrow_mut().refuse_queued(Refusal::Stopping);
            break;
        }
        tokio::time::sleep(DRAIN_CHECK).await;
    }
    front.lot.close();
    front.dispatcher.borrow_mut().close();
    while workers.join_next().await.is_some() {}
    while !front.clients.borrow().is_empty() {
        tokio::time::sleep(DRAIN_CHECK).await;
    }
}

//! Starts the front, and follows the supervisor's orders.

mod orders;
mod parts;
mod reports;
mod stop;

use std::io;
use std::os::fd::{AsFd, OwnedFd};

use forebay_dispatch::{Listing, Timeouts};
use forebay_sched::{Scheduler, WorkerId};
use orders::{Order, Question};
use parts::Parts;
use reports::Report;
use stop::Stop;
use tokio::runtime::{Builder, LocalOptions};
use tokio::task::JoinSet;

use crate::acme::Method;
use crate::app::loading::Interface;
use crate::app::nap;
use crate::app::sensing::databases::Databases;
use crate::app::tasks::enrol;
use crate::clock;
use crate::control::Control;
use crate::log::{Level, Log};
use crate::observe::admin;
use crate::observe::admin::status::{LAST_MINUTE, Reader, status};
use crate::panics::exit_on_panic;
use crate::settings::Settings;
use crate::site::parking::wakes::listen_for_wakes;
use crate::transport::certificate::Certificate;
use crate::transport::listener::{Listener, Scheme};
use crate::transport::tls::Source;

/// The supervisor and the front must be the same release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// For the disk and for compression, which takes up to four.
const HELPER_THREADS: usize = 12;

/// Serves until the supervisor says to stop, or closes its end of `supervisor`.
/// `trim_memory` has the allocator give back what it is keeping, and is called when load falls.
pub fn run(supervisor: OwnedFd, trim_memory: fn()) -> io::Result<()> {
    forebay_sys::raise_descriptor_limit();
    forebay_sys::start_counting_heap();
    let runtime = Builder::new_current_thread()
        .enable_io()
        .enable_time()
        .on_thread_park(nap::take_if_allowed)
        .max_blocking_threads(HELPER_THREADS)
        .thread_name("forebay-helper")
        .build_local(LocalOptions::default())?;
    let result = runtime.block_on(serve(supervisor, trim_memory, true));
    runtime.shutdown_background();
    match result {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(()),
        // The same, if the supervisor went with a report unread.
        Err(error) if error.kind() == io::ErrorKind::ConnectionReset => Ok(()),
        other => other,
    }
}

/// The same on the caller's runtime, which must run local tasks.
pub async fn serve(supervisor: OwnedFd, trim_memory: fn(), exits_on_panic: bool) -> io::Result<()> {
    let mut supervisor = Control::new(supervisor)?;
    let (mut settings, files) = match supervisor.receive().await? {
        Order::Start { version, config, files } if version == VERSION => (config, files),
        _ => return Err(io::Error::other("forebay was upgraded while running; restart it")),
    };
    let files = files.into_iter().map(|file| Ok((file, supervisor.take_descriptor()?)));
    let files = files.collect::<io::Result<_>>()?;
    let log = Log::start(settings.get("log_level")?, settings.get("log_format")?, files)?;
    if exits_on_panic {
        exit_on_panic(log.clone());
    }
    settings.set("is_wsgi", true);
    let parts = Parts::start(&settings, supervisor.try_clone()?, &log, trim_memory)?;
    let (bound, listeners, workers, stop) = Default::default();
    let mut server = Server { supervisor, settings, parts, bound, listeners, workers, stop };
    let result = server.run().await;
    server.parts.app_output.finish();
    log.flush();
    result
}

struct Server {
    supervisor: Control,
    settings: Settings,
    parts: Parts,
    /// Those that do not accept yet.
    bound: Vec<Listener>,
    listeners: JoinSet<()>,
    workers: JoinSet<()>,
    stop: Option<Stop>,
}

impl Server {
    async fn run(&mut self) -> io::Result<()> {
        loop {
            let Self { supervisor, parts, listeners, workers, stop, .. } = self;
            let order = tokio::select! {
                biased;
                order = supervisor.receive_after(|| parts.spares.release()) => order?,
                () = Stop::finish(*stop, parts, listeners, workers) => return Ok(()),
            };
            self.obey(order)?;
        }
    }

    fn obey(&mut self, order: Order) -> io::Result<()> {
        let Self { supervisor, settings, parts, .. } = self;
        let Parts { shared, clients, workers, monitor, .. } = &*parts;
        let tell_scheduler = |event: &dyn Fn(&mut Scheduler, _)| {
            workers.with(|it, now| event(it.scheduler_mut(), now))
        };
        match order {
            Order::Start { .. } => return Err(io::Error::other("the front was started twice")),
            Order::Settings { config, empties_cache } => {
                settings.update(config);
                parts.take(settings)?;
                if empties_cache {
                    shared.cached.clear();
                }
            }
            Order::Listen { scheme } => {
                let socket = supervisor.take_descriptor()?;
                self.bound.push(Listener::new(socket, scheme, parts.spares.clone())?);
            }
            Order::Admin => admin::listen(monitor, supervisor.take_descriptor()?)?,
            Order::Output { to } => {
                parts.app_output.read_from(supervisor.take_descriptor()?, to)?
            }
            Order::Reopen { file, has_file } => {
                let opened = has_file.then(|| supervisor.take_descriptor()).transpose();
                if let Err(error) = opened.and_then(|it| shared.log.switch_to(file, it)) {
                    shared.log.write(Level::Error, format_args!("cannot reopen the log: {error}"))
                }
            }
            Order::Certificate { number, chain, key } => {
                let certificate = Certificate::parse(&chain, &key).map_err(io::Error::other)?;
                clients.tls.borrow_mut().set_certificate(Source::File(number), certificate);
            }
            Order::ClientRoots { roots } => {
                let is_optional = settings.get("client_cert_optional")?;
                clients
                    .tls
                    .borrow_mut()
                    .set_client_roots(&roots, is_optional)
                    .map_err(io::Error::other)?;
            }
            Order::AcmeRoots { roots } => {
                _ = shared.acme.as_ref().map(|it| it.roots.replace(Some(roots)))
            }
            Order::Wakes => listen_for_wakes(&shared.parked, supervisor.take_descriptor()?)?,
            Order::Databases => {
                let table = supervisor.take_descriptor()?;
                workers.databases.replace(Some(Databases::open(table.as_fd(), clock::now())?));
            }
            Order::Plan(plan) => {
                let (slow_request, timeout) =
                    (settings.seconds("slow_request")?, settings.seconds("timeout")?);
                let policy = plan.policy(settings)?;
                workers.with(|it, _| it.handle_policy(policy, Timeouts { slow_request, timeout }));
                monitor.findings.replace(plan.findings);
            }
            Order::Worker { pid, lifetime } => {
                while self.workers.try_join_next().is_some() {}
                let socket = supervisor.take_descriptor();
                if let Some(attend) =
                    enrol(workers, &parts.app_output, WorkerId(pid), lifetime, socket)
                {
                    self.workers.spawn_local(attend);
                }
            }
            Order::Retune { pid, lifetime, takes_threads } => tell_scheduler(&|it, now| {
                it.handle_retuning(WorkerId(pid), lifetime, takes_threads, now)
            }),
            Order::Reloaded { old_pids } => shared.cached.handle_reload(old_pids),
            Order::Exited { pid } => workers.with(|dispatcher, now| {
                shared.cached.handle_worker_exited(pid);
                dispatcher.handle_worker_lost(WorkerId(pid), now);
                dispatcher.scheduler_mut().handle_worker_exited(WorkerId(pid), now);
            }),
            Order::Outdated { pids, why } => tell_scheduler(&|it, now| {
                pids.iter().for_each(|pid| it.handle_due(WorkerId(*pid), why, now))
            }),
            Order::Starts { reserved, is_failing } => {
                tell_scheduler(&|it, _| it.handle_loading(reserved, is_failing))
            }
            Order::Retire { pids, awaits_streams } => tell_scheduler(&|it, now| {
                pids.iter()
                    .for_each(|pid| it.handle_retirement(WorkerId(*pid), awaits_streams, now));
            }),
            Order::Background { pid, has_work } => {
                tell_scheduler(&|it, _| it.handle_background_work(WorkerId(pid), has_work))
            }
            Order::Accept { interface } => {
                shared.health.loading.interface.set(interface);
                settings.set("is_wsgi", interface != Some(Interface::Asgi));
                if let Some(port) = self.bound.iter().find_map(|listener| listener.https_port) {
                    settings.set("https_port", port);
                }
                parts.take(settings)?;
                if let Some(acme) = shared.acme.clone().filter(|_| !self.bound.is_empty()) {
                    let has_plain = self.bound.iter().any(|it| it.scheme != Scheme::Https);
                    acme.start(
                        has_plain
                            .then_some(Method::Http)
                            .into_iter()
                            .chain([Method::Tls])
                            .collect(),
                    );
                }
                for listener in self.bound.drain(..) {
                    self.listeners.spawn_local(listener.accept_until_draining(clients.clone()));
                }
            }
            Order::Broken { text } => {
                workers.with(|dispatcher, _| dispatcher.set_broken(text.is_some()));
                shared.health.loading.traceback.replace(text.map(Into::into));
            }
            Order::Log { level, text } => shared.log.write(level, text),
            Order::Decision { text } => monitor.add_decision(text),
            Order::Ledger { is_kept } => workers.dispatcher().keep_ledger(is_kept, clock::now()),
            Order::Tallies(tallies) => shared.metrics.borrow_mut().tallies = tallies,
            Order::Printed { name, text } => shared.log.write_printed(&name, &text),
            Order::Processes { processes } => _ = monitor.processes.replace(processes),
            Order::Ask { number, question } => {
                parts.reporter.send(Report::Answer { number, answer: answer(parts, question) })
            }
            Order::Leave => {
                clients.is_leaving.set(true);
                shared.health.is_stopping.set(true);
            }
            Order::Stop { is_interrupt } => {
                self.bound.clear();
                self.stop = Some(Stop::begin(parts, is_interrupt));
            }
        }
        Ok(())
    }
}

fn answer(parts: &Parts, question: Question) -> serde_json::Value {
    let parked = &parts.shared.parked;
    let listing = match question {
        Question::Status => return status(&parts.monitor, Reader::Operator, LAST_MINUTE),
        Question::Clients => return parts.shared.metrics.borrow().usage.report(),
        Question::RoutesOf(ids) => {
            let dispatcher = parts.workers.dispatcher();
            let routes: Vec<_> = ids.into_iter().map(|id| dispatcher.route_of(id)).collect();
            return serde_json::json!({ "routes": routes });
        }
        Question::RouteTimes => {
            let routes = parts.workers.dispatcher().route_times(clock::now());
            return serde_json::json!({ "routes": routes });
        }
        Question::Nothing => Listing::default(),
        Question::InFlight => {
            let mut listing = parts.workers.dispatcher().list(clock::now());
            parked.add_to(&mut listing, clock::now());
            listing
        }
        Question::LastParked => Listing { omitted: parked.close(), ..Listing::default() },
        Question::LostWith(pid) => parts.reporter.take_loss(WorkerId(pid)),
    };
    serde_json::json!(listing)
}

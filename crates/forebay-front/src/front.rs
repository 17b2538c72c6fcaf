//! What all of the front's tasks share.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::future::pending;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustls::ServerConfig;
use slab::Slab;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::sleep;

use crate::client::{Client, Deserted};
use crate::compress::Compressor;
use crate::config::{Config, Findings, Interface};
use crate::dispatch::Dispatcher;
use crate::listener::max_connections;
use crate::log::{AccessLog, AppOutput, Log};
use crate::metrics::Metrics;
use crate::orders::ToSupervisor;
use crate::outage::Outage;
use crate::parking::Lot;
use crate::reply::Capitals;
use crate::spares::Spares;
use crate::spool::Spool;
use crate::statics::Statics;
use crate::upstream::Upstreams;

pub(crate) struct Front {
    pub(crate) config: Config,
    pub(crate) log: Log,
    pub(crate) access_log: Option<AccessLog>,
    pub(crate) app_output: Rc<AppOutput>,
    pub(crate) metrics: RefCell<Metrics>,
    pub(crate) spool: Spool,
    pub(crate) spares: Rc<Spares>,
    /// Set before the first connection is accepted.
    pub(crate) interface: Cell<Interface>,
    pub(crate) outage: Outage,
    /// No connection is kept alive. It comes before draining, or with it.
    pub(crate) is_leaving: Cell<bool>,
    pub(crate) is_draining: Cell<bool>,
    /// The stop came from Ctrl-C, so it waits for no event stream.
    pub(crate) is_interrupted: Cell<bool>,
    pub(crate) findings: RefCell<Findings>,
    /// Never borrowed across an await, and nothing that it calls borrows it again.
    pub(crate) dispatcher: RefCell<Dispatcher>,
    pub(crate) clients: RefCell<Slab<Rc<Client>>>,
    /// How many of those are not streams.
    pub(crate) connections: Cell<usize>,
    pub(crate) tls: RefCell<Option<Arc<ServerConfig>>>,
    /// That of the first TCP listener with TLS.
    pub(crate) https_port: Cell<Option<u16>>,
    pub(crate) statics: Statics,
    pub(crate) compressor: Compressor,
    pub(crate) capitals: Capitals,
    pub(crate) deserted: Deserted,
    pub(crate) lot: Lot,
    pub(crate) upstreams: Upstreams,
    /// Headers whose dropping has been logged.
    pub(crate) dropped_headers: RefCell<HashSet<Box<str>>>,
}

impl Front {
    pub(crate) fn new(
        config: Config,
        supervisor: UnboundedSender<ToSupervisor>,
        log: Log,
    ) -> Rc<Self> {
        let spares = Rc::<Spares>::default();
        Rc::new(Self {
            access_log: config
                .access_log
                .then(|| AccessLog::new(log.clone(), config.access_log_format.clone())),
            app_output: AppOutput::start(log.clone()),
            metrics: RefCell::default(),
            spool: Spool::new(config.max_spool_size),
            interface: Cell::new(Interface::Wsgi),
            outage: Outage::default(),
            is_leaving: Cell::new(false),
            is_interrupted: Cell::new(false),
            findings: RefCell::default(),
            is_draining: Cell::new(false),
            dispatcher: RefCell::new(Dispatcher::new(
                &config,
                supervisor,
                spares.clone(),
                log.clone(),
            )),
            spares,
            clients: RefCell::default(),
            connections: Cell::new(0),
            tls: RefCell::default(),
            https_port: Cell::new(None),
            statics: Statics::default(),
            compressor: Compressor::new(),
            capitals: Capitals::default(),
            deserted: Deserted::default(),
            lot: Lot::new(config.max_parked, max_connections()),
            upstreams: Upstreams::new(config.upstream.clone()),
            dropped_headers: RefCell::default(),
            config,
            log,
        })
    }

    /// It stands still in a freeze.
    pub(crate) fn now(&self) -> Instant {
        self.dispatcher.borrow_mut().now()
    }

    /// Waits on that same clock. `None` is for ever.
    pub(crate) async fn sleep_awake(&self, time: Option<Duration>) {
        let Some(time) = time else { return pending().await };
        let deadline = self.now() + time;
        while let Some(left) =
            deadline.checked_duration_since(self.now()).filter(|it| !it.is_zero())
        {
            sleep(left).await;
        }
    }
}

//! Every client that is connected, and what a new one is given.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Instant;

use slab::Slab;
use tokio::sync::watch;

use super::activity::Verdict;
use super::client::Client;
use super::site::Site;
use super::tls::Tls;
use super::unread_input::UnreadInput;
use crate::log::Log;

pub(crate) struct Clients {
    pub(super) all: RefCell<Slab<Rc<Client>>>,
    /// How many of those are not streams.
    pub(crate) connections: Cell<usize>,
    /// When a connection last had to wait for a descriptor that no idle one could give up.
    pub(crate) ran_out_at: Cell<Option<Instant>>,
    pub(crate) site: RefCell<Rc<Site>>,
    pub(crate) tls: Rc<RefCell<Tls>>,
    /// No connection is kept alive. It comes before draining, or with it.
    pub(crate) is_leaving: Cell<bool>,
    pub(super) is_draining: watch::Sender<bool>,
    unread_input: UnreadInput,
    pub(super) log: Log,
}

impl Clients {
    pub(crate) fn new(site: Site, tls: Rc<RefCell<Tls>>, log: Log) -> Rc<Self> {
        Rc::new(Self {
            all: RefCell::default(),
            connections: Cell::new(0),
            ran_out_at: Cell::new(None),
            site: RefCell::new(site.into()),
            tls,
            is_leaving: Cell::new(false),
            is_draining: watch::Sender::new(false),
            unread_input: UnreadInput::default(),
            log,
        })
    }

    pub(super) fn site(&self) -> Rc<Site> {
        self.site.borrow().clone()
    }

    pub(super) fn look_at_unread_input(&self) {
        self.unread_input.look(&self.all.borrow());
    }

    /// Accepts no more, and closes each connection once it has had its reply.
    pub(crate) fn drain(&self) {
        self.is_leaving.set(true);
        self.is_draining.send_replace(true);
        for (_, client) in self.all.borrow().iter() {
            client.is_draining.set(true);
            client.wake();
        }
    }

    pub(super) async fn draining(&self) {
        let _ = self.is_draining.subscribe().wait_for(|is_draining| *is_draining).await;
    }

    /// Those that their clients resume, or else `all`.
    pub(crate) fn end_event_streams(&self, all: bool) {
        for (_, client) in self.all.borrow().iter() {
            if client.is_streaming_events.get() && (all || client.resumes_streams.get()) {
                client.close_for(Verdict::Unwanted);
            }
        }
    }

    pub(crate) fn may_make_a_request(&self) -> bool {
        self.all.borrow().iter().any(|(_, client)| client.activity.may_make_a_request())
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.all.borrow().is_empty()
    }

    /// Those that would not make way for a new one.
    pub(crate) fn connections_in_use(&self) -> usize {
        let all = self.all.borrow();
        let connections = all.iter().filter(|(_, client)| client.flow.is_none());
        connections.filter(|(_, it)| it.activity.holds() > 0 || it.is_write_blocked()).count()
    }

    /// Closes the sixteenth of the unused connections that have been so longest. Returns how many.
    pub(super) fn evict_idle(&self) -> usize {
        let all = self.all.borrow();
        let mut unused: Vec<_> = all
            .iter()
            .filter(|(_, client)| client.flow.is_none() && !client.is_write_blocked())
            .filter_map(|(_, client)| Some((client.activity.unused_for()?, client)))
            .collect();
        unused.sort_by_key(|(age, _)| std::cmp::Reverse(*age));
        unused.truncate(unused.len().div_ceil(16));
        unused.iter().for_each(|(_, client)| client.close_for(Verdict::Unwanted));
        unused.len()
    }
}

//! Workers and their links, as they come and go.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Instant;

use forebay_link::MAX_INLINE_BODY;
use forebay_sched::{CpuBudget, LinkId, Memory, Policy, RequestId, WorkerId};
use forebay_sys::{Endpoint, Watched};
use tokio::io::Interest;
use tokio::sync::mpsc::UnboundedSender;

use super::watchdog::Stall;
use super::{Dispatcher, Entry, Place};
use crate::config::Config;
use crate::dispatch::link::Link;
use crate::log::Level;
use crate::orders::{Listing, ToSupervisor};
use crate::refusal::Refusal;
use crate::sensing::CpuMeter;

/// For each direction of a link. Only as much is touched as the largest backlog needed.
const MIN_RING_SIZE: usize = 512 * 1024;
const MAX_LOST_NAMED: usize = 20;
const KEPT_LOSSES: usize = 64;

pub(super) struct Worker {
    pub(super) pid: u32,
    pub(super) ready_at: Instant,
    /// Before the supervisor is told to replace it.
    requests_left: Option<u64>,
    /// Its requests that have timed out and not yet ended.
    pub(super) timeouts: usize,
    pub(super) stall: Option<Stall>,
    pub(super) is_helpless: bool,
    /// Holds no more than the worker may have threads. Dropping it tells the worker to exit.
    new_links: UnboundedSender<NewLink>,
    meter: CpuMeter,
}

pub(in crate::dispatch) struct NewLink {
    pub(in crate::dispatch) id: LinkId,
    pub(in crate::dispatch) serial: u64,
    pub(in crate::dispatch) doorbell: Watched,
    /// The worker's end.
    pub(in crate::dispatch) socket_and_memory: [OwnedFd; 2],
}

pub(super) fn ring_size(config: &Config) -> usize {
    // An opening holds its path twice, and a little more for each header than the wire did.
    (2 * config.max_header_size + MAX_INLINE_BODY + 4096).max(MIN_RING_SIZE)
}

impl Place {
    pub(super) fn is_running_in(self, worker: WorkerId) -> bool {
        matches!(self, Self::Running(link) if link.worker == worker)
    }
}

impl Dispatcher {
    pub(crate) fn handle_policy(&mut self, policy: Policy) {
        self.scheduler.handle_policy(policy);
    }

    pub(crate) fn handle_budgets(&mut self, cpu: CpuBudget, memory: Option<Memory>) {
        self.scheduler.handle_cpu_budget(cpu);
        if let Some(memory) = memory {
            self.scheduler.handle_memory(memory, self.clock.now());
        }
    }

    pub(crate) fn worker_pids(&self) -> Vec<(WorkerId, u32)> {
        self.workers.iter().map(|(id, worker)| (*id, worker.pid)).collect()
    }

    pub(crate) fn is_dozing(&self) -> bool {
        self.is_dozing
    }

    pub(in crate::dispatch) fn add_worker(
        &mut self,
        pid: u32,
        max_requests: Option<u64>,
        new_links: UnboundedSender<NewLink>,
    ) -> WorkerId {
        self.workers_seen = self.workers_seen.wrapping_add(1);
        let (id, now) = (WorkerId(self.workers_seen), self.clock.now());
        if self.refusal != Some(Refusal::Stopping) {
            let meter = CpuMeter::new(pid);
            self.workers.insert(
                id,
                Worker {
                    pid,
                    ready_at: now,
                    requests_left: max_requests,
                    timeouts: 0,
                    stall: None,
                    is_helpless: false,
                    new_links,
                    meter,
                },
            );
            self.counts_requests |= max_requests.is_some();
            self.scheduler.handle_worker_ready(id, now);
            // Its growth is measured from its size before any request.
            self.signals.weighing_wanted.notify_one();
            self.act_at(now);
        }
        id
    }

    pub(in crate::dispatch) fn handle_worker_lost(&mut self, worker: WorkerId) {
        if let Some(loss) = self.remove_worker(worker, |_| Refusal::WorkerLost) {
            self.losses.truncate(KEPT_LOSSES - 1);
            self.losses.push_front(loss);
        }
        self.act();
    }

    pub(crate) fn take_loss(&mut self, pid: u32) -> Listing {
        if let Some(worker) = self.find_worker(pid) {
            self.handle_worker_lost(worker);
        }
        let place = self.losses.iter().position(|(other, _)| *other == pid);
        place.and_then(|place| self.losses.remove(place)).unwrap_or_default().1
    }

    pub(crate) fn retire(&mut self, pid: u32, awaits_streams: bool) {
        let Some(worker) = self.find_worker(pid) else { return };
        let now = self.clock.now();
        self.scheduler.handle_retirement(worker, awaits_streams, now);
        self.signals.windows_wanted.notify_one();
        self.act_at(now);
    }

    pub(crate) fn handle_background_work(&mut self, pid: u32, has_any: bool) {
        if let Some(worker) = self.find_worker(pid) {
            self.scheduler.handle_background_work(worker, has_any);
        }
    }

    pub(crate) fn is_in_draining_worker(&self, request: RequestId) -> bool {
        matches!(
            self.entries.get(&request).map(|entry| entry.place),
            Some(Place::Running(link)) if self.scheduler.is_draining(link.worker)
        )
    }

    #[inline]
    pub(super) fn count_request(&mut self, worker: WorkerId) {
        if self.counts_requests
            && let Some(worker) = self.workers.get_mut(&worker)
            && let Some(left) = worker.requests_left.take()
        {
            match left {
                0 | 1 => _ = self.supervisor.send(ToSupervisor::Worn { pid: worker.pid }),
                _ => worker.requests_left = Some(left - 1),
            }
        }
    }

    fn find_worker(&self, pid: u32) -> Option<WorkerId> {
        self.workers.iter().find(|(_, worker)| worker.pid == pid).map(|(id, _)| *id)
    }

    /// A link that closes before it has started anything stands for a thread that could not start.
    pub(super) fn handle_link_closed(&mut self, id: LinkId) {
        self.withdraw_all(id);
        if self.read_inbox(id).is_err()
            || self.links.get(&id).is_some_and(|link| link.has_started_any)
        {
            return self.handle_worker_lost(id.worker);
        }
        let now = self.clock.now();
        self.close_link(id);
        self.scheduler.handle_link_lost(id, now);
        self.act_at(now);
    }

    pub(super) fn open_link(&mut self, id: LinkId, now: Instant) {
        let Some(worker) = self.workers.get(&id.worker) else {
            return self.scheduler.handle_link_lost(id, now);
        };
        self.links_seen += 1;
        let serial = self.links_seen;
        let open = || {
            match self.links.keys().any(|link| link.worker == id.worker) {
                true => self.spares.refill()?,
                false => self.spares.release(),
            }
            let (endpoint, socket_and_memory) =
                Endpoint::create(forebay_link::VERSION, self.ring_size)?;
            let doorbell =
                Watched::new(endpoint.as_fd().try_clone_to_owned()?, Interest::READABLE)?;
            let _ = endpoint.prepare_to_sleep();
            let _ = worker.new_links.send(NewLink { id, serial, doorbell, socket_and_memory });
            io::Result::Ok(endpoint)
        };
        match open() {
            Ok(endpoint) => _ = self.links.insert(id, Link::new(endpoint, serial, worker.pid)),
            Err(error) => {
                let message = format_args!(
                    "cannot give worker {} another thread: {error}; raise the limit with ulimit -n, or lower --threads",
                    worker.pid
                );
                self.log.write_once_a_minute("links", Level::Warning, message);
                self.scheduler.handle_link_lost(id, now);
            }
        }
    }

    pub(super) fn close_link(&mut self, id: LinkId) {
        self.links.remove(&id);
        self.polled.retain(|other| *other != id);
    }

    /// WebSockets have no end to wait for, and their clients can connect to another worker.
    pub(super) fn announce_drain(&mut self, worker: WorkerId) {
        if let Some(&Worker { pid, .. }) = self.workers.get(&worker) {
            let is_spare = self.scheduler.is_spare(worker);
            let _ = self.supervisor.send(ToSupervisor::Retiring { pid, is_spare });
        }
        self.report_cut_off(|entry| entry.place.is_running_in(worker) && entry.is_websocket);
        for entry in self.entries.values() {
            if entry.place.is_running_in(worker) && entry.is_websocket {
                entry.exchange.end(Refusal::Replaced);
            }
        }
    }

    pub(super) fn release_worker(&mut self, worker: WorkerId) {
        self.close_links(worker);
        self.report_cut_off(|entry| entry.place.is_running_in(worker));
        let cause =
            |entry: &Entry| if entry.is_stream() { Refusal::Replaced } else { Refusal::OutOfTime };
        if let Some((pid, unfinished)) = self.remove_worker(worker, cause) {
            let _ = self.supervisor.send(ToSupervisor::Retired { pid, unfinished });
        }
    }

    /// What it finished is delivered, and what it never started is queued again.
    fn close_links(&mut self, worker: WorkerId) {
        let links: Vec<_> =
            self.links.keys().filter(|link| link.worker == worker).copied().collect();
        for link in links {
            self.withdraw_all(link);
            let _ = self.read_inbox(link);
            self.close_link(link);
        }
    }

    /// Its unfinished requests fail. Returns its pid, and those.
    fn remove_worker(
        &mut self,
        worker: WorkerId,
        cause: impl Fn(&Entry) -> Refusal,
    ) -> Option<(u32, Listing)> {
        self.close_links(worker);
        let lost = self.list(MAX_LOST_NAMED, |entry| entry.place.is_running_in(worker));
        self.scheduler.handle_worker_gone(worker);
        let cut: Vec<_> = self.entries.extract_if(|_, it| it.place.is_running_in(worker)).collect();
        for (_, entry) in cut {
            entry.exchange.end(cause(&entry));
            self.leave_cap(&entry);
        }
        Some((self.workers.remove(&worker)?.pid, lost))
    }

    pub(super) fn read_workers_cpu(&mut self) {
        for (id, worker) in &mut self.workers {
            if let Some(reading) = worker.meter.read(self.scheduler.needs_run_queue(*id), &self.log)
            {
                self.scheduler.handle_cpu(*id, reading);
            }
        }
    }
}

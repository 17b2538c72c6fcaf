//! A replica's connections to the database, as the wrapped drivers keep them.

use std::collections::VecDeque;

use forebay_sched::DatabaseUse;

use super::World;
use super::threads::Role;
use super::views::Place;

#[derive(Default)]
pub(super) struct Connections {
    held: usize,
    share: Option<usize>,
    /// Each with when it began to wait.
    waiting: VecDeque<(usize, f64)>,
    refusals: u64,
    is_used: bool,
}

impl World<'_> {
    /// Returns whether the request has a connection. If not, it is resumed once it has, or has failed.
    pub(super) fn connect(&mut self, id: usize) -> bool {
        if *self.connection_of(id) {
            return true;
        }
        let (replica, now) = (self.requests[id].replica, self.now);
        self.requests[id].has_asked_to_connect = true;
        self.replicas[replica].connections.is_used = true;
        let is_connected =
            self.replicas[replica].connections.waiting.is_empty() && self.try_to_connect(id);
        self.replicas[replica].connections.waiting.extend((!is_connected).then_some((id, now)));
        is_connected
    }

    fn connection_of(&mut self, id: usize) -> &mut bool {
        let request = &mut self.requests[id];
        let thread = &mut self.threads[request.thread];
        // One in an event loop's pool never ends, so there the connection is given back.
        let is_kept = self.scenario.app.keeps_connections && self.scenario.policy.threads.is_some();
        match is_kept && thread.role == Role::Blocking {
            true => &mut thread.has_connection,
            false => &mut request.has_connection,
        }
    }

    fn try_to_connect(&mut self, id: usize) -> bool {
        let connections = &mut self.replicas[self.requests[id].replica].connections;
        if connections.share.is_some_and(|share| connections.held >= share) {
            return false;
        } else if self.free_connections == 0 {
            connections.refusals += 1;
            return false;
        }
        (connections.held, self.free_connections) =
            (connections.held + 1, self.free_connections - 1);
        *self.connection_of(id) = true;
        true
    }

    pub(super) fn disconnect(&mut self, replica: usize) {
        self.replicas[replica].connections.held -= 1;
        self.free_connections += 1;
        self.serve_waiters(replica);
    }

    fn serve_waiters(&mut self, replica: usize) {
        let patience = self.scenario.policy.queue_timeout.as_secs_f64();
        while let Some(&(id, since)) = self.replicas[replica].connections.waiting.front() {
            self.requests[id].has_failed = self.now >= since + patience;
            let is_over = self.requests[id].has_failed || self.requests[id].place == Place::Over;
            if !is_over && !self.try_to_connect(id) {
                return;
            }
            self.replicas[replica].connections.waiting.pop_front();
            self.resume(id);
        }
    }

    pub(super) fn read_connections(&mut self, replica: usize) {
        let (now, front) = (self.instant(), &mut self.replicas[replica]);
        if front.connections.is_used {
            let reading = DatabaseUse {
                name: "the database".into(),
                held: front.connections.held,
                waiting: front.connections.waiting.len(),
                refusals: std::mem::take(&mut front.connections.refusals),
                ..DatabaseUse::default()
            };
            front.connections.share = front.scheduler().handle_database(reading, now);
            self.serve_waiters(replica);
        }
    }
}

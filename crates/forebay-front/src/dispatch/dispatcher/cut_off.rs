//! Tells the supervisor, once, of each request that a reload or a stop ends early.

use super::watchdog::Lateness;
use super::{Dispatcher, Entry};
use crate::orders::ToSupervisor;

const MAX_NAMED: usize = 20;

impl Dispatcher {
    pub(crate) fn report_websockets_closed(&mut self) {
        self.report_cut_off(|entry| entry.is_websocket);
    }

    /// Those that their clients resume, or else `all`.
    pub(crate) fn report_event_streams_ended(&mut self, all: bool) {
        self.report_cut_off(|entry| entry.is_stream() && (all || entry.is_resumable));
    }

    pub(super) fn report_cut_off(&mut self, is_cut: impl Fn(&Entry) -> bool) {
        for will_reconnect in [true, false] {
            // A timeout has been reported as one, and a stream with no client has lost nothing.
            let is_news = |entry: &Entry| {
                let is_lost_already = entry.lateness == Lateness::TimedOut
                    || (entry.is_abandoned && entry.is_stream());
                is_cut(entry)
                    && entry.is_resumable == will_reconnect
                    && !entry.is_reported
                    && !is_lost_already
            };
            let listing = self.list(MAX_NAMED, is_news);
            if !listing.requests.is_empty() {
                let _ = self.supervisor.send(ToSupervisor::Cut { listing, will_reconnect });
            }
        }
        self.entries.values_mut().for_each(|entry| entry.is_reported |= is_cut(entry));
    }
}

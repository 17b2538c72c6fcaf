//! What is due, and when.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Event {
    Ask { load: usize, attempt: u32 },
    WaitOver { request: usize },
    QueryOver { request: usize },
    Front { replica: usize, event: FrontEvent },
    Census,
    CountConnections,
}

/// These need the front to run, so they wait while its quota is used up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum FrontEvent {
    Arrive { request: usize },
    Leave { request: usize },
    Ready { worker: usize },
    Tick,
    Window { serial: u64 },
    ReadBudgets,
}

/// Events that are due together come in the order in which they were added.
#[derive(Default)]
pub(crate) struct Agenda {
    /// Positive floats sort as their bits do.
    events: BinaryHeap<Reverse<(u64, u64, Event)>>,
    added: u64,
}

impl Agenda {
    pub(crate) fn add(&mut self, at: f64, event: Event) {
        self.added += 1;
        self.events.push(Reverse((at.to_bits(), self.added, event)));
    }

    pub(crate) fn next_time(&self) -> f64 {
        self.events.peek().map_or(f64::INFINITY, |Reverse((at, ..))| f64::from_bits(*at))
    }

    pub(crate) fn pop_due(&mut self, now: f64) -> Option<Event> {
        if self.next_time() > now {
            return None;
        }
        self.events.pop().map(|Reverse((.., event))| event)
    }
}

//! Clients asking, and what they make of the answer.

use super::World;
use super::views::Request;
use crate::agenda::{Event, FrontEvent};
use crate::history::Record;
use crate::{Clients, Fate};

/// From a reply to the same client's next request.
const TURNAROUND: f64 = 0.0005;
const PAUSE_AFTER_A_REFUSAL: f64 = 0.5;

impl World<'_> {
    pub(super) fn invite_clients(&mut self) {
        for (index, load) in self.scenario.loads.iter().enumerate() {
            let (count, ramp) = match load.clients {
                Clients::Open { .. } | Clients::Steady { .. } => (1, 0.0),
                Clients::Closed { count, ramp } => (count, ramp),
            };
            for client in 0..count {
                let at = load.during.start + ramp * client as f64 / count as f64;
                self.agenda.add(at, Event::Ask { load: index, attempt: 0 });
            }
        }
    }

    pub(super) fn ask(&mut self, index: usize, attempt: u32) {
        let (load, now) = (&self.scenario.loads[index], self.now);
        if now >= load.during.end || self.asked[index] >= load.most_requests {
            return;
        }
        self.asked[index] += 1;
        let gap = match (load.clients, attempt) {
            (Clients::Open { per_second }, 0) => Some(self.arrivals[index].gap(per_second)),
            (Clients::Steady { per_second }, 0) => Some(1.0 / per_second),
            _ => None,
        };
        gap.into_iter()
            .for_each(|gap| self.agenda.add(now + gap, Event::Ask { load: index, attempt }));
        let replica = (self.arrivals[index].share() * self.replicas.len() as f64) as usize;
        let (request, never) = (self.requests.len(), f64::INFINITY);
        self.requests.push(Request { load: index, replica, attempt, ..Request::default() });
        let record = Record { load: index, arrived: now, started: never, ended: never, fate: None };
        self.history.records.push(record);
        self.tell_front(replica, 0.0, FrontEvent::Arrive { request });
        if let Some(patience) = load.patience {
            self.tell_front(replica, patience, FrontEvent::Leave { request });
        }
    }

    /// A client that has left hears nothing more.
    pub(super) fn tell_client(&mut self, request: usize, fate: Fate) {
        let record = &mut self.history.records[request];
        if record.fate.is_some() {
            return;
        }
        (record.ended, record.fate) = (self.now, Some(fate));
        let Request { load, attempt, .. } = self.requests[request];
        let attempt = match self.scenario.loads[load].clients {
            Clients::Closed { .. } => 0,
            _ if fate != Fate::Served && attempt < self.scenario.loads[load].retries => attempt + 1,
            _ => return,
        };
        let pause = if fate == Fate::Shed { PAUSE_AFTER_A_REFUSAL } else { TURNAROUND };
        self.agenda.add(self.now + self.random.near(pause), Event::Ask { load, attempt });
    }
}

//! Which clients and user agents have cost most lately. Only `forebay clients` reads it.

use std::cell::Cell;
use std::hash::BuildHasher;
use std::net::IpAddr;
use std::rc::Rc;
use std::time::Duration;

use http::HeaderMap;
use http::header::USER_AGENT;
use ipnet::Ipv6Net;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde_json::{Value, json};

use crate::message::peer::Peer;

const MINUTES: usize = 5;
/// When there are twice as many, the cheapest are forgotten.
const KEPT: usize = 1024;
const SHOWN: usize = 20;
const MAX_AGENT: usize = 200;
/// What a request costs the front, in seconds, so that a flood for files shows too.
const REQUEST_COST: f64 = 50e-6;

#[derive(Clone, Copy, Default)]
struct Use {
    requests: u64,
    refused: u64,
    app: Duration,
}

struct Tally {
    name: Rc<str>,
    /// A client's, when it was first seen.
    agent: Option<Rc<str>>,
    /// The present one first.
    minutes: [Cell<Use>; MINUTES],
}

impl Tally {
    fn add(&self, more: Use) {
        let [present, ..] = &self.minutes;
        present.update(|so_far| sum(so_far, more));
    }

    fn total(&self) -> Use {
        self.minutes.iter().map(Cell::get).fold(Use::default(), sum)
    }

    fn cost(&self) -> f64 {
        let total = self.total();
        total.app.as_secs_f64() + REQUEST_COST * total.requests as f64
    }
}

#[inline]
fn sum(one: Use, other: Use) -> Use {
    Use {
        requests: one.requests + other.requests,
        refused: one.refused + other.refused,
        app: one.app.saturating_add(other.app),
    }
}

#[derive(Default)]
struct Table {
    tallies: FxHashMap<u64, Rc<Tally>>,
    /// How many the last pruning left.
    left: usize,
}

impl Table {
    #[inline]
    fn count(&mut self, key: u64, names: impl FnOnce() -> (Rc<str>, Option<Rc<str>>)) -> Rc<Tally> {
        let tally = self.tallies.get(&key).cloned().unwrap_or_else(|| self.insert(key, names()));
        tally.add(Use { requests: 1, ..Use::default() });
        tally
    }

    #[cold]
    fn insert(&mut self, key: u64, (name, agent): (Rc<str>, Option<Rc<str>>)) -> Rc<Tally> {
        if self.tallies.len() >= 2 * self.left.max(KEPT) {
            let mut all: Vec<_> = self.tallies.drain().map(|it| (it.1.cost(), it)).collect();
            all.select_nth_unstable_by(KEPT, |one, other| other.0.total_cmp(&one.0));
            // One that has a request in hand has yet to show its cost.
            let kept = all.into_iter().enumerate();
            let kept = kept.filter(|(place, (_, it))| *place < KEPT || Rc::strong_count(&it.1) > 1);
            self.tallies = kept.map(|(_, (_, it))| it).collect();
            self.left = self.tallies.len();
        }
        let tally = Rc::new(Tally { name, agent, minutes: <_>::default() });
        self.tallies.insert(key, tally.clone());
        tally
    }

    fn end_minute(&mut self) {
        self.tallies.retain(|_, tally| {
            tally.minutes.iter().fold(Use::default(), |newer, minute| minute.replace(newer));
            tally.cost() > 0.0 || Rc::strong_count(tally) > 1
        });
    }

    fn costliest(&self, column: &str) -> Vec<Value> {
        let mut all: Vec<_> = self.tallies.values().collect();
        all.sort_by(|one, other| other.cost().total_cmp(&one.cost()));
        let row = |tally: &Rc<Tally>| {
            let Use { requests, refused, app } = tally.total();
            json!({
                "agent": tally.agent.as_deref(),
                column: *tally.name,
                "requests": requests,
                "refused": refused,
                "app_seconds": forebay_dispatch::rounded(app.as_secs_f64()),
            })
        };
        all.into_iter().take(SHOWN).map(row).collect()
    }
}

#[derive(Default)]
pub(crate) struct Usage {
    clients: Table,
    agents: Table,
    seconds: u64,
}

/// Whom a request's cost goes to.
pub(crate) struct Account([Rc<Tally>; 2]);

impl Account {
    #[inline]
    pub(crate) fn charge(&self, app: Duration, is_refused: bool) {
        self.0.iter().for_each(|it| it.add(Use { requests: 0, refused: is_refused.into(), app }));
    }
}

impl Usage {
    /// It counts at once, so that a flood shows while it is still queued.
    #[inline]
    pub(crate) fn handle_request(&mut self, peer: &Peer, headers: &HeaderMap) -> Account {
        let text = headers.get(USER_AGENT).map_or(&b""[..], |it| it.as_bytes());
        let text = text.get(..MAX_AGENT).unwrap_or(text);
        let names = || (String::from_utf8_lossy(text).into(), None);
        let agent = self.agents.count(FxBuildHasher.hash_one(text), names);
        let client = self.clients.count(peer.key, || (name_of(peer.ip), Some(agent.name.clone())));
        Account([client, agent])
    }

    pub(super) fn end_second(&mut self) {
        self.seconds += 1;
        if self.seconds.is_multiple_of(60) {
            self.clients.end_minute();
            self.agents.end_minute();
        }
    }

    pub(crate) fn report(&self) -> Value {
        json!({
            "seconds": self.seconds.min(60 * (MINUTES as u64 - 1) + self.seconds % 60),
            "clients": self.clients.costliest("address"),
            "agents": self.agents.costliest("agent"),
        })
    }
}

fn name_of(ip: Option<IpAddr>) -> Rc<str> {
    match ip {
        Some(IpAddr::V6(ip)) if !ip.is_loopback() => {
            Ipv6Net::new(ip, 64).map_or(ip.to_string(), |it| it.trunc().to_string()).into()
        }
        Some(ip) => ip.to_string().into(),
        None => "unix".into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ask(table: &mut Table, key: u64, milliseconds: u64) {
        let tally = table.count(key, || (key.to_string().into(), None));
        tally.add(Use { app: Duration::from_millis(milliseconds), ..Use::default() });
    }

    #[test]
    fn a_costly_client_shows_among_endless_others_which_are_bounded() {
        let mut table = Table::default();
        for key in 1..100_000 {
            ask(&mut table, key, 1);
            if key >= 50_000 && key % 100 == 0 {
                ask(&mut table, 0, 1);
            }
        }

        let top = &table.costliest("address")[0];
        assert_eq!((&top["address"], &top["requests"]), (&json!("0"), &json!(500)));
        assert!(table.tallies.len() <= 2 * KEPT);
    }

    #[test]
    fn a_client_is_forgotten_after_five_minutes() {
        let mut table = Table::default();
        ask(&mut table, 0, 1);

        let left = [(); MINUTES].map(|()| {
            table.end_minute();
            table.tallies.len()
        });

        assert_eq!(left, [1, 1, 1, 1, 0]);
    }
}

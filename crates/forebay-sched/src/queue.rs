//! The requests of one route that no worker has. Its clients take turns.

use std::collections::VecDeque;
use std::time::Instant;

use rustc_hash::FxHashMap;

use crate::constants::{LATELY, NEWEST_ABOVE, OLDEST_BELOW, SMOOTHING};
use crate::{RequestId, blend};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Waiting {
    pub(crate) id: RequestId,
    pub(crate) arrived: Instant,
    pub(crate) client: u64,
    /// For a write, a hash of its client and its path.
    pub(crate) target: Option<u64>,
    pub(crate) bytes: u32,
    pub(crate) may_go_ahead: bool,
    /// How often it has been taken back from a worker.
    pub(crate) moves: u8,
}

/// One client's requests, oldest first.
struct Line {
    requests: VecDeque<RequestId>,
    /// The request that began it, which tells it from an earlier line of the same client.
    began: RequestId,
}

#[derive(Default)]
pub(crate) struct Queue {
    /// Oldest first.
    waiting: VecDeque<Waiting>,
    /// Empty until a second client is waiting, as most queues last for no time or have only one.
    lines: FxHashMap<u64, Line>,
    /// Whose turn is next. Lines that have ended are passed over.
    turns: VecDeque<(u64, RequestId)>,
    pub(crate) order: ServingOrder,
}

impl Queue {
    pub(crate) fn len(&self) -> usize {
        self.waiting.len()
    }

    /// A request that was taken back regains its place.
    #[inline]
    pub(crate) fn insert(&mut self, request: Waiting) {
        if let Some(first) = self.waiting.front()
            && (first.client != request.client || !self.lines.is_empty())
        {
            if self.lines.is_empty() {
                let requests = self.waiting.iter().map(|it| it.id).collect();
                self.lines.insert(first.client, Line { requests, began: first.id });
                self.turns = [(first.client, first.id)].into();
            }
            self.join_line(request);
        }
        match self.waiting.back().is_none_or(|newest| newest.id < request.id) {
            true => self.waiting.push_back(request),
            false => self.waiting.insert(self.place_of(request.id), request),
        }
    }

    fn join_line(&mut self, Waiting { id, client, moves, .. }: Waiting) {
        let line = self.lines.entry(client).or_insert_with(|| {
            match moves > 0 || self.order.reason.is_some() {
                true => self.turns.push_front((client, id)),
                false => self.turns.push_back((client, id)),
            }
            Line { requests: VecDeque::new(), began: id }
        });
        line.requests.insert(line.requests.partition_point(|other| *other < id), id);
    }

    fn place_of(&self, id: RequestId) -> usize {
        self.waiting.partition_point(|other| other.id < id)
    }

    #[inline]
    pub(crate) fn remove(&mut self, id: RequestId) -> Option<Waiting> {
        let place = if self.waiting.front()?.id == id { 0 } else { self.place_of(id) };
        let request = self.waiting.get(place).copied().filter(|it| it.id == id)?;
        self.waiting.remove(place);
        if let Some(Line { requests, .. }) = self.lines.get_mut(&request.client) {
            requests.remove(requests.partition_point(|other| *other < id));
            if requests.is_empty() {
                self.lines.remove(&request.client);
            }
            self.pass_over_ended_lines();
        }
        Some(request)
    }

    fn pass_over_ended_lines(&mut self) {
        let lines = &self.lines;
        let lasts = |(client, id): &(u64, _)| lines.get(client).is_some_and(|it| it.began == *id);
        if self.turns.len() > 2 * lines.len() {
            self.turns.retain(lasts);
        }
        while self.turns.front().is_some_and(|turn| !lasts(turn)) {
            self.turns.pop_front();
        }
    }

    /// The client whose turn it was goes to the back.
    #[inline]
    pub(crate) fn end_turn(&mut self) {
        if let Some(turn) = self.turns.pop_front() {
            self.turns.push_back(turn);
            self.pass_over_ended_lines();
        }
    }

    pub(crate) fn get(&self, id: RequestId) -> Option<Waiting> {
        self.waiting.get(self.place_of(id)).copied().filter(|it| it.id == id)
    }

    pub(crate) fn oldest(&self) -> Option<Waiting> {
        self.waiting.front().copied()
    }

    #[inline]
    pub(crate) fn next(&self) -> Option<Waiting> {
        let is_oldest_first = self.order.reason.is_none();
        let Some((client, _)) = self.turns.front() else {
            return if is_oldest_first { self.oldest() } else { self.waiting.back().copied() };
        };
        let line = &self.lines.get(client)?.requests;
        let id = if is_oldest_first { line.front() } else { line.back() };
        self.get(*id?)
    }

    /// The oldest request of the client that has most.
    pub(crate) fn least_missed(&self) -> Option<RequestId> {
        // A look at every line for each refusal would be too slow, and a flood has most places.
        let sample = (0..SMOOTHING as usize).map(|nth| nth * self.len() / SMOOTHING as usize);
        let lines = sample.filter_map(|place| self.lines.get(&self.waiting.get(place)?.client));
        let longest = lines.rev().max_by_key(|line| line.requests.len());
        longest.map_or(self.oldest().map(|it| it.id), |line| line.requests.front().copied())
    }
}

/// Chooses which end of a queue to serve.
///
/// Oldest first is fair, but under overload it always starts the request that is about to be
/// abandoned. So serve the newest while a good share of the requests is seen waiting in vain.
/// Length is no evidence: clients that each wait for a reply make a long queue that is healthy.
#[derive(Default)]
pub(crate) struct ServingOrder {
    share_in_vain: f64,
    /// How long those waited.
    patience: f64,
    /// Why the newest goes first, if it does.
    pub(crate) reason: Option<&'static str>,
}

impl ServingOrder {
    #[inline]
    pub(crate) fn handle_served(&mut self) {
        blend(&mut self.share_in_vain, 0.0, 0.5 / f64::from(SMOOTHING));
        self.reason = self.reason.filter(|_| self.share_in_vain > OLDEST_BELOW);
    }

    /// Whether a request that has waited this long is better dropped, as its client may well be
    /// gone before the reply.
    pub(crate) fn is_stale(&self, seconds: f64) -> bool {
        self.reason.is_some() && seconds >= LATELY.max(self.patience / 4.0)
    }

    /// A request was left or refused after this long, or is bound to be.
    pub(crate) fn handle_wait_in_vain(&mut self, seconds: f64, reason: &'static str) {
        let weight = if self.reason.is_some() { 1.0 / f64::from(SMOOTHING) } else { 1.0 };
        blend(&mut self.patience, seconds, weight);
        blend(&mut self.share_in_vain, 1.0, 0.5 / f64::from(SMOOTHING));
        if self.share_in_vain > NEWEST_ABOVE {
            self.reason = Some(reason);
        }
    }
}

//! Limits a route whose downstream queues, where more at once only wait longer.
//!
//! When latency has risen with concurrency, the limit is lowered. If latency falls and as many good
//! replies come, it stays; if not, the downstream is merely slow or broken, and it goes at once. It
//! is a lease: every few seconds a higher limit is tried, and wins if it brings more good replies.

use std::time::Instant;

use super::latency::{Latencies, Reply, Tally};
use crate::constants::*;
use crate::journal::{Backoff, describe_time};
use crate::{after, seconds_between};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Trial {
    Lower,
    Same,
    Higher,
}

/// A stretch of time at one limit.
struct Round {
    trial: Trial,
    limit: usize,
    /// What it is compared with, and the limit then. The first has none.
    before: Tally,
    limit_before: Option<usize>,
    began: Instant,
    /// From when replies count: once most that went in under the limit before have left.
    settled_at: Option<Instant>,
    replies: Tally,
    heard_at: Instant,
    /// What the last reply took, if its client had left.
    backlog: f64,
}

impl Round {
    fn new(trial: Trial, limit: usize, before: Tally, was: Option<usize>, now: Instant) -> Self {
        let (settled_at, replies) = Default::default();
        Self {
            trial,
            limit,
            before,
            limit_before: was,
            began: now,
            settled_at,
            replies,
            heard_at: now,
            backlog: 0.0,
        }
    }

    /// If the downstream queues.
    fn expected_latency(&self) -> f64 {
        self.limit as f64 / self.before.rate()
    }

    /// The downstream has stopped, or every place is held by a long poll or by a request that waits
    /// for another of its route.
    fn is_silent(&self, now: Instant) -> bool {
        let usual = self.expected_latency() + f64::from(EVIDENCE) / self.before.rate();
        // Other replicas' backlog may still be ahead, and waiting it out loses no good reply.
        seconds_between(self.heard_at, now) > 2.0 * usual.max(self.backlog) + LATELY
    }

    fn is_over(&self, now: Instant) -> bool {
        let seconds = self.settled_at.map_or(0.0, |at| seconds_between(at, now));
        let is_precise = self.replies.error() < NOISE / 4.0 && self.trial != Trial::Same;
        self.replies.replies >= (2 * EVIDENCE).into()
            && seconds >= self.replies.latency().min(LEASE)
            && (is_precise || seconds >= LEASE)
    }

    /// Fewer at once have not made it quicker. If no client waits that long, they cost nothing.
    fn is_refuted(&self) -> bool {
        self.trial == Trial::Lower
            && self.replies.replies >= EVIDENCE.into()
            && self.replies.latency().powi(2) > self.expected_latency() * self.before.latency()
            && (self.replies.good_rate() > 0.0
                || self.before.good_rate() > self.before.rate() / 2.0)
    }
}

#[derive(Default)]
pub(crate) struct Probe {
    latencies: Latencies,
    round: Option<Round>,
    /// The limit that the log has been told of.
    confirmed: Option<usize>,
    pause: Backoff,
}

impl Probe {
    #[inline]
    pub(crate) fn admits(&self, in_flight: usize) -> bool {
        self.round.as_ref().is_none_or(|round| in_flight < round.limit)
    }

    /// The limit, if a downstream has been shown to queue.
    pub(crate) fn confirmed(&self) -> Option<usize> {
        self.confirmed
    }

    pub(crate) fn handle_running(&mut self, concurrency: usize, age: f64) {
        self.latencies.handle_running(concurrency, age);
    }

    /// One whose latency `is_explained` by another resource starts no probe.
    pub(crate) fn handle_reply(
        &mut self,
        reply: Reply,
        is_explained: bool,
        in_flight: usize,
        now: Instant,
    ) {
        if let Some(round) = &mut self.round {
            let is_settled = round.settled_at.is_some_and(|at| now >= at);
            let is_straggler = reply.wall > seconds_between(round.began, now);
            if !(is_settled && is_straggler && round.trial == Trial::Lower) {
                (round.heard_at, round.backlog) =
                    (now, if reply.is_good { 0.0 } else { reply.wall });
                is_settled.then(|| round.replies.add(reply));
            }
        }
        let evidence =
            if is_explained { None } else { self.latencies.handle_reply(reply, in_flight) };
        let Some(evidence) = evidence else { return };
        // This many keep the downstream busy, with some to spare.
        let enough = (RISE * evidence.rate() * self.latencies.least()).ceil() as usize;
        // A deep cut stops the route for a while, so it takes a flood or clients that leave.
        let (present, crowd) = (self.round.as_ref(), evidence.concurrency());
        let is_urgent = present.is_some() || in_flight as f64 > 2.0 * crowd || !reply.is_good;
        let limit =
            enough.max(if is_urgent { 0 } else { (crowd / RISE) as usize }).max(LEAST_LIMIT);
        let is_settled = |it: &Round| it.trial == Trial::Same && it.replies.replies > 0.0;
        if RISE * limit as f64 <= crowd
            && present.is_none_or(|it| is_settled(it) && limit <= it.limit / 2)
            && (self.pause.is_over(now) || evidence.good_rate() == 0.0)
        {
            let was = present.map(|round| round.limit);
            self.round = Some(Round::new(Trial::Lower, limit, evidence, was, now));
        }
    }

    /// Returns a line for the log, in words that follow the route's name.
    pub(crate) fn handle_window(&mut self, now: Instant, in_flight: usize) -> Option<String> {
        let round = self.round.as_mut()?;
        if round.settled_at.is_none() && in_flight <= round.limit {
            round.settled_at = Some(after(now, round.expected_latency()));
        }
        if round.is_silent(now) && in_flight < round.limit {
            return self.lift("its load no longer reaches that");
        } else if round.is_silent(now) {
            self.pause.handle_failure(now);
            return self.lift("its requests have stopped ending");
        }
        let (Round { trial, limit, before, limit_before, replies, .. }, is_over) =
            (&*round, round.is_over(now));
        let next = |trial, limit, was| Some(Round::new(trial, limit, *replies, Some(was), now));
        let higher = |times: f64| next(Trial::Higher, (times * *limit as f64) as usize, *limit);
        if round.is_refuted() {
            self.latencies.handle_slowdown(replies.latency());
            self.pause.handle_failure(now);
            self.round = limit_before.map(|it| Round::new(Trial::Same, it, *before, Some(it), now));
            return None;
        } else if !is_over {
            return None;
        }
        let gain = replies.good_rate() / before.good_rate();
        // So near to what clients will wait, the limit itself may be too high.
        if let Some(was) = limit_before.filter(|_| *trial == Trial::Higher && gain < FULL) {
            let lower = ((was as f64 / RISE) as usize).max(LEAST_LIMIT);
            self.round = Some(Round::new(Trial::Lower, lower, *before, Some(was), now));
            return None;
        }
        let kept = match trial {
            _ if replies.concurrency() < FULL * *limit as f64 && replies.good_rate() > 0.0 => {
                return self.lift("its load no longer reaches that");
            }
            Trial::Lower if gain < 1.0 - NOISE => Err(RISE),
            Trial::Same => Err(RISE),
            // Each raise that wins is followed by a larger one.
            Trial::Higher if gain > 1.0 + NOISE => {
                Err(RISE * *limit as f64 / (*limit_before)? as f64)
            }
            Trial::Higher => Ok((*limit_before)?),
            Trial::Lower => Ok(*limit),
        };
        let (latency, crowd) = (before.latency().max(replies.latency()), before.concurrency());
        let crowd = crowd.max(replies.concurrency());
        self.round = kept.map_or_else(higher, |kept| next(Trial::Same, kept, kept));
        let kept = kept.ok()?;
        self.pause = Backoff::default();
        self.confirmed.replace(kept).is_none().then(|| {
            format!(
                "limited to {kept} at once: {crowd:.0} gave no more replies, and took {} each",
                describe_time(latency),
            )
        })
    }

    fn lift(&mut self, reason: &str) -> Option<String> {
        self.round = None;
        Some(format!("no longer limited to {} at once: {reason}", self.confirmed.take()?))
    }
}

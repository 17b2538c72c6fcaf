//! Whether a route's latency has risen with the number of its requests in the app.
//!
//! Behind a downstream that queues, a request takes longer the more went in before it. Behind one
//! that has merely become slow, the first slow requests went in among few, and show that too.

use crate::blend;
use crate::constants::*;

/// A request that succeeded.
#[derive(Clone, Copy)]
pub(crate) struct Reply {
    /// How many of its route were in the app when it was sent, itself included.
    pub(crate) concurrency: usize,
    pub(crate) wall: f64,
    /// Its client was still there.
    pub(crate) is_good: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) replies: f64,
    good: f64,
    concurrency: f64,
    wall: f64,
    squares: f64,
}

impl Tally {
    pub(super) fn add(&mut self, Reply { concurrency, wall, is_good }: Reply) {
        self.replies += 1.0;
        self.good += f64::from(u8::from(is_good));
        self.concurrency += concurrency as f64;
        (self.wall, self.squares) = (self.wall + wall, self.squares + wall * wall);
    }

    pub(super) fn concurrency(&self) -> f64 {
        self.concurrency / self.replies
    }

    pub(super) fn latency(&self) -> f64 {
        self.wall / self.replies
    }

    /// Replies a second, by Little's law.
    pub(super) fn rate(&self) -> f64 {
        self.concurrency / self.wall
    }

    pub(super) fn good_rate(&self) -> f64 {
        self.rate() * self.good / self.replies
    }

    /// The standard error of the latency, as a share of it.
    pub(super) fn error(&self) -> f64 {
        (self.squares / self.wall.powi(2) - 1.0 / self.replies).max(0.0).sqrt()
    }
}

/// The latency at one concurrency.
#[derive(Clone, Copy, Default)]
struct Level {
    samples: u32,
    mean: f64,
    /// It rises at once and falls slowly, so that a latency above it is no chance.
    high: f64,
}

#[derive(Default)]
pub(super) struct Latencies {
    /// Two to each doubling of the concurrency.
    levels: Vec<Level>,
    /// The latest replies, all of which were slower than those at half their concurrency.
    streak: Tally,
    /// The concurrency of the many before them.
    usual: f64,
}

fn place_of(concurrency: usize) -> usize {
    concurrency.saturating_pow(2).max(1).ilog2() as usize
}

impl Latencies {
    /// One that went in among this many has taken this long so far. Without that, the first slow
    /// replies could by chance all be of those that went in later.
    pub(super) fn handle_running(&mut self, concurrency: usize, age: f64) {
        if let Some(level) = self.levels.get_mut(place_of(concurrency)) {
            level.high = level.high.max(age);
        }
    }

    /// Returns the evidence, each time that there is enough.
    pub(super) fn handle_reply(&mut self, reply: Reply, in_flight: usize) -> Option<Tally> {
        let place = place_of(reply.concurrency);
        self.levels.resize(self.levels.len().max(place + 1), Level::default());
        let level = self.levels.get_mut(place)?;
        level.samples = (level.samples + 1).min(SMOOTHING);
        blend(&mut level.mean, reply.wall, 1.0 / f64::from(level.samples));
        level.high += (reply.wall - level.high) / f64::from(EVIDENCE);
        level.high = level.high.max(reply.wall);

        // What is known of lower levels than the usual one may be out of date.
        let lower = self.levels.iter().take(place.saturating_sub(2)).rfind(|it| it.samples > 0);
        let usual = self.levels.iter().skip(place_of(self.usual as usize)).take(2);
        let high = lower.map(|lower| usual.fold(lower.high, |high, it| high.max(it.high)));
        // A reply that nobody has waited for needs less proof, as a probe can then lose nothing.
        let high = if reply.is_good { high } else { Some(self.least()) };
        // So does a flood, in which each further reply that is waited for lets many more in.
        let is_flood = in_flight > EVIDENCE as usize * reply.concurrency;
        let enough = if is_flood { EVIDENCE / 2 } else { EVIDENCE };
        if high.is_some_and(|high| reply.wall > (1.0 + 2.0 * NOISE) * high) {
            self.streak.add(reply);
        } else {
            self.streak = Tally::default();
            let weight = 1.0 / f64::from(EVIDENCE * SMOOTHING);
            blend(&mut self.usual, reply.concurrency as f64, weight);
        }
        (self.streak.replies >= enough.into()).then(|| std::mem::take(&mut self.streak))
    }

    /// What a request takes when it meets no queue.
    pub(super) fn least(&self) -> f64 {
        let mut sums = (0.0, 0.0);
        let means = self.levels.iter().filter_map(|level| {
            // A mean of few may be low by chance, so each is taken with those below it.
            sums =
                (sums.0 + f64::from(level.samples), sums.1 + f64::from(level.samples) * level.mean);
            (sums.0 >= f64::from(EVIDENCE / 2)).then_some(sums.1 / sums.0)
        });
        means.fold(f64::INFINITY, f64::min)
    }

    /// The route takes this long however few are in the app.
    pub(super) fn handle_slowdown(&mut self, latency: f64) {
        self.levels.iter_mut().for_each(|level| level.high = level.high.max(latency));
    }
}

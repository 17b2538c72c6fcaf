//! This instance's share of each database's connections.
//!
//! A refusal cuts the share to a little less than is held. After a pause it climbs while requests
//! wait, until the next refusal. So replicas converge as TCP flows do, and as they spend most of
//! their time in the pause, other clients nearly always find room.

use std::rc::Rc;
use std::time::Instant;

use crate::constants::*;
use crate::journal::{Backoff, Journal, Reminder, count_of};
use crate::{DatabaseUse, seconds_between};

#[derive(Clone, Debug)]
pub struct DatabaseView {
    pub name: Rc<str>,
    pub held: usize,
    pub share: Option<usize>,
    /// In workers. Others may be waiting in the queue.
    pub waiting: usize,
}

struct Database {
    reading: DatabaseUse,
    share: Option<usize>,
    refused_at: Option<Instant>,
    pause: Backoff,
    reminder: Reminder,
}

impl Database {
    fn handle_refusal(&mut self, now: Instant) {
        let (held, share) = (self.reading.held, self.share.unwrap_or(usize::MAX));
        // A server counts a connection for a moment after it is closed, so a cut takes a while.
        if self.refused_at.is_none_or(|at| seconds_between(at, now) >= 1.0) {
            self.refused_at = Some(now);
        } else if held <= share {
            return;
        }
        let cut = (SHARE_AFTER_A_REFUSAL * held as f64).round() as usize;
        self.share = Some(share.min(cut).min(held.saturating_sub(1)).max(1));
        // Another's climb must not put off this one's turn, nor a time when others held them all.
        if held <= 1 {
            self.pause = Backoff::default();
        }
        if self.pause.is_over(now) {
            self.pause.handle_failure(now);
        }
    }

    fn is_short(&self) -> bool {
        self.reading.waiting > 0 || self.share.is_some_and(|share| self.reading.held > share)
    }
}

#[derive(Default)]
pub(crate) struct Databases {
    all: Vec<Database>,
    /// Requests in workers whose routes use a database, and how many there may be.
    pub(crate) users: usize,
    most_users: Option<f64>,
    short_at: Option<Instant>,
}

impl Databases {
    #[inline]
    pub(crate) fn admits(&self) -> bool {
        self.most_users.is_none_or(|most| (self.users + 1) as f64 <= most)
    }

    /// Returns the share. `most` is the user's, and `is_wanted` says that requests are queued for it.
    pub(crate) fn handle_reading(
        &mut self,
        reading: DatabaseUse,
        most: Option<usize>,
        is_wanted: bool,
        now: Instant,
        journal: &mut Journal,
    ) -> Option<usize> {
        let known = self.all.iter().position(|it| it.reading.name == reading.name);
        let place = known.unwrap_or_else(|| {
            let (reading, (pause, reminder)) = (reading.clone(), Default::default());
            self.all.push(Database { reading, share: most, refused_at: None, pause, reminder });
            self.all.len() - 1
        });
        let database = self.all.get_mut(place)?;
        let (held, is_wanted) = (reading.held, is_wanted || reading.waiting > 0);
        database.reading = reading;
        if database.reading.refusals == 0 {
            let is_due = is_wanted && database.pause.is_over(now);
            database.share = database.share.map(|it| it + usize::from(is_due && held >= it));
        } else {
            database.handle_refusal(now);
        }
        if database.reading.refusals > 0 && database.reminder.is_due(now) {
            let text = format!(
                "{} is full, with {} from this server: requests wait for one; \
                 --max-db-connections sets the share",
                database.reading.name,
                count_of(held, "connection"),
            );
            journal.write("databases", text);
        }
        database.share = database.share.into_iter().chain(most).min();
        database.share
    }

    /// Call once the readings are in. A request may hold its connection for only part of its time,
    /// so more are let in while connections are free, and fewer while any wait in workers.
    pub(crate) fn handle_window(&mut self, now: Instant, seconds: f64) {
        let most_users = self.all.iter().filter_map(|Database { reading, share, .. }| {
            let least = ((*share)? / reading.most_per_request.max(1)).max(1) as f64;
            let free = (*share)? as f64 - (reading.held + reading.waiting) as f64;
            let before = self.most_users.unwrap_or(least).min(self.users as f64 + least);
            Some((before + free * seconds.min(LATELY)).max(least))
        });
        self.most_users = most_users.reduce(f64::min);
        self.short_at = self.is_short().then_some(now).or(self.short_at);
    }

    /// Whether a request that has taken this long may have waited for a connection.
    pub(crate) fn may_explain(&self, seconds: f64, now: Instant) -> bool {
        self.short_at.is_some_and(|at| seconds_between(at, now) <= seconds)
    }

    #[inline]
    pub(crate) fn has_share(&self) -> bool {
        self.most_users.is_some()
    }

    /// Whether connections that sit idle are missed elsewhere.
    pub(crate) fn is_short(&self) -> bool {
        self.all.iter().any(Database::is_short)
    }

    /// How many could each have their pools.
    pub(crate) fn most_workers(&self) -> usize {
        let fitting = |it: &Database| Some(it.share? / it.reading.most_pooled.max(1));
        self.all.iter().filter_map(fitting).min().unwrap_or(usize::MAX).max(1)
    }

    pub(crate) fn views(&self) -> impl Iterator<Item = DatabaseView> {
        self.all.iter().map(|Database { reading, share, .. }| DatabaseView {
            name: reading.name.clone(),
            held: reading.held,
            share: *share,
            waiting: reading.waiting,
        })
    }
}

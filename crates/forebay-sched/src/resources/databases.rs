//! This instance's share of each database's connections.
//!
//! A refusal cuts the share to a little less than is held. After a pause it climbs while requests
//! wait, until the next refusal. So replicas converge as TCP flows do, and as they spend most of
//! their time in the pause, other clients nearly always find room.

use std::rc::Rc;
use std::time::Instant;

use crate::constants::*;
use crate::journal::{Backoff, Journal, count_of};
use crate::{DatabaseUse, after};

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
    /// What was held at the last refusal, and until when further ones are the same news.
    refused: Option<(usize, Instant)>,
    pause: Backoff,
}

impl Database {
    /// Returns whether there is news of its limit.
    fn handle_refusal(&mut self, now: Instant) -> bool {
        let held = self.reading.held;
        let cut = ((SHARE_AFTER_A_REFUSAL * held as f64) as usize).max(1);
        let share = self.share.unwrap_or(usize::MAX);
        let earlier = self.refused.filter(|(_, until)| now < *until);
        if earlier.is_some() {
            // A server counts a connection for a moment after it is closed.
            self.share = Some(if held > share { share.min(cut) } else { share });
            return false;
        }
        let is_as_before =
            self.refused.is_some_and(|(before, _)| cut <= before && held > before / 2);
        if !is_as_before || held == 0 {
            self.pause = Backoff::default();
        }
        self.pause.handle_failure(now);
        (self.share, self.refused) = (Some(share.min(cut)), Some((held, after(now, 1.0))));
        !is_as_before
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
    most_users: Option<usize>,
}

impl Databases {
    #[inline]
    pub(crate) fn admits(&self) -> bool {
        self.most_users.is_none_or(|most| self.users < most)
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
            let (reading, pause) = (reading.clone(), Backoff::default());
            self.all.push(Database { reading, share: most, refused: None, pause });
            self.all.len() - 1
        });
        let database = self.all.get_mut(place)?;
        let (held, is_wanted) = (reading.held, is_wanted || reading.waiting > 0);
        database.reading = reading;
        if database.reading.refusals == 0 {
            let is_due = is_wanted && database.pause.is_over(now);
            database.share = database.share.map(|it| it + usize::from(is_due && held >= it));
        } else if database.handle_refusal(now) {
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

    /// Call once the readings are in.
    pub(crate) fn handle_window(&mut self) {
        let most_users = self.all.iter().filter_map(|Database { reading, share, .. }| {
            // A request may hold its connection for only part of its time, or take two.
            let by_use = (self.users + (*share)?).saturating_sub(reading.waiting + reading.held);
            Some(by_use.max((*share)? / reading.most_per_request.max(1)).max(1))
        });
        self.most_users = most_users.min();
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

//! This instance's share of each database's connections.
//!
//! A refusal cuts the share to a little less than is held. After a pause it climbs while requests
//! wait, until the next refusal. So replicas converge as TCP flows do, and as they spend most of
//! their time in the pause, other clients nearly always find room. The share lapses after a minute
//! with no refusal.

use std::rc::Rc;
use std::time::Instant;

use crate::constants::*;
use crate::journal::{Backoff, Journal, Reminder};
use crate::{DatabaseUse, seconds_between};

#[derive(Clone, Debug)]
pub struct DatabaseView {
    pub name: Rc<str>,
    pub held: usize,
    pub share: Option<usize>,
    /// In workers. Others may be waiting in the queue.
    pub waiting: usize,
}

/// Bit n stands for the database whose [`DatabaseUse::column`] is n.
pub type DatabaseSet = u64;

#[derive(Default)]
struct Database {
    reading: DatabaseUse,
    share: Option<usize>,
    /// What was held when it last had room for more than the share.
    had_room_for: usize,
    refused_at: Option<Instant>,
    pause: Backoff,
    /// Requests in workers whose routes use it, and how many there may be.
    users: usize,
    most_users: Option<f64>,
    short_at: Option<Instant>,
    /// When none last waited in a worker.
    clear_at: Option<Instant>,
    /// For how long no queue has stood there, less a second. One makes workers close connections.
    calm: f64,
    /// The most that have been held, and that one worker has had in pools.
    most_held: usize,
    most_pooled: usize,
    reminder: Reminder,
}

impl Database {
    #[inline]
    fn is_in(&self, set: DatabaseSet) -> bool {
        set.checked_shr(self.reading.column as u32).is_some_and(|bits| bits & 1 == 1)
    }

    fn handle_refusal(&mut self, now: Instant) {
        // To give up only what would be refused anyway would leave the server as full as it is.
        // But where many workers connect for each request, most of their tries will be accepted.
        let tries = self.reading.opening.min(((NOISE * self.reading.held as f64) as usize).max(2));
        let held = self.reading.held.saturating_sub(tries);
        let share = self.share.unwrap_or(usize::MAX);
        self.had_room_for = if self.refused_at.is_none() { held } else { self.had_room_for };
        // A server counts a connection for a moment after it is closed, so a cut takes a while.
        if self.refused_at.is_none_or(|at| seconds_between(at, now) >= 1.0) {
            self.refused_at = Some(now);
        } else if held <= share {
            return;
        }
        let cut = (SHARE_AFTER_A_REFUSAL * held as f64) as usize;
        // A neighbour that takes all that is given up must not be given everything.
        let least = held.min(self.had_room_for / 2).max(1);
        self.share = Some(share.min(cut).max(least.min(share)));
        // Another's climb must not put off this one's turn, nor a time when others held them all.
        if held <= 1 {
            self.pause = Backoff::default();
        }
        if self.pause.is_over(now) {
            // The first cut may have been by chance, but each later climb fills the database.
            self.pause.handle_failure_with(now, 1.0, |_| LONGEST_PAUSE);
        }
    }

    /// `is_wanted` says that requests wait for it, here or in workers.
    fn handle_room(&mut self, is_wanted: bool, now: Instant) {
        if self.refused_at.is_some_and(|at| seconds_between(at, now) >= MINUTE) {
            (self.share, self.refused_at) = (None, None);
        }
        let held = self.reading.held;
        if is_wanted && self.pause.is_over(now) && self.share.is_some_and(|share| held >= share) {
            self.had_room_for = held;
            self.share = self.share.map(|share| share + 1);
        }
    }

    /// A request may hold its connection for only part of its time, so more are let in while
    /// connections are free, and fewer while any wait in workers. Those in a pool never look free,
    /// so more are also let in, ever faster, for as long as none waits for long.
    fn handle_window(&mut self, now: Instant, seconds: f64) {
        self.short_at = self.is_short().then_some(now).or(self.short_at);
        let DatabaseUse { held, waiting, most_per_request, most_pooled, .. } = self.reading;
        (self.most_held, self.most_pooled) =
            (self.most_held.max(held), self.most_pooled.max(most_pooled));
        // Some wait for a moment whenever they come together, however much room there is.
        self.clear_at = self.clear_at.filter(|_| waiting > 0).or(Some(now));
        let is_standing = self.clear_at.is_some_and(|at| seconds_between(at, now) >= LATELY);
        self.calm = if is_standing { -1.0 } else { (self.calm + seconds).min(LEASE) };
        let (calm, waiting) = (self.calm.max(0.0), if is_standing { waiting as f64 } else { 0.0 });
        self.most_users = self.share.map(|share| {
            let least = (share / most_per_request.max(1)).max(1) as f64;
            let before = self.most_users.unwrap_or(least).min(self.users as f64 + least);
            let rate = 2.0 * (share as f64 - held as f64 - waiting) + calm * before;
            (before + rate * seconds.min(LATELY)).max(least)
        });
    }

    fn is_short(&self) -> bool {
        self.reading.waiting > 0 || self.share.is_some_and(|share| self.reading.held > share)
    }
}

#[derive(Default)]
pub(crate) struct Databases {
    all: Vec<Database>,
    /// Those that have been read.
    pub(crate) known: DatabaseSet,
}

impl Databases {
    #[inline]
    pub(crate) fn admits(&self, set: DatabaseSet) -> bool {
        let has_room = |it: &Database| it.most_users.is_none_or(|most| it.users < most as usize);
        self.all.iter().filter(|it| it.is_in(set)).all(has_room)
    }

    /// `count` is 1 for a request that starts, and -1 for one that ends.
    #[inline]
    pub(crate) fn charge(&mut self, set: DatabaseSet, count: isize) {
        for database in self.all.iter_mut().filter(|it| it.is_in(set)) {
            database.users = database.users.saturating_add_signed(count);
        }
    }

    /// Returns the share. `most` is the user's, and requests are queued for those that are `wanted`.
    pub(crate) fn handle_reading(
        &mut self,
        reading: DatabaseUse,
        most: Option<usize>,
        wanted: DatabaseSet,
        now: Instant,
        journal: &mut Journal,
    ) -> Option<usize> {
        let known = self.all.iter().position(|it| it.reading.column == reading.column);
        let place = known.unwrap_or_else(|| {
            self.known |= DatabaseSet::checked_shl(1, reading.column as u32).unwrap_or(0);
            self.all.push(Database::default());
            self.all.len() - 1
        });
        let database = self.all.get_mut(place)?;
        database.reading = reading;
        if database.reading.refusals == 0 {
            database.handle_room(database.is_in(wanted) || database.reading.waiting > 0, now);
        } else {
            database.handle_refusal(now);
        }
        if database.reading.refusals > 0 && database.reminder.is_due(now) {
            let effect = "requests wait for a connection; --max-db-connections sets the share";
            journal.write("databases", format!("{} is full: {effect}", database.reading.name));
        }
        database.share = database.share.into_iter().chain(most).min();
        database.share
    }

    /// Call once the readings are in.
    pub(crate) fn handle_window(&mut self, now: Instant, seconds: f64) {
        self.all.iter_mut().for_each(|database| database.handle_window(now, seconds));
    }

    /// Whether a request that has taken this long may have waited for a connection.
    pub(crate) fn may_explain(&self, set: DatabaseSet, seconds: f64, now: Instant) -> bool {
        let mut shortages = self.all.iter().filter(|it| it.is_in(set)).filter_map(|it| it.short_at);
        shortages.any(|at| seconds_between(at, now) <= seconds)
    }

    #[inline]
    pub(crate) fn has_share(&self) -> bool {
        self.all.iter().any(|database| database.share.is_some())
    }

    /// Whether connections that sit idle are missed elsewhere.
    pub(crate) fn is_short(&self) -> bool {
        self.all.iter().any(Database::is_short)
    }

    /// How many could each have their pools. Two can always share, by closing what is idle.
    pub(crate) fn most_workers(&self) -> usize {
        let fitting = |it: &Database| it.share?.checked_div(it.most_pooled);
        self.all.iter().filter_map(fitting).min().unwrap_or(usize::MAX).max(2)
    }

    /// How many are sure to fill their pools together. More could each be left with a part.
    pub(crate) fn most_starting(&self) -> usize {
        let fitting = |it: &Database| it.share.unwrap_or(it.most_held).checked_div(it.most_pooled);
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

#[cfg(test)]
mod tests {
    use super::*;

    struct Watch(Databases, Instant);

    impl Watch {
        fn new() -> Self {
            Self(Databases::default(), Instant::now())
        }

        /// Gives this reading in every window of those seconds, and returns the last share.
        fn read(&mut self, seconds: f64, reading: DatabaseUse) -> Option<usize> {
            let (end, mut share) = (crate::after(self.1, seconds), None);
            while self.1 < end {
                self.1 += WINDOW;
                let journal = &mut Journal::default();
                share = self.0.handle_reading(reading.clone(), None, 0, self.1, journal);
                self.0.handle_window(self.1, WINDOW.as_secs_f64());
            }
            share
        }
    }

    fn holding(held: usize, refusals: u64) -> DatabaseUse {
        DatabaseUse { held, refusals, ..DatabaseUse::default() }
    }

    #[test]
    fn a_share_lapses_without_refusals() {
        let mut watch = Watch::new();
        assert_eq!(watch.read(0.01, holding(20, 1)), Some(19));
        assert_eq!(watch.read(MINUTE - 1.0, holding(10, 0)), Some(19));
        assert_eq!(watch.read(2.0, holding(10, 0)), None);
    }

    #[test]
    fn a_cut_leaves_room_although_tries_are_under_way() {
        let reading = DatabaseUse { opening: 2, ..holding(22, 1) };
        assert_eq!(Watch::new().read(0.01, reading), Some(19));
    }

    #[test]
    fn a_cut_keeps_most_although_many_workers_are_connecting() {
        let reading = DatabaseUse { opening: 12, ..holding(21, 1) };
        assert_eq!(Watch::new().read(0.01, reading), Some(17));
    }

    #[test]
    fn a_greedy_neighbour_gets_no_more_than_half() {
        let (mut watch, mut held) = (Watch::new(), 20);
        for _ in 0..30 {
            held = watch.read(1.1, holding(held, 1)).unwrap();
        }
        assert_eq!(held, 10);
    }

    #[test]
    fn a_full_database_holds_back_only_its_own_users() {
        let mut watch = Watch::new();
        watch.read(0.01, DatabaseUse { column: 1, ..holding(50, 0) });
        watch.read(1.0, DatabaseUse { waiting: 5, ..holding(1, 1) });
        watch.0.charge(0b11, 1);
        assert!(!watch.0.admits(0b01) && watch.0.admits(0b10));
    }

    #[test]
    fn idle_connections_in_a_pool_do_not_limit_its_users() {
        let mut watch = Watch::new();
        watch.read(0.01, holding(11, 1));
        for _ in 0..150 {
            while watch.0.admits(1) {
                watch.0.charge(1, 1);
            }
            watch.read(0.01, holding(10, 0));
        }
        assert!(watch.0.all.iter().all(|it| it.users > 300));
    }

    #[test]
    fn no_more_workers_start_together_than_are_known_to_fit() {
        let (mut watch, pooled) = (Watch::new(), |it| DatabaseUse { most_pooled: 10, ..it });
        watch.read(0.01, pooled(holding(10, 0)));
        assert_eq!((watch.0.most_starting(), watch.0.most_workers()), (1, usize::MAX));
        watch.read(0.01, pooled(holding(40, 1)));
        // Their pools have given up what was idle.
        watch.read(0.01, DatabaseUse { most_pooled: 2, ..holding(8, 0) });
        assert_eq!((watch.0.most_starting(), watch.0.most_workers()), (3, 3));
    }
}

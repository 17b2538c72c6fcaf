//! Tells the scheduler of the app's database connections, and the app's processes of their share.

use std::io;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::time::{Duration, Instant};

use forebay_sched::{DatabaseUse, Scheduler};
use forebay_sys::{Database, DatabaseTable};

/// Looking for processes that have exited takes a system call for each.
const EXIT_CHECK: Duration = Duration::from_millis(100);
/// Room for a request's second connection is kept for one or two of these after it was last used.
const PERIOD: Duration = Duration::from_secs(300);

pub(crate) struct Databases {
    table: &'static DatabaseTable,
    /// The name of each, and its refusals at the last reading.
    known: Vec<(Rc<str>, u64)>,
    next_exit_check: Instant,
    next_period: Instant,
}

impl Databases {
    pub(crate) fn open(file: BorrowedFd<'_>, now: Instant) -> io::Result<Self> {
        let table = DatabaseTable::open(file)?;
        // An earlier front has acted on the refusals so far.
        let known = table.databases().map(|it| (it.name().into(), it.refusals())).collect();
        Ok(Self { table, known, next_exit_check: now, next_period: now + PERIOD })
    }

    pub(crate) fn read(
        &mut self,
        scheduler: &mut Scheduler,
        has_exited: fn(u32) -> bool,
        now: Instant,
    ) {
        if now >= self.next_exit_check {
            self.next_exit_check = now + EXIT_CHECK;
            self.table.clear_rows(has_exited);
        }
        if now >= self.next_period {
            self.next_period = now + PERIOD;
            self.table.databases().for_each(|it| it.end_period());
        }
        for database in self.table.databases() {
            let reading = self.reading(database);
            database.set_share(scheduler.handle_database(reading, now));
        }
    }

    fn reading(&mut self, database: Database<'_>) -> DatabaseUse {
        let (name, totals, refusals) = (database.name(), database.totals(0), database.refusals());
        let (name, before) = match self.known.iter_mut().find(|(known, _)| **known == *name) {
            Some((name, before)) => (name.clone(), std::mem::replace(before, refusals)),
            None => {
                let name = Rc::<str>::from(name);
                self.known.push((name.clone(), refusals));
                (name, 0)
            }
        };
        DatabaseUse {
            name,
            column: database.column(),
            held: totals.held,
            opening: totals.opening,
            waiting: totals.waiting,
            refusals: refusals.saturating_sub(before),
            most_per_request: totals.most_per_request,
            most_pooled: totals.most_pooled,
        }
    }
}

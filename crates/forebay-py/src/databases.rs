//! An app's process's part in the table of database connections.

use std::os::fd::{AsFd, IntoRawFd, RawFd};
use std::sync::OnceLock;

use forebay_sys::{Database, DatabaseTable};
use pyo3::prelude::*;

static TABLE: OnceLock<&DatabaseTable> = OnceLock::new();

#[pyfunction]
pub(crate) fn create_database_table() -> PyResult<RawFd> {
    Ok(DatabaseTable::create()?.into_raw_fd())
}

#[pyfunction]
pub(crate) fn open_database_table(descriptor: RawFd) -> PyResult<()> {
    // SAFETY: the process was started with this descriptor, and has no other use for it.
    let file = unsafe { forebay_sys::adopt(descriptor) }?;
    let _ = TABLE.set(DatabaseTable::open(file.as_fd())?);
    Ok(())
}

#[pyfunction]
pub(crate) fn count_database(name: &str) -> Option<DatabaseCounts> {
    let (table, pid) = (TABLE.get()?, std::process::id());
    Some(DatabaseCounts { database: table.find_or_add(name)?, row: table.row_of(pid)?, pid })
}

#[pyclass(frozen, module = "forebay._native")]
pub(crate) struct DatabaseCounts {
    database: Database<'static>,
    row: usize,
    pid: u32,
}

#[pyclass(frozen, get_all, module = "forebay._native")]
pub(crate) struct DatabaseTotals {
    held: usize,
    waiting: usize,
    stuck: usize,
    ahead: usize,
    most_per_request: usize,
    waiting_since: f64,
    share: Option<usize>,
    next_probe: f64,
    changes: u64,
}

#[pymethods]
impl DatabaseCounts {
    fn publish(
        &self,
        held: u32,
        waiting: u32,
        opening: u32,
        stuck: u32,
        pooled: u32,
        first: Option<(u64, f64)>,
    ) {
        // A forked child has its parent's objects, even if Python was not told of the fork.
        if self.pid == std::process::id() {
            let (ticket, since) =
                first.map_or((u64::MAX, 0), |(ticket, since)| (ticket, (since * 1e6) as u64));
            let counts = forebay_sys::DatabaseCounts {
                held,
                waiting,
                opening,
                stuck,
                pooled,
                ticket,
                since,
            };
            self.database.publish(self.row, counts);
        }
    }

    #[pyo3(signature = (ticket = None))]
    fn totals(&self, ticket: Option<u64>) -> DatabaseTotals {
        let totals = self.database.totals(ticket.unwrap_or(u64::MAX));
        DatabaseTotals {
            held: totals.held,
            waiting: totals.waiting,
            stuck: totals.stuck,
            ahead: totals.ahead,
            most_per_request: totals.most_per_request,
            waiting_since: totals.waiting_since.map_or(f64::INFINITY, |it| it as f64 / 1e6),
            share: totals.share,
            next_probe: totals.next_probe as f64 / 1e6,
            changes: totals.changes,
        }
    }

    #[getter]
    fn mask(&self) -> u64 {
        1 << self.database.column()
    }

    fn set_name(&self, name: &str) {
        self.database.set_name(name);
    }

    fn set_next_probe(&self, time: f64) -> f64 {
        self.database.set_next_probe((time * 1e6) as u64) as f64 / 1e6
    }

    fn add_refusal(&self) {
        self.database.add_refusal();
    }

    fn note_per_request(&self, connections: u32) {
        self.database.note_per_request(connections);
    }
}

//! The counts of database connections, in memory that all of a server's processes share.
//!
//! Each process writes only its own row, and totals are summed by whoever reads. So there is no
//! lock, and a process that dies at any point leaves nothing wrong but its row.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::ptr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use rustix::mm::{MapFlags, ProtFlags};

use crate::platform;

const MAX_DATABASES: usize = 64;
/// Twice the most workers, for a reload.
const MAX_PROCESSES: usize = 2048;
const MAX_NAME: usize = 128;

/// Made of atomics alone, so any bytes are a valid value and any process may write them.
#[repr(C)]
pub struct DatabaseTable {
    servers: [Server; MAX_DATABASES],
    /// No later row has ever been used.
    rows_used: AtomicU32,
    /// The owner of each row, or 0.
    pids: [AtomicU32; MAX_PROCESSES],
    rows: [[Cell; MAX_DATABASES]; MAX_PROCESSES],
}

#[repr(C)]
struct Server {
    /// A hash of the name, or 0 while the slot is free.
    key: AtomicU64,
    name: [AtomicU8; MAX_NAME],
    name_length: AtomicU32,
    /// 0 while none is known.
    share: AtomicU32,
    refusals: AtomicU64,
    /// How often a connection has been counted or uncounted.
    changes: AtomicU64,
    /// When some process is next to try whether the server is full.
    next_probe: AtomicU64,
    /// In this period, and in the one before.
    most_per_request: [AtomicU32; 2],
}

#[repr(C)]
struct Cell {
    held: AtomicU32,
    waiting: AtomicU32,
    opening: AtomicU32,
    stuck: AtomicU32,
    pooled: AtomicU32,
    ticket: AtomicU64,
    since: AtomicU64,
}

/// One process's, for one database.
#[derive(Clone, Copy, Default)]
pub struct DatabaseCounts {
    pub held: u32,
    pub waiting: u32,
    /// Those held that the server has yet to accept.
    pub opening: u32,
    /// Those held that will not close before a waiter has had a place.
    pub stuck: u32,
    pub pooled: u32,
    /// Of its first waiter. The lowest goes first.
    pub ticket: u64,
    /// When it began to wait, on a clock that all processes share.
    pub since: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct DatabaseTotals {
    pub held: usize,
    pub waiting: usize,
    /// The processes that have any.
    pub opening: usize,
    pub stuck: usize,
    pub most_pooled: usize,
    pub most_per_request: usize,
    /// The processes whose first waiter has a lower ticket than the one given.
    pub ahead: usize,
    pub waiting_since: Option<u64>,
    pub share: Option<usize>,
    pub next_probe: u64,
    pub changes: u64,
}

#[derive(Clone, Copy)]
pub struct Database<'a> {
    table: &'a DatabaseTable,
    server: &'a Server,
    column: usize,
}

impl DatabaseTable {
    /// Only the pages that come to be used take memory.
    pub fn create() -> io::Result<OwnedFd> {
        platform::shared_memory(size_of::<Self>())
    }

    /// It stays mapped for the life of the process.
    pub fn open(file: BorrowedFd<'_>) -> io::Result<&'static Self> {
        let (size, access) = (size_of::<Self>(), ProtFlags::READ | ProtFlags::WRITE);
        if usize::try_from(rustix::fs::fstat(file)?.st_size) != Ok(size) {
            return Err(io::Error::other("the table of databases has the wrong size"));
        }
        // SAFETY: the kernel chooses the address, so no existing memory is replaced.
        let start =
            unsafe { rustix::mm::mmap(ptr::null_mut(), size, access, MapFlags::SHARED, file, 0)? };
        // SAFETY: the mapping is page-aligned, is as large as a table and is never unmapped.
        unsafe { start.cast::<Self>().as_ref() }.ok_or(io::ErrorKind::OutOfMemory.into())
    }

    /// `None` if there is no room for another. It is not listed until it is given its name.
    pub fn find_or_add(&self, name: &str) -> Option<Database<'_>> {
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        let key = hasher.finish().max(1);
        let (column, server) = self.servers.iter().enumerate().find(|(_, server)| {
            server.key.compare_exchange(0, key, SeqCst, SeqCst).err().is_none_or(|it| it == key)
        })?;
        Some(Database { table: self, server, column })
    }

    pub fn databases(&self) -> impl Iterator<Item = Database<'_>> {
        let used = self.servers.iter().enumerate().take_while(|(_, it)| it.key.load(SeqCst) != 0);
        let named = used.filter(|(_, server)| server.name_length.load(SeqCst) > 0);
        named.map(|(column, server)| Database { table: self, server, column })
    }

    /// The process's row, which it is given if it has none.
    pub fn row_of(&self, pid: u32) -> Option<usize> {
        let own = self.owners().position(|it| it.load(SeqCst) == pid);
        // Another of its threads may be taking one too.
        let take = |it: &AtomicU32| {
            it.compare_exchange(0, pid, SeqCst, SeqCst).err().is_none_or(|owner| owner == pid)
        };
        let row = own.or_else(|| self.pids.iter().position(take))?;
        self.rows_used.fetch_max(row as u32 + 1, SeqCst);
        Some(row)
    }

    /// Frees the rows of the processes that have exited. Only one process may call it.
    pub fn clear_rows(&self, has_exited: impl Fn(u32) -> bool) {
        for (owner, row) in self.owners().zip(&self.rows) {
            let pid = owner.load(SeqCst);
            if pid != 0 && has_exited(pid) {
                row.iter().for_each(|cell| cell.store(DatabaseCounts::default()));
                owner.store(0, SeqCst);
            }
        }
    }

    fn owners(&self) -> impl Iterator<Item = &AtomicU32> {
        self.pids.iter().take(self.rows_used.load(SeqCst) as usize)
    }
}

impl Cell {
    fn store(&self, counts: DatabaseCounts) {
        self.ticket.store(counts.ticket, SeqCst);
        self.since.store(counts.since, SeqCst);
        self.waiting.store(counts.waiting, SeqCst);
        self.opening.store(counts.opening, SeqCst);
        self.stuck.store(counts.stuck, SeqCst);
        self.pooled.store(counts.pooled, SeqCst);
        self.held.store(counts.held, SeqCst);
    }
}

impl Database<'_> {
    pub fn column(&self) -> usize {
        self.column
    }

    /// Any number of processes may write the same one.
    pub fn set_name(&self, name: &str) {
        let server = self.server;
        server.name.iter().zip(name.bytes()).for_each(|(slot, byte)| slot.store(byte, SeqCst));
        server.name_length.store(name.len().min(MAX_NAME) as u32, SeqCst);
    }

    pub fn name(&self) -> String {
        let length = self.server.name_length.load(SeqCst) as usize;
        let bytes: Vec<_> =
            self.server.name.iter().take(length).map(|it| it.load(SeqCst)).collect();
        String::from_utf8_lossy(&bytes).into()
    }

    /// Of two processes that each publish and then read the totals, at least one sees the other.
    pub fn publish(&self, row: usize, counts: DatabaseCounts) {
        if let Some(cell) = self.table.rows.get(row).and_then(|row| row.get(self.column)) {
            if cell.held.load(SeqCst) != counts.held {
                self.server.changes.fetch_add(1, SeqCst);
            }
            cell.store(counts);
        }
    }

    pub fn totals(&self, ticket: u64) -> DatabaseTotals {
        let read = |count: &AtomicU32| count.load(SeqCst) as usize;
        let mut totals = DatabaseTotals {
            share: Some(read(&self.server.share)).filter(|share| *share > 0),
            most_per_request: self.server.most_per_request.iter().map(read).fold(1, usize::max),
            next_probe: self.server.next_probe.load(SeqCst),
            changes: self.server.changes.load(SeqCst),
            ..DatabaseTotals::default()
        };
        let rows = self.table.rows.iter().take(read(&self.table.rows_used));
        for cell in rows.filter_map(|row| row.get(self.column)) {
            totals.held += read(&cell.held);
            totals.opening += read(&cell.opening).min(1);
            totals.stuck += read(&cell.stuck);
            totals.most_pooled = totals.most_pooled.max(read(&cell.pooled));
            if let waiting @ 1.. = read(&cell.waiting) {
                let since = cell.since.load(SeqCst);
                totals.waiting += waiting;
                totals.ahead += usize::from(cell.ticket.load(SeqCst) < ticket);
                totals.waiting_since = Some(totals.waiting_since.map_or(since, |it| it.min(since)));
            }
        }
        totals
    }

    pub fn set_share(&self, share: Option<usize>) {
        let share = share.map_or(0, |it| u32::try_from(it.max(1)).unwrap_or(u32::MAX));
        self.server.share.store(share, SeqCst);
    }

    /// Returns the time that it replaces.
    pub fn set_next_probe(&self, time: u64) -> u64 {
        self.server.next_probe.swap(time, SeqCst)
    }

    pub fn add_refusal(&self) {
        self.server.refusals.fetch_add(1, SeqCst);
    }

    /// Since the server started.
    pub fn refusals(&self) -> u64 {
        self.server.refusals.load(SeqCst)
    }

    pub fn note_per_request(&self, connections: u32) {
        let [now, _] = &self.server.most_per_request;
        now.fetch_max(connections, SeqCst);
    }

    /// Forgets what requests held before the last call.
    pub fn end_period(&self) {
        let [now, before] = &self.server.most_per_request;
        before.store(now.load(SeqCst), SeqCst);
        now.store(0, SeqCst);
    }
}

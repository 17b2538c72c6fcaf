//! The one downstream, which all replicas share. With room for one query it is a lock.

use std::collections::VecDeque;

use crate::DatabaseSize;

/// A request, and how long its query takes once it has begun.
pub(crate) type Query = (usize, f64);

pub(crate) struct Database {
    size: DatabaseSize,
    connections: usize,
    running: usize,
    waiting: VecDeque<Query>,
}

impl Database {
    pub(crate) fn new(size: DatabaseSize) -> Self {
        Self { size, connections: 0, running: 0, waiting: VecDeque::new() }
    }

    pub(crate) fn connect(&mut self) -> bool {
        let has_room = self.connections < self.size.connections;
        self.connections += usize::from(has_room);
        has_room
    }

    pub(crate) fn disconnect(&mut self) {
        self.connections -= 1;
    }

    /// Returns the query if it begins now.
    pub(crate) fn submit(&mut self, query: Query) -> Option<Query> {
        self.waiting.push_back(query);
        self.begin_next()
    }

    /// Returns the query that begins in its place.
    pub(crate) fn finish(&mut self) -> Option<Query> {
        self.running -= 1;
        self.begin_next()
    }

    fn begin_next(&mut self) -> Option<Query> {
        if self.running == self.size.queries {
            return None;
        }
        let query = self.waiting.pop_front()?;
        self.running += 1;
        Some(query)
    }
}

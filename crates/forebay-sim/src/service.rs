//! The service that all replicas share, which queues what it has no room for. It may be a lock.

use std::collections::VecDeque;

/// A request, and how long its query takes once it has begun.
pub(crate) type Query = (usize, f64);

pub(crate) struct Service {
    free: usize,
    waiting: VecDeque<Query>,
}

impl Service {
    pub(crate) fn new(queries: usize) -> Self {
        Self { free: queries, waiting: VecDeque::new() }
    }

    /// Returns the query if it begins now.
    pub(crate) fn submit(&mut self, query: Query) -> Option<Query> {
        self.waiting.push_back(query);
        self.begin_next()
    }

    /// Returns the query that begins in its place.
    pub(crate) fn finish(&mut self) -> Option<Query> {
        self.free += 1;
        self.begin_next()
    }

    fn begin_next(&mut self) -> Option<Query> {
        let query = if self.free > 0 { self.waiting.pop_front()? } else { None? };
        self.free -= 1;
        Some(query)
    }
}

//! What a request needs, and how much of it there is.

mod databases;
mod interpreter;
mod memory;

pub(crate) use databases::Databases;
pub use databases::{DatabaseSet, DatabaseView};
pub(crate) use interpreter::{Charge, Contention, Interpreter};
pub(crate) use memory::{Footprint, RequestMemory};

/// What a route's requests are waiting for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Hold {
    #[default]
    Interpreter,
    Thread,
    MaxConcurrency,
    /// That of its `[[route]]`.
    Cap,
    SlowStart,
    Memory,
    /// A new thread, while the front cannot take replies as fast as they come.
    Front,
    Database,
    /// The limit that a probe has set.
    Downstream,
    /// One from the same client to the same path, which must start first.
    EarlierWrite,
}

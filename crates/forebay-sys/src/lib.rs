//! Operating system calls behind safe types.
#![allow(unsafe_code)]

mod claims;
mod databases;
mod descriptors;
mod endpoint;
mod files;
mod fork;
mod heap;
mod keeper;
mod malloc;
mod overflow;
mod page;
mod platform;
mod prefetch;
mod reactor;
mod ring;
pub mod sensors;
mod signals;
mod snapshot;
mod wish;

// `tests/protocol.rs` gives `claims` and `wish` those of loom instead.
use std::sync::atomic;

pub use claims::{CLAIM_SLOTS, Claims, Ticket};
pub use databases::{Database, DatabaseCounts, DatabaseTable, DatabaseTotals};
pub use descriptors::{
    MOST_DESCRIPTORS_IF_UNLIMITED, adopt, raise_descriptor_limit, receive_with_descriptors,
    send_with_descriptors,
};
pub use endpoint::Endpoint;
pub use files::{open_beneath, open_regular};
pub use fork::{NotInherited, exit_if_forked_child, is_forked_child};
pub use heap::{Counted, heap_bytes, start_counting_heap};
pub use keeper::{Program, keep};
pub use malloc::{Trimmer, limit_arenas, trim_malloc};
pub use platform::{
    LINUX_CALLS, accept, die_when_closed, enlarge_buffers, input_memory, is_in_memory,
    limit_unsent_bytes, name_process, nameless_file, read_if_cached, signal_thread, unsent_bytes,
};
pub use prefetch::prefetch;
pub use reactor::Watched;
pub use signals::ignore_stop_signals;
pub use snapshot::{handle_in_a_snapshot, handle_in_a_snapshot_when_asked};

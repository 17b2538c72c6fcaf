//! Readings of the machine, the cgroup and other processes, for sizing.
//!
//! Most come from Linux's `/proc` and cgroup files. Other systems have no limits to find. There
//! `ps` and the processes themselves tell some of the rest, and what is lacking is an error.

mod cgroup;
mod cpu_clock;
mod cpu_quota;
mod files;
mod host;
mod memory_use;
mod own;
mod process_memory;
mod process_tree;
mod ps;
mod reported_clock;
mod run_queue;
mod system_call;
mod threads;

pub use cpu_clock::{own_cpu_time, process_cpu_time, thread_cpu_time};
pub use host::Host;
pub use memory_use::MemoryUse;
pub use own::{has_children, may_hold_write_lock};
pub use process_memory::{ProcessMemory, SizeMeter, family_memory, process_memory};
pub use process_tree::{ProcessStat, process_tree, processes, waits_for_a_core};
pub use reported_clock::{ReportedClock, report_cpu_time};
pub use run_queue::RunQueue;
pub use system_call::{Activity, thread_activity};

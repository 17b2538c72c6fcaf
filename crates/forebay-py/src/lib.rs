//! The extension module, `forebay._native`. Its types are declared in `_native.pyi`.
//!
//! Nothing here relies on the GIL. No Python code is called while a lock is held. The one exception is a greenlet that waits with
//! its reply locked, and nothing blocks on that lock.
#![allow(unsafe_code)]

mod asgi;
mod bytecode;
mod databases;
mod errors;
mod frames;
mod link;
mod load;
mod process;
mod profile;
mod sensors;
mod text;
#[cfg(Py_GIL_DISABLED)]
mod world;
mod wsgi;

use pyo3::prelude::*;

#[pymodule(gil_used = false)]
mod _native {
    #[pymodule_export]
    use crate::{
        asgi::{AsgiLink, Call},
        bytecode::{BytecodeReader, group_by_class},
        databases::{
            DatabaseCounts, DatabaseTotals, count_database, create_database_table,
            open_database_table,
        },
        errors::ClientGone,
        frames::{call_chain, call_chains, locals_of, peek, places_of, thread_stacks},
        load::Generator,
        process::{
            die_when_closed, enlarge_buffers, find_certificate_fault, find_roots_fault,
            handle_in_a_snapshot, handle_in_a_snapshot_when_asked, ignore_stop_signals,
            is_forked_child, keep_from_children, limit_arenas, log_line, name_process, run_front,
            run_keeper, signal_thread, trim_malloc, trim_until_readable,
        },
        profile::{draw_flame_graph, thread_states_after},
        sensors::{
            cpu_budget, expected_size, family_memory, has_children, may_hold_write_lock,
            memory_limit, memory_room, process_memory, process_tree, processes, report_cpu_time,
            waits_for_a_core,
        },
        text::request_label,
        wsgi::WsgiLink,
    };

    #[pymodule_export]
    const VERSION: &str = forebay_front::VERSION;
    #[pymodule_export]
    const LINUX_CALLS: bool = forebay_sys::LINUX_CALLS;
    #[pymodule_export]
    const MOST_DESCRIPTORS_IF_UNLIMITED: u64 = forebay_sys::MOST_DESCRIPTORS_IF_UNLIMITED;
    #[pymodule_export]
    const PLANNED_SHARE: f64 = forebay_sched::PLANNED_SHARE;
}

/// For Rust's own memory, not Python's. It is worth about 4% with many connections.
#[global_allocator]
static ALLOCATOR: forebay_sys::Counted<mimalloc::MiMalloc> =
    forebay_sys::Counted(mimalloc::MiMalloc);

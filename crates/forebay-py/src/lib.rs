//! The extension module, `forebay._native`. Its types are declared in `_native.pyi`.
//!
//! No Python code is called while a lock is held. The one exception is a greenlet that waits with
//! its reply locked, and nothing blocks on that lock.
#![allow(unsafe_code)]

mod asgi;
mod bytecode;
mod errors;
mod link;
mod load;
mod process;
mod sensors;
mod text;
mod wsgi;

use pyo3::prelude::*;

#[pymodule(gil_used = true)]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", forebay_front::VERSION)?;
    module.add("ClientGone", module.py().get_type::<errors::ClientGone>())?;
    module.add_class::<asgi::AsgiLink>()?;
    module.add_class::<asgi::Call>()?;
    module.add_class::<bytecode::BytecodeReader>()?;
    module.add_class::<load::Generator>()?;
    module.add_class::<wsgi::WsgiLink>()?;
    module.add_function(wrap_pyfunction!(bytecode::group_by_class, module)?)?;
    module.add_function(wrap_pyfunction!(text::request_label, module)?)?;
    process::add_to(module)?;
    sensors::add_to(module)
}

/// For Rust's own memory, not Python's. It is worth about 4% with many connections.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

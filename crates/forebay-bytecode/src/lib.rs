//! Reads what a Python function does from its bytecode: what it sets, calls, tests and returns.
//!
//! The audit must read a large project in less time than its import takes, so this part is in Rust.
//! It knows no Python object. Names and constants are indexes into the code object's tables, and
//! opcodes are known by the names that the running interpreter gives them.

mod opcodes;
mod reader;
mod sieve;
mod summary;

pub use opcodes::{Opcode, Opcodes};
pub use reader::read;
pub use sieve::{Names, Roles, Sieve};
pub use summary::{Action, Collection, Effect, Expr, ExprId, Layout, Summary};

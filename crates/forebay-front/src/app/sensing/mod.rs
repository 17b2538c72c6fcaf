//! Reads what the scheduler needs to know of the machine.

pub(crate) mod budgets;
pub(super) mod cpu_meter;
pub(crate) mod databases;
mod fallback;

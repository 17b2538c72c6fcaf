//! Reads what the scheduler needs to know of the machine. A sensor that fails says so once.

mod budgets;
mod cpu_meter;

use std::io;

pub(crate) use budgets::watch_budgets;
pub(crate) use cpu_meter::CpuMeter;

use crate::log::{Level, Log};

fn or_explain<T>(
    reading: io::Result<T>,
    log: &Log,
    subject: &'static str,
    fallback: &str,
) -> Option<T> {
    let explain = |error: &io::Error| {
        log.write_once(
            subject,
            Level::Warning,
            format_args!("cannot read {subject}: {error}; {fallback}"),
        );
    };
    reading.inspect_err(explain).ok()
}

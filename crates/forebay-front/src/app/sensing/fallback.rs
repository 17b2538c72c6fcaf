//! A sensor that fails says so once.

use std::io;

use crate::log::{Level, Log};

pub(super) fn or_warn<T>(
    reading: io::Result<T>,
    log: &Log,
    subject: &'static str,
    fallback: &str,
) -> Option<T> {
    let explain = |error: &io::Error| {
        let message = format_args!("cannot read {subject}: {error}; {fallback}");
        log.write_once(subject, Level::Warning, message);
    };
    reading.inspect_err(explain).ok()
}

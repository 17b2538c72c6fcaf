//! A sensor that fails says so once. One that the system never has is no news.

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
        let level = if forebay_sys::LINUX_CALLS { Level::Warning } else { Level::Debug };
        log.write_once(subject, level, message);
    };
    reading.inspect_err(explain).ok()
}

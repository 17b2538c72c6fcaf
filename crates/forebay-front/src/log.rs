//! The one log of the whole server. A thread writes it, so a blocked pipe delays nothing else.

use std::collections::HashMap;
use std::fmt::{Display, Write as _};
use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use serde::Deserialize;

/// Lines are dropped, and counted, while this much waits to be written.
const MAX_BACKLOG: usize = 1024 * 1024;
/// What clients can cause at will is logged at most `BURST` times in `BURST_PERIOD` for each topic.
const BURST: u32 = 10;
const BURST_PERIOD: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Level {
    Debug,
    Info,
    Warning,
    Error,
    /// What an app writes to `wsgi.errors`, which no setting hides.
    App,
}

#[derive(Default)]
struct Backlog {
    text: String,
    dropped: u64,
    is_writing: bool,
    bursts: HashMap<&'static str, Burst>,
    said: HashMap<&'static str, Instant>,
}

struct Burst {
    began: Instant,
    lines: u32,
}

#[derive(Clone)]
pub(crate) struct Log {
    level: Level,
    shared: Arc<(Mutex<Backlog>, Condvar)>,
}

impl Log {
    pub(crate) fn start(level: Level) -> io::Result<Self> {
        let log = Self { level, shared: Arc::default() };
        let writer = log.clone();
        std::thread::Builder::new()
            .name("forebay-log".into())
            .spawn(move || writer.write_backlog())?;
        Ok(log)
    }

    pub(crate) fn write(&self, level: Level, message: impl Display) {
        if level < self.level {
            return;
        }
        let line = format_line(level, &message.to_string());
        let mut backlog = self.backlog();
        if backlog.text.len() >= MAX_BACKLOG {
            backlog.dropped += 1;
        } else {
            backlog.text.push_str(&line);
            self.shared.1.notify_all();
        }
    }

    pub(crate) fn write_limited(&self, topic: &'static str, level: Level, message: impl Display) {
        if level < self.level {
            return;
        }
        let fresh = || Burst { began: Instant::now(), lines: 0 };
        let mut backlog = self.backlog();
        let burst = backlog.bursts.entry(topic).or_insert_with(fresh);
        let mut left_out = 0;
        if burst.began.elapsed() >= BURST_PERIOD {
            left_out = std::mem::replace(burst, fresh()).lines.saturating_sub(BURST);
        }
        burst.lines = burst.lines.saturating_add(1);
        let is_allowed = burst.lines <= BURST;
        drop(backlog);
        if left_out > 0 {
            self.write(
                level,
                format_args!("{message} ({left_out} more like this were not logged)"),
            );
        } else if is_allowed {
            self.write(level, message);
        }
    }

    /// For a condition that lasts, and is met again and again.
    pub(crate) fn write_once_a_minute(
        &self,
        topic: &'static str,
        level: Level,
        message: impl Display,
    ) {
        self.write_unless_said_within(Duration::from_secs(60), topic, level, message);
    }

    pub(crate) fn write_once(&self, topic: &'static str, level: Level, message: impl Display) {
        self.write_unless_said_within(Duration::MAX, topic, level, message);
    }

    fn write_unless_said_within(
        &self,
        period: Duration,
        topic: &'static str,
        level: Level,
        message: impl Display,
    ) {
        let mut backlog = self.backlog();
        if backlog.said.get(topic).is_none_or(|at| at.elapsed() >= period) {
            backlog.said.insert(topic, Instant::now());
            drop(backlog);
            self.write(level, message);
        }
    }

    /// Waits for the backlog to be written, but not for long if nobody is reading.
    pub(crate) fn flush(&self) {
        let is_pending = |backlog: &mut Backlog| backlog.is_writing || !backlog.text.is_empty();
        drop(self.shared.1.wait_timeout_while(
            self.backlog(),
            Duration::from_millis(500),
            is_pending,
        ));
    }

    fn backlog(&self) -> MutexGuard<'_, Backlog> {
        self.shared.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn write_backlog(&self) -> ! {
        loop {
            let mut backlog = self.backlog();
            backlog.is_writing = false;
            self.shared.1.notify_all();
            let waited = self.shared.1.wait_while(backlog, |backlog| backlog.text.is_empty());
            let mut backlog = waited.unwrap_or_else(PoisonError::into_inner);
            backlog.is_writing = true;
            let mut text = std::mem::take(&mut backlog.text);
            let dropped = std::mem::take(&mut backlog.dropped);
            drop(backlog);
            if dropped > 0 {
                let note = format!(
                    "{dropped} log lines were dropped: the log is not being read fast enough"
                );
                text.push_str(&format_line(Level::Warning, &note));
            }
            write_to_stderr(text.as_bytes());
        }
    }
}

/// Indents every line after the first and escapes control characters, so that no text from a
/// client or an app can pass for a line of the server's own, or drive a terminal.
fn format_line(level: Level, message: &str) -> String {
    let time = humantime::format_rfc3339_millis(SystemTime::now().max(SystemTime::UNIX_EPOCH));
    let level = match level {
        Level::Debug => "debug",
        Level::Info => "info",
        Level::Warning => "warning",
        Level::Error => "error",
        Level::App => "app",
    };
    let mut line = format!("{time} {level}: ");
    for character in message.trim_end().chars() {
        match character {
            '\n' => line.push_str("\n    "),
            '\t' => line.push('\t'),
            _ if character.is_control() || matches!(character, '\u{2028}' | '\u{2029}') => {
                let _ = write!(line, "{}", character.escape_default());
            }
            _ => line.push(character),
        }
    }
    line + "\n"
}

fn write_to_stderr(mut bytes: &[u8]) {
    let stderr = io::stderr();
    while !bytes.is_empty() {
        match rustix::io::write(&stderr, bytes) {
            Ok(count) => bytes = bytes.get(count..).unwrap_or_default(),
            Err(Errno::INTR) => {}
            // Another process that shares the pipe has made it non-blocking.
            Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&stderr, PollFlags::OUT)], None),
            Err(_) => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_forge_a_line() {
        let line = format_line(Level::Error, "one\n2030-01-01 info: two\r\x1b[2J\n");

        assert!(line.ends_with("Z error: one\n    2030-01-01 info: two\\r\\u{1b}[2J\n"), "{line}");
    }
}

//! The one log of the whole server. A thread writes it, so a blocked pipe delays nothing else.

pub(crate) mod app_output;
pub(crate) mod line;
mod repeats;
mod writer;

use std::collections::HashMap;
use std::fmt::Display;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

pub(crate) use line::Level;
use line::{Format, Source};
use repeats::Repeats;
use serde::Deserialize;
use writer::Writer;

const FLUSH_PATIENCE: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq, Hash)]
pub(crate) enum LogFile {
    #[serde(rename = "log-file")]
    Main,
    #[serde(rename = "access-log-file")]
    Access,
}

#[derive(Clone)]
pub(crate) struct Log {
    level: Level,
    pub(crate) format: Format,
    repeats: Arc<Mutex<Repeats>>,
    writer: Arc<Writer>,
    access_writer: Option<Arc<Writer>>,
    /// For what the app prints there.
    stdout_writer: Arc<OnceLock<Arc<Writer>>>,
}

impl Log {
    /// With no main file, it goes to stderr.
    pub(crate) fn start(
        level: Level,
        format: Format,
        mut files: HashMap<LogFile, OwnedFd>,
    ) -> io::Result<Self> {
        let writer = Writer::start(format, files.remove(&LogFile::Main))?;
        let access_file = files.remove(&LogFile::Access);
        Ok(Self {
            level,
            format,
            repeats: Arc::default(),
            writer,
            access_writer: access_file.map(|it| Writer::start(format, Some(it))).transpose()?,
            stdout_writer: Arc::default(),
        })
    }

    pub(crate) fn write(&self, level: Level, message: impl Display) {
        if level >= self.level {
            let line = self.format.line(level, Source::Server, &message.to_string());
            self.writer.push(Source::Server, &line);
        }
    }

    pub(crate) fn write_limited(&self, topic: &'static str, level: Level, message: impl Display) {
        if level < self.level {
            return;
        }
        let admitted = self.repeats().admit_to_burst(topic, Instant::now());
        match admitted {
            None => {}
            Some(0) => self.write(level, message),
            Some(left_out) => self.write(
                level,
                format_args!("{message} ({left_out} more like this were not logged)"),
            ),
        }
    }

    /// For a condition that lasts, and is met again and again.
    pub(crate) fn write_once_a_minute(
        &self,
        topic: &'static str,
        level: Level,
        message: impl Display,
    ) {
        if self.repeats().admit_once_in(Duration::from_secs(60), topic, Instant::now()) {
            self.write(level, message);
        }
    }

    pub(crate) fn write_once(&self, topic: &'static str, level: Level, message: impl Display) {
        if self.repeats().admit_once_in(Duration::MAX, topic, Instant::now()) {
            self.write(level, message);
        }
    }

    /// For a whole line in the log's format.
    pub(crate) fn write_access(&self, line: &[u8]) {
        self.writer_for_access().push(Source::Access, line);
    }

    pub(crate) fn switch_to(&self, which: LogFile, file: OwnedFd) {
        match which {
            LogFile::Main => self.writer.switch_to(file),
            LogFile::Access => self.writer_for_access().switch_to(file),
        }
    }

    pub(crate) fn lines_dropped(&self) -> u64 {
        self.writers().map(Writer::lines_dropped).sum()
    }

    /// Waits for the backlog to be written, but not for long if nobody is reading.
    pub(crate) fn flush(&self) {
        let deadline = Instant::now() + FLUSH_PATIENCE;
        self.writers().for_each(|writer| writer.flush(deadline));
    }

    fn start_stdout_writer(&self) -> io::Result<Arc<Writer>> {
        let writer = Writer::start(self.format, Some(io::stdout().as_fd().try_clone_to_owned()?))?;
        Ok(self.stdout_writer.get_or_init(|| writer).clone())
    }

    fn writer_for_access(&self) -> &Writer {
        self.access_writer.as_ref().unwrap_or(&self.writer)
    }

    fn writers(&self) -> impl Iterator<Item = &Writer> {
        let writers = [Some(&self.writer), self.access_writer.as_ref(), self.stdout_writer.get()];
        writers.into_iter().flatten().map(|writer| &**writer)
    }

    fn repeats(&self) -> MutexGuard<'_, Repeats> {
        self.repeats.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

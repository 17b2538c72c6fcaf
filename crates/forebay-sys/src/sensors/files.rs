//! The kernel's small text files. Every error names its file.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

/// Call it before any use of `/proc` or `/sys`.
pub(super) fn require_linux() -> io::Result<()> {
    match crate::LINUX_CALLS {
        true => Ok(()),
        false => Err(io::Error::new(ErrorKind::Unsupported, "only Linux shows it")),
    }
}

pub(super) struct KernelFile {
    path: PathBuf,
    pub(super) text: String,
}

impl KernelFile {
    pub(super) fn read(path: impl Into<PathBuf>) -> io::Result<Self> {
        require_linux()?;
        let path = path.into();
        // These files state no size, and an empty buffer would be grown through many reads.
        let mut bytes = Vec::with_capacity(4096);
        match File::open(&path).and_then(|file| file.take(u64::MAX).read_to_end(&mut bytes)) {
            Ok(_) => Ok(Self { path, text: String::from_utf8_lossy(&bytes).into_owned() }),
            Err(error) => Err(unreadable(&path, error)),
        }
    }

    pub(super) fn read_if_present(path: impl Into<PathBuf>) -> io::Result<Option<Self>> {
        match Self::read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound || !crate::LINUX_CALLS => Ok(None),
            result => result.map(Some),
        }
    }

    /// Parses a word of this file.
    pub(super) fn number(&self, word: &str) -> io::Result<u64> {
        word.trim().parse().map_err(|_| self.garbled())
    }

    /// The sum of the numbers on lines such as `key 12` or `key 12 kB`, if there are any.
    pub(super) fn total(&self, key: &str) -> io::Result<Option<u64>> {
        let mut total: Option<u64> = None;
        for line in self.text.lines().filter(|line| line.starts_with(key)) {
            let mut words = line.split_ascii_whitespace();
            if words.next() == Some(key) {
                let number = self.number(words.next().unwrap_or_default())?;
                let unit = if words.next() == Some("kB") { 1024 } else { 1 };
                total = Some(total.unwrap_or(0).saturating_add(number.saturating_mul(unit)));
            }
        }
        Ok(total)
    }

    pub(super) fn required_total(&self, key: &str) -> io::Result<u64> {
        self.total(key)?.ok_or_else(|| self.garbled())
    }

    pub(super) fn garbled(&self) -> io::Error {
        garbled(&self.path)
    }
}

pub(super) fn unreadable(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot read {}: {error}", path.display()))
}

pub(super) fn garbled(path: &Path) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("{} has unexpected contents", path.display()))
}

//! One authority's folder of the state directory, in format 1. Everything here blocks.
//!
//! - `account.json` has the account's URL and key.
//! - `NAME.pem` has the key and then the chain, so that both are replaced at once.
//! - `NAME.orders` has the Unix time of each order since the last good one, a line each.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::log::{Level, Log};
use crate::message::headers::present_date;
use crate::transport::certificate::Fault;

const MAX_FILE: u64 = 128 * 1024;
const MAX_FOLDER_NAME: usize = 200;

#[derive(Clone)]
pub(super) struct Folder {
    path: PathBuf,
    log: Log,
}

impl Folder {
    pub(super) fn new(state_dir: &Path, directory_url: &str, log: Log) -> Self {
        let address = directory_url.trim_start_matches("https://").chars().take(MAX_FOLDER_NAME);
        let is_plain = |it: char| it.is_ascii_alphanumeric() || matches!(it, '.' | '-');
        let name: String = address.map(|it| if is_plain(it) { it } else { '_' }).collect();
        Self { path: state_dir.join("acme").join(name), log }
    }

    /// `None` if there is no such file, or it is damaged and has been set aside.
    pub(super) fn read<T>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, Fault>,
    ) -> Result<Option<T>, Fault> {
        let (path, mut bytes) = (self.path.join(name), Vec::new());
        match File::open(&path).and_then(|file| file.take(MAX_FILE).read_to_end(&mut bytes)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(format!("cannot read {}: {error}", path.display()).into()),
            Ok(_) => {}
        }
        match parse(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')) {
            Ok(parsed) => Ok(Some(parsed)),
            Err(fault) => self.set_aside(name, &format!("is damaged ({fault})")).map(|()| None),
        }
    }

    pub(super) fn set_aside(&self, name: &str, predicate: &str) -> Result<(), Fault> {
        let path = self.path.join(name);
        let names = (present_date()..).map(|time| self.path.join(format!("{name}.damaged-{time}")));
        let kept = { names }.find(|it| !it.exists()).unwrap_or_default();
        let (shown, kept_as) = (path.display(), kept.display());
        fs::rename(&path, &kept)
            .map_err(|it| format!("{shown} {predicate}, and cannot be moved: {it}"))?;
        let message =
            format_args!("{shown} {predicate}; kept it as {kept_as}, and will replace it");
        self.log.write(Level::Warning, message);
        Ok(())
    }

    /// Whole or not at all, and for its owner alone. A failure is logged, and the order goes on.
    pub(super) fn write(&self, name: &str, text: &str) {
        let path = self.path.join(name);
        let write = || -> io::Result<()> {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.path)?;
            let mut file = tempfile::NamedTempFile::new_in(&self.path)?;
            file.write_all(text.as_bytes())?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(&self.path)?.sync_all()
        };
        if let Err(error) = write() {
            let message = format_args!(
                "cannot write {}: {error}; a restart will order again",
                path.display()
            );
            self.log.write(Level::Error, message);
        }
    }

    pub(super) fn remove(&self, name: &str) {
        let _ = fs::remove_file(self.path.join(name));
    }
}

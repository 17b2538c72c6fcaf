//! Finds the file that the app has named among the directories of `--internal`.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};

use forebay_sys::open_beneath;
use percent_encoding::percent_decode;
use serde::Deserialize;

use crate::message::path::Path as UrlPath;

#[derive(Deserialize)]
pub(super) struct Mount {
    /// Decoded, with no final slash.
    url: String,
    directory: PathBuf,
}

/// The value of the header.
pub(super) enum Named {
    /// `X-Accel-Redirect`.
    Url(Vec<u8>),
    /// `X-Sendfile`.
    Path(Vec<u8>),
}

pub(super) type Opened = io::Result<(File, Metadata, PathBuf)>;

/// `None` if no mount covers it. It blocks.
pub(super) fn open(mounts: &[Mount], named: &Named) -> Option<Opened> {
    match named {
        Named::Url(url) => open_url(mounts, url),
        // Some apps encode it, as Apache expects, and some do not.
        Named::Path(path) => match open_path(mounts, path) {
            Some(Ok(file)) => Some(Ok(file)),
            _ => open_path(mounts, &percent_decode(path).collect::<Vec<_>>()),
        },
    }
}

fn open_url(mounts: &[Mount], url: &[u8]) -> Option<Opened> {
    let raw = url.split(|byte| *byte == b'?').next()?;
    let path = UrlPath::of_bytes(raw, "");
    if path.is_ambiguous {
        return Some(Err(leads_up()));
    }
    let covering = mounts.iter().filter_map(|mount| Some((mount, path.under(&mount.url)?)));
    let (mount, rest) = covering.max_by_key(|(mount, _)| mount.url.len())?;
    Some(open_in(&mount.directory, as_path(rest.strip_prefix(b"/").unwrap_or(rest))))
}

/// The way to the directory may have symlinks and `..`, but the way on from there may not go up.
fn open_path(mounts: &[Mount], path: &[u8]) -> Option<Opened> {
    let path = Some(as_path(path)).filter(|path| path.is_absolute())?;
    let roots: Vec<_> = mounts.iter().filter_map(|it| it.directory.canonicalize().ok()).collect();
    let mut start = PathBuf::new();
    let mut rest = path.components();
    loop {
        start.push(rest.next()?);
        let real = start.canonicalize().ok()?;
        if let Some(root) = roots.iter().find(|root| real.starts_with(root)) {
            return Some(open_in(root, &real.strip_prefix(root).ok()?.join(rest.as_path())));
        }
    }
}

fn open_in(directory: &Path, name: &Path) -> Opened {
    if name.components().any(|part| !matches!(part, Component::Normal(_) | Component::CurDir)) {
        return Err(leads_up());
    }
    let path: PathBuf = directory.components().chain(name.components()).collect();
    let (file, metadata) = open_beneath(directory, &path)?;
    Ok((file, metadata, path))
}

fn as_path(bytes: &[u8]) -> &Path {
    OsStr::from_bytes(bytes).as_ref()
}

/// An app may have joined its own folder to a name that a client chose.
fn leads_up() -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, "it has a ..")
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;
    use proptest::test_runner::{RngSeed, TestRunner};

    use super::*;

    const SEGMENT: &str = r"(\.\.|%2e%2e|\.%2E|\.||%00|open|mine|other|secret|link|file)";

    #[test]
    fn no_spelling_leads_out_of_the_folder_that_the_app_named() {
        let top = tempfile::tempdir().unwrap();
        let top = top.path().canonicalize().unwrap();
        for folder in ["open/mine", "open/other", "secret"] {
            fs::create_dir_all(top.join(folder)).unwrap();
            fs::write(top.join(folder).join("file"), folder).unwrap();
        }
        std::os::unix::fs::symlink(top.join("secret"), top.join("open/mine/link")).unwrap();
        let mount = |name: &str| Mount { url: format!("/{name}"), directory: top.join(name) };
        let mounts = [mount("open"), mount("secret")];
        let read = |tail: &str| {
            let (url, path) = (format!("/open/mine/{tail}"), top.display());
            [Named::Url(url.clone().into()), Named::Path(format!("{path}{url}").into())]
                .map(|it| open(&mounts, &it)?.and_then(|(file, ..)| io::read_to_string(file)).ok())
        };
        let config = ProptestConfig {
            rng_seed: RngSeed::Fixed(6),
            failure_persistence: None,
            cases: 1000,
            ..ProptestConfig::default()
        };
        let tails = prop::string::string_regex(&format!("({SEGMENT}(/|/|%2f)){{0,3}}file"));

        assert_eq!(read("./%66ile"), [Some("open/mine".into()), Some("open/mine".into())]);
        let check = |tail: String| {
            prop_assert!(read(&tail).iter().flatten().all(|content| content == "open/mine"));
            Ok(())
        };
        TestRunner::new(config).run(&tails.unwrap(), check).unwrap();
    }
}

//! A static file, in the encoding that suits a client, with its headers.

use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use forebay_sys::open_beneath;
use http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_TYPE, ETAG, LAST_MODIFIED, VARY,
};
use http::{HeaderMap, HeaderValue};

use super::names;
use crate::message::coding::{Accepted, Coding};
use crate::message::conditions::Content;
use crate::message::file::media_type;
use crate::message::headers::{http_date, present_date};
use crate::spool::{BodyFile, FileRange};

/// A larger file is sent from the disk.
const MAX_READ: u64 = 128 * 1024;
/// A compressed copy that is older than its file by more seconds is left from an earlier one.
const MAX_COPY_LAG: i64 = 10;

/// It changes with any change to a file.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stamp {
    identity: [u64; 3],
    changed: [i64; 2],
}

impl Stamp {
    /// `None` if it is not a regular file.
    pub(super) fn of_path(path: &Path) -> io::Result<Option<Self>> {
        path.metadata().map(|metadata| metadata.is_file().then(|| Self::of(&metadata)))
    }

    fn of(metadata: &Metadata) -> Self {
        Self {
            identity: [metadata.dev(), metadata.ino(), metadata.len()],
            changed: [metadata.ctime(), metadata.ctime_nsec()],
        }
    }
}

pub(super) struct Asset {
    pub(super) content: Content,
    pub(super) headers: HeaderMap,
    stamp: Stamp,
    /// The compressed copy, if that is the content.
    copy: Option<(PathBuf, Stamp)>,
}

impl Asset {
    /// It blocks.
    pub(super) fn load(root: &Path, path: &Path, accepted: Accepted) -> io::Result<Self> {
        let (file, original) = open_beneath(root, path)?;
        let fresh_copy = |coding: Coding| {
            let mut name = path.to_owned();
            name.as_mut_os_string().push(coding.suffix());
            let is_fresh = name.metadata().ok()?.mtime() >= original.mtime() - MAX_COPY_LAG;
            is_fresh.then_some((coding, name))
        };
        let mut copies: Vec<_> =
            Coding::SMALLEST_FIRST.into_iter().filter_map(fresh_copy).collect();
        let has_copies = !copies.is_empty();
        copies.retain(|(coding, _)| accepted.weight(*coding) > 0);
        copies.sort_by_key(|(coding, _)| std::cmp::Reverse(accepted.weight(*coding)));
        let opened = copies.into_iter().find_map(|(coding, path)| {
            let (file, metadata) = open_beneath(root, &path).ok()?;
            Some((file, metadata, Some((coding, path))))
        });
        let (file, metadata, copy) = opened.unwrap_or((file, original.clone(), None));
        let (coding, copy) = copy.unzip();

        let size = metadata.len();
        let content = if size <= MAX_READ {
            let mut bytes = vec![0; size as usize];
            file.read_exact_at(&mut bytes, 0)?;
            Content::Read(bytes.into())
        } else {
            Content::Open(FileRange::new(BodyFile::outside_the_spool(file), 0, size))
        };
        // With no inode in it, replicas of one image agree. Some builds give all files one time.
        let mut hasher = DefaultHasher::new();
        match &content {
            Content::Read(bytes) => bytes.hash(&mut hasher),
            Content::Open(_) => (metadata.mtime(), metadata.mtime_nsec()).hash(&mut hasher),
        }
        let tag =
            format!("\"{:x}-{size:x}{}\"", hasher.finish(), coding.map_or("", Coding::suffix));
        let modified = u64::try_from(original.mtime()).unwrap_or(0).min(present_date());

        let name = path.file_name().unwrap_or_default().as_bytes();
        let mut headers = HeaderMap::with_capacity(8);
        headers.insert(CONTENT_TYPE, media_type(name));
        headers.insert(CACHE_CONTROL, names::cache_control(name));
        headers.extend(HeaderValue::try_from(tag).map(|tag| (ETAG, tag)));
        headers.insert(LAST_MODIFIED, http_date(modified));
        headers.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
        headers.extend(has_copies.then_some((VARY, HeaderValue::from_static("Accept-Encoding"))));
        let coding = coding.or(name.ends_with(b".svgz").then_some(Coding::Gzip));
        headers.extend(coding.map(|coding| (CONTENT_ENCODING, coding.header())));
        let copy = copy.map(|path| (path, Stamp::of(&metadata)));
        Ok(Self { content, headers, stamp: Stamp::of(&original), copy })
    }

    /// `stamp` is that of the uncompressed file, as it is now.
    pub(super) fn is_current(&self, stamp: Option<Stamp>) -> bool {
        let is_unchanged = |(path, stamp): &(PathBuf, _)| {
            Stamp::of_path(path).is_ok_and(|now| now == Some(*stamp))
        };
        stamp == Some(self.stamp) && self.copy.as_ref().is_none_or(is_unchanged)
    }
}

//! Serves the files of `--static`.
//!
//! Each request costs the front's thread one `stat`, which tells a miss at once and shows whether a
//! copy in memory is still good. Opening and reading are left to the helper threads.

mod asset;
mod conditions;
mod names;

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use asset::{Asset, Content, Stamp};
use conditions::Answer;
use forebay_http1::target;
use http::header::{ALLOW, CONTENT_LENGTH, CONTENT_RANGE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use rustc_hash::FxHashMap;
use rustix::io::Errno;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use crate::budget::{self, Pressure};
use crate::log::{Level, Log};
use crate::message::body::Body;
use crate::message::coding::Accepted;
use crate::message::file::FileSender;
use crate::message::path::Path;
use crate::message::refusal::Refusal;
use crate::message::response::{Response, empty, refuse};
use crate::settings::Settings;
use crate::spool::FileRange;
use crate::transport::request::{Handler, Request};
use crate::transport::stage::{Service, Stage};

/// So a compressed copy that has appeared, or a symlink that has moved, is soon noticed.
const CACHE_LIFE: Duration = Duration::from_secs(1);
const MAX_CACHED_BYTES: u64 = 16 * 1024 * 1024;
/// What an entry takes beside its content.
const ENTRY_COST: u64 = 2048;

#[derive(Debug, Deserialize)]
struct Mount {
    /// Decoded, with no final slash.
    url: String,
    /// Or one file, which is served at that very URL.
    directory: PathBuf,
}

impl Mount {
    /// The directory that symlinks may not leave, and the file.
    fn locate(&self, path: &Path) -> Option<(&std::path::Path, PathBuf)> {
        match path.under(&self.url)? {
            [] if self.url.is_empty() || !path.ends_with_slash => {
                Some(("/".as_ref(), self.directory.clone()))
            }
            [b'/', name @ ..] if !path.ends_with_slash && !names::is_hidden(name) => {
                Some((&self.directory, self.directory.join(OsStr::from_bytes(name))))
            }
            _ => None,
        }
    }
}

/// A file may lie in the roots of two mounts, which their lengths tell apart.
type Key = (usize, PathBuf, Accepted);

pub(super) struct Files {
    mounts: Vec<Mount>,
    root_path: String,
    cache: RefCell<Cache>,
    log: Log,
}

#[derive(Default)]
struct Cache {
    assets: FxHashMap<Key, Rc<Asset>>,
    bytes: u64,
    since: Option<Instant>,
}

impl Stage for Files {
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        let Request { parts, peer, .. } = &*request;
        let path = Path::new(target::path(parts), peer.root_path(&self.root_path));
        let mounts = self.mounts.iter().filter(|_| target::path(parts) != "*");
        for (root, file) in mounts.filter_map(|mount| mount.locate(&path)) {
            match self.find(root, file, Accepted::of(&parts.headers)).await {
                Ok(None) => {}
                Ok(Some(asset)) => {
                    request.handler = Handler::Site;
                    return respond(&request.parts, &asset);
                }
                Err(refusal) => return refuse(refusal),
            }
        }
        next.call(request).await
    }
}

impl Files {
    pub(super) fn new(settings: &Settings, log: &Log) -> io::Result<Option<Self>> {
        let (mounts, root_path) = (settings.get("static")?, settings.get("root_path")?);
        let files = Self { mounts, root_path, cache: RefCell::default(), log: log.clone() };
        Ok(Some(files).filter(|files| !files.mounts.is_empty()))
    }

    /// `None` if there is no such file to serve.
    async fn find(
        &self,
        root: &std::path::Path,
        file: PathBuf,
        accepted: Accepted,
    ) -> Result<Option<Rc<Asset>>, Refusal> {
        let stamp = match Stamp::of_path(&file) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => None,
            Ok(None) | Err(_) => return Ok(None),
            Ok(stamp) => stamp,
        };
        let key = (root.as_os_str().len(), file, accepted);
        if let Some(asset) = self.cache.borrow_mut().get(&key).filter(|it| it.is_current(stamp)) {
            return Ok(Some(asset));
        }
        let (root, file) = (root.to_owned(), key.1.clone());
        let loaded = spawn_blocking(move || Asset::load(&root, &file, accepted)).await;
        let error = match loaded.map_err(|_| Refusal::NoResources)? {
            Ok(asset) => return Ok(Some(self.cache.borrow_mut().keep(key, asset))),
            Err(error) => error,
        };
        let cause = match (error.kind(), Errno::from_io_error(&error)) {
            (_, Some(Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => {
                return Err(Refusal::NoResources);
            }
            (ErrorKind::NotFound, _) => return Ok(None),
            (ErrorKind::CrossesDevices, _) => {
                "a symlink leads out of its --static directory".into()
            }
            _ => error.to_string(),
        };
        let message = format_args!("left {} to the app: {cause}", key.1.display());
        self.log.write_limited("static", Level::Warning, message);
        Ok(None)
    }
}

impl Cache {
    fn get(&mut self, key: &Key) -> Option<Rc<Asset>> {
        if self.since.is_some_and(|since| since.elapsed() >= CACHE_LIFE) {
            *self = Self::default();
        }
        self.assets.get(key).cloned()
    }

    fn keep(&mut self, key: Key, asset: Asset) -> Rc<Asset> {
        let (cost, asset) = (asset.size + ENTRY_COST, Rc::new(asset));
        if matches!(asset.content, Content::Read(_))
            && self.bytes + cost <= MAX_CACHED_BYTES
            && budget::pressure() == Pressure::None
        {
            self.since.get_or_insert_with(Instant::now);
            let replaced = self.assets.insert(key, asset.clone());
            self.bytes = self.bytes + cost - replaced.map_or(0, |it| it.size + ENTRY_COST);
        }
        asset
    }
}

fn respond(parts: &Parts, asset: &Asset) -> Response {
    let with = |status, name, value: String| {
        let mut response = empty(status);
        response.headers_mut().extend(HeaderValue::try_from(value).map(|value| (name, value)));
        response
    };
    if !matches!(parts.method, Method::GET | Method::HEAD) {
        return with(StatusCode::METHOD_NOT_ALLOWED, ALLOW, "GET, HEAD".into());
    }
    let (mut response, offset, length) = match conditions::judge(parts, asset) {
        Answer::Whole => (empty(StatusCode::OK), 0, asset.size),
        Answer::Part { first, last } => {
            let range = format!("bytes {first}-{last}/{}", asset.size);
            (with(StatusCode::PARTIAL_CONTENT, CONTENT_RANGE, range), first, last - first + 1)
        }
        Answer::NotModified => {
            let mut response = empty(StatusCode::NOT_MODIFIED);
            response.headers_mut().extend(asset.headers_for_caches());
            return response;
        }
        Answer::Changed => return empty(StatusCode::PRECONDITION_FAILED),
        Answer::OutOfRange => {
            let range = format!("bytes */{}", asset.size);
            return with(StatusCode::RANGE_NOT_SATISFIABLE, CONTENT_RANGE, range);
        }
    };
    let own = std::mem::replace(response.headers_mut(), asset.headers.clone());
    response.headers_mut().extend(own);
    match (&parts.method, &asset.content) {
        (&Method::HEAD, _) => _ = response.headers_mut().insert(CONTENT_LENGTH, length.into()),
        (_, Content::Read(bytes)) => {
            let part = bytes.slice(offset as usize..(offset + length) as usize);
            *response.body_mut() = Body::Whole(part);
        }
        (_, Content::Open(file)) => {
            let sender = FileSender::new(FileRange::new(file.clone(), offset, length));
            *response.body_mut() = Body::Stream(Box::new(sender));
        }
    }
    response
}

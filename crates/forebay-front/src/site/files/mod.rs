//! Serves the files of `--static`, and under a route's `fallback` the pages of a single-page app.
//!
//! Each request costs the front's thread one `stat`, which tells a miss at once and shows whether a
//! copy in memory is still good. Opening and reading are left to the helper threads.

mod asset;
mod names;

use std::cell::RefCell;
use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use asset::{Asset, Stamp};
use forebay_http1::target;
use http::header::{ACCEPT, ALLOW, CACHE_CONTROL, UPGRADE, VARY};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use tokio::task::spawn_blocking;

use crate::budget::{self, Pressure};
use crate::log::{Level, Log};
use crate::message::coding::Accepted;
use crate::message::conditions::{self, Content};
use crate::message::file::is_out_of_resources;
use crate::message::headers::list;
use crate::message::path::{Path, encode};
use crate::message::refusal::Refusal;
use crate::message::response::{Response, empty, redirect, refuse};
use crate::settings::Settings;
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
    /// The URLs of the directories of `--internal` that lie in it.
    #[serde(default)]
    hidden: Vec<String>,
}

impl Mount {
    /// The directory that symlinks may not leave, and the file.
    fn locate(&self, path: &Path) -> Option<(&std::path::Path, PathBuf)> {
        match path.under(&self.url)? {
            _ if self.hidden.iter().any(|url| path.resembles(url)) => None,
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
    /// By route: the decoded URL of a file, or empty for none.
    fallbacks: Vec<Option<String>>,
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
        match self.answer(request).await {
            Ok(None) => next.call(request).await,
            Ok(Some(response)) => {
                request.handler = Handler::Site;
                response
            }
            Err(refusal) => refuse(refusal),
        }
    }
}

impl Files {
    pub(super) fn new(settings: &Settings, log: &Log) -> io::Result<Option<Self>> {
        let (mounts, root_path) = (settings.get("static")?, settings.get("root_path")?);
        let fallbacks = settings.of_routes("fallback")?;
        let files =
            Self { mounts, root_path, fallbacks, cache: RefCell::default(), log: log.clone() };
        Ok(Some(files).filter(|files| !files.mounts.is_empty()))
    }

    async fn answer(&self, request: &Request) -> Result<Option<Response>, Refusal> {
        let Request { parts, peer, routes, .. } = request;
        let (raw_path, root_path) = (target::path(parts), peer.root_path(&self.root_path));
        if raw_path == "*" {
            return Ok(None);
        }
        let path = Path::new(raw_path, root_path);
        if let Some(asset) = self.look_up(&path, parts).await? {
            return Ok(Some(respond(parts, &asset)));
        }
        let is_read = matches!(parts.method, Method::GET | Method::HEAD)
            && !parts.headers.contains_key(UPGRADE);
        let fallback = routes.strongest(&self.fallbacks).filter(|url| is_read && !url.is_empty());
        let Some(fallback) = fallback else { return Ok(None) };
        let folder = path.moved("", "");
        let index = Path::new(&format!("{folder}/index.html"), "");
        let page = match self.look_up(&index, parts).await? {
            // Its relative links need the slash, which those of the fallback cannot count on.
            Some(_) if !path.ends_with_slash && index.under(fallback).is_none() => {
                let url = format!("{}{folder}/", encode(root_path.as_bytes()));
                return Ok(Some(redirect(&parts.method, url, target::query(parts))));
            }
            None if wants_a_page(parts, &folder) => {
                self.look_up(&Path::new(&encode(fallback.as_bytes()), ""), parts).await?
            }
            index => index,
        };
        Ok(page.map(|page| {
            let mut response = respond(parts, &page);
            // It names the scripts of one release, and the same URL may also be the app's.
            response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
            response.headers_mut().append(VARY, HeaderValue::from_static("Accept"));
            response
        }))
    }

    async fn look_up(&self, path: &Path, parts: &Parts) -> Result<Option<Rc<Asset>>, Refusal> {
        for (root, file) in self.mounts.iter().filter_map(|mount| mount.locate(path)) {
            if let Some(asset) = self.find(root, file, Accepted::of(&parts.headers)).await? {
                return Ok(Some(asset));
            }
        }
        Ok(None)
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
        let cause = match error.kind() {
            _ if is_out_of_resources(&error) => return Err(Refusal::NoResources),
            ErrorKind::NotFound => return Ok(None),
            ErrorKind::CrossesDevices => "a symlink leads out of its --static directory".into(),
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
        let (cost, asset) = (asset.content.size() + ENTRY_COST, Rc::new(asset));
        if matches!(asset.content, Content::Read(_))
            && self.bytes + cost <= MAX_CACHED_BYTES
            && budget::pressure() == Pressure::None
        {
            self.since.get_or_insert_with(Instant::now);
            let replaced = self.assets.insert(key, asset.clone());
            self.bytes =
                self.bytes + cost - replaced.map_or(0, |it| it.content.size() + ENTRY_COST);
        }
        asset
    }
}

/// A browser names HTML when it goes to a page. A client that names nothing is judged by the URL, so
/// that a missing script is not answered with a page.
fn wants_a_page(parts: &Parts, path: &str) -> bool {
    let kinds =
        || list(&parts.headers, ACCEPT).filter_map(|it| it.split(|byte| *byte == b';').next());
    let has_extension = path.rsplit('/').next().is_some_and(|name| name.contains('.'));
    kinds().any(|kind| kind.eq_ignore_ascii_case(b"text/html"))
        || (kinds().all(|kind| kind == b"*/*") && !has_extension)
}

fn respond(parts: &Parts, asset: &Asset) -> Response {
    if !matches!(parts.method, Method::GET | Method::HEAD) {
        let mut response = empty(StatusCode::METHOD_NOT_ALLOWED);
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET, HEAD"));
        return response;
    }
    let mut whole = Response::default();
    *whole.headers_mut() = asset.headers.clone();
    conditions::fit(&parts.method, &parts.headers, whole, asset.content.clone())
}

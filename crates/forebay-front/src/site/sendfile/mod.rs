//! Files that the app answers with: those that it names in a header, and ranges of those that it opens.

mod mounts;
mod ranges;

use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::sync::Arc;

use forebay_link::{ACCEL_REDIRECT, SENDFILE};
use http::header::{
    ACCEPT_RANGES, CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE, CONTENT_TYPE,
    ETAG, LAST_MODIFIED,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode};
use hyper::ext::ReasonPhrase;
use mounts::{Mount, Named};
use tokio::task::spawn_blocking;

use crate::log::{Level, Log};
use crate::message::conditions::{self, Content};
use crate::message::file::{is_out_of_resources, media_type};
use crate::message::headers::{http_date, names_a_file, present_date, remove_where};
use crate::message::refusal::Refusal;
use crate::message::response::{Response, refuse, refuse_because};
use crate::settings::Settings;
use crate::spool::{BodyFile, FileRange};
use crate::transport::discard::discard;
use crate::transport::request::Request;
use crate::transport::stage::{Service, Stage};

pub(super) struct Sendfile {
    mounts: Arc<[Mount]>,
    log: Log,
}

impl Stage for Sendfile {
    #[inline]
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        let response = next.call(request).await;
        // For so few headers, one pass is quicker than three look-ups.
        let is_of_note = |name: &HeaderName| {
            matches!(name.as_str(), ACCEL_REDIRECT | SENDFILE | "accept-ranges")
        };
        if !response.headers().keys().any(is_of_note) {
            response
        } else if names_a_file(response.headers()) {
            Box::pin(self.send_named(request, response)).await
        } else if ranges::are_offered(&response) {
            Box::pin(ranges::send(request, response)).await
        } else {
            response
        }
    }
}

impl Sendfile {
    pub(super) fn new(settings: &Settings, log: &Log) -> io::Result<Self> {
        Ok(Self { mounts: settings.get::<Vec<_>>("internal")?.into(), log: log.clone() })
    }

    async fn send_named(&self, request: &Request, mut response: Response) -> Response {
        // The proxy in front has been doing this, and the header is for it.
        if self.mounts.is_empty()
            && (request.peer.is_behind_a_web_server || request.peer.ip.is_none())
        {
            let message = "leaving X-Accel-Redirect and X-Sendfile to the proxy; if it does not send \
                           such files, give --internal";
            self.log.write_once("sendfile", Level::Info, message);
            return response;
        }
        let value = |name| response.headers().get(name).map(|it| as_utf8(it.as_bytes()));
        let named = value(ACCEL_REDIRECT).map(Named::Url).or(value(SENDFILE).map(Named::Path));
        remove_where(response.headers_mut(), |it| it.starts_with("x-accel-") || it == SENDFILE);
        // An error must never come with a protected file.
        let is_success =
            response.status().is_success() && response.status() != StatusCode::NO_CONTENT;
        let Some(named) = named.filter(|_| is_success) else { return response };
        discard(&request.client, std::mem::take(response.body_mut()));

        let mounts = self.mounts.clone();
        let opened = spawn_blocking(move || (mounts::open(&mounts, &named), named)).await;
        let (file, metadata, path) = match opened {
            Ok((Some(Ok(opened)), _)) => opened,
            Ok((outcome, named)) => return explain(&named, outcome.and_then(Result::err)),
            Err(_) => return refuse(Refusal::NoResources),
        };
        // What the app said of its own, empty body is not true of the file.
        *response.status_mut() = StatusCode::OK;
        response.extensions_mut().remove::<ReasonPhrase>();
        let headers = response.headers_mut();
        for name in [CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_RANGE] {
            headers.remove(name);
        }
        let (seconds, size) = (metadata.mtime(), metadata.len());
        let tag = format!("\"{seconds:x}.{:x}-{size:x}\"", metadata.mtime_nsec());
        let modified = http_date(u64::try_from(seconds).unwrap_or(0).min(present_date()));
        let mut own = HeaderMap::new();
        own.extend(HeaderValue::try_from(tag).map(|tag| (ETAG, tag)));
        own.insert(LAST_MODIFIED, modified);
        own.insert(ACCEPT_RANGES, HeaderValue::from_static("bytes"));
        if headers.get(CONTENT_TYPE).is_none_or(HeaderValue::is_empty) {
            own.insert(CONTENT_TYPE, media_type(path.file_name().unwrap_or_default().as_bytes()));
        }
        if !headers.contains_key(CACHE_CONTROL) {
            own.insert(CACHE_CONTROL, HeaderValue::from_static("private, no-cache"));
        }
        own.iter().for_each(|(name, value)| _ = headers.try_insert(name, value.clone()));

        // The conditions of a write were about what it wrote to.
        let is_read = matches!(request.parts.method, Method::GET | Method::HEAD);
        let asked = if is_read { conditions::in_opening(&request.opening) } else { <_>::default() };
        let content = Content::Open(FileRange::new(BodyFile::outside_the_spool(file), 0, size));
        conditions::fit(&request.parts.method, &asked, response, content)
    }
}

/// Frameworks send the text of a header as Latin-1, and Python names files in UTF-8.
fn as_utf8(value: &[u8]) -> Vec<u8> {
    match str::from_utf8(value) {
        Ok(_) => value.to_vec(),
        Err(_) => value.iter().copied().map(char::from).collect::<String>().into_bytes(),
    }
}

/// With no error, no mount covers it.
fn explain(named: &Named, error: Option<io::Error>) -> Response {
    let (header, value) = match named {
        Named::Url(url) => ("X-Accel-Redirect", String::from_utf8_lossy(url)),
        Named::Path(path) => ("X-Sendfile", String::from_utf8_lossy(path)),
    };
    let (refusal, cause) = match error {
        None => (
            Refusal::NoInternalMount,
            "is under no --internal URL=DIR; add one, or if a proxy is to send the file, give \
             none, and have the proxy send X-Forwarded-For"
                .into(),
        ),
        Some(error) if is_out_of_resources(&error) => return refuse(Refusal::NoResources),
        Some(error) => match error.kind() {
            ErrorKind::PermissionDenied => (Refusal::FileUnreadable, "may not be read".into()),
            ErrorKind::CrossesDevices => {
                (Refusal::NoSuchFile, "leads out of its --internal directory".into())
            }
            _ => (Refusal::NoSuchFile, format!("cannot be sent: {error}")),
        },
    };
    refuse_because(refusal, format!("the app's {header} {value:.300} {cause}"))
}

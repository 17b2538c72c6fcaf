//! The `[[route]]` tables: access rules, redirects, rewrites, limits and headers.

mod routing;

use std::io;

use forebay_http1::target;
use http::header::CACHE_CONTROL;
use http::{HeaderMap, HeaderValue};
use routing::{Route, Routing};

use crate::message::refusal::Refusal;
use crate::message::response::{Response, redirect, refuse, with_query};
use crate::settings::Settings;
use crate::transport::request::{Handler, Request};
use crate::transport::stage::{Service, Stage};

pub(super) struct Rules {
    routes: Vec<Route>,
    root_path: String,
}

impl Rules {
    pub(super) fn new(settings: &Settings) -> io::Result<Option<Self>> {
        let rules = Self { routes: settings.get("routes")?, root_path: settings.get("root_path")? };
        Ok(Some(rules).filter(|rules| !rules.routes.is_empty()))
    }
}

impl Stage for Rules {
    /// A request that a stage has made is not redirected, and its reply gets no headers.
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        let mut routing = Routing::new(&self.routes, &self.root_path);
        let mut response = match apply(&mut routing, request) {
            Ok(None) => next.call(request).await,
            Ok(Some(redirect)) => redirect,
            Err(refusal) => refuse(refusal),
        };
        if matches!(request.handler, Handler::Site) && routing.is_private() {
            make_private(response.headers_mut());
        }
        if request.internal.is_none() {
            routing.add_headers(&mut response);
        }
        response
    }
}

/// `None` if the request is to go on, perhaps with a new target.
fn apply(routing: &mut Routing<'_>, request: &mut Request) -> Result<Option<Response>, Refusal> {
    let (path, query) = (target::path(&request.parts), target::query(&request.parts));
    if path == "*" {
        return Ok(None);
    }
    let destination = routing.destination(path, &request.peer)?;
    if let Some(url) = destination.redirect.filter(|_| request.internal.is_none()) {
        request.handler = Handler::Site;
        return Ok(Some(redirect(&request.parts.method, url, query)));
    }
    if let Some(new) = destination.path.map(|path| with_query(path, query)) {
        target::replace(&mut request.parts, &new).ok_or(Refusal::UrlTooLong)?;
    }
    request.limits = routing.limits();
    Ok(None)
}

fn make_private(headers: &mut HeaderMap) {
    if let Some(value) = headers.get_mut(CACHE_CONTROL)
        && let Some(rest) = value.as_bytes().strip_prefix(b"public")
        && let Ok(private) = HeaderValue::try_from([b"private", rest].concat())
    {
        *value = private;
    }
}

//! All that the settings decide about a request, as one value. It never changes: other settings
//! make another, and a request keeps the one that it began with.

use std::io;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;

use super::request::Request;
use super::stage::Service;
use crate::message::peer::Proxies;
use crate::message::response::Response;
use crate::settings::Settings;

pub(crate) struct Site {
    pub(super) keep_alive: Duration,
    pub(super) header_timeout: Duration,
    pub(super) io_timeout: Duration,
    pub(super) max_header_size: usize,
    pub(super) proxy_protocol: bool,
    pub(super) proxies: Proxies,
    /// ASGI's header names are in lower case.
    pub(super) has_capitals: bool,
    pub(super) stages: Box<dyn AnyService>,
}

pub(super) trait AnyService {
    fn call_boxed<'a>(&'a self, request: &'a mut Request) -> LocalBoxFuture<'a, Response>;
}

impl<S: Service> AnyService for S {
    fn call_boxed<'a>(&'a self, request: &'a mut Request) -> LocalBoxFuture<'a, Response> {
        Box::pin(self.call(request))
    }
}

impl Site {
    pub(crate) fn new(settings: &Settings, stages: impl Service + 'static) -> io::Result<Self> {
        Ok(Self {
            keep_alive: settings.seconds("keep_alive")?,
            header_timeout: settings.seconds("header_timeout")?,
            io_timeout: settings.seconds("io_timeout")?,
            max_header_size: settings.get("max_header_size")?,
            proxy_protocol: settings.get("proxy_protocol")?,
            proxies: settings.get("forwarded_allow_ips")?,
            has_capitals: settings.get("is_wsgi")?,
            stages: Box::new(stages),
        })
    }
}

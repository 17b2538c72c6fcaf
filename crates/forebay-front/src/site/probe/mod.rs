//! `--health-path`: readiness, on the app's own port.

use std::borrow::Cow;
use std::io;
use std::rc::Rc;

use forebay_http1::target;
use percent_encoding::percent_decode_str;

use crate::message::path::strip;
use crate::message::response::Response;
use crate::observe::health::Health;
use crate::settings::Settings;
use crate::transport::request::{Handler, Request};
use crate::transport::stage::{Service, Stage};

pub(super) struct Probe {
    path: String,
    root_path: String,
    health: Rc<Health>,
}

impl Probe {
    pub(super) fn new(settings: &Settings, health: &Rc<Health>) -> io::Result<Option<Self>> {
        let (path, root_path): (Option<_>, _) =
            (settings.get("health_path")?, settings.get("root_path")?);
        Ok(path.map(|path| Self { path, root_path, health: health.clone() }))
    }

    /// With or without the root path and a final slash.
    fn is_wanted(&self, raw_path: &str) -> bool {
        let path = Cow::from(percent_decode_str(raw_path));
        let path = path.strip_suffix(b"/").unwrap_or(&path);
        [Some(path), strip(path, &self.root_path)].contains(&Some(self.path.as_bytes()))
    }
}

impl Stage for Probe {
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        if !self.is_wanted(target::path(&request.parts)) {
            return next.call(request).await;
        }
        request.handler = Handler::Probe;
        self.health.readiness()
    }
}

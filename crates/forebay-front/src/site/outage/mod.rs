//! What clients get under `--reload` while the app does not load.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use http::header::X_CONTENT_TYPE_OPTIONS;
use http::{HeaderMap, HeaderValue};
use tokio::time::{sleep, timeout};

use crate::app::loading::Loading;
use crate::message::body::Body;
use crate::message::refusal::Refusal;
use crate::message::response::{Response, refusal_of, refuse};
use crate::settings::Settings;
use crate::transport::client::Client;
use crate::transport::request::Request;
use crate::transport::stage::{Service, Stage};

const CHECK: Duration = Duration::from_millis(10);

pub(super) struct Outage {
    loading: Rc<Loading>,
    queue_timeout: Duration,
}

impl Outage {
    pub(super) fn new(settings: &Settings, loading: &Rc<Loading>) -> io::Result<Option<Self>> {
        let (loading, queue_timeout) = (loading.clone(), settings.seconds("queue_timeout")?);
        Ok(settings.get::<bool>("reload")?.then_some(Self { loading, queue_timeout }))
    }

    /// No request can be encoded for an app that has never loaded.
    async fn wait_for_interface(&self, client: &Client) -> Result<(), Refusal> {
        while self.loading.interface.get().is_none() && !self.loading.has_failed() {
            if client.is_draining.get() {
                return Err(Refusal::Stopping);
            }
            sleep(CHECK).await;
        }
        Ok(())
    }
}

impl Stage for Outage {
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        let is_developer = is_developer(&request.client, &request.parts.headers);
        let waited = timeout(self.queue_timeout, self.wait_for_interface(&request.client)).await;
        if let Err(refusal) = waited.unwrap_or(Err(Refusal::QueueTimeout)) {
            return refuse(refusal);
        }
        let mut response = next.call(request).await;
        if let Some(text) = &*self.loading.traceback.borrow()
            && is_developer
            && refusal_of(&response) == Some(Refusal::AppBroken)
        {
            *response.body_mut() = Body::Whole(text.clone());
            response
                .headers_mut()
                .insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
        }
        response
    }
}

/// A proxy or a tunnel on this machine connects from loopback too, but on behalf of strangers.
fn is_developer(client: &Client, headers: &HeaderMap) -> bool {
    let shows_a_proxy = |name: &str| {
        let name = name.replace('_', "-");
        name == "via"
            || name.contains("forwarded")
            || name.ends_with("-ip")
            || name.starts_with("x-envoy-")
    };
    client.peer().is_loopback() && !headers.keys().any(|name| shows_a_proxy(name.as_str()))
}

//! Whether the server should be sent requests. Overload is no reason not to be: taking a busy
//! replica out would only overload the others.

use std::cell::Cell;
use std::rc::Rc;

use http::header::{CACHE_CONTROL, X_CONTENT_TYPE_OPTIONS};
use http::{HeaderValue, StatusCode};

use crate::app::loading::Loading;
use crate::app::workers::Workers;
use crate::message::response::{PLAIN_TEXT, Response, whole};

pub(crate) struct Health {
    pub(crate) workers: Rc<Workers>,
    pub(crate) loading: Rc<Loading>,
    pub(crate) is_stopping: Cell<bool>,
}

impl Health {
    pub(super) fn why_not_ready(&self) -> Option<&'static str> {
        if self.is_stopping.get() {
            Some("the server is stopping")
        } else if self.workers.dispatcher().is_serving() {
            None
        } else if self.loading.has_failed() {
            Some("the app does not load")
        } else {
            Some("no worker has loaded the app yet")
        }
    }

    pub(crate) fn readiness(&self) -> Response {
        let mut response = match self.why_not_ready() {
            None => whole(StatusCode::OK, PLAIN_TEXT, "ready\n"),
            Some(cause) => {
                whole(StatusCode::SERVICE_UNAVAILABLE, PLAIN_TEXT, format!("not ready: {cause}\n"))
            }
        };
        keep_from_caches(&mut response);
        response
    }
}

pub(super) fn keep_from_caches(response: &mut Response) {
    let headers = [(CACHE_CONTROL, "no-store"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
}

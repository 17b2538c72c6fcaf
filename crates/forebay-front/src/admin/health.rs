//! Whether the server should be sent requests. Overload is no reason not to be: taking a busy
//! replica out would only overload the others.

use http::{Response, StatusCode};
use percent_encoding::percent_decode_str;

use super::reply;
use crate::edge::strip;
use crate::front::Front;
use crate::headers::PLAIN_TEXT;
use crate::reply::ReplyBody;

pub(super) fn why_not_ready(front: &Front) -> Option<&'static str> {
    if front.is_leaving.get() {
        Some("the server is stopping")
    } else if front.dispatcher.borrow().is_serving() {
        None
    } else if front.outage.is_on() {
        Some("the app does not load")
    } else {
        Some("no worker has loaded the app yet")
    }
}

pub(crate) fn readiness(front: &Front) -> Response<ReplyBody> {
    match why_not_ready(front) {
        None => reply(StatusCode::OK, PLAIN_TEXT, "ready\n"),
        Some(cause) => {
            reply(StatusCode::SERVICE_UNAVAILABLE, PLAIN_TEXT, format!("not ready: {cause}\n"))
        }
    }
}

/// Whether it is `--health-path`, with or without the root path and a final slash.
#[inline]
pub(crate) fn is_probe(front: &Front, raw_path: &str) -> bool {
    let Some(wanted) = &front.config.health_path else { return false };
    let path = std::borrow::Cow::from(percent_decode_str(raw_path));
    let path = path.strip_suffix(b"/").unwrap_or(&path);
    [Some(path), strip(path, &front.config.root_path)].contains(&Some(wanted.as_bytes()))
}

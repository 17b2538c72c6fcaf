//! Gives a request to the site, and fits the reply to its connection.

use std::future::poll_fn;

use forebay_sys::prefetch;
use http::header::CONNECTION;
use http::{HeaderValue, Method, StatusCode, Version};

use super::client::Busy;
use super::clients::Clients;
use super::delivery::deliver;
use super::request::Request;
use crate::message::response::{Response, refusal_of};

#[inline]
pub(super) async fn answer(clients: &Clients, request: &mut Request) -> Response {
    let (busy, site) = (Busy::new(&request.client), clients.site());
    let client = busy.client();
    client.activity.handle_request();
    // The reply to a HEAD is complete at its head, but the app may still be streaming.
    match client.has_asked_for_head.replace(request.parts.method == Method::HEAD) {
        true => client.cancel_work(),
        false => _ = client.work.take(),
    }

    let mut response = {
        let mut stages = site.stages.call_boxed(request);
        let response = poll_fn(|context| {
            prefetch(&*stages);
            stages.as_mut().poll(context)
        });
        response.await
    };

    let refusal = refusal_of(&response);
    if refusal.is_some() {
        client.cancel_work();
    }
    let has_unread_input =
        request.body.is_some() || refusal.is_some_and(|it| it.closes_connection());
    if has_unread_input {
        client.has_unread_input.set(true);
    }
    let is_uwsgi = client.speaks_uwsgi.get();
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        if is_uwsgi {
            *response.version_mut() = Version::HTTP_10;
        }
        if has_unread_input
            || is_uwsgi
            || clients.is_leaving.get()
            || client.is_withholding_body.get()
        {
            response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        }
    }
    if response.body().is_stream() {
        deliver(client, &mut response, !is_uwsgi && request.parts.version != Version::HTTP_10);
    }
    client.activity.handle_reply();
    response
}

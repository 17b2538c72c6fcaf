//! Takes a request from its connection to the dispatcher, and returns the head of its reply.

mod body;
mod checks;
mod framing;
mod heads;
pub(crate) mod opening;
mod submit;
pub(crate) mod target;
mod upload;

use std::future::poll_fn;
use std::rc::Rc;

pub(crate) use body::{Leftover, RequestBody, expects_continue};
pub(crate) use heads::Heads;
use http::header::CONNECTION;
use http::request::Parts;
use http::{HeaderValue, Response, StatusCode, Version};
use submit::{Offer, submit};

use crate::client::{Busy, Client, desert};
use crate::edge::Visit;
use crate::exchange::Kind;
use crate::front::Front;
use crate::headers::is_from_event_source;
use crate::metrics::Record;
use crate::refusal::Refusal;
use crate::reply::{ReplyBody, ReplyHead};
use crate::websocket::Upgrade;
use crate::{admin, outage, parking};

/// About the most of a method and path that is written to the log.
const MAX_LABEL: usize = 200;

pub(crate) async fn respond(
    front: &Rc<Front>,
    client: &Rc<Client>,
    mut parts: Parts,
    body: RequestBody,
) -> Response<ReplyBody> {
    let busy = Busy::new(client);
    client.activity.handle_request();
    // The reply to a HEAD is complete at its head, but the app may still be streaming.
    if let Some(previous) = client.exchange.take().filter(|previous| previous.kind == Kind::Head) {
        desert(front, &previous);
    }

    let has_one_framing = match parts.version {
        Version::HTTP_2 => checks::check_size(&parts, front.config.max_header_size).map(|()| true),
        _ => client.heads.handle_request(&mut parts, body.declared_length()),
    };
    let mut label = label(&parts);
    let is_developer = front.config.reload && outage::is_developer(client, &parts.headers);
    let mut visit = Visit::new(front, client, &parts);
    let mut record = Record::new(front, &parts, &visit.peer);
    let mut leaves_body_unread = false;
    let answer = async {
        checks::check(&mut parts, has_one_framing?)?;
        if admin::is_probe(front, target::path(&parts)) {
            leaves_body_unread = !body.is_empty();
            record.leave_out();
            return Ok(admin::readiness(front));
        }
        if visit.may_answer() {
            leaves_body_unread = !body.is_empty();
            if let Some(response) = Box::pin(visit.answer(client, &mut parts)).await? {
                record.handle_edge_reply();
                return Ok(response);
            }
            leaves_body_unread = false;
        }
        record.share_id(&mut parts.headers);
        let (exchange, offer) = submit(front, client, &visit, &mut parts, body, &mut label).await?;
        record.handle_submitted(&exchange);
        let mut handshake = None;
        match offer {
            Some(Offer::Front(offered)) => handshake = Some(offered),
            Some(Offer::App(handover)) => {
                if let Some(response) = Box::pin(handover.wait(front, client, &exchange)).await? {
                    return Ok(response);
                }
            }
            None => {}
        }
        let head = poll_fn(|context| exchange.poll_head(context)).await?;
        let version = if client.speaks_uwsgi.get() { Version::HTTP_10 } else { parts.version };
        let headers = std::mem::take(&mut parts.headers);
        let head = ReplyHead::decode(&head, headers)?;
        if let Some(handoff) =
            head.handoff(front.config.park_compat).filter(|_| handshake.is_none())
        {
            record.handle_handoff();
            let follow = parking::follow(front, client, &visit, exchange, head, handoff, version);
            return Ok(Box::pin(follow).await);
        }
        let opening = exchange.opening.take();
        client.resumes_streams.set(!exchange.has_outcome() && is_from_event_source(&opening));
        let mut response = head.respond(front, client, &exchange, version);
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            handshake.ok_or(Refusal::BadReply)?.accept(response.headers_mut());
            client.upgrade.replace(Some(Upgrade::Messages));
        }
        Ok(response)
    };
    let mut response = answer.await.unwrap_or_else(|refusal| {
        let mut response = refuse(front, client, &visit, &label, refusal);
        if refusal == Refusal::AppBroken && is_developer {
            front.outage.explain(&mut response);
        }
        response
    });
    if visit.may_change_the_reply() {
        Box::pin(visit.finish(&mut response)).await;
    }

    if leaves_body_unread {
        client.has_unread_input.set(true);
    }
    if client.speaks_uwsgi.get() && response.status() != StatusCode::SWITCHING_PROTOCOLS {
        *response.version_mut() = Version::HTTP_10;
    }
    let is_last = front.is_leaving.get()
        || client.speaks_uwsgi.get()
        || client.is_withholding_body.get()
        || leaves_body_unread;
    if is_last && response.status() != StatusCode::SWITCHING_PROTOCOLS {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    record.follow(&mut response);
    client.activity.handle_reply();
    drop(busy);
    response
}

fn refuse(
    front: &Front,
    client: &Client,
    visit: &Visit<'_>,
    label: &str,
    refusal: Refusal,
) -> Response<ReplyBody> {
    match client.exchange.take() {
        Some(exchange) => {
            refusal.log(&front.log, &exchange.label);
            front.dispatcher.borrow_mut().abandon(&exchange, refusal);
        }
        None if refusal == Refusal::Forbidden => {
            refusal.log(&front.log, &format!("{label} from {}", visit.peer));
        }
        None => refusal.log(&front.log, label),
    }
    refusal.response_for(client)
}

/// The query is left out, since it often holds secrets.
fn label(parts: &Parts) -> String {
    let shorten =
        |text, limit| (0..=limit).rev().find_map(|end| str::get(text, ..end)).unwrap_or(text);
    let (method, path) = (parts.method.as_str(), target::path(parts));
    if method.len() + path.len() <= MAX_LABEL {
        return [method, " ", path].concat();
    }
    [shorten(method, MAX_LABEL / 8), " ", shorten(path, MAX_LABEL), "..."].concat()
}

//! Encodes a request, reads as much of its body as goes with it, and queues it.

use std::rc::Rc;

use forebay_link::{Body, Protocol};
use http::request::Parts;
use http::{Method, Version};

use super::upload::Upload;
use super::{RequestBody, opening};
use crate::client::Client;
use crate::config::Interface;
use crate::dispatch::Submission;
use crate::edge::Visit;
use crate::exchange::{Exchange, Kind};
use crate::front::Front;
use crate::outage;
use crate::refusal::Refusal;
use crate::websocket::{Handover, Handshake};

/// Who will speak WebSocket, if the app accepts.
pub(super) enum Offer {
    Front(Handshake),
    App(Box<Handover>),
}

/// Leaves `parts` with an empty header map, whose room the reply uses again.
/// On success, `label` has moved to the exchange.
pub(super) async fn submit(
    front: &Rc<Front>,
    client: &Rc<Client>,
    visit: &Visit<'_>,
    parts: &mut Parts,
    body: RequestBody,
    label: &mut String,
) -> Result<(Rc<Exchange>, Option<Offer>), Refusal> {
    if front.outage.lacks_interface.get() {
        Box::pin(outage::wait_for_interface(front)).await?;
    }
    let interface = front.interface.get();
    let (offer, apps_socket) = match (Handshake::detect(parts, body.is_empty()), interface) {
        (Ok(Some(_)), Interface::Wsgi) => {
            let (handover, socket) = Handover::offer(&mut parts.headers)?;
            (Some(Offer::App(handover)), Some(socket))
        }
        (_, Interface::Wsgi) => (None, None),
        (handshake, Interface::Asgi) => (handshake?.map(Offer::Front), None),
    };
    let kind = if parts.method == Method::HEAD { Kind::Head } else { Kind::Http };
    let (kind, protocol) = match (&offer, parts.version) {
        (Some(Offer::Front(_)), _) => (Kind::WebSocket, Protocol::WebSocket),
        (_, Version::HTTP_10) => (kind, Protocol::Http10),
        (_, Version::HTTP_2) => (kind, Protocol::Http2),
        _ => (kind, Protocol::Http11),
    };
    let mut writer = opening::begin(front, &visit.peer, parts, protocol);
    let upload = match body.is_empty() {
        true => None,
        false => Some(Box::new(Upload::new(front, client, parts, body)?)),
    };
    // These point into hyper's buffer, which it can use again only once they are gone.
    parts.headers.clear();
    parts.uri = http::Uri::default();

    let (opening, body_file, remainder) = match upload {
        None if apps_socket.is_some() => (writer.finish(Body::Socket), apps_socket, None),
        None => (writer.finish(Body::Whole(b"")), None, None),
        Some(upload) => {
            let received = Box::pin(upload.receive(front, interface)).await?;
            if let Some(length) = received.undeclared_length {
                writer.header("content-length", length.to_string().as_bytes());
            }
            (writer.finish(received.body()), received.file, received.remainder)
        }
    };
    let (label, limits) = (std::mem::take(label), visit.routing.limits());
    let submission = Submission { kind, label, route: None, limits, opening, body_file };
    let exchange = front.dispatcher.borrow_mut().submit(submission);
    client.exchange.replace(Some(exchange.clone()));
    if let Some(remainder) = remainder {
        tokio::task::spawn_local(remainder.stream(front.clone(), exchange.clone()));
    }
    Ok((exchange, offer))
}

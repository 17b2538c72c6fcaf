//! One connection's task: a greeting, HTTP, perhaps an upgrade, and a careful close.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::rc::Rc;

use http::Version;
use tokio::task::spawn_local;

use super::client::{Busy, Client};
use super::clients::Clients;
use super::greeting::greet;
use super::linger::{linger, must_linger};
use super::registration::Registration;
use super::socket::Socket;
use super::wire::Wire;
use super::{http1, http2};
use crate::message::peer::Peer;

/// It is served with TLS if `peer` is secure.
pub(super) fn spawn(
    clients: &Rc<Clients>,
    socket: OwnedFd,
    peer: Peer,
    speaks_uwsgi: bool,
) -> io::Result<()> {
    let client = Client::new(Wire::new(Socket::new(socket)?), Rc::new(peer), None);
    client.speaks_uwsgi.set(speaks_uwsgi);
    clients.connections.update(|count| count + 1);
    spawn_local(serve(Registration::new(clients, client)));
    Ok(())
}

async fn serve(registration: Registration) {
    let Registration { clients, client, .. } = &registration;
    {
        let serving = pin!(serve_protocol(clients, client));
        if let Some(status) = registration.run(serving).await {
            if client.is_write_blocked() {
                client.reset_on_close();
            } else if client.activity.is_owed_a_reply() && !client.has_streams.get() {
                client.send_closing_reply(status, "");
            }
        }
    }
    client.wire.notify_of_close();
    clients.connections.update(|count| count - 1);
}

async fn serve_protocol(clients: &Rc<Clients>, client: &Rc<Client>) {
    match greet(clients, client).await {
        Some(Version::HTTP_2) => Box::pin(http2::serve(clients, client)).await,
        Some(_) => {
            if let Some((upgrade, unread)) = http1::serve(clients, client).await {
                let _busy = Busy::new(client);
                client.activity.handle_reply();
                upgrade(client.clone(), unread).await;
            }
        }
        None => {}
    }
    client.cancel_work();
    if must_linger(client) {
        Box::pin(linger(client)).await;
    }
}

//! One connection's task: a greeting, HTTP, perhaps a WebSocket, and a careful close.

use std::io;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::rc::Rc;

use tokio::task::spawn_local;

use super::greeting::{Speaks, greet};
use super::linger::linger;
use super::presence::Presence;
use super::{Client, Peer, Socket, Wire, http1, http2};
use crate::front::Front;
use crate::websocket;

/// It is served with TLS if `peer` is secure.
pub(crate) fn spawn(
    front: &Rc<Front>,
    socket: OwnedFd,
    peer: Peer,
    speaks_uwsgi: bool,
) -> io::Result<()> {
    let client = Client::new(Rc::new(Wire::new(Socket::new(socket)?)), Rc::new(peer), None);
    client.speaks_uwsgi.set(speaks_uwsgi);
    front.connections.update(|count| count + 1);
    spawn_local(serve(Presence::new(front, client)));
    Ok(())
}

async fn serve(presence: Presence) {
    let Presence { front, client, .. } = &presence;
    {
        let life = pin!(live(&presence));
        if presence.run(life).await {
            if client.is_write_blocked() {
                client.reset_on_close();
            } else if client.activity.is_owed_a_reply() && !client.has_streams.get() {
                client.send_last_words("408 Request Timeout", "");
            }
        }
    }
    client.wire.notify_of_close();
    front.connections.update(|count| count - 1);
}

async fn live(presence: &Presence) {
    let Presence { front, client, .. } = presence;
    match greet(front, client).await {
        Some(Speaks::Http1) => {
            if let Some((upgrade, unread)) = http1::serve(front, client).await {
                Box::pin(websocket::serve(front, client, upgrade, unread)).await;
            }
        }
        Some(Speaks::Http2) => Box::pin(http2::serve(front, client)).await,
        None => {}
    }
    presence.abandon_exchange();
    if client.has_unread_input.get() || client.wire.socket.has_input() {
        Box::pin(linger(client)).await;
    }
}

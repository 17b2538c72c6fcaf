//! Throws away input that nobody wants. Many clients read no reply until they have sent
//! everything, and closing with input unread sends a reset, which can destroy the reply on its way.

use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::timeout;

use super::client::{Busy, Client};
use crate::budget;

const PAUSE: Duration = Duration::from_secs(2);
/// The longest that a connection or a stream stays open only for this.
pub(crate) const LINGER_TIME: Duration = Duration::from_secs(30);

/// Calls `read` until it returns false, for the input's end, or the client pauses.
pub(crate) async fn discard_input(mut read: impl AsyncFnMut() -> bool) {
    while let Ok(true) = timeout(PAUSE, read()).await {}
}

/// Whether input may be unread, or may yet come while much of a reply is still with the kernel.
pub(super) fn must_linger(client: &Client) -> bool {
    let socket = &client.wire.socket;
    !client.wire.is_cut_off()
        && (client.has_unread_input.get()
            || socket.has_input()
            || socket.unsent_bytes() > budget::SMALL)
}

pub(super) async fn linger(client: &Rc<Client>) {
    let _busy = Busy::new(client);
    client.activity.handle_reply();
    client.wire.notify_of_close();
    let socket = &client.wire.socket;
    socket.finish_sending();
    let read = || poll_fn(|context| socket.poll_read(context, usize::MAX, <[u8]>::len));
    let discard = async {
        while match timeout(PAUSE, read()).await {
            Ok(read) => matches!(read, Ok(1..)),
            Err(_) => socket.unsent_bytes() > budget::SMALL,
        } {}
    };
    let _ = timeout(LINGER_TIME, discard).await;
}

//! Lets the app finish a reply that the client will not get.

use std::future::poll_fn;
use std::rc::Rc;
use std::time::Duration;

use tokio::time::timeout;

use crate::client::{Client, desert};
use crate::exchange::{Exchange, Output};
use crate::front::Front;

/// A body that nobody wants is read this far, so that the app gets to its background tasks.
const MAX_DISCARDED: usize = 1024 * 1024;
const DISCARD_TIME: Duration = Duration::from_secs(10);

pub(super) fn discard(front: &Rc<Front>, client: &Client, exchange: Rc<Exchange>) {
    client.exchange.take();
    if !exchange.may_be_streaming() {
        return;
    }
    let front = front.clone();
    tokio::task::spawn_local(async move {
        let read = async {
            let mut total = 0;
            while total < MAX_DISCARDED
                && let Ok(Some(output)) = poll_fn(|context| exchange.poll_output(context)).await
            {
                if let Output::Piece { bytes, .. } = output {
                    total += bytes.len().max(1);
                    front.dispatcher.borrow_mut().acknowledge(&exchange, bytes.len());
                }
            }
        };
        let _ = timeout(DISCARD_TIME, read).await;
        if exchange.may_be_streaming() {
            desert(&front, &exchange);
        }
    });
}

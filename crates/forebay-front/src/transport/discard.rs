//! Reads the bodies of replies that the client will not get.

use std::future::pending;
use std::time::Duration;

use tokio::time::timeout;

use super::client::Client;
use crate::message::body::Body;
use crate::message::read_ahead::read;
use crate::message::refusal::Refusal;

/// A body that nobody wants is read this far, so that the app gets to its background tasks.
const MAX_DISCARDED: usize = 1024 * 1024;
const DISCARD_TIME: Duration = Duration::from_secs(10);

pub(crate) fn discard(client: &Client, mut body: Body) {
    let Some(work) = client.work.take().filter(|work| !work.is_complete()) else { return };
    tokio::task::spawn_local(async move {
        let _ = timeout(DISCARD_TIME, async {
            // The reply to a HEAD has no body, and so no end that shows when the app is done.
            if read(&mut body, MAX_DISCARDED, drop).await == Ok(true) && !work.is_complete() {
                pending::<()>().await;
            }
        })
        .await;
        if !work.is_complete() {
            work.cancel(Refusal::Departed);
        }
    });
}

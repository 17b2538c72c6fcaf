//! Moves a reply that its client cannot take yet to disk, so that the app's thread can go on.

use std::rc::Rc;

use bytes::Bytes;
use forebay_link::WINDOW;

use crate::config::Interface;
use crate::exchange::Exchange;
use crate::front::Front;
use crate::spool;

/// An app that is being held back always has more than this waiting.
const THRESHOLD: usize = WINDOW as usize / 2;

/// Call while the client's socket is full. Without room in the spool, the app simply waits.
pub(crate) fn spool_backlog(front: &Rc<Front>, exchange: &Rc<Exchange>) {
    // Holding back an ASGI app costs no thread.
    if front.interface.get() == Interface::Asgi {
        return;
    }
    let begun = exchange
        .begin_spooling(THRESHOLD, |file, bytes| front.spool.has_room_for_reply(file, bytes));
    let Some((file, pieces)) = begun else { return };
    let write = front.spool.append(file, Bytes::from(pieces.concat()));
    let (front, exchange) = (front.clone(), exchange.clone());
    tokio::task::spawn_local(async move {
        match write.await {
            Ok(range) => {
                exchange.finish_spooling(Ok(range));
                let mut dispatcher = front.dispatcher.borrow_mut();
                pieces.iter().for_each(|piece| dispatcher.acknowledge(&exchange, piece.len()));
            }
            Err(error) => {
                spool::log_failure(&front.log, &error);
                exchange.finish_spooling(Err(pieces));
            }
        }
    });
}

//! The tasks that drive the dispatcher: one for each worker and link, and two helpers.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use forebay_link::MAX_INLINE_BODY;
use forebay_sched::{Concurrency, LinkId, TICK};
use forebay_sys::{Endpoint, Watched};
use serde::{Deserialize, Serialize};
use tokio::io::Interest;
use tokio::task::{JoinSet, spawn_local};

use crate::control::Control;
use crate::front::Front;
use crate::log::Level;

/// For each direction of a link. Only as much is touched as the largest backlog needed.
const MIN_RING_SIZE: usize = 512 * 1024;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum ToWorker {
    /// With the link's socket and its shared memory.
    Link,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum FromWorker {
    Log { level: Level, text: String },
}

pub(crate) fn spawn_helpers(front: &Rc<Front>) {
    spawn_local(ring_doorbells(front.clone()));
    spawn_local(tick(front.clone()));
}

/// Runs after the connections that woke with it, so that they share a doorbell.
async fn ring_doorbells(front: Rc<Front>) {
    let signals = front.dispatcher.borrow().signals.clone();
    loop {
        signals.doorbells_due.notified().await;
        front.dispatcher.borrow_mut().ring_doorbells();
    }
}

async fn tick(front: Rc<Front>) {
    let signals = front.dispatcher.borrow().signals.clone();
    loop {
        signals.ticks_wanted.notified().await;
        let mut next = Some(TICK);
        while let Some(period) = next {
            // tokio rounds a deadline up to its next whole millisecond.
            tokio::time::sleep(period.saturating_sub(TICK / 2)).await;
            next = front.dispatcher.borrow_mut().tick();
        }
    }
}

/// Links a worker to the dispatcher and relays its log, until it exits.
pub(crate) async fn attend(
    front: Rc<Front>,
    pid: u32,
    concurrency: Concurrency,
    socket: io::Result<OwnedFd>,
) {
    let opened = async {
        let control = Control::new(socket?)?;
        let links = open_links(&front, &control, concurrency).await?;
        io::Result::Ok((control, links))
    };
    let (mut control, (endpoints, doorbells)) = match opened.await {
        Ok(opened) => opened,
        Err(error) => {
            return front
                .log
                .write(Level::Error, format_args!("cannot link to worker {pid}: {error}"));
        }
    };
    let worker = front.dispatcher.borrow_mut().add_worker(concurrency, endpoints);
    let mut links = JoinSet::new();
    for (index, doorbell) in doorbells.into_iter().enumerate() {
        links.spawn_local(answer_doorbell(front.clone(), LinkId { worker, index }, doorbell));
    }
    loop {
        tokio::select! {
            message = control.receive() => match message {
                Ok(FromWorker::Log { level, text }) => front.log.write(level, text),
                Err(_) => break,
            },
            // A worker's links close together, and it then has nothing left to wait for.
            Some(_) = links.join_next() => control.finish_sending(),
        }
    }
    front.dispatcher.borrow_mut().remove_worker(worker);
}

async fn open_links(
    front: &Front,
    control: &Control,
    concurrency: Concurrency,
) -> io::Result<(Vec<Endpoint>, Vec<Watched>)> {
    // An opening holds its path twice, and a little more for each header than the wire did.
    let largest_opening = 2 * front.config.max_header_size + MAX_INLINE_BODY + 4096;
    let (mut endpoints, mut doorbells) = (Vec::new(), Vec::new());
    for _ in 0..concurrency.links() {
        let (endpoint, [socket, memory]) =
            Endpoint::create(forebay_link::VERSION, largest_opening.max(MIN_RING_SIZE))?;
        doorbells.push(Watched::new(endpoint.as_fd().try_clone_to_owned()?, Interest::READABLE)?);
        endpoints.push(endpoint);
        control.send(&ToWorker::Link, &[socket.as_fd(), memory.as_fd()]).await?;
    }
    Ok((endpoints, doorbells))
}

async fn answer_doorbell(front: Rc<Front>, link: LinkId, doorbell: Watched) {
    while let Ok(mut ready) = doorbell.readable().await {
        ready.clear_ready();
        if !front.dispatcher.borrow_mut().answer_doorbell(link) {
            return;
        }
    }
}

//! Requests that wait outside Python, for a job or for an upstream.
//!
//! A parked request belongs to its connection and to no worker. Each poll is an ordinary request
//! through the queue, so crashes, recycling and reloads are nothing to it.

mod discard;
mod headers;
mod lot;
mod polls;
mod turns;
mod wakes;

use std::future::poll_fn;
use std::rc::Rc;
use std::task::Poll;
use std::time::Instant;

use discard::discard;
use headers::{ClientHeaders, Cookies};
use http::{Response, Version};
pub(crate) use lot::Lot;
use lot::Spot;
use polls::{Convention, Polled, Poller};
use tokio::time::sleep;
pub(crate) use turns::Turn;
pub(crate) use wakes::listen_for_wakes;

use crate::client::{Client, HALF_CLOSED_PATIENCE, Hangup, LATE_FIN};
use crate::edge::Visit;
use crate::exchange::{Exchange, Kind};
use crate::front::Front;
use crate::handoff::{BadHandoff, Handoff};
use crate::headers::is_from_event_source;
use crate::refusal::Refusal;
use crate::reply::{ReplyBody, ReplyHead};

/// The client's request, as far as polls and upstreams need it.
pub(crate) struct Origin<'a> {
    pub(crate) front: &'a Rc<Front>,
    pub(crate) client: &'a Rc<Client>,
    pub(crate) visit: &'a Visit<'a>,
    pub(crate) label: String,
    pub(crate) kind: Kind,
    pub(crate) version: Version,
    /// Its headers, without those that describe the request and not the client.
    pub(crate) headers: ClientHeaders,
    cookies: Cookies,
    arrived: Instant,
}

pub(crate) enum Failure {
    Refused(Refusal),
    /// Its own words replace the refusal's in the log.
    Explained(Refusal, String),
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl From<BadHandoff> for Failure {
    fn from(fault: BadHandoff) -> Self {
        Self::Explained(Refusal::AppFailed, fault.to_string())
    }
}

/// Finds the reply that the client gets in place of `first`, which has handed the request back.
pub(crate) async fn follow(
    front: &Rc<Front>,
    client: &Rc<Client>,
    visit: &Visit<'_>,
    first: Rc<Exchange>,
    head: ReplyHead,
    handoff: Result<Handoff, BadHandoff>,
    version: Version,
) -> Response<ReplyBody> {
    client.resumes_streams.set(is_from_event_source(&first.opening.borrow()));
    let origin = Origin {
        front,
        client,
        visit,
        label: first.label.clone(),
        kind: first.kind,
        version,
        headers: ClientHeaders::of(&first.opening.take()),
        cookies: Cookies::of(&head.headers),
        arrived: first.arrived,
    };
    drop(head);
    discard(front, client, first);

    let answer = async { wait(&origin, handoff?).await };
    let mut response = answer.await.unwrap_or_else(|failure| origin.refuse(failure));
    origin.cookies.add_to(response.headers_mut());
    response
}

async fn wait(origin: &Origin<'_>, handoff: Handoff) -> Result<Response<ReplyBody>, Failure> {
    let spot = origin.front.lot.enter(&origin.label, origin.arrived)?;
    let find_reply = async {
        let poll = |path, convention| Poller::new(origin, &spot, path, convention).run();
        let polled = match handoff {
            Handoff::Park { path, every, timeout } => {
                poll(path, Convention::Park { every, timeout }).await?
            }
            Handoff::Offload { path } => poll(path, Convention::Offload).await?,
            Handoff::Proxy(fetch) => Polled::Proxy(fetch),
        };
        match polled {
            Polled::Reply(response) => Ok(response),
            Polled::Proxy(fetch) => Box::pin(origin.front.upstreams.relay(origin, fetch)).await,
        }
    };
    tokio::select! {
        biased;
        () = origin.departure(&spot) => Err(Refusal::Departed.into()),
        () = origin.front.lot.closed() => Err(Refusal::Stopping.into()),
        reply = find_reply => reply,
    }
}

impl Origin<'_> {
    /// A FIN is judged as it is in the queue, but one that follows a poll is a departure too.
    async fn departure(&self, spot: &Spot<'_>) {
        let hangup =
            poll_fn(|context| self.client.check_hangup(context).map_or(Poll::Pending, Poll::Ready));
        let is_half_closed = hangup.await == Hangup::HalfClosed;
        let age = self.front.now().saturating_duration_since(self.arrived);
        if is_half_closed && age < LATE_FIN && !spot.has_been_polled() {
            sleep(HALF_CLOSED_PATIENCE - age).await;
        }
    }

    fn refuse(&self, failure: Failure) -> Response<ReplyBody> {
        let refusal = match failure {
            Failure::Refused(refusal) => {
                refusal.log(&self.front.log, &self.label);
                refusal
            }
            Failure::Explained(refusal, cause) => {
                refusal.log_with_cause(&self.front.log, &self.label, &cause);
                refusal
            }
        };
        if let Some(poll) = self.client.exchange.take() {
            self.front.dispatcher.borrow_mut().abandon(&poll, Refusal::Departed);
        }
        refusal.response_for(self.client)
    }
}

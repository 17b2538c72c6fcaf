//! Requests that the app hands back, to wait outside Python for a job or for an upstream.
//!
//! A parked request belongs to its connection and to no worker. Each poll is an ordinary request
//! through the queue, so crashes, recycling and reloads are nothing to it.

mod handoff;
mod headers;
mod origin;
mod permits;
mod polls;
pub(crate) mod registry;
mod relay;
mod upstream;
pub(crate) mod wakes;

use std::io;
use std::rc::Rc;

use self::headers::{Cookies, client_headers};
use handoff::Handoff;
use http::StatusCode;
use origin::{Failure, Origin};
use polls::{Polled, Poller};
use registry::Registry;
use upstream::Upstreams;

use crate::clock;
use crate::log::Log;
use crate::message::headers::{drop_reserved, is_from_event_source, is_reserved};
use crate::message::refusal::Refusal;
use crate::message::response::Response;
use crate::settings::Settings;
use crate::transport::discard::discard;
use crate::transport::request::{Handler, Request};
use crate::transport::stage::{Service, Stage};

pub(super) struct Parking<R> {
    registry: Rc<Registry>,
    upstreams: Upstreams,
    /// `--park-compat`.
    takes_offloads: bool,
    /// A poll passes this stage on its way to the next.
    rules: R,
}

impl<R: Stage> Stage for Parking<R> {
    #[inline]
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        let mut response = next.call(request).await;
        let may_offload = self.takes_offloads && response.status() == StatusCode::IM_A_TEAPOT;
        if !may_offload && !response.headers().keys().any(|name| is_reserved(name.as_str())) {
            return response;
        }
        let Some(handoff) = Handoff::read(response.headers(), may_offload).transpose() else {
            drop_reserved(response.headers_mut());
            return response;
        };
        Box::pin(self.follow(request, response, handoff, next)).await
    }
}

impl<R: Stage> Parking<R> {
    pub(super) fn new(
        settings: &Settings,
        registry: &Rc<Registry>,
        log: &Log,
        rules: R,
    ) -> io::Result<Self> {
        let upstreams = Upstreams::new(settings, registry, log)?;
        let takes_offloads = settings.get("park_compat")?;
        Ok(Self { registry: registry.clone(), upstreams, takes_offloads, rules })
    }

    /// Finds the reply that the client gets in place of `first`.
    async fn follow(
        &self,
        request: &mut Request,
        first: Response,
        handoff: Result<Handoff, Failure>,
        next: &impl Service,
    ) -> Response {
        let mut arrived = clock::now();
        if let Handler::App(work) = &request.handler {
            let timing = work.timing(arrived);
            arrived = timing.submitted;
            request.handler = Handler::AppEarlier(timing.into());
        }
        let opening = std::mem::take(&mut request.opening);
        request.client.resumes_streams.set(is_from_event_source(&opening));
        let (headers, cookies) = (client_headers(opening), Cookies::of(first.headers()));
        let origin = Origin { request, headers, cookies, arrived };
        discard(&request.client, first.into_parts().1);

        let answer = async { self.wait(&origin, handoff?, next).await };
        let mut response = answer.await.unwrap_or_else(Failure::into_response);
        origin.cookies.add_to(response.headers_mut());
        response
    }

    async fn wait(
        &self,
        origin: &Origin<'_>,
        handoff: Handoff,
        next: &impl Service,
    ) -> Result<Response, Failure> {
        let registration = self.registry.enter(origin.request.label.clone(), origin.arrived)?;
        let find_reply = async {
            let ask = async |poll: &mut Request| self.rules.respond(poll, next).await;
            let fetch = match handoff {
                Handoff::Proxy(fetch) => fetch,
                Handoff::Poll(path, convention) => {
                    match Poller::run(origin, &registration, path, convention, &ask).await? {
                        Polled::Reply(response) => return Ok(response),
                        Polled::Proxy(fetch) => fetch,
                    }
                }
            };
            Box::pin(self.upstreams.relay(origin, fetch)).await
        };
        tokio::select! {
            biased;
            () = origin.departure(|| registration.has_been_polled()) => Err(Refusal::Departed.into()),
            () = self.registry.closed() => Err(Refusal::Stopping.into()),
            reply = find_reply => reply,
        }
    }
}

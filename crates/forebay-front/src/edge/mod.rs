//! What a proxy in front would otherwise do: forwarding, redirects, routes, files and compression.

mod forwarded;
mod path;
mod redirect;
mod route;

use std::rc::Rc;

pub(crate) use forwarded::{Proxy, SCRIPT_NAME, SchemeHeader, is_trusted};
use http::Response;
use http::request::Parts;
pub(crate) use path::{Path, encode, strip};
pub(crate) use route::{Route, Routing};

use crate::client::{Client, Peer};
use crate::compress::Wishes;
use crate::front::Front;
use crate::refusal::Refusal;
use crate::reply::ReplyBody;
use crate::request::target;
use crate::statics::make_private;

/// One request's passage through the edge, in and out.
pub(crate) struct Visit<'a> {
    front: &'a Rc<Front>,
    pub(crate) peer: Rc<Peer>,
    pub(crate) routing: Routing<'a>,
    wishes: Option<Box<Wishes>>,
}

impl<'a> Visit<'a> {
    #[inline]
    pub(crate) fn new(front: &'a Rc<Front>, client: &Client, parts: &Parts) -> Self {
        Self {
            front,
            peer: forwarded::find_client(front, client.peer(), &parts.headers),
            routing: Routing::new(&front.config),
            wishes: front.config.compress.then(|| Box::new(Wishes::of(parts))),
        }
    }

    #[inline]
    pub(crate) fn may_answer(&self) -> bool {
        let config = &self.front.config;
        config.redirect_to_https || !config.routes.is_empty() || !config.mounts.is_empty()
    }

    /// `None` if the request is for the app, perhaps with a new URI.
    pub(crate) async fn answer(
        &mut self,
        client: &Rc<Client>,
        parts: &mut Parts,
    ) -> Result<Option<Response<ReplyBody>>, Refusal> {
        let front = self.front;
        if target::path(parts) == "*" {
            return Ok(None);
        }
        if front.config.redirect_to_https && !self.peer.is_secure {
            return redirect::to_https(parts, front.https_port.get()).map(Some);
        }
        let way = self.routing.find_way(target::path(parts), target::query(parts), &self.peer)?;
        if let Some(location) = way.redirect {
            return redirect::to(parts, location).map(Some);
        }
        if let Some(new) = &way.target {
            target::replace(parts, new)?;
        }
        let mut response = front.statics.answer(front, client, parts, &way.path).await?;
        if let Some(response) = response.as_mut().filter(|_| self.routing.is_private()) {
            make_private(response.headers_mut());
        }
        Ok(response)
    }

    #[inline]
    pub(crate) fn may_change_the_reply(&self) -> bool {
        self.wishes.is_some() || !self.front.config.routes.is_empty()
    }

    pub(crate) async fn finish(&self, response: &mut Response<ReplyBody>) {
        self.routing.add_headers(response);
        if let Some(wishes) = &self.wishes {
            self.front.compressor.apply(wishes, response).await;
        }
    }
}

//! `--cache` and a route's `cache`: a shared cache by RFC 9111, in which identical misses wait for one.
//!
//! A request that waits is never handed another's reply. It only looks in the store again, so one
//! rule, in `terms.rs`, decides all that is shared.

mod asking;
mod entry;
mod key;
pub(crate) mod store;
mod tee;
mod terms;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use asking::Asking;
use entry::Entry;
use http::Method;
use http::header::{CACHE_CONTROL, HOST, IF_MATCH, IF_UNMODIFIED_SINCE, RANGE, UPGRADE};
use key::{Key, is_personal};
use store::{Progress, Store};
use tokio::sync::watch;
use tokio::task::spawn_local;
use tokio::time::error::Elapsed;
use tokio::time::{Instant, timeout, timeout_at};

use crate::clock;
use crate::log::Log;
use crate::message::conditions::CONDITIONS;
use crate::message::headers::has_token;
use crate::message::read_ahead::read;
use crate::message::refusal::Refusal;
use crate::message::response::{Response, refusal_of, refuse};
use crate::settings::Settings;
use crate::transport::client::Client;
use crate::transport::discard::discard;
use crate::transport::request::{Handler, Request};
use crate::transport::stage::{Service, Stage};

/// The longest wait for a URL that is not known to be shared. It may be a long poll.
const PATIENCE_IF_UNKNOWN: Duration = Duration::from_secs(10);
/// For the rest of a reply that has begun. It may be an export or a log, which its client reads as it comes.
const PATIENCE_WITH_A_STREAM: Duration = Duration::from_secs(2);
/// No refresh begins while this many misses are at the app. Nothing else bounds those with no client.
const MAX_REFRESHES: usize = 256;

pub(super) struct Cache<N> {
    store: Rc<Store>,
    is_everywhere: bool,
    /// By route, in seconds. 0 is off.
    lifetimes: Vec<Option<f64>>,
    patience: Duration,
    /// The stages after this one, for a refresh that outlasts its request.
    rest: Rc<N>,
    log: Log,
}

impl<N: Service + 'static> Stage for Cache<N> {
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        let lifetime = request.routes.strongest(&self.lifetimes).copied();
        let is_on = lifetime.map_or(self.is_everywhere, |seconds| seconds > 0.0)
            && !request
                .routes
                .only_resembled()
                .any(|route| self.lifetimes.get(route) == Some(&Some(0.0)));
        let is_write = !request.parts.method.is_safe();
        let has_use = is_write || (is_on && is_plain_read(request));
        let Some(key) = has_use.then(|| Key::of(&request.parts, &request.peer)).flatten() else {
            return Box::pin(next.call(request)).await;
        };
        if is_write {
            return Box::pin(self.write(key, request, next)).await;
        }
        let lifetime = lifetime.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        match self.look(&key, request, lifetime) {
            Ok(hit) => hit,
            Err(stale) => Box::pin(self.miss(key, stale, lifetime, request, next)).await,
        }
    }
}

impl<N: Service + 'static> Cache<N> {
    pub(super) fn new(
        settings: &Settings,
        store: &Rc<Store>,
        rest: &Rc<N>,
        log: &Log,
    ) -> io::Result<Option<Self>> {
        let (is_everywhere, lifetimes) = (settings.get("cache")?, settings.of_routes("cache")?);
        let (store, rest, log) = (store.clone(), rest.clone(), log.clone());
        let patience = settings.seconds("queue_timeout")?;
        let is_on = is_everywhere || lifetimes.iter().flatten().any(|seconds| *seconds > 0.0);
        Ok(is_on.then(|| Self { store, is_everywhere, lifetimes, patience, rest, log }))
    }

    /// Fails with any entry that is too old to be served.
    fn look(
        &self,
        key: &Key,
        request: &mut Request,
        lifetime: Option<Duration>,
    ) -> Result<Response, Option<Rc<Entry>>> {
        let Request { parts, peer, .. } = &*request;
        let found = self.store.find(key, &parts.headers, || is_personal(&parts.headers, peer));
        let (age, entry) = found.map(|entry| (entry.age(), entry)).ok_or(None)?;
        if age >= entry.terms.while_revalidating_until {
            return Err(Some(entry));
        }
        if age >= entry.terms.fresh_until {
            self.refresh(key, &entry, lifetime, request);
        }
        request.handler = Handler::Cache;
        Ok(entry.reply(&request.parts.method, &request.parts.headers, age))
    }

    async fn miss(
        &self,
        key: Key,
        mut stale: Option<Rc<Entry>>,
        lifetime: Option<Duration>,
        request: &mut Request,
        next: &impl Service,
    ) -> Response {
        let headers = &request.parts.headers;
        // None of these would bring a whole reply to keep.
        if request.parts.method == Method::HEAD
            || headers.contains_key(RANGE)
            || has_token(headers, CACHE_CONTROL, b"no-store")
        {
            return next.call(request).await;
        }
        let is_personal = is_personal(&request.parts.headers, &request.peer);
        let is_known = stale.is_some() || (lifetime.is_some() && !is_personal);
        let most = if is_known { self.patience } else { self.patience.min(PATIENCE_IF_UNKNOWN) };
        let (arrived, deadline) = (clock::now(), Instant::now() + most);
        loop {
            let likeness = self.store.likeness(&key, &request.parts.headers, is_personal);
            let leads = !self.store.is_passed(likeness);
            let Some(flight) = self.store.flight(likeness).filter(|_| leads) else {
                let fetch = self.store.begin(key, likeness, leads);
                let asking = Asking { fetch, stale, is_personal, lifetime };
                return asking.run(request, next, &self.log).await;
            };
            let has_failed = tokio::select! {
                biased;
                () = request.client.departure(arrived, || false) => return refuse(Refusal::Departed),
                ending = wait_for(flight, deadline) => ending,
            };
            stale = match (self.look(&key, request, lifetime), has_failed) {
                (Ok(hit), _) => return hit,
                (Err(Some(stale)), Ok(true) | Err(_)) if stale.may_cover_an_error() => {
                    request.handler = Handler::Cache;
                    return stale.reply(&Method::GET, &request.parts.headers, stale.age());
                }
                (Err(stale), Ok(_)) => stale,
                (Err(stale), Err(_)) => {
                    self.store.pass(likeness);
                    stale
                }
            };
        }
    }

    /// Asks the app as this request would have, with nobody waiting.
    fn refresh(&self, key: &Key, stale: &Rc<Entry>, lifetime: Option<Duration>, like: &Request) {
        let is_personal = is_personal(&like.parts.headers, &like.peer);
        let likeness = self.store.likeness(key, &like.parts.headers, is_personal);
        if self.store.flight(likeness).is_some() || self.store.flights() >= MAX_REFRESHES {
            return;
        }
        let Ok(client) = Client::unconnected(like.peer.clone()) else { return };
        let mut parts = like.parts.clone();
        parts.method = Method::GET;
        CONDITIONS.iter().for_each(|name| _ = parts.headers.remove(name));
        let mut request = Request { limits: like.limits, ..Request::new(&client, parts, None) };
        let fetch = self.store.begin(key.clone(), likeness, true);
        let asking = Asking { fetch, stale: Some(stale.clone()), is_personal, lifetime };
        let (rest, log) = (self.rest.clone(), self.log.clone());
        let (patience, most) = (self.patience, 2 * self.store.largest_reply());
        spawn_local(async move {
            let mut body = asking.run(&mut request, &rest, &log).await.into_body();
            let _ = timeout(patience, read(&mut body, most, drop)).await;
            discard(&client, body);
        });
    }

    /// What it has changed is dropped, also if its client leaves before the reply says so.
    async fn write(&self, key: Key, request: &mut Request, next: &impl Service) -> Response {
        let host = request.parts.headers.get(HOST).map(|it| it.as_bytes().to_vec());
        let mut changed = Changed { store: &self.store, keys: vec![key] };
        let response = next.call(request).await;
        let may_have_run = matches!(
            refusal_of(&response),
            Some(Refusal::Departed | Refusal::TimedOut | Refusal::WorkerLost)
        );
        match changed
            .keys
            .first()
            .zip(host)
            .filter(|_| response.status().as_u16() < 400 || may_have_run)
        {
            Some((key, host)) => changed.keys.extend(key.others_changed(&host, response.headers())),
            None => changed.keys.clear(),
        }
        response
    }
}

/// Returns whether the request failed.
async fn wait_for(
    mut flight: watch::Receiver<Progress>,
    mut deadline: Instant,
) -> Result<bool, Elapsed> {
    loop {
        let progress = *flight.borrow_and_update();
        if progress == Progress::Streaming {
            deadline = deadline.min(Instant::now() + PATIENCE_WITH_A_STREAM);
        }
        if progress == Progress::Failed || timeout_at(deadline, flight.changed()).await?.is_err() {
            return Ok(progress == Progress::Failed);
        }
    }
}

struct Changed<'a> {
    store: &'a Store,
    keys: Vec<Key>,
}

impl Drop for Changed<'_> {
    fn drop(&mut self) {
        self.keys.iter().for_each(|key| self.store.handle_write(key));
    }
}

/// The last two conditions are not a cache's to judge (RFC 9111 §4.3.2).
fn is_plain_read(Request { parts, body, .. }: &Request) -> bool {
    let is_special = |name| parts.headers.contains_key(name);
    matches!(parts.method, Method::GET | Method::HEAD)
        && body.is_none()
        && ![UPGRADE, IF_MATCH, IF_UNMODIFIED_SINCE].into_iter().any(is_special)
}

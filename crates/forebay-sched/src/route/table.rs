//! The routes, of which there is a bounded number whatever clients ask for.

use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use super::Route;
use super::key::{Prefix, Wildcards};
use super::names::impersonal;
use crate::seconds_between;

/// Besides the one that takes the overflow.
pub(crate) const MAX_ROUTES: usize = 256;
const OVERFLOW: RouteId = 0;
/// The name of that one.
pub const OTHER_ROUTES: &str = "other routes";
/// A segment with this many rare values is taken for a name.
const NAMES_TO_COLLAPSE: usize = 24;
/// A route that has been served more often is not rare.
const RARE: u64 = 2;
const COLD_SECONDS: f64 = 60.0;
/// Wildcards are learnt afresh this often, so that a route that one hides can come out.
const WILDCARD_SECONDS: f64 = 300.0;

pub type RouteId = usize;

pub(crate) struct Routes {
    routes: Slab<Route>,
    ids: FxHashMap<Prefix, RouteId>,
    wildcards: Wildcards,
    collapsed_at: Instant,
}

impl Routes {
    pub(crate) fn new(now: Instant) -> Self {
        let mut routes = Slab::new();
        routes.insert(Route::new(OTHER_ROUTES.into(), Vec::new(), now));
        Self {
            routes,
            ids: FxHashMap::default(),
            wildcards: Wildcards::default(),
            collapsed_at: now,
        }
    }

    /// A route keeps its id for as long as it has requests.
    #[inline]
    pub(crate) fn get(&self, id: RouteId) -> Option<&Route> {
        self.routes.get(id)
    }

    #[inline]
    pub(crate) fn get_mut(&mut self, id: RouteId) -> Option<&mut Route> {
        self.routes.get_mut(id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Route> {
        self.routes.iter().map(|(_, route)| route)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut Route> {
        self.routes.iter_mut().map(|(_, route)| route)
    }

    /// `label` is the method, a space and the path.
    #[inline]
    pub(crate) fn find(&mut self, label: &str, now: Instant) -> RouteId {
        match self.ids.get(&self.wildcards.key(label)) {
            Some(&id) => id,
            None => self.add(label, now),
        }
    }

    #[cold]
    fn add(&mut self, label: &str, now: Instant) -> RouteId {
        // No route has such a label, so ordinary ones never pay for the check.
        if let Some(label) = impersonal(label) {
            return self.find(&label, now);
        }
        let (_, prefixes) = self.wildcards.describe(label);
        self.collapse_names(&prefixes, now);
        let (name, prefixes) = self.wildcards.describe(label);
        let key = prefixes.last().copied().unwrap_or_default();
        if let Some(&id) = self.ids.get(&key) {
            return id;
        }
        if self.ids.len() >= MAX_ROUTES && !self.evict(now) {
            return OVERFLOW;
        }
        let id = self.routes.insert(Route::new(name, prefixes, now));
        self.ids.insert(key, id);
        id
    }

    /// Looks at the segment where a new route parts from all that have been served.
    fn collapse_names(&mut self, new: &[Prefix], now: Instant) {
        let served = || self.iter().filter(|route| route.served > 0);
        let shared =
            |route: &Route| route.prefixes.iter().zip(new).take_while(|(a, b)| a == b).count();
        let depth = served().map(shared).max().unwrap_or(0);
        let Some(&parent) = depth.checked_sub(1).and_then(|last| new.get(last)) else { return };
        let (mut rare, mut common) = (FxHashSet::default(), Vec::new());
        for route in served().filter(|route| shared(route) == depth) {
            match route.prefixes.get(depth) {
                Some(&child) if route.served > RARE => common.push(child),
                Some(&child) => _ = rare.insert(child),
                None => {}
            }
        }
        if rare.len() >= NAMES_TO_COLLAPSE {
            self.wildcards.insert(parent, common);
            self.collapsed_at = now;
        }
    }

    /// Pages that were never found go first, so that a scan pushes no real route out.
    fn evict(&mut self, now: Instant) -> bool {
        let is_cold = |route: &Route| {
            route.served <= RARE || seconds_between(route.last_seen, now) >= COLD_SECONDS
        };
        let candidates = self
            .routes
            .iter()
            .filter(|(id, route)| *id != OVERFLOW && route.requests == 0 && is_cold(route));
        let coldest = candidates.min_by_key(|(_, route)| (route.served > 0, route.last_seen));
        let Some(route) = coldest.map(|(id, _)| id).and_then(|id| self.routes.try_remove(id))
        else {
            return false;
        };
        route.prefixes.last().and_then(|key| self.ids.remove(key));
        true
    }

    pub(crate) fn handle_second(&mut self, now: Instant) {
        if seconds_between(self.collapsed_at, now) >= WILDCARD_SECONDS {
            self.collapsed_at = now;
            self.wildcards.clear();
            // What made the wildcards would make them again at once.
            for route in self.iter_mut().filter(|route| route.served <= RARE) {
                route.served = 0;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn serve(routes: &mut Routes, label: &str, times: u64) -> String {
        let id = routes.find(label, routes.collapsed_at);
        let route = routes.get_mut(id).unwrap();
        route.served += times;
        route.name.to_string()
    }

    #[test]
    fn ids_do_not_make_new_routes() {
        let mut routes = Routes::new(Instant::now());
        let uuid = "GET /orders/123e4567-e89b-12d3-a456-426614174000";
        let names = ["GET /orders/17", uuid, "GET /orders/feed", "POST /orders/17"]
            .map(|label| serve(&mut routes, label, 1));

        assert_eq!(
            names,
            ["GET /orders/{n}", "GET /orders/{n}", "GET /orders/feed", "POST /orders/{n}"]
        );
        assert_eq!(routes.ids.len(), 3);
    }

    #[test]
    fn a_segment_with_many_rare_values_collapses_around_its_common_ones() {
        let mut routes = Routes::new(Instant::now());
        serve(&mut routes, "GET /users/search", 10);
        for number in 0..100 {
            serve(&mut routes, &format!("GET /users/u{number}/posts/p{number}"), 1);
        }

        assert_eq!(
            serve(&mut routes, "GET /users/ada/posts/hi", 1),
            "GET /users/{name}/posts/{name}"
        );
        assert_eq!(serve(&mut routes, "GET /users/search", 1), "GET /users/search");
        assert_eq!(serve(&mut routes, "GET /about", 1), "GET /about");
    }

    #[test]
    fn a_value_that_becomes_common_gets_a_route_of_its_own() {
        let mut routes = Routes::new(Instant::now());
        for number in 0..30 {
            serve(&mut routes, &format!("GET /api/endpoint{number}"), 1);
        }

        let names = [(); 5].map(|()| serve(&mut routes, "GET /api/report", 1));

        assert_eq!([&names[0], &names[4]], ["GET /api/{name}", "GET /api/report"]);
    }

    #[test]
    fn a_scan_for_missing_pages_is_bounded_and_changes_no_real_route() {
        let mut routes = Routes::new(Instant::now());
        let real = routes.find("GET /real", routes.collapsed_at);
        serve(&mut routes, "GET /real", 1);
        for number in 0..2000 {
            serve(&mut routes, &format!("GET /missing{number}"), 0);
        }

        assert_eq!(routes.routes.len(), MAX_ROUTES + 1);
        assert_eq!(&*routes.get(real).unwrap().name, "GET /real");
        assert_eq!(serve(&mut routes, "GET /new", 1), "GET /new");
    }

    #[test]
    fn with_every_route_in_use_a_new_one_overflows() {
        let mut routes = Routes::new(Instant::now());
        for number in 0..MAX_ROUTES {
            serve(&mut routes, &format!("GET /page{number}"), 10);
        }

        assert_eq!(serve(&mut routes, "GET /new", 1), "other routes");
    }
}

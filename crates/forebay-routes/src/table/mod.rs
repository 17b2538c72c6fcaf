//! The routes, of which there is a bounded number whatever clients ask for.

mod patterns;

use std::rc::Rc;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use slab::Slab;

use self::patterns::Patterns;
use crate::key::{Prefix, Wildcards};
use crate::names::impersonal;
use crate::pattern::Shape;

/// Besides those that take the overflow, one for each group.
pub const MAX_ROUTES: usize = 256;
/// The name of those.
pub const OTHER_ROUTES: &str = "other routes";
/// No label has this key.
const OVERFLOW: Prefix = 0;
/// A segment with this many rare values is taken for a name.
const NAMES_TO_COLLAPSE: usize = 24;
/// A route that has been served more often is not rare.
const RARE: u64 = 2;
const COLD: Duration = Duration::from_secs(60);
/// Wildcards are learnt afresh this often, so that a route that one hides can come out.
const WILDCARD_LIFE: Duration = Duration::from_secs(300);

pub type RouteId = usize;

/// What the table's owner keeps for each route.
pub trait RouteState {
    fn new(name: Rc<str>, now: Instant) -> Self;
    /// A route keeps its id for as long as it has any.
    fn has_requests(&self) -> bool;
}

struct Entry<T> {
    group: usize,
    prefixes: Vec<Prefix>,
    last_seen: Instant,
    /// Requests that were found and did not fail.
    served: u64,
    /// Only if the framework has vouched for it.
    shape: Option<Shape>,
    /// How many requests in a row the framework has said are not its own.
    mistakes: u8,
    /// It stands for many paths, among which may be a route that is not yet known.
    may_hide_others: bool,
    first_label: Box<str>,
    state: T,
}

impl<T> Entry<T> {
    fn is_guess(&self) -> bool {
        self.shape.is_none() && !self.prefixes.is_empty()
    }
}

pub struct Routes<T> {
    routes: Slab<Entry<T>>,
    ids: FxHashMap<(usize, Prefix), RouteId>,
    patterns: Patterns,
    wildcards: Wildcards,
    collapsed_at: Instant,
}

impl<T: RouteState> Routes<T> {
    pub fn new(now: Instant) -> Self {
        let (routes, ids, patterns, wildcards) = Default::default();
        Self { routes, ids, patterns, wildcards, collapsed_at: now }
    }

    #[inline]
    pub fn get(&self, id: RouteId) -> Option<&T> {
        self.routes.get(id).map(|route| &route.state)
    }

    #[inline]
    pub fn get_mut(&mut self, id: RouteId) -> Option<&mut T> {
        self.routes.get_mut(id).map(|route| &mut route.state)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.routes.iter().map(|(_, route)| &route.state)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.routes.iter_mut().map(|(_, route)| &mut route.state)
    }

    /// `label` is the method, a space and the path. Requests of different groups, of which there
    /// must be few, never share a route, although their routes may share a name.
    #[inline]
    pub fn find(&mut self, label: &str, group: usize, now: Instant) -> RouteId {
        let id = self
            .find_by_pattern(label, group)
            .or_else(|| self.ids.get(&(group, self.wildcards.key(label))).copied())
            .unwrap_or_else(|| self.add(label, group, now));
        self.routes.get_mut(id).into_iter().for_each(|route| route.last_seen = now);
        id
    }

    /// One of its requests was found, and did not fail.
    #[inline]
    pub fn handle_served(&mut self, id: RouteId) {
        self.routes.get_mut(id).into_iter().for_each(|route| route.served += 1);
    }

    #[cold]
    fn add(&mut self, label: &str, group: usize, now: Instant) -> RouteId {
        // No route has such a label, so ordinary ones never pay for the check.
        if let Some(label) = impersonal(label) {
            return self.find(&label, group, now);
        }
        let (_, prefixes) = self.wildcards.describe(label);
        self.collapse_names(&prefixes, now);
        let (name, prefixes) = self.wildcards.describe(label);
        self.insert(name.into(), prefixes, label, group, now)
            .unwrap_or_else(|| self.enter(OTHER_ROUTES.into(), Vec::new(), "", group, now))
    }

    /// Finds or makes the route, unless there is no room for it.
    fn insert(
        &mut self,
        name: Rc<str>,
        prefixes: Vec<Prefix>,
        label: &str,
        group: usize,
        now: Instant,
    ) -> Option<RouteId> {
        let key = (group, *prefixes.last()?);
        let has_room =
            self.ids.contains_key(&key) || self.ids.len() < MAX_ROUTES || self.evict(now);
        has_room.then(|| self.enter(name, prefixes, label, group, now))
    }

    fn enter(
        &mut self,
        name: Rc<str>,
        prefixes: Vec<Prefix>,
        label: &str,
        group: usize,
        now: Instant,
    ) -> RouteId {
        let key = (group, prefixes.last().copied().unwrap_or(OVERFLOW));
        *self.ids.entry(key).or_insert_with(|| {
            self.routes.insert(Entry {
                group,
                may_hide_others: prefixes.is_empty() || name.contains("{name}"),
                prefixes,
                last_seen: now,
                served: 0,
                shape: None,
                mistakes: 0,
                first_label: label.into(),
                state: T::new(name, now),
            })
        })
    }

    /// Looks at the segment where a new route parts from all that have been served.
    fn collapse_names(&mut self, new: &[Prefix], now: Instant) {
        let served = || self.routes.iter().map(|(_, route)| route).filter(|it| it.served > 0);
        let shared =
            |route: &Entry<T>| route.prefixes.iter().zip(new).take_while(|(a, b)| a == b).count();
        let depth = served().map(shared).max().unwrap_or(0);
        let Some(&parent) = depth.checked_sub(1).and_then(|last| new.get(last)) else { return };
        let (mut rare, mut common) = (FxHashSet::default(), Vec::new());
        for route in served().filter(|route| shared(route) == depth) {
            match route.prefixes.get(depth) {
                Some(&child) if route.served > RARE || !route.is_guess() => common.push(child),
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
        let is_cold = |route: &Entry<T>| route.served <= RARE || now >= route.last_seen + COLD;
        let candidates = self.routes.iter().filter(|(_, route)| {
            !route.prefixes.is_empty() && !route.state.has_requests() && is_cold(route)
        });
        let coldest = candidates.min_by_key(|(_, route)| (route.served > 0, route.last_seen));
        coldest.map(|(id, _)| id).map(|id| self.remove(id)).is_some()
    }

    fn remove(&mut self, id: RouteId) {
        if let Some(route) = self.routes.try_remove(id) {
            route.prefixes.last().and_then(|key| self.ids.remove(&(route.group, *key)));
        }
    }

    pub fn handle_second(&mut self, now: Instant) {
        self.tidy_patterns();
        if now >= self.collapsed_at + WILDCARD_LIFE {
            self.collapsed_at = now;
            self.wildcards.clear();
            // What made the wildcards would make them again at once.
            for (_, route) in &mut self.routes {
                if route.is_guess() && route.served <= RARE {
                    route.served = 0;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl RouteState for String {
        fn new(name: Rc<str>, _: Instant) -> Self {
            name.to_string()
        }

        fn has_requests(&self) -> bool {
            false
        }
    }

    fn serve(routes: &mut Routes<String>, label: &str, times: u64) -> String {
        let id = routes.find(label, 0, routes.collapsed_at);
        (0..times).for_each(|_| routes.handle_served(id));
        routes.get(id).unwrap().clone()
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
        let real = routes.find("GET /real", 0, routes.collapsed_at);
        serve(&mut routes, "GET /real", 1);
        for number in 0..2000 {
            serve(&mut routes, &format!("GET /missing{number}"), 0);
        }

        assert_eq!(routes.routes.len(), MAX_ROUTES);
        assert_eq!(routes.get(real).unwrap(), "GET /real");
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

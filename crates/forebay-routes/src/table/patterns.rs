//! Routes that the framework has vouched for. They are looked for before any guess is made.

use std::hash::BuildHasher;
use std::rc::Rc;
use std::time::Instant;

use rustc_hash::FxBuildHasher;

use super::{RouteId, RouteState, Routes};
use crate::names::impersonal;
use crate::pattern::{Pattern, Shape, depth_of};

/// A route is forgotten when this many requests in a row turn out not to be its own. One proves
/// little, since patterns overlap.
const MISTAKES_TO_FORGET: u8 = 3;
/// Enough for the busy URLs, which are then not asked about again.
const REMEMBERED_LABELS: usize = 1024;

pub(super) struct Patterns {
    /// Whether the app has ever given one.
    are_given: bool,
    /// Those in use that are not literal, in the order in which to try them.
    shapes: Vec<Shape>,
    /// The hashes of labels that have been asked about in this second.
    asked: Vec<u64>,
}

impl Default for Patterns {
    fn default() -> Self {
        Self { are_given: false, shapes: Vec::new(), asked: vec![0; REMEMBERED_LABELS] }
    }
}

impl<T: RouteState> Routes<T> {
    /// Whether to ask for this request's pattern even if it would not be timed. Otherwise a rare
    /// `/blog/search` could hide for long among the quick requests of `/blog/{name}`.
    #[inline]
    pub fn wants_pattern(&mut self, id: RouteId, label: &str) -> bool {
        let Some(route) = self.routes.get(id).filter(|_| self.patterns.are_given) else {
            return false;
        };
        if route.mistakes > 0 || !route.may_hide_others {
            return route.mistakes > 0;
        }
        let hash = FxBuildHasher.hash_one(label);
        let slot = self.patterns.asked.get_mut(hash as usize % REMEMBERED_LABELS);
        slot.is_some_and(|slot| std::mem::replace(slot, hash) != hash)
    }

    /// A request that was given the route `id` has been matched by `pattern`. It keeps that id.
    /// Returns the name of the route that it really belongs to, if that may be another.
    pub fn handle_pattern(
        &mut self,
        id: RouteId,
        label: &str,
        pattern: Pattern,
        now: Instant,
    ) -> Option<Rc<str>> {
        let (shape, route) = (pattern.shape_of(label)?, self.routes.get_mut(id)?);
        let group = route.group;
        self.patterns.are_given = true;
        if pattern.catches_everything() {
            self.note_mistake(self.find_by_pattern(label, group)?);
            return None;
        }
        if route.shape == Some(shape) && route.prefixes.last() == Some(&shape.key(label)) {
            route.mistakes = 0;
            return None;
        }
        // The framework vouches for neither the method nor a root path.
        let clean = impersonal(label);
        Some(self.learn(clean.as_deref().unwrap_or(label), group, shape, now))
    }

    #[cold]
    fn learn(&mut self, label: &str, group: usize, shape: Shape, now: Instant) -> Rc<str> {
        let (name, prefixes) = shape.describe(label);
        let name = Rc::<str>::from(name);
        let Some(id) = self.insert(name.clone(), prefixes, label, group, now) else { return name };
        let Some(route) = self.routes.get_mut(id) else { return name };
        // `/files/<name>` and `/files/<path>` have one name, and so are one route.
        let is_new = route.shape.is_none_or(|old| old != shape && !old.has_tail);
        (route.mistakes, route.served) = (0, route.served.max(1));
        if is_new {
            route.shape = Some(shape);
            self.list_shapes();
        }
        if let Some(other) = self.find_by_pattern(label, group).filter(|other| *other != id) {
            self.note_mistake(other);
        }
        name
    }

    fn note_mistake(&mut self, id: RouteId) {
        let Some(route) = self.routes.get_mut(id) else { return };
        route.mistakes += 1;
        if route.mistakes >= MISTAKES_TO_FORGET {
            (route.shape, route.mistakes) = (None, 0);
        }
    }

    #[inline]
    pub(super) fn find_by_pattern(&self, label: &str, group: usize) -> Option<RouteId> {
        if !self.patterns.are_given {
            return None;
        }
        let find = |shape: Shape| {
            let id = *self.ids.get(&(group, shape.key(label)))?;
            let known = self.routes.get(id)?.shape?;
            (known.has_tail || !shape.has_tail).then_some(id)
        };
        find(Shape::LITERAL).or_else(|| {
            let depth = depth_of(label);
            self.patterns.shapes.iter().copied().filter(|shape| shape.fits(depth)).find_map(find)
        })
    }

    /// Drops the guesses that a pattern has replaced, such as the first slugs of a crawl.
    pub(super) fn tidy_patterns(&mut self) {
        if !self.patterns.are_given {
            return;
        }
        let replaced = self.routes.iter().filter(|(_, route)| {
            route.is_guess()
                && !route.state.has_requests()
                && self.find_by_pattern(&route.first_label, route.group).is_some()
        });
        for id in replaced.map(|(id, _)| id).collect::<Vec<_>>() {
            self.remove(id);
        }
        self.list_shapes();
        self.patterns.asked.fill(0);
    }

    fn list_shapes(&mut self) {
        let (shapes, all) = (&mut self.patterns.shapes, self.routes.iter());
        shapes.clear();
        shapes.extend(all.filter_map(|(_, route)| route.shape).filter(|it| !it.is_literal()));
        shapes.sort_unstable_by_key(|shape| shape.rank());
        shapes.dedup();
    }
}

//! Turns a method and a path into a route, by collapsing the segments that name a thing.

use std::collections::VecDeque;
use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};

/// Deeper segments do not tell routes apart.
pub(crate) const MAX_DEPTH: usize = 10;
pub(crate) const MAX_NAME: usize = 120;
const MAX_WILDCARDS: usize = 64;

/// The hash of a method and some leading segments.
pub(crate) type Prefix = u64;

/// The prefixes after which a segment is a name, such as `/blog`.
#[derive(Default)]
pub(crate) struct Wildcards(FxHashMap<Prefix, Wildcard>);

/// A value that turns out to be common, such as `/blog/search`, becomes an exception.
struct Wildcard {
    exceptions: VecDeque<Prefix>,
    sightings: FxHashMap<Prefix, u8>,
}

impl Wildcard {
    const MOST_VALUES: usize = 64;
    const SIGHTINGS_TO_BE_COMMON: u8 = 4;

    fn covers(&mut self, value: Prefix, is_sighting: bool) -> bool {
        if self.exceptions.contains(&value) {
            return false;
        }
        if self.sightings.len() >= Self::MOST_VALUES {
            self.sightings.clear();
        }
        let count = self.sightings.entry(value).or_default();
        *count += u8::from(is_sighting);
        if *count < Self::SIGHTINGS_TO_BE_COMMON {
            return true;
        }
        self.sightings.remove(&value);
        self.exceptions.truncate(Self::MOST_VALUES - 1);
        self.exceptions.push_front(value);
        false
    }
}

impl Wildcards {
    pub(crate) fn insert(&mut self, prefix: Prefix, exceptions: Vec<Prefix>) {
        if self.0.len() >= MAX_WILDCARDS {
            self.clear();
        }
        let wildcard = Wildcard { exceptions: exceptions.into(), sightings: FxHashMap::default() };
        self.0.entry(prefix).or_insert(wildcard);
    }

    pub(crate) fn clear(&mut self) {
        self.0.clear();
    }

    /// Call once for each request.
    #[inline]
    pub(crate) fn key(&mut self, label: &str) -> Prefix {
        self.walk(label, true, |_, _| {})
    }

    /// Calls `visit` with each segment as the route has it and the prefix that it ends.
    /// The first is the method. Returns the last prefix, which is the route's key.
    #[inline]
    fn walk(
        &mut self,
        label: &str,
        is_sighting: bool,
        mut visit: impl FnMut(&str, Prefix),
    ) -> Prefix {
        let mut prefix = 0;
        for segment in label.split('/').take(MAX_DEPTH) {
            let mut segment = if prefix != 0 && is_id(segment) { "{n}" } else { segment };
            let mut next = extend(prefix, segment);
            if !self.0.is_empty()
                && self.0.get_mut(&prefix).is_some_and(|it| it.covers(next, is_sighting))
            {
                segment = "{name}";
                next = extend(prefix, segment);
            }
            prefix = next;
            visit(segment, prefix);
        }
        prefix
    }

    pub(crate) fn describe(&mut self, label: &str) -> (String, Vec<Prefix>) {
        let (mut segments, mut prefixes) = (Vec::new(), Vec::new());
        self.walk(label, false, |segment, prefix| {
            segments.push(segment.to_owned());
            prefixes.push(prefix);
        });
        (segments.join("/").chars().take(MAX_NAME).collect(), prefixes)
    }
}

#[inline]
pub(crate) fn extend(prefix: Prefix, segment: &str) -> Prefix {
    let mut hasher = FxHasher::with_seed(prefix as usize);
    hasher.write(segment.as_bytes());
    hasher.finish()
}

/// A number, or a long run of hexadecimal such as a UUID or a digest.
#[inline]
pub(crate) fn is_id(segment: &str) -> bool {
    let is_number = !segment.is_empty() && segment.bytes().all(|byte| byte.is_ascii_digit());
    is_number
        || (segment.len() >= 16
            && segment.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'))
}

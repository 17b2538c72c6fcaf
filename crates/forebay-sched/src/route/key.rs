//! Turns a method and a path into a route, by collapsing the segments that name a thing.

use std::hash::Hasher;

use rustc_hash::{FxHashMap, FxHasher};

/// Deeper segments do not tell routes apart.
const MAX_DEPTH: usize = 10;
const MAX_NAME: usize = 120;
const MAX_WILDCARDS: usize = 64;

/// The hash of a method and some leading segments.
pub(super) type Prefix = u64;

/// The prefixes after which any segment is a name, such as `/blog`, and the exceptions to each.
#[derive(Default)]
pub(super) struct Wildcards(FxHashMap<Prefix, Vec<Prefix>>);

impl Wildcards {
    pub(super) fn insert(&mut self, prefix: Prefix, exceptions: Vec<Prefix>) {
        if self.0.len() >= MAX_WILDCARDS {
            self.clear();
        }
        self.0.insert(prefix, exceptions);
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    /// Calls `visit` with each segment as the route has it and the prefix that it ends.
    /// The first is the method. Returns the last prefix, which is the route's key.
    #[inline]
    pub(super) fn walk(&self, label: &str, mut visit: impl FnMut(&str, Prefix)) -> Prefix {
        let mut prefix = 0;
        for segment in label.split('/').take(MAX_DEPTH) {
            let mut segment = if prefix != 0 && is_id(segment) { "{n}" } else { segment };
            let mut next = extend(prefix, segment);
            if !self.0.is_empty() && self.0.get(&prefix).is_some_and(|kept| !kept.contains(&next)) {
                segment = "{name}";
                next = extend(prefix, segment);
            }
            prefix = next;
            visit(segment, prefix);
        }
        prefix
    }

    pub(super) fn describe(&self, label: &str) -> (String, Vec<Prefix>) {
        let (mut segments, mut prefixes) = (Vec::new(), Vec::new());
        self.walk(label, |segment, prefix| {
            segments.push(segment.to_owned());
            prefixes.push(prefix);
        });
        (segments.join("/").chars().take(MAX_NAME).collect(), prefixes)
    }
}

#[inline]
fn extend(prefix: Prefix, segment: &str) -> Prefix {
    let mut hasher = FxHasher::with_seed(prefix as usize);
    hasher.write(segment.as_bytes());
    hasher.finish()
}

/// A number, or a long run of hexadecimal such as a UUID or a digest.
#[inline]
fn is_id(segment: &str) -> bool {
    let is_number = !segment.is_empty() && segment.bytes().all(|byte| byte.is_ascii_digit());
    is_number
        || (segment.len() >= 16
            && segment.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-'))
}

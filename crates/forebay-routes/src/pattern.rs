//! What a framework says of a path, and how that is applied to other paths.

use std::cmp::Reverse;

use crate::key::{MAX_DEPTH, MAX_NAME, Prefix, extend, is_id};

/// A label this long may have lost its end.
const LONGEST_LABEL: usize = 200;

/// How the app's framework matched a request. It describes the end of the path, as the app and the
/// client may differ over a root path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pattern {
    /// How many segments it covers. A final slash is followed by an empty one.
    pub depth: u8,
    /// A bit for each that is variable, the lowest for the first.
    pub variables: u16,
    /// How many of the last are together one value.
    pub tail: u8,
}

impl Pattern {
    /// It has no literal segment before its tail, and so tells no routes apart.
    pub(crate) fn catches_everything(self) -> bool {
        self.tail > 0 && self.variables.trailing_ones() + u32::from(self.tail) >= self.depth.into()
    }

    /// `None` if the label's segments may not be those that the app saw.
    pub(crate) fn shape_of(self, label: &str) -> Option<Shape> {
        let has_hidden_slash = label.contains('%') && label.to_ascii_uppercase().contains("%2F");
        if has_hidden_slash || label.len() > LONGEST_LABEL || self.tail > self.depth {
            return None;
        }
        let count = label.split('/').count();
        let first = count.checked_sub(self.depth.into()).filter(|first| *first > 0)?;
        let before_tail = count - usize::from(self.tail);
        let mut names = 0;
        for (place, segment) in label.split('/').enumerate().take(before_tail.min(MAX_DEPTH)) {
            if place >= first && self.variables >> (place - first) & 1 == 1 && !is_id(segment) {
                names |= 1 << place;
            }
        }
        let has_tail = self.tail > 0 && before_tail < MAX_DEPTH;
        Some(Shape { depth: (before_tail + usize::from(has_tail)).min(MAX_DEPTH), names, has_tail })
    }
}

/// Which segments of a label are names. Many routes have the same shape, so few need be tried.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    /// The method counts as the first segment, and a tail as the last.
    depth: usize,
    names: u16,
    pub(crate) has_tail: bool,
}

impl Shape {
    /// For a label of any depth.
    pub(crate) const LITERAL: Self = Self { depth: MAX_DEPTH, names: 0, has_tail: false };

    pub(crate) fn is_literal(self) -> bool {
        self.names == 0 && !self.has_tail
    }

    /// The least is tried first: the one that keeps to literals for longest.
    pub(crate) fn rank(self) -> impl Ord {
        (self.has_tail, Reverse(self.depth), self.names.reverse_bits())
    }

    #[inline]
    pub(crate) fn fits(self, depth: usize) -> bool {
        depth == self.depth || (self.has_tail && depth > self.depth)
    }

    #[inline]
    pub(crate) fn key(self, label: &str) -> Prefix {
        self.segments(label).fold(0, extend)
    }

    /// The route's name, and the prefix that each segment ends.
    pub(crate) fn describe(self, label: &str) -> (String, Vec<Prefix>) {
        let segments: Vec<_> = self.segments(label).collect();
        let prefixes = segments.iter().scan(0, |prefix, segment| {
            *prefix = extend(*prefix, segment);
            Some(*prefix)
        });
        (segments.join("/").chars().take(MAX_NAME).collect(), prefixes.collect())
    }

    #[inline]
    fn segments(self, label: &str) -> impl Iterator<Item = &str> {
        label.split('/').take(self.depth).enumerate().map(move |(place, segment)| match place {
            0 => segment,
            _ if self.has_tail && place + 1 == self.depth => "{name}",
            _ if is_id(segment) => "{n}",
            _ if self.names >> place & 1 == 1 && !segment.is_empty() => "{name}",
            _ => segment,
        })
    }
}

#[inline]
pub(crate) fn depth_of(label: &str) -> usize {
    (1 + label.bytes().filter(|byte| *byte == b'/').count()).min(MAX_DEPTH)
}

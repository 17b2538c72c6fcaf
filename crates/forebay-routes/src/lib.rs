//! Tells which route a request belongs to: a method and a path, with the segments that name a thing
//! collapsed. The app's framework says which those are, and where it does not they are guessed.
//! It decides nothing about when a request runs.

mod key;
mod names;
mod pattern;
mod table;

pub use pattern::Pattern;
pub use table::{MAX_ROUTES, OTHER_ROUTES, RouteId, RouteState, Routes};

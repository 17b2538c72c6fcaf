//! Tells which route a request belongs to: a method and a path, with the segments that name a thing
//! collapsed. It decides nothing about when a request runs.

mod key;
mod names;
mod table;

pub use table::{MAX_ROUTES, OTHER_ROUTES, RouteId, RouteState, Routes};

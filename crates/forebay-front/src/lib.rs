//! The front: the process that holds every client connection and the one queue.
//!
//! It runs on one thread, with helpers only for the log, the disk, compression and slow sensors.
//! A request goes one way: `listener`, `client`, `request`, `edge`, `dispatch`, the worker,
//! `dispatch` again, `reply`. Between `request` and `reply` it is an `exchange`. The `edge` may
//! answer by itself, as with `statics`. A reply may be a `handoff`, which leads to `parking` or an
//! `upstream` instead. Each leaves a record in the `metrics`, which `admin` shows.

mod admin;
mod client;
mod clock;
mod compress;
mod config;
mod control;
mod dispatch;
mod edge;
mod exchange;
mod front;
mod handoff;
mod headers;
mod lifecycle;
mod listener;
mod log;
mod metrics;
mod orders;
mod outage;
mod panics;
mod parking;
mod refusal;
mod reply;
mod request;
mod sensing;
mod spares;
mod spool;
mod statics;
mod tls;
mod upstream;
mod websocket;

pub use lifecycle::run;
pub use log::log_line;
pub use tls::find_certificate_fault;

/// The supervisor and the front must be the same release.
pub const VERSION: &str = env!("CARGO_PKG_VERSION");

//! The front: the process that holds every client connection.
//!
//! It runs on one thread, with helpers only for the log, the disk, compression and slow sensors.
//! `transport` turns bytes into a request, the stages of `site` each answer it or pass it on, and
//! `app` takes it to a worker. `observe` keeps a record of it, and `acme` gets certificates. `server`
//! builds these, and follows the supervisor's orders. A module imports only those that are declared before it here.

// What all of them use.
mod clock;

mod budget;
mod control;
mod log;
mod panics;
mod settings;
mod spares;
mod spool;

mod message;

mod transport;

mod acme;

mod app;

mod observe;

mod site;

mod server;

pub use log::line::log_line;
pub use server::{VERSION, run, serve};
pub use transport::certificate::{find_certificate_fault, find_roots_fault};

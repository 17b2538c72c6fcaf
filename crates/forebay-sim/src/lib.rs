//! Runs the real dispatcher and scheduler against simulated apps, machines and clients, in virtual time.
//!
//! [`Scenario::run`] gives a [`History`], always the same for the same seed, and panics at the step
//! where the scheduler breaks one of its promises. Every `f64` that stands for a time is in seconds.
//!
//! The front and the clients take no CPU here, and there are no streams, crashes or reloads.
//! A simulator shares its author's assumptions, so confirm what it finds on the real server.

#![allow(clippy::indexing_slicing, reason = "a bad index is a broken model, and must stop the run")]

mod agenda;
pub mod comparison;
mod cores;
mod drawing;
pub mod front;
mod history;
mod interpreter;
mod random;
mod scenario;
mod service;
pub mod workloads;
mod world;

pub use history::{Fate, History, Sample};
pub use scenario::{App, Clients, CpuSensor, DatabaseSize, Load, MB, Scenario, Step, Trouble};

//! The marks that automatic sizing must reach, in simulation.

#![cfg(test)]

mod database;
mod drawn;
mod failures;
mod free_threads;
mod incidents;
mod marks;
mod overload;
mod pool;
mod saturation;
mod throughput;

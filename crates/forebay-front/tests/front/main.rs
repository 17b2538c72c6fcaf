#![cfg(test)]

mod harness;
mod parking;
mod requests;
mod slow_apps;
mod slow_clients;
mod worker;

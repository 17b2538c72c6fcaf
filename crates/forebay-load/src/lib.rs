//! Open-loop and closed-loop HTTP load for a server on this machine.
//!
//! A [`Plan`] holds concurrent streams of requests. [`run`] sends them from the calling thread,
//! which leaves the other cores to the server, and returns a [`Report`]. Every plan is bounded in
//! time, requests and connections, and only loopback addresses are accepted.

mod arrivals;
mod client;
mod connection;
mod error;
mod plan;
mod report;
mod tally;

use std::rc::Rc;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use tokio::sync::Semaphore;
use tokio::task::{JoinSet, LocalSet};
use tokio::time::{Instant, timeout_at};

use crate::client::Client;
pub use crate::error::Error;
pub use crate::plan::{Arrivals, Plan, Stream};
pub use crate::report::{Latency, Report, StreamReport, Summary};

/// Sends the plan's load, and blocks until every request has ended or the cut-off has come.
///
/// Failed requests are results, not errors. Call it outside any tokio runtime.
pub fn run(plan: &Plan) -> Result<Report, Error> {
    plan.check()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    LocalSet::new().block_on(&runtime, send_streams(plan))
}

async fn send_streams(plan: &Plan) -> Result<Report, Error> {
    let slots = Arc::new(Semaphore::new(plan.max_connections));
    let started_at = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let began = Instant::now();
    let clients = (plan.streams.iter())
        .map(|stream| Client::new(plan.address, stream, slots.clone(), began).map(Rc::new))
        .collect::<Result<Vec<_>, _>>()?;

    let mut streams = JoinSet::new();
    for (stream, client) in plan.streams.iter().zip(&clients) {
        streams.spawn_local(arrivals::send(stream.clone(), client.clone(), began));
    }
    let cut_off = timeout_at(began + plan.cut_off, streams.join_all()).await.is_err();

    Ok(Report {
        started_at: started_at.as_secs_f64(),
        elapsed: began.elapsed().as_secs_f64(),
        cut_off,
        streams: clients.iter().map(|client| client.report()).collect(),
    })
}

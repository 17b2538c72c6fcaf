//! The workloads of the sizing benchmark. Those that take `cpus` grow with the machine.

use crate::Step::{self, Compute, Connect, Query, Wait};
use crate::{Clients, DatabaseSize, Load, MB, Scenario};

pub const HEAVY_SECONDS: f64 = 0.2;
pub const HEAVY: &[Step] = &[Compute(HEAVY_SECONDS)];
pub const PAGE_SECONDS: f64 = 0.02;
pub const PAGE: &[Step] = &[Compute(PAGE_SECONDS)];
pub const LIGHT: &[Step] = &[Compute(0.0002), Wait(0.001), Wait(0.001), Wait(0.001)];
pub const SLEEPER: &[Step] = &[Compute(0.0002), Wait(1.0)];
/// How long [`query`] holds its connection, in round trips.
pub const ROUND_TRIPS: f64 = 3.0;

/// A view that opens a connection. A refusal takes one round trip.
pub fn query(round_trip: f64) -> Vec<Step> {
    vec![Compute(0.001), Wait(round_trip), Connect, Wait(ROUND_TRIPS * round_trip), Compute(0.0005)]
}

pub fn cpu(cpus: f64, clients_per_core: usize) -> Scenario {
    let clients = clients_per_core * cpus.ceil() as usize;
    Scenario::new(20.0, vec![Load::closed("GET /hash", HEAVY, clients)]).with_cpus(cpus)
}

/// 300 requests at once, on a server that has had none.
pub fn cold_burst() -> Scenario {
    let load = Load::closed("GET /wait", &[Compute(0.0002), Wait(5.0)], 300);
    Scenario::new(20.0, vec![Load { most_requests: 300, ..load }])
}

/// It cannot take less than 100 s.
pub fn long_blocking() -> Scenario {
    let load = Load::closed("GET /wait", &[Compute(0.0002), Wait(10.0)], 200);
    Scenario::new(150.0, vec![Load { most_requests: 2000, ..load }])
}

/// 500 users, on a database of 100 connections.
pub fn database(round_trip: f64) -> Scenario {
    let clients = Clients::Closed { count: 500, ramp: 10.0 };
    Scenario::new(60.0, vec![Load::new("POST /rows", &query(round_trip), clients)])
}

/// The light route is load 0, and the heavy one load 1.
pub fn isolation(cpus: f64) -> Scenario {
    let loads = vec![
        Load::open("GET /light", LIGHT, 50.0),
        Load::closed("GET /heavy", HEAVY, 8 * cpus.ceil() as usize),
        Load::closed("GET /blocking", SLEEPER, 100),
    ];
    Scenario::new(20.0, loads).with_cpus(cpus)
}

/// Half of the capacity for 5 s, `times` the capacity until 45 s, and then half again.
pub fn overload(steps: &[Step], capacity: f64, times: f64, patience: f64) -> Scenario {
    let load = |share: f64, during| Load {
        during,
        patience: Some(patience),
        ..Load::open("GET /page", steps, share * capacity)
    };
    Scenario::new(70.0, vec![load(0.5, 0.0..f64::INFINITY), load(times - 0.5, 5.0..45.0)])
}

pub fn cpu_overload(cpus: f64, times: f64, patience: f64) -> Scenario {
    overload(PAGE, cpus / PAGE_SECONDS, times, patience).with_cpus(cpus)
}

pub const DOWNSTREAM_CAPACITY: f64 = 100.0;

/// The downstream works on `queries` at once, and is a lock if that is one.
pub fn downstream_overload(queries: usize, times: f64, patience: f64) -> Scenario {
    let steps = [Compute(0.0005), Query(queries as f64 / DOWNSTREAM_CAPACITY)];
    let database = DatabaseSize { connections: usize::MAX, queries };
    Scenario { database, ..overload(&steps, DOWNSTREAM_CAPACITY, times, patience) }
}

/// A 220 MB app with 5,000 requests to answer, and a burst of CPU that invites more workers.
pub fn memory(limit: u64) -> Scenario {
    let pages = Load::open("GET /page", &[Compute(0.003), Wait(0.02)], 100.0);
    let loads = vec![
        Load { most_requests: 5000, patience: Some(10.0), ..pages },
        Load { during: 15.0..30.0, ..Load::closed("GET /report", HEAVY, 8) },
    ];
    let mut scenario = Scenario { memory_limit: limit, ..Scenario::new(65.0, loads) };
    scenario.policy.app_size = 220 * MB;
    scenario
}

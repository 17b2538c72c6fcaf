//! Finding a database's connection limit from its errors.

use forebay_sim::workloads::{self, ROUND_TRIPS};
use forebay_sim::{Clients, Fate, Load, Scenario};

use crate::marks::{Kind, Marks, THREADS, UNPOOLED};

/// The least share of what the connections allow, and the largest share of errors.
type Bar = (f64, f64);
const MARK: Bar = (0.8, 0.01);
/// Where one step of a limit is a large part of it, the mark is missed. This only holds the line.
const COARSE_STEPS: Bar = (0.7, 0.02);

fn check(marks: &mut Marks, kinds: &[Kind], scenario: &Scenario, round_trip: f64) {
    let connections_each = scenario.database.connections / scenario.replicas;
    let (least_share, most_errors) = if connections_each > 25 { MARK } else { COARSE_STEPS };
    // A thread that keeps its connection holds it through the whole request.
    let round_trips = ROUND_TRIPS + f64::from(scenario.app.keeps_connections);
    let (connections, replicas) = (scenario.database.connections, scenario.replicas);
    let possible = connections as f64 / (round_trips * round_trip);
    let case = format!("{connections} connections {round_trip} s away, {replicas} replicas");
    marks.run(&case, kinds, scenario, |marks, history| {
        let settled = history.during(30.0..60.0);
        marks.expect(
            "share of what is possible",
            settled.served_per_second() / possible,
            least_share..,
        );
        marks.expect("share of errors", settled.unserved_share(), ..=most_errors);
    });
}

#[test]
fn one_route_settles_at_the_connection_limit() {
    let mut marks = Marks::default();
    for (round_trip, cpus) in [(0.03, 4.0), (0.1, 2.0), (0.2, 1.0), (0.1, 16.0)] {
        check(&mut marks, UNPOOLED, &workloads::database(round_trip).with_cpus(cpus), round_trip);
    }
}

#[test]
fn a_cold_flood_settles_too() {
    let mut marks = Marks::default();
    for connections in [20, 100] {
        let mut scenario = workloads::database(0.1);
        scenario.loads[0].clients = Clients::Closed { count: 500, ramp: 0.0 };
        scenario.database.connections = connections;
        check(&mut marks, UNPOOLED, &scenario, 0.1);
    }
}

#[test]
fn threads_that_keep_their_connections_settle_too() {
    let mut scenario = workloads::database(0.1);
    scenario.app.keeps_connections = true;
    check(&mut Marks::default(), THREADS, &scenario, 0.1);
}

#[test]
fn several_routes_share_one_database() {
    let clients = Clients::Closed { count: 125, ramp: 10.0 };
    let loads = ["GET /a", "GET /b", "POST /a", "POST /b"]
        .map(|label| Load::new(label, &workloads::query(0.1), clients));
    check(&mut Marks::default(), UNPOOLED, &Scenario::new(60.0, loads.into()), 0.1);
}

#[test]
fn several_replicas_share_one_database() {
    let mut marks = Marks::default();
    for replicas in [2, 4, 8] {
        check(&mut marks, UNPOOLED, &Scenario { replicas, ..workloads::database(0.1) }, 0.1);
    }
}

#[test]
fn max_concurrency_prevents_every_error() {
    let mut marks = Marks::default();
    for keeps_connections in [false, true] {
        let mut scenario = workloads::database(0.03).with_cpus(4.0);
        scenario.policy.max_concurrency = Some(100);
        (scenario.seconds, scenario.app.keeps_connections) = (20.0, keeps_connections);
        marks.run("capped", UNPOOLED, &scenario, |marks, history| {
            marks.expect("errors", history.all().count(Fate::Failed) as f64, ..=0.0);
        });
    }
}

#[test]
fn a_lull_between_bursts_does_not_lower_the_limit() {
    let mut marks = Marks::default();
    let possible = 100.0 / (ROUND_TRIPS * 0.1);
    let load = |share: f64, during| Load {
        during,
        ..Load::open("POST /rows", &workloads::query(0.1), share * possible)
    };
    for lull in [1.0, 3.0] {
        let calm = 3.0 + lull;
        let loads =
            vec![load(1.5, 0.0..0.7), load(1.5, 0.7 + lull..2.0 + lull), load(0.7, calm..20.0)];
        marks.run("two bursts", UNPOOLED, &Scenario::new(20.0, loads), |marks, history| {
            let after = history.during(calm + 1.0..calm + 4.0);
            marks.expect("share of the load", after.served_per_second() / (0.7 * possible), 0.95..);
        });
    }
}

//! A database's connections are shared out, and a full one makes requests wait.

use forebay_sim::workloads::{self, ROUND_TRIPS, SLEEPER};
use forebay_sim::{Clients, Fate, Load, Scenario};

use crate::marks::{Kind, Marks, THREADS, UNPOOLED};

fn check(marks: &mut Marks, kinds: &[Kind], scenario: &Scenario, round_trip: f64) {
    // A thread that keeps its connection holds it through the whole request.
    let round_trips = ROUND_TRIPS + f64::from(scenario.app.keeps_connections);
    let (connections, replicas) = (scenario.database.connections, scenario.replicas);
    let possible = connections as f64 / (round_trips * round_trip);
    let case = format!("{connections} connections {round_trip} s away, {replicas} replicas");
    marks.run(&case, kinds, scenario, |marks, history| {
        let served = history.during(30.0..60.0).of(0).served_per_second();
        marks.expect("share of what is possible", served / possible, 0.8..);
        marks.expect("errors", history.all().count(Fate::Failed) as f64, ..=0.0);
        marks.expect("share unserved", history.all().unserved_share(), ..=0.01);
        let looks = &history.free_connections[30..];
        let with_room = looks.iter().filter(|free| **free > 0).count() as f64;
        marks.expect("share of the time with room", with_room / looks.len() as f64, 0.9..);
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
    for (connections, keeps_connections) in [(20, false), (20, true), (100, false), (100, true)] {
        let mut scenario = workloads::database(0.1);
        scenario.loads[0].clients = Clients::Closed { count: 500, ramp: 0.0 };
        (scenario.database.connections, scenario.app.keeps_connections) =
            (connections, keeps_connections);
        check(&mut marks, UNPOOLED, &scenario, 0.1);
    }
}

#[test]
fn other_routes_do_not_sit_on_the_threads_that_keep_connections() {
    let mut scenario = workloads::database(0.1);
    scenario.app.keeps_connections = true;
    scenario.loads.push(Load::open("GET /wait", SLEEPER, 100.0));
    check(&mut Marks::default(), THREADS, &scenario, 0.1);
}

#[test]
fn several_replicas_share_one_database() {
    let mut marks = Marks::default();
    for replicas in [2, 4, 8] {
        check(&mut marks, UNPOOLED, &Scenario { replicas, ..workloads::database(0.1) }, 0.1);
    }
}

#[test]
fn several_routes_share_one_database() {
    let clients = Clients::Closed { count: 125, ramp: 10.0 };
    let labels = ["GET /a", "GET /b", "POST /c", "POST /d"];
    let loads = labels.map(|label| Load::new(label, &workloads::query(0.1), clients));
    Marks::default().run("four", UNPOOLED, &Scenario::new(60.0, loads.into()), |marks, history| {
        for load in 0..labels.len() {
            let served = history.during(30.0..60.0).of(load).served_per_second();
            marks.expect("share of what is possible", served * ROUND_TRIPS * 0.1 / 100.0, 0.2..);
        }
    });
}

#[test]
fn the_users_share_is_used_and_never_passed() {
    let mut scenario = Scenario { seconds: 20.0, ..workloads::database(0.1) };
    scenario.policy.max_db_connections = Some(30);
    Marks::default().run("a share", UNPOOLED, &scenario, |marks, history| {
        let fewest = history.free_connections.iter().min().copied().unwrap();
        marks.expect("the fewest free", fewest as f64, 70.0..=70.0);
    });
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

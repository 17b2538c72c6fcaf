//! More requests than can be served.

use forebay_sim::workloads::{self, DOWNSTREAM_CAPACITY, PAGE, PAGE_SECONDS};
use forebay_sim::{Fate, Load, Scenario};

use crate::marks::{ALL, Marks};

fn check(capacity: f64, scenario: impl Fn(f64, f64) -> Scenario) {
    check_with(0.8, capacity, scenario);
}

/// `at_worst` is the mark at ten times the capacity, with the shorter patience.
fn check_with(at_worst: f64, capacity: f64, scenario: impl Fn(f64, f64) -> Scenario) {
    let mut marks = Marks::default();
    for (times, patience) in [2.0, 5.0, 10.0].into_iter().flat_map(|n| [(n, 1.0), (n, 10.0)]) {
        let case = format!("{times} times, {patience} s of patience");
        let mut scenario = scenario(times, patience);
        // The overload is not over until those who gave up during it have stopped asking again.
        scenario.seconds += f64::from(scenario.loads[0].retries) * patience;
        marks.run(&case, ALL, &scenario, |marks, history| {
            let delivered = history.during(5.0..45.0).served_per_second() / capacity;
            let least = if (times, patience) == (10.0, 1.0) { at_worst } else { 0.8 };
            marks.expect("share of capacity", delivered, least..);
            let recovered = history.during(scenario.seconds - 10.0..scenario.seconds);
            marks.expect("share unserved afterwards", recovered.unserved_share(), ..=0.0);
            marks.expect("p99 afterwards", recovered.p99(), ..0.5);
        });
    }
}

#[test]
fn overloaded_cores_deliver_and_recover() {
    check(2.0 / PAGE_SECONDS, |times, patience| workloads::cpu_overload(2.0, times, patience));
}

#[test]
fn an_overloaded_quota_delivers_and_recovers() {
    check(0.5 / PAGE_SECONDS, |times, patience| workloads::cpu_overload(0.5, times, patience));
}

#[test]
fn an_overloaded_lock_delivers_and_recovers() {
    check(DOWNSTREAM_CAPACITY, |times, patience| {
        workloads::downstream_overload(1, times, patience)
    });
}

#[test]
fn an_overloaded_downstream_delivers_and_recovers() {
    check(DOWNSTREAM_CAPACITY, |times, patience| {
        workloads::downstream_overload(8, times, patience)
    });
}

/// Each query takes a third of the shorter patience, so a limit that is a little high loses all.
/// At ten times, eight seconds of its work get in before a reply is late enough to show a queue.
#[test]
fn a_slow_downstream_delivers_and_recovers() {
    check_with(0.77, DOWNSTREAM_CAPACITY, |times, patience| {
        workloads::downstream_overload(30, times, patience)
    });
}

#[test]
fn retries_do_not_keep_an_overload_going() {
    check(1.0 / PAGE_SECONDS, |times, patience| {
        let mut scenario = workloads::cpu_overload(1.0, times, patience);
        scenario.loads.iter_mut().for_each(|load| load.retries = 2);
        scenario
    });
}

#[test]
fn closed_loop_clients_are_never_shed() {
    let mut marks = Marks::default();
    for cpus in [1.0, 2.0] {
        let scenario = Scenario::new(90.0, vec![Load::closed("GET /page", PAGE, 800)]);
        marks.run("800 clients", ALL, &scenario.with_cpus(cpus), |marks, history| {
            marks.expect("shed", history.all().count(Fate::Shed) as f64, ..=0.0);
            marks.expect("p99", history.all().p99(), ..1.25 * 800.0 * PAGE_SECONDS / cpus);
        });
    }
}

#[test]
fn a_new_route_does_not_flood_a_downstream() {
    let mut scenario = workloads::downstream_overload(10, 10.0, 2.0);
    (scenario.seconds, scenario.loads[1].during) = (15.0, 0.0..15.0);
    Marks::default().run("ten times, cold", ALL, &scenario, |marks, history| {
        let delivered = history.during(0.0..15.0).served_per_second() / DOWNSTREAM_CAPACITY;
        marks.expect("share of capacity", delivered, 0.9..);
    });
}

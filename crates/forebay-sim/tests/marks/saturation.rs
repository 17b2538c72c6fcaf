//! The saturation follows offered load over capacity, and names what limits it.

use std::ops::RangeBounds;

use forebay_sched::Limit;
use forebay_sim::Step::{Call, Compute, Fail, Query, Wait};
use forebay_sim::workloads::{self, PAGE, PAGE_SECONDS};
use forebay_sim::{History, Load, MB, Scenario, Step, Trouble};

use crate::marks::{ALL, Kind, Marks, THREADS, UNPOOLED};

const SECONDS: f64 = 45.0;
const SETTLED: usize = 30;
const WAITER: &[Step] = &[Compute(0.0002), Call(0.1)];

fn offered(steps: &[Step], per_second: f64) -> Scenario {
    let load = Load { patience: Some(5.0), ..Load::open("GET /page", steps, per_second) };
    Scenario::new(SECONDS, vec![load])
}

fn expect(
    marks: &mut Marks,
    history: &History,
    mark: impl RangeBounds<f64> + std::fmt::Debug,
    cause: Option<Limit>,
) {
    let settled = &history.saturation[SETTLED..];
    let mean = settled.iter().map(|it| it.value).sum::<f64>() / settled.len() as f64;
    marks.expect("saturation", mean, mark);
    let named = settled.iter().filter(|it| it.is_reached.then_some(it.nearest) == cause).count();
    let what = format!("the share that names {cause:?}, the last being {:?},", settled.last());
    marks.expect(&what, named as f64 / settled.len() as f64, 0.9..);
}

/// `scenario` takes the offered load as a share of its capacity.
fn check_the_scale(case: &str, kinds: &[Kind], limit: Limit, scenario: impl Fn(f64) -> Scenario) {
    let mut marks = Marks::default();
    for (load, mark, cause) in [
        (0.3, 0.2..0.4, None),
        (0.7, 0.6..0.8, None),
        (1.1, 1.0..1.25, Some(limit)),
        (2.0, 1.8..2.3, Some(limit)),
        (6.0, 4.0..4.001, Some(limit)),
    ] {
        marks.run(&format!("{case} at {load}"), kinds, &scenario(load), |marks, history| {
            expect(marks, history, mark.clone(), cause);
        });
    }
}

#[test]
fn computing_is_measured_against_the_cores() {
    for cpus in [1.0, 2.5] {
        check_the_scale("computing", ALL, Limit::Cpu, |load| {
            offered(PAGE, load * cpus / PAGE_SECONDS).with_cpus(cpus)
        });
    }
}

#[test]
fn threads_that_fight_for_the_gil_are_short_of_workers_and_not_of_threads() {
    check_the_scale("one worker", THREADS, Limit::Workers, |load| {
        offered(PAGE, load / PAGE_SECONDS).with_cpus(4.0).pinned(1, 8)
    });
}

#[test]
fn waiting_is_measured_against_the_threads() {
    check_the_scale("ten threads", THREADS, Limit::Threads, |load| {
        offered(WAITER, load * 100.0).pinned(2, 5)
    });
}

#[test]
fn waiting_is_measured_against_max_concurrency() {
    check_the_scale("a cap", UNPOOLED, Limit::MaxConcurrency, |load| {
        let mut scenario = offered(WAITER, load * 200.0);
        scenario.policy.max_concurrency = Some(20);
        scenario
    });
}

#[test]
fn cores_that_memory_has_no_worker_for_are_no_capacity() {
    check_the_scale("no room", THREADS, Limit::Memory, |load| {
        let mut scenario = offered(PAGE, load / PAGE_SECONDS).with_cpus(4.0);
        (scenario.memory_limit, scenario.policy.app_size) = (512 * MB, 260 * MB);
        scenario
    });
}

#[test]
fn it_falls_as_one_over_the_replicas() {
    let mut marks = Marks::default();
    for (replicas, mark, cause) in [
        (1, 2.2..2.6, Some(Limit::Threads)),
        (2, 1.1..1.3, Some(Limit::Threads)),
        (4, 0.5..0.7, None),
    ] {
        let scenario = Scenario { replicas, ..offered(WAITER, 240.0).pinned(1, 10) };
        marks.run(&format!("{replicas} replicas"), THREADS, &scenario, |marks, history| {
            expect(marks, history, mark.clone(), cause);
        });
    }
}

fn blames_downstream(marks: &mut Marks, history: &History) {
    let highest = history.saturation[SETTLED..].iter().map(|it| it.value).fold(0.0, f64::max);
    marks.expect("the highest saturation", highest, ..0.7);
    expect(marks, history, ..0.7, Some(Limit::Downstream));
}

fn capped(mut scenario: Scenario, most: usize) -> Scenario {
    scenario.policy.max_concurrency = Some(most);
    scenario
}

#[test]
fn a_downstream_at_its_limit_invites_no_replicas() {
    let mut marks = Marks::default();
    marks.run("too few connections", UNPOOLED, &workloads::database(0.1), blames_downstream);
    for (queries, times) in [(1, 2.0), (1, 5.0), (10, 2.0), (10, 5.0)] {
        let scenario = workloads::downstream_overload(queries, times, 5.0);
        let case = format!("{queries} queries at once, at {times} times that");
        marks.run(&case, UNPOOLED, &Scenario { seconds: SECONDS, ..scenario }, blames_downstream);
    }
}

#[test]
fn a_full_downstream_invites_no_replicas_under_max_concurrency() {
    let mut marks = Marks::default();
    for (queries, most) in [(1, 8), (1, 20), (1, 40), (8, 40)] {
        let (steps, possible) = ([Compute(0.0005), Query(0.05)], 20.0 * queries as f64);
        let mut scenario = Scenario::new(100.0, vec![Load::open("GET /a", &steps, 2.0 * possible)]);
        scenario.database.queries = queries;
        let case = format!("{queries} queries, {most} slots");
        marks.run(&case, UNPOOLED, &capped(scenario, most), |marks, history| {
            blames_downstream(marks, history);
            let share = history.during(5.0..60.0).served_per_second() / possible;
            marks.expect("share of what is possible", share, 0.95..);
        });
    }
}

#[test]
fn a_cap_that_is_the_limit_loses_no_replies_to_finding_that_out() {
    let mut marks = Marks::default();
    // A downstream that has only become slower is tried, and then left alone.
    for (slowdown, least_share) in [(1.0, 0.98), (3.0, 0.93)] {
        let possible = 200.0 / slowdown;
        let load = Load::open("GET /page", WAITER, 2.0 * possible);
        let scenario = Scenario {
            trouble: Some(Trouble {
                during: 5.0..60.0,
                times_as_slow: slowdown,
                share_failing: 0.0,
            }),
            ..Scenario::new(60.0, vec![load])
        };
        marks.run(
            &format!("{slowdown} times"),
            UNPOOLED,
            &capped(scenario, 20),
            |marks, history| {
                expect(marks, history, 1.85..2.15, Some(Limit::MaxConcurrency));
                let share = history.during(0.0..55.0).served_per_second() / possible;
                marks.expect("share of what is possible", share, least_share..);
            },
        );
    }
}

#[test]
fn a_downstream_that_hangs_invites_no_replicas() {
    let mut marks = Marks::default();
    let before = Load { during: 0.0..10.0, ..Load::open("GET /page", WAITER, 50.0) };
    let bystander = Load::open("GET /other", WAITER, 20.0);
    for (name, steps) in [("for good", &[Wait(500.0)][..]), ("and fails", &[Wait(12.0), Fail(1.0)])]
    {
        let hung = Load { during: 10.0..99.0, ..Load::open("GET /page", steps, 50.0) };
        let scenario = Scenario::new(SECONDS, vec![before.clone(), hung, bystander.clone()]);
        marks.run(name, UNPOOLED, &scenario, blames_downstream);
        marks.run(name, THREADS, &scenario.clone().pinned(2, 8), blames_downstream);
        marks.run(&format!("{name}, capped"), UNPOOLED, &capped(scenario, 20), blames_downstream);
    }
    marks.run("cold", UNPOOLED, &capped(offered(&[Wait(500.0)], 10.0), 20), blames_downstream);
}

#[test]
fn long_requests_are_not_taken_for_a_hang() {
    let mut marks = Marks::default();
    let long = Load::open("GET /page", &[Compute(0.0002), Wait(10.0)], 1.6);
    let quick = Load::open("GET /page", WAITER, 20.0);
    for (case, loads) in [("alone", vec![long.clone()]), ("among quick ones", vec![long, quick])] {
        let scenario = Scenario::new(90.0, loads).pinned(1, 8);
        marks.run(case, THREADS, &scenario, |marks, history| {
            expect(marks, history, 1.0.., Some(Limit::Threads));
        });
    }
}

#[test]
fn a_cold_flood_on_a_database_stops_counting_once_it_has_been_refused() {
    let load = Load::open("POST /rows", &workloads::query(0.1), 1000.0);
    let scenario = Scenario::new(30.0, vec![Load { patience: Some(5.0), ..load }]).with_cpus(4.0);
    Marks::default().run("a flood", UNPOOLED, &scenario, |marks, history| {
        let highest = history.saturation[4..].iter().map(|it| it.value).fold(0.0, f64::max);
        marks.expect("the highest saturation", highest, ..0.7);
    });
}

#[test]
fn cores_that_other_programs_take_are_not_called_a_downstream() {
    let mut marks = Marks::default();
    for steps in [PAGE, &[Compute(PAGE_SECONDS), Wait(0.05)], &[Compute(0.005), Wait(0.005)]] {
        let Compute(cpu) = steps[0] else { continue };
        let scenario = Scenario { neighbours: 6, ..offered(steps, 1.6 / cpu) };
        marks.run(&format!("{steps:?}"), ALL, &scenario, |marks, history| {
            expect(marks, history, 1.0.., Some(Limit::Cpu));
        });
    }
}

#[test]
fn many_waiting_requests_with_no_cap_are_no_load() {
    let scenario = offered(&[Compute(0.0002), Wait(2.0)], 50.0);
    Marks::default().run("sleepers", UNPOOLED, &scenario, |marks, history| {
        expect(marks, history, ..0.15, None);
    });
}

#[test]
fn a_full_front_is_named_and_gets_workers_only_if_they_are_full_too() {
    let mut marks = Marks::default();
    let load = Load { during: 1.0..SECONDS, ..Load::open("GET /", &[Compute(0.0001)], 6000.0) };
    let fed = Scenario { front_cpu: 1.0, ..Scenario::new(SECONDS, vec![load]).with_cpus(8.0) };
    marks.run("a worker with some time to spare", UNPOOLED, &fed, |marks, history| {
        expect(marks, history, 0.9..1.1, Some(Limit::Front));
        marks.expect("workers", history.workers[SETTLED] as f64, ..=1.0);
    });
    let starved = Scenario { front_cpu: 1.0, ..offered(PAGE, 3.0 / PAGE_SECONDS).with_cpus(8.0) };
    marks.run("three workers' worth", UNPOOLED, &starved, |marks, history| {
        marks.expect("share unserved", history.during(5.0..40.0).unserved_share(), ..=0.0);
    });
}

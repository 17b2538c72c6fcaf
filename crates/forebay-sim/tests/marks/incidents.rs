//! Loads on which an automatic choice could do harm.

use forebay_sim::Step::{Allocate, Call, Compute, Wait};
use forebay_sim::workloads::{LIGHT, PAGE, PAGE_SECONDS};
use forebay_sim::{Clients, Fate, Load, MB, Scenario, Trouble};

use crate::marks::{ALL, Marks};

#[test]
fn a_cold_flood_that_waits_and_then_computes_keeps_finishing() {
    let mut marks = Marks::default();
    for (wait, cpu) in [(0.05, 0.3), (0.2, 0.2), (0.4, 0.5), (0.7, 0.3)] {
        let flood = Load::closed("GET /report", &[Wait(wait), Compute(cpu)], 60);
        let scenario = Scenario::new(20.0, vec![flood, Load::open("GET /light", LIGHT, 20.0)]);
        marks.run(&format!("{wait} s, then {cpu} s"), ALL, &scenario, |marks, history| {
            let share = history.during(0.0..20.0).of(0).served_per_second() * cpu / 2.0;
            marks.expect("share of the CPUs", share, 0.8..);
            marks.expect("light p95", history.all().of(1).percentile(95), ..0.1);
        });
    }
}

#[test]
fn cheap_requests_avoid_costly_ones_on_the_same_path() {
    let cheap = Load::open("POST /graphql", &[Compute(0.008)], 30.0);
    let costly = Load::new(
        "POST /graphql",
        &[Compute(0.25)],
        Clients::Steady { per_second: 0.6 * 2.0 / 0.25 },
    );
    let scenario = Scenario::new(60.0, vec![cheap, costly]);
    Marks::default().run("one path", ALL, &scenario, |marks, history| {
        marks.expect("cheap p99", history.during(5.0..60.0).of(0).p99(), ..0.04);
    });
}

#[test]
fn a_reader_does_not_wait_behind_a_crawler() {
    let loads = vec![Load::open("GET /blog", PAGE, 2.0), Load::closed("GET /blog", PAGE, 200)];
    Marks::default().run("a crawl", ALL, &Scenario::new(30.0, loads), |marks, history| {
        let slowest = history.during(2.0..30.0).of(0).percentile(95);
        marks.expect("the reader's p95", slowest / PAGE_SECONDS, ..5.0);
    });
}

#[test]
fn a_dependency_in_trouble_is_not_made_worse() {
    let mut marks = Marks::default();
    for (times_as_slow, share_failing) in
        [(15.0, 1.0), (1.0, 0.5), (30.0, 0.0), (3.0, 0.0), (8.0, 0.3)]
    {
        for (per_second, has_long_tail) in [(40.0, false), (200.0, false), (100.0, true)] {
            let load = Load::open("GET /pay", &[Compute(0.0005), Call(0.1)], per_second);
            let scenario = Scenario {
                trouble: Some(Trouble { during: 5.0..25.0, times_as_slow, share_failing }),
                ..Scenario::new(40.0, vec![Load { patience: Some(5.0), has_long_tail, ..load }])
            };
            let fixed = scenario.clone().pinned(2, 512).run(0).all().unserved_share();
            let case =
                format!("{times_as_slow} times, {share_failing} fail, {per_second} a second");
            marks.run(&case, ALL, &scenario, |marks, history| {
                marks.expect(
                    "share lost beside a fixed setting",
                    history.all().unserved_share() - fixed,
                    ..0.03,
                );
                marks.expect("p95 afterwards", history.during(31.0..40.0).percentile(95), ..0.5);
            });
        }
    }
}

#[test]
fn the_order_of_the_first_slow_replies_starts_no_probe() {
    let load = Load::open("GET /pay", &[Compute(0.0005), Call(0.1)], 200.0);
    let scenario = Scenario {
        trouble: Some(Trouble { during: 5.0..15.0, times_as_slow: 30.0, share_failing: 0.0 }),
        ..Scenario::new(20.0, vec![Load { patience: Some(5.0), ..load }])
    };
    for seed in 0..20 {
        assert_eq!(scenario.run(seed).all().count(Fate::Left), 0, "seed {seed}");
    }
}

#[test]
fn a_route_that_only_waits_is_not_held_for_anothers_memory() {
    let polls = Load::open("GET /poll", &[Compute(0.002), Wait(10.0)], 30.0);
    let images = Load::open("GET /image", &[Compute(0.05), Allocate(100 * MB), Wait(0.1)], 1.0);
    let loads = vec![Load { patience: Some(15.0), ..polls }, images];
    let scenario = Scenario { memory_limit: 1024 * MB, ..Scenario::new(80.0, loads) };
    Marks::default().run("polls beside images", ALL, &scenario, |marks, history| {
        marks.expect("share unserved", history.during(30.0..80.0).unserved_share(), ..=0.0);
    });
}

#[test]
fn a_request_that_never_ends_hides_no_leak() {
    let endless = Load::closed("GET /download", &[Wait(1000.0)], 1);
    let loads = vec![Load::open("GET /page", LIGHT, 20.0), endless];
    let mut scenario = Scenario { memory_limit: 512 * MB, ..Scenario::new(200.0, loads) };
    scenario.app.leak_per_request = MB / 7;
    Marks::default().run("a leak", ALL, &scenario, |marks, history| {
        marks.expect("peak", (history.peak_memory / MB) as f64, ..=512.0);
    });
}

#[test]
fn requests_that_hold_memory_wait_for_it() {
    let mut marks = Marks::default();
    for (wait, megabytes, hold) in [(0.0, 50, 1.0), (0.3, 50, 3.0), (0.6, 30, 2.0), (0.1, 150, 0.5)]
    {
        let steps =
            [Wait(wait), Compute(megabytes as f64 / 2000.0), Allocate(megabytes * MB), Wait(hold)];
        for start in [0.0, 5.0] {
            let flood = Load { during: start..30.0, ..Load::closed("GET /report", &steps, 60) };
            let loads = vec![
                flood,
                Load::open("GET /light", LIGHT, 50.0),
                Load::closed("GET /report", &steps, 1),
            ];
            let scenario = Scenario { memory_limit: 1024 * MB, ..Scenario::new(30.0, loads) };
            marks.run(
                &format!("{megabytes} MB after {wait} s, from {start} s"),
                ALL,
                &scenario,
                |marks, history| {
                    marks.expect("peak", (history.peak_memory / MB) as f64, ..=1024.0);
                    marks.expect("killed", history.all().count(Fate::Failed) as f64, ..=0.0);
                    let running =
                        history.during(10.0..30.0).of(0).served_per_second() * (wait + hold);
                    marks.expect("megabytes in use", running * megabytes as f64, 300.0..);
                    marks.expect("light p95", history.all().of(1).percentile(95), ..0.05);
                },
            );
        }
    }
}

#[test]
fn workers_do_not_come_and_go_with_each_wave_of_requests_that_hold_memory() {
    let steps = [Wait(0.02), Compute(0.01), Allocate(12 * MB), Wait(2.3)];
    let loads = vec![Load { patience: Some(9.0), ..Load::open("GET /report", &steps, 50.0) }];
    let mut scenario =
        Scenario { memory_limit: 1100 * MB, ..Scenario::new(60.0, loads) }.with_cpus(8.0);
    (scenario.policy.app_size, scenario.policy.is_preloaded) = (90 * MB, false);
    Marks::default().run("waves", ALL, &scenario, |marks, history| {
        let retired = history.decisions.iter().filter(|it| it.contains("fewer would do,"));
        marks.expect("workers retired", retired.count() as f64, ..=7.0);
        marks.expect("peak", (history.peak_memory / MB) as f64, ..=1100.0);
    });
}

#[test]
fn a_request_that_takes_its_memory_little_by_little_is_no_leak() {
    let steps: Vec<_> = [[Compute(0.01), Allocate(5 * MB), Wait(0.5)]; 40].concat();
    let rare = Load { during: 0.0..1.0, ..Load::closed("GET /export", &steps, 1) };
    let loads = vec![Load { during: 30.0..31.0, ..rare.clone() }, rare];
    let mut scenario = Scenario { memory_limit: 1024 * MB, ..Scenario::new(55.0, loads) };
    scenario.policy.app_size = 500 * MB;
    Marks::default().run("an export", ALL, &scenario, |marks, history| {
        marks.expect("served", history.all().count(Fate::Served) as f64, 2.0..);
        let later = history.worker_changes.iter().filter(|at| **at > 30.0);
        marks.expect("workers that came or went", later.count() as f64, ..=0.0);
    });
}

#[test]
fn requests_of_mixed_sizes_are_no_leak() {
    let loads = [20, 60].map(|megabytes| {
        Load::closed("GET /hold", &[Compute(0.02), Allocate(megabytes * MB), Wait(0.4)], 20)
    });
    let scenario = Scenario { memory_limit: 400 * MB, ..Scenario::new(30.0, loads.into()) };
    Marks::default().run("mixed sizes", ALL, &scenario, |marks, history| {
        let evicted = history.decisions.iter().filter(|it| it.contains("falling by"));
        marks.expect("evictions", evicted.count() as f64, ..=0.0);
    });
}

#[test]
fn a_leaking_worker_is_replaced_while_long_requests_can_still_finish() {
    let loads = vec![
        Load::open("GET /page", LIGHT, 20.0),
        Load::open("GET /long", &[Compute(0.0002), Wait(8.0)], 1.0),
    ];
    let mut scenario = Scenario { memory_limit: 256 * MB, ..Scenario::new(200.0, loads) };
    scenario.app.leak_per_request = MB / 7;
    Marks::default().run("a leak", ALL, &scenario, |marks, history| {
        marks.expect("peak", (history.peak_memory / MB) as f64, ..=256.0);
        marks.expect("share unserved", history.all().unserved_share(), ..=0.0);
        marks.expect("starts and ends", history.worker_changes.len() as f64, ..=20.0);
    });
}

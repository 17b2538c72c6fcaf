//! Workers with no GIL.

use forebay_sim::Step::{Compute, Wait};
use forebay_sim::workloads::{self, HEAVY_SECONDS, PAGE, PAGE_SECONDS};
use forebay_sim::{History, Load, MB, Scenario};

use crate::marks::{Kind, Marks, THREADS};

const CPUS: [f64; 5] = [1.0, 1.5, 2.0, 4.0, 16.0];

fn in_one_process(mut scenario: Scenario) -> Scenario {
    scenario.policy.max_workers = Some(1);
    scenario.with_free_threads(1.0)
}

fn share(history: &History, load: usize, seconds: f64, cpus: f64) -> f64 {
    history.during(10.0..20.0).of(load).served_per_second() * seconds / cpus
}

fn last_workers(history: &History) -> f64 {
    history.workers.last().copied().unwrap_or_default() as f64
}

#[test]
fn one_process_fills_the_cores_with_requests_of_any_length() {
    let mut marks = Marks::default();
    for cpus in CPUS {
        for seconds in [0.001, 0.005, PAGE_SECONDS, HEAVY_SECONDS] {
            let load = Load::closed("GET /", &[Compute(seconds)], 3 * cpus.ceil() as usize);
            let scenario = in_one_process(Scenario::new(20.0, vec![load]).with_cpus(cpus));
            let kinds = if seconds < 0.005 { THREADS } else { &[Kind::Threads, Kind::ThreadPool] };
            marks.run(&format!("{seconds} s"), kinds, &scenario, |marks, history| {
                marks.expect("share of the CPUs", share(history, 0, seconds, cpus), 0.9..);
            });
        }
    }
}

#[test]
fn one_process_fills_the_cores_with_requests_that_also_wait() {
    let mut marks = Marks::default();
    for cpus in CPUS {
        let load = Load::closed("GET /", &[Wait(0.1), Compute(0.02)], 30 * cpus.ceil() as usize);
        let scenario = in_one_process(Scenario::new(20.0, vec![load]).with_cpus(cpus));
        marks.run("waits", THREADS, &scenario, |marks, history| {
            marks.expect("share of the CPUs", share(history, 0, 0.02, cpus), 0.8..);
        });
    }
}

#[test]
fn an_overload_is_queued_and_not_let_in() {
    let mut marks = Marks::default();
    for cpus in CPUS {
        let load = Load::open("GET /", PAGE, 5.0 * cpus / PAGE_SECONDS);
        let load = Load { patience: Some(1.0), ..load };
        let scenario = in_one_process(Scenario::new(20.0, vec![load]).with_cpus(cpus));
        marks.run("five times", THREADS, &scenario, |marks, history| {
            marks.expect("share of the CPUs", share(history, 0, PAGE_SECONDS, cpus), 0.8..);
        });
    }
}

#[test]
fn a_light_route_stays_fast_in_one_process() {
    let mut marks = Marks::default();
    for cpus in [2.0, 4.0, 16.0] {
        let scenario = in_one_process(workloads::isolation(cpus));
        marks.run("isolation", THREADS, &scenario, |marks, history| {
            marks.expect("light p99", history.during(5.0..20.0).of(0).p99(), ..0.04);
            marks.expect("heavy share of the CPUs", share(history, 1, HEAVY_SECONDS, cpus), 0.7..);
        });
    }
}

#[test]
fn processes_stay_only_where_threads_get_in_each_others_way() {
    let mut marks = Marks::default();
    for cpus in [2.0, 4.0, 16.0] {
        for (slowdown, workers) in [(1.0, 1.0), (2.0, cpus)] {
            let load = Load::closed("GET /", PAGE, 4 * cpus as usize);
            let scenario = Scenario::new(20.0, vec![load]).with_cpus(cpus);
            let scenario = scenario.with_free_threads(slowdown);
            marks.run(&format!("{slowdown} times"), THREADS, &scenario, |marks, history| {
                marks.expect("workers", last_workers(history), workers..=workers);
                marks.expect("share of the CPUs", share(history, 0, PAGE_SECONDS, cpus), 0.9..);
            });
        }
    }
}

#[test]
fn quick_pages_do_not_get_in_each_others_way_within_a_process() {
    let mut marks = Marks::default();
    for cpus in [2.0, 4.0] {
        let load = Load::closed("GET /", &[Compute(0.002)], 8 * cpus as usize);
        let scenario = Scenario::new(20.0, vec![load]).with_cpus(cpus).with_free_threads(2.0);
        marks.run("2 ms", THREADS, &scenario, |marks, history| {
            marks.expect("share of the CPUs", share(history, 0, 0.002, cpus), 0.85..);
        });
    }
}

#[test]
fn quick_pages_do_not_wait_for_requests_that_are_asleep() {
    let mut marks = Marks::default();
    let quick = Load::open("GET /quick", &[Compute(0.002)], 50.0);
    let asleep = Load::open("GET /asleep", &[Compute(0.002), Wait(0.2)], 50.0);
    let scenario = in_one_process(Scenario::new(20.0, vec![quick, asleep]).with_cpus(2.0));
    marks.run("2 ms", THREADS, &scenario, |marks, history| {
        marks.expect("quick p99", history.during(5.0..20.0).of(0).p99(), ..0.006);
    });
}

#[test]
fn a_steady_load_is_tried_once_and_a_different_one_again() {
    let first = Load { during: 0.0..100.0, ..Load::closed("GET /a", PAGE, 8) };
    let second = Load { during: 100.0..200.0, ..Load::closed("GET /b", &[Compute(0.005)], 8) };
    let scenario = Scenario::new(200.0, vec![first, second]).with_free_threads(1.0);

    Marks::default().run("two loads", THREADS, &scenario, |marks, history| {
        let trials = history.decisions.iter().filter(|it| it.contains("workers 1 -> 2")).count();
        marks.expect("trials", trials as f64, 2.0..=2.0);
    });
}

#[test]
fn more_clients_are_tried_again_although_the_rate_is_the_same() {
    let more = Load { during: 20.0..40.0, ..Load::closed("GET /", PAGE, 20) };
    let loads = vec![Load::closed("GET /", PAGE, 4), more];
    let scenario = Scenario::new(40.0, loads).with_free_threads(1.0);

    Marks::default().run("a rise", THREADS, &scenario, |marks, history| {
        let trials = history.decisions.iter().filter(|it| it.contains("workers 1 -> 2")).count();
        marks.expect("trials", trials as f64, 2.0..=3.0);
    });
}

#[test]
fn a_large_app_gets_every_core_from_one_copy() {
    let mut scenario = workloads::cpu(4.0, 2).with_free_threads(1.0);
    (scenario.policy.app_size, scenario.policy.is_preloaded) = (220 * MB, false);
    scenario.memory_limit = 320 * MB;

    Marks::default().run("320 MB", THREADS, &scenario, |marks, history| {
        marks.expect("share of the CPUs", share(history, 0, HEAVY_SECONDS, 4.0), 0.9..);
        marks.expect("peak MB", (history.peak_memory / MB) as f64, ..320.0);
    });
}

#[test]
fn saturation_counts_every_core_that_one_process_can_fill() {
    let load = Load::open("GET /", PAGE, 2.0 / PAGE_SECONDS);
    let scenario = in_one_process(Scenario::new(20.0, vec![load]).with_cpus(4.0));

    Marks::default().run("half", THREADS, &scenario, |marks, history| {
        let last = history.saturation.last().copied().unwrap_or_default();
        marks.expect("saturation", last.value, 0.4..0.6);
    });
}

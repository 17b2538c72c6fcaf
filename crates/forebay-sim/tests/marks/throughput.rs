//! Using what the machine has, and keeping routes out of each other's way.

use forebay_sim::Step::{Compute, Wait};
use forebay_sim::workloads::{self, HEAVY_SECONDS, PAGE, PAGE_SECONDS};
use forebay_sim::{CpuSensor, Fate, History, Load, Scenario};

use crate::marks::{ALL, Kind, Marks, THREADS, UNPOOLED};

fn heavy_share(history: &History, load: usize, cpus: f64) -> f64 {
    history.during(5.0..20.0).of(load).served_per_second() * HEAVY_SECONDS / cpus
}

fn expect_isolation(marks: &mut Marks, history: &History, cpus: f64) {
    // A quota stops every process for the rest of its period, and no server can prevent that.
    let stopped = 0.1 * (1.0 - cpus).max(0.0);
    marks.expect("light p99", history.during(5.0..20.0).of(0).p99() - stopped, ..0.04);
    marks.expect("heavy share of the CPUs", heavy_share(history, 1, cpus), 0.7..);
}

#[test]
fn a_seed_gives_one_history() {
    let scenario = workloads::isolation(1.5);

    assert!(scenario.run(1) == scenario.run(1));
    assert!(scenario.run(1) != scenario.run(2));
}

#[test]
fn the_model_has_one_gil_to_a_worker_and_no_more_cpu_than_its_quota() {
    let mut marks = Marks::default();
    for (cpus, workers, cores_used) in [(4.0, 1, 1.0), (2.0, 4, 2.0), (1.5, 4, 1.5)] {
        let scenario = workloads::cpu(cpus, 2).pinned(workers, 4);
        marks.run("pinned", THREADS, &scenario, |marks, history| {
            marks.expect(
                "share of the expected CPU",
                heavy_share(history, 0, cores_used),
                0.95..1.05,
            );
        });
    }
}

#[test]
fn cpu_bound_requests_fill_the_cores() {
    let mut marks = Marks::default();
    for cpus in [0.5, 1.0, 1.5, 2.0, 4.0, 16.0, 64.0] {
        for clients in [1, 3] {
            let case = format!("{clients} to a core");
            marks.run(&case, ALL, &workloads::cpu(cpus, clients), |marks, history| {
                marks.expect("share of the CPUs", heavy_share(history, 0, cpus), 0.9..);
                marks.expect("workers", history.workers[19] as f64, ..=cpus.ceil() + 1.0);
            });
        }
    }
}

#[test]
fn brief_requests_fill_the_cores() {
    let scenario = Scenario::new(3.0, vec![Load::closed("GET /", &[Compute(0.0005)], 64)]);
    Marks::default().run("brief", ALL, &scenario.with_cpus(4.0), |marks, history| {
        let share = history.during(1.0..3.0).served_per_second() * 0.0005 / 4.0;
        marks.expect("share of the CPUs", share, 0.85..);
    });
}

#[test]
fn a_burst_of_sleepers_is_soon_inside_the_app() {
    let mut marks = Marks::default();
    for cpus in [0.5, 1.0, 2.0, 16.0] {
        let mut scenario = workloads::cold_burst().with_cpus(cpus);
        marks.run("never seen", ALL, &scenario, |marks, history| {
            marks.expect("the last start", history.last_start(), ..1.5);
        });
        let first = Load { most_requests: 1, ..scenario.loads[0].clone() };
        scenario.loads[0].during.start = 10.0;
        scenario.loads.push(first);
        marks.run("known", ALL, &scenario, |marks, history| {
            marks.expect("the last start", history.last_start(), ..10.3);
        });
    }
}

#[test]
fn long_waits_all_run_at_once() {
    let mut marks = Marks::default();
    for cpus in [0.5, 2.0, 16.0] {
        marks.run(
            "10 s",
            UNPOOLED,
            &workloads::long_blocking().with_cpus(cpus),
            |marks, history| {
                marks.expect("the last end", history.last_end(), ..=103.0);
                marks.expect("served", history.all().count(Fate::Served) as f64, 2000.0..);
            },
        );
    }
}

fn check_isolation(kind: Kind) {
    let mut marks = Marks::default();
    for cpus in [0.5, 1.0, 2.0, 4.0, 16.0] {
        let scenario = workloads::isolation(cpus);
        marks.run("flood", &[kind], &scenario, |marks, history| {
            expect_isolation(marks, history, cpus)
        });
    }
}

#[test]
fn a_light_route_stays_quick_beside_floods_on_threads() {
    check_isolation(Kind::Threads);
}

#[test]
fn a_light_route_stays_quick_beside_floods_on_an_event_loop() {
    check_isolation(Kind::EventLoop);
}

#[test]
fn a_light_route_stays_quick_beside_floods_in_a_thread_pool() {
    check_isolation(Kind::ThreadPool);
}

#[test]
fn urls_that_never_repeat_are_served_as_well_as_one() {
    let scenario = Scenario::new(20.0, vec![Load::closed("GET /*/posts/*", PAGE, 32)]);
    Marks::default().run("names", ALL, &scenario, |marks, history| {
        let share = history.during(5.0..20.0).served_per_second() * PAGE_SECONDS / 2.0;
        marks.expect("share of the CPUs", share, 0.9..);
    });
}

#[test]
fn faulty_cpu_readings_do_little_harm() {
    let mut marks = Marks::default();
    for cpu_sensor in [CpuSensor::NoRunQueue, CpuSensor::Patchy, CpuSensor::Missing] {
        let case = format!("{cpu_sensor:?}");
        let cpu = Scenario { cpu_sensor, ..workloads::cpu(4.0, 3) };
        marks.run(&case, UNPOOLED, &cpu, |marks, history| {
            marks.expect("share of the CPUs", heavy_share(history, 0, 4.0), 0.9..);
            marks.expect("workers", history.workers[19] as f64, ..=5.0);
        });
        let burst = Scenario { cpu_sensor, ..workloads::cold_burst() };
        marks.run(&case, UNPOOLED, &burst, |marks, history| {
            marks.expect("the last start", history.last_start(), ..1.5);
        });
        let isolation = Scenario { cpu_sensor, ..workloads::isolation(2.0) };
        marks.run(&case, THREADS, &isolation, |marks, history| {
            expect_isolation(marks, history, 2.0)
        });
    }
}

/// While they wait for their database the interpreter looks idle, and then they all want it at once.
#[test]
fn requests_that_wait_and_then_compute_do_not_pile_up() {
    let mut marks = Marks::default();
    for (wait, cpu) in [(0.1, 0.5), (0.8, 0.5), (0.4, 0.1), (3.0, 0.2)] {
        let steps = [Wait(wait), Compute(cpu)];
        let load = |share: f64, during| Load {
            during,
            patience: Some(4.0 * wait + 10.0 * cpu),
            ..Load::open("GET /report", &steps, share * 2.0 / cpu)
        };
        let scenario = Scenario::new(90.0, vec![load(0.3, 0.0..10.0), load(20.0, 10.0..90.0)]);
        marks.run(&format!("{wait} s, then {cpu} s"), ALL, &scenario, |marks, history| {
            let share = history.during(40.0..70.0).served_per_second() * cpu / 2.0;
            marks.expect("share of the CPUs", share, 0.8..);
        });
    }
}

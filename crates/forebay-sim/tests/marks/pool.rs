//! How many processes and threads there are, and their memory.

use forebay_sched::Threads;
use forebay_sim::Step::{Compute, Wait};
use forebay_sim::workloads::{self, HEAVY, HEAVY_SECONDS, LIGHT, PAGE, SLEEPER};
use forebay_sim::{Load, MB, Scenario};

use crate::marks::{ALL, Marks, THREADS, UNPOOLED};

fn check_memory(marks: &mut Marks, case: &str, scenario: &Scenario) {
    let limit = scenario.memory_limit;
    marks.run(&format!("{case}, {} MB", limit / MB), UNPOOLED, scenario, |marks, history| {
        marks.expect("peak share of the limit", history.peak_memory as f64 / limit as f64, ..=1.0);
        marks.expect("share unserved", history.all().unserved_share(), ..=0.0);
    });
}

#[test]
fn memory_stays_within_its_limit_and_everything_is_answered() {
    let mut marks = Marks::default();
    for (limit, cpus) in [(512, 2.0), (512, 16.0), (1024, 2.0), (1024, 16.0)] {
        let mut scenario = workloads::memory(limit * MB).with_cpus(cpus);
        check_memory(&mut marks, "half copied", &scenario);
        scenario.app.copied_share = 0.95;
        check_memory(&mut marks, "nearly all copied", &scenario);
        scenario.policy.is_preloaded = false;
        check_memory(&mut marks, "imported", &scenario);
    }
}

#[test]
fn a_lone_worker_does_not_take_a_whole_burst_of_unknown_hogs() {
    Marks::default().run("512 MB", UNPOOLED, &workloads::memory(512 * MB), |marks, history| {
        // The burst is of eight, and together they would hold the GIL for eight times as long as one.
        marks.expect("p99 of the pages", history.all().of(0).p99(), ..4.0 * HEAVY_SECONDS);
    });
}

#[test]
fn workers_that_grow_slowly_stay_within_the_limit() {
    let mut scenario = workloads::memory(512 * MB).with_cpus(16.0);
    (scenario.app.copied_share, scenario.app.requests_to_copy) = (0.95, 2000);
    check_memory(&mut Marks::default(), "slow growth", &scenario);
}

#[test]
fn a_leaking_worker_is_replaced_in_time() {
    let mut scenario = workloads::memory(512 * MB);
    scenario.app.leak_per_request = MB / 8;
    check_memory(&mut Marks::default(), "leak", &scenario);
}

#[test]
fn steady_load_keeps_the_same_processes_for_ten_minutes() {
    let mut marks = Marks::default();
    let mixed = vec![Load::open("GET /light", LIGHT, 10.0), Load::open("GET /heavy", HEAVY, 2.0)];
    for (case, cpus, loads) in [
        ("a fifth busy", 2.0, vec![Load::open("GET /page", PAGE, 20.0)]),
        ("mostly busy", 2.0, vec![Load::open("GET /page", PAGE, 70.0)]),
        ("a tenth busy", 8.0, vec![Load::open("GET /page", PAGE, 40.0)]),
        ("saturated", 4.0, vec![Load::closed("GET /heavy", HEAVY, 8)]),
        ("waiting", 2.0, vec![Load::open("GET /wait", SLEEPER, 50.0)]),
        ("mixed", 2.0, mixed),
    ] {
        let scenario = Scenario::new(660.0, loads).with_cpus(cpus);
        marks.run(case, UNPOOLED, &scenario, |marks, history| {
            let changes = history.worker_changes.iter().filter(|at| **at > 60.0).count();
            marks.expect("changes after the first minute", changes as f64, ..=0.0);
        });
    }
}

#[test]
fn pages_on_either_side_of_long_get_no_more_workers_than_cores() {
    let page = |cpu: f64| [Compute(cpu / 2.0), Wait(0.001), Compute(cpu / 2.0)];
    let pages = [("GET /home", 0.008), ("GET /list", 0.020), ("GET /article", 0.012)];
    let loads = pages.map(|(label, cpu)| Load::closed(label, &page(cpu), 10));
    let scenario = Scenario::new(60.0, loads.into());
    Marks::default().run("saturated", UNPOOLED, &scenario, |marks, history| {
        marks.expect("workers", history.workers[59] as f64, 2.0..=2.0);
    });
}

#[test]
fn an_idle_server_shrinks_by_one_worker_a_minute() {
    let load = Load { during: 0.0..10.0, ..Load::closed("GET /heavy", HEAVY, 16) };
    let scenario = Scenario::new(360.0, vec![load]).with_cpus(4.0);
    Marks::default().run("idle", ALL, &scenario, |marks, history| {
        marks.expect("workers under load", history.workers[9] as f64, 4.0..);
        marks.expect("workers at the end", history.workers[359] as f64, 1.0..=1.0);
        marks.expect("share unserved", history.all().unserved_share(), ..=0.0);
        for pair in history.worker_changes.windows(2).filter(|pair| pair[0] > 10.0) {
            marks.expect("time between retirements", pair[1] - pair[0], 59.0..);
        }
    });
}

#[test]
fn threads_retire_after_a_burst_while_a_trickle_goes_on() {
    let mut scenario = Scenario { seconds: 45.0, ..workloads::cold_burst() };
    scenario.loads.push(Load::open("GET /light", LIGHT, 20.0));
    Marks::default().run("burst", THREADS, &scenario, |marks, history| {
        marks.expect("threads in the burst", history.threads[2] as f64, 300.0..);
        marks.expect("threads afterwards", history.threads[40] as f64, ..=8.0);
    });
}

#[test]
fn single_threaded_workers_grow_in_number() {
    let load = Load::closed("GET /api", &[Compute(0.001), Wait(0.1)], 20);
    let mut scenario = Scenario::new(20.0, vec![load]);
    scenario.policy.threads = Some(Threads::exactly(1));
    Marks::default().run("one thread", THREADS, &scenario, |marks, history| {
        let share = history.during(5.0..20.0).served_per_second() * 0.101 / 20.0;
        marks.expect("share of what is possible", share, 0.9..);
        marks.expect("workers", history.workers[19] as f64, 18.0..=21.0);
    });
}

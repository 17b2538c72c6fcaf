//! This test weighs its own process, so it shares it with no other.

#![cfg(test)]

use std::time::{Duration, Instant};

use forebay_sched::{Action, Arrival, CpuBudget, Outcome, Policy, Report, Scheduler, WorkerId};

fn resident_kilobytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse().unwrap()
}

#[test]
fn a_million_distinct_urls_take_bounded_memory() {
    let (mut now, wall) = (Instant::now(), Duration::from_millis(1));
    let budget = CpuBudget { cores: 1.0, is_throttled: false };
    let mut scheduler = Scheduler::new(Policy::default(), budget, now);
    scheduler.handle_worker_ready(WorkerId(0), <_>::default(), now);
    let (before, mut finished) = (resident_kilobytes(), 0);

    for id in 0..1_000_000 {
        let (label, outcome) = match id % 4 {
            0 => (format!("GET /missing{id}"), Outcome::NotFound),
            1 => (format!("GET /users/u{id}/posts/p{id}"), Outcome::Served),
            2 => (format!("GET /shop{}/item{id}", id % 1000), Outcome::Served),
            _ => (format!("METHOD{id} /"), Outcome::Failed),
        };
        scheduler.handle_arrival(
            Arrival { id, label: &label, client: id, is_write: true, ..Arrival::default() },
            now,
        );
        while let Some(action) = scheduler.poll_action(now) {
            if let Action::Send(placement) = action {
                scheduler.handle_started(&placement);
                let report = Report {
                    outcome,
                    wall,
                    cpu: placement.is_timed.then_some(wall / 2),
                    blocked: Duration::ZERO,
                };
                scheduler.handle_finished(&placement, report, now + wall);
                finished += 1;
            }
        }
        now += wall;
        if id % 20 == 0 {
            scheduler.handle_window(now, Duration::ZERO, [].iter());
        }
    }

    assert_eq!(finished, 1_000_000);
    let growth = resident_kilobytes().saturating_sub(before);
    assert!(growth < 4096, "it grew by {growth} kB");
}

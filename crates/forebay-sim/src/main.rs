//! Prints automatic sizing beside the best fixed setting, as a Markdown table.

use std::thread;

use forebay_sim::workloads::{self, HEAVY_SECONDS, PAGE_SECONDS, ROUND_TRIPS};
use forebay_sim::{History, MB, Scenario};

const CPUS: [f64; 7] = [0.5, 1.0, 1.5, 2.0, 4.0, 16.0, 64.0];
/// 28, 60 and 116 bring four, two and one workers close to what the database allows.
const THREADS: [usize; 7] = [1, 4, 16, 28, 60, 116, 256];
/// No workload here has use for more threads in all, and such settings are slow to simulate.
const MOST_THREADS: usize = 1100;
const SEEDS: u64 = 3;

struct Workload {
    name: &'static str,
    figure: &'static str,
    scenario: fn(f64) -> Scenario,
    judge: fn(&Scenario, &History) -> Score,
}

/// Scores are ranked by whether they meet the workload's condition, and then by merit.
#[derive(PartialEq, PartialOrd)]
struct Score {
    meets_condition: bool,
    merit: f64,
    text: String,
}

impl Score {
    fn share(share: f64) -> Self {
        Self { meets_condition: true, merit: share, text: format!("{:.0}%", 100.0 * share) }
    }

    fn time(seconds: f64) -> Self {
        let text = if seconds.is_finite() { format!("{seconds:.2} s") } else { "never".into() };
        Self { meets_condition: true, merit: -seconds, text }
    }

    fn provided(self, meets_condition: bool, detail: String) -> Self {
        Self { meets_condition, text: format!("{}, {detail}", self.text), ..self }
    }

    /// Two scores that read the same are equal, so that the smaller setting wins.
    fn beats(&self, other: &Self) -> bool {
        self > other && self.text != other.text
    }
}

const WORKLOADS: [Workload; 8] = [
    Workload {
        name: "cpu",
        figure: "share of the CPUs",
        scenario: |cpus| workloads::cpu(cpus, 3),
        judge: |scenario, history| Score::share(heavy_share(scenario, history, 0)),
    },
    Workload {
        name: "cold burst",
        figure: "time until all 300 are inside the app",
        scenario: |cpus| workloads::cold_burst().with_cpus(cpus),
        judge: |_, history| Score::time(history.last_start()),
    },
    Workload {
        name: "blocking",
        figure: "time for 2,000 requests of 10 s from 200 clients",
        scenario: |cpus| workloads::long_blocking().with_cpus(cpus),
        judge: |_, history| Score::time(history.last_end()),
    },
    Workload {
        name: "database",
        figure: "share of what 100 connections allow, and errors (at most 1%)",
        scenario: |cpus| workloads::database(0.1).with_cpus(cpus),
        judge: judge_database,
    },
    Workload {
        name: "4 replicas",
        figure: "the same, with four servers on the one database",
        scenario: |cpus| Scenario { replicas: 4, ..workloads::database(0.1).with_cpus(cpus) },
        judge: judge_database,
    },
    Workload {
        name: "isolation",
        figure: "the heavy route's share of the CPUs, and the light one's p99 (under 40 ms)",
        scenario: workloads::isolation,
        judge: |scenario, history| {
            let p99 = history.during(5.0..20.0).of(0).p99();
            Score::share(heavy_share(scenario, history, 1))
                .provided(p99 < 0.04, format!("{:.0} ms", 1000.0 * p99))
        },
    },
    Workload {
        name: "overload",
        figure: "share of capacity delivered at five times capacity, with 1 s of patience",
        scenario: |cpus| Scenario { seconds: 15.0, ..workloads::cpu_overload(cpus, 5.0, 1.0) },
        judge: |scenario, history| {
            let served = history.during(5.0..15.0).served_per_second();
            Score::share(served * PAGE_SECONDS / scenario.cpus())
        },
    },
    Workload {
        name: "memory",
        figure: "share answered, and peak memory (at most 512 MB)",
        scenario: |cpus| workloads::memory(512 * MB).with_cpus(cpus),
        judge: |scenario, history| {
            let peak = history.peak_memory;
            Score::share(1.0 - history.all().unserved_share())
                .provided(peak <= scenario.memory_limit, format!("{} MB", peak / MB))
        },
    },
];

fn heavy_share(scenario: &Scenario, history: &History, load: usize) -> f64 {
    history.during(5.0..20.0).of(load).served_per_second() * HEAVY_SECONDS / scenario.cpus()
}

fn judge_database(_: &Scenario, history: &History) -> Score {
    let settled = history.during(30.0..60.0);
    let errors = settled.unserved_share();
    Score::share(settled.served_per_second() * ROUND_TRIPS * 0.1 / 100.0)
        .provided(errors <= 0.01, format!("{:.1}%", 100.0 * errors))
}

impl Workload {
    fn score(&self, scenario: &Scenario, seed: u64) -> Score {
        (self.judge)(scenario, &scenario.run(seed))
    }

    fn worst(&self, scenario: &Scenario) -> String {
        let scores = (0..SEEDS).map(|seed| self.score(scenario, seed));
        let worst = scores.reduce(|worst, score| if score < worst { score } else { worst });
        worst.map_or_else(String::new, |score| match score.meets_condition {
            true => score.text,
            false => format!("{} (!)", score.text),
        })
    }

    /// The search has a seed of its own, so that it cannot pick a setting for its luck.
    fn best_setting(&self, scenario: &Scenario) -> (usize, usize) {
        let cores = scenario.cpus().ceil() as usize;
        let mut counts = vec![1, 2, 4, cores, cores + 1, 2 * cores + 1];
        counts.sort_unstable();
        counts.dedup();
        let grid = counts.iter().flat_map(|&workers| THREADS.map(|threads| (workers, threads)));
        let grid =
            grid.filter(|(workers, threads)| scenario.replicas * workers * threads <= MOST_THREADS);
        let scored = grid.map(|(workers, threads)| {
            (self.score(&scenario.clone().pinned(workers, threads), SEEDS), (workers, threads))
        });
        let best = scored.reduce(|best, next| if next.0.beats(&best.0) { next } else { best });
        best.map_or((1, 1), |(_, setting)| setting)
    }

    fn row(&self, cpus: f64) -> String {
        let scenario = (self.scenario)(cpus);
        let (workers, threads) = self.best_setting(&scenario);
        format!(
            "| {} | {cpus} | {} | {} | {} | {workers} × {threads} |",
            self.name,
            self.worst(&scenario),
            self.worst(&scenario.clone().on_event_loop()),
            self.worst(&scenario.clone().pinned(workers, threads)),
        )
    }
}

fn main() {
    println!("**Simulated, not measured.** Each figure is the worst of {SEEDS} seeds.");
    println!("Fractional CPUs are quotas. Fixed settings use the same queue as automatic sizing.");
    println!("(!) marks a missed condition.\n");
    for workload in &WORKLOADS {
        println!("- {}: {}", workload.name, workload.figure);
    }
    println!(
        "\n| Workload | CPUs | Automatic, threads | Automatic, event loop | Best fixed | Workers × threads |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for workload in &WORKLOADS {
        thread::scope(|scope| {
            for row in CPUS.map(|cpus| scope.spawn(move || workload.row(cpus))) {
                println!("{}", row.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
        });
    }
}

//! Draws a scenario from a seed: a machine, an app, a mix of routes, and what goes wrong.

use crate::Step::{self, *};
use crate::random::Random;
use crate::{Clients, Load, MB, Scenario, Trouble};

const SECONDS: f64 = 40.0;
/// More would only make the simulation slow, so a large machine gets costly requests instead.
const MOST_PER_SECOND: f64 = 600.0;
const MOST_AT_ONCE: f64 = 600.0;
const LABELS: [&str; 4] = ["GET /a", "GET /b", "POST /c", "GET /d"];

impl Scenario {
    pub fn drawn(seed: u64) -> Self {
        let random = &mut Random(seed ^ 0x5CE9_A210);
        let cpus = random.pick(&[1.0, 1.0, 1.5, 2.0, 2.0, 2.0, 4.0, 4.0, 8.0, 16.0, 32.0, 64.0]);
        let mut scenario = Self::new(SECONDS, Vec::new()).with_cpus(cpus);
        scenario.replicas = if cpus > 8.0 { 1 } else { random.pick(&[1, 1, 1, 1, 2, 4]) };
        scenario.policy.app_size = random.between(30.0, 300.0) as u64 * MB;
        scenario.policy.is_preloaded = random.share() < 0.8;
        let copies = 3.0 + random.between(0.5, 8.0) * cpus;
        scenario.memory_limit = 256 * MB + (copies * scenario.policy.app_size as f64) as u64;
        scenario.app.copied_share = random.between(0.2, 0.9);
        scenario.app.leak_per_request = random.pick(&[0, 0, 0, 0, 0, 0, 0, 0, 0, MB / 32]);
        scenario.app.keeps_connections = random.share() < 0.5;
        scenario.database.connections = random.between(10.0, 200.0) as usize;
        scenario.database.queries = random.between(1.0, 40.0) as usize;
        let start = random.between(3.0, 20.0);
        scenario.trouble = Some(Trouble {
            during: start..start + random.between(5.0, 30.0),
            times_as_slow: if random.share() < 0.7 { random.between(2.0, 40.0) } else { 1.0 },
            share_failing: random.pick(&[0.0, 0.0, 0.1, 0.5, 1.0]),
        });
        for label in LABELS.into_iter().take(random.pick(&[1, 1, 2, 2, 3, 4])) {
            let steps = draw_steps(&scenario, random);
            scenario.loads.extend(draw_loads(&scenario, label, &steps, random));
        }
        match random.pick(&[0, 0, 1, 2]) {
            0 => scenario,
            1 => scenario.on_event_loop(),
            _ => scenario.on_thread_pool(),
        }
    }

    /// In a few words, to tell one drawn scenario from another.
    pub fn describe(&self) -> String {
        let kind = match (self.policy.threads, self.app.uses_thread_pool) {
            (Some(_), _) => "threads",
            (None, false) => "event loop",
            (None, true) => "thread pool",
        };
        let mut routes: Vec<_> = self.loads.iter().map(|load| name_of(&load.steps)).collect();
        routes.dedup();
        format!("{} × {} CPUs, {kind}: {}", self.replicas, self.cpus(), routes.join(", "))
    }
}

fn name_of(steps: &[Step]) -> &'static str {
    match steps {
        [Compute(_)] => "computes",
        [Compute(_), Wait(_)] => "computes and waits",
        [Wait(_), Compute(_)] => "waits and computes",
        [_, SometimesCompute(..)] => "is sometimes costly",
        [_, Call(_)] => "calls a dependency",
        [_, Query(_)] => "calls a service that queues",
        [_, Connect, ..] => "uses a database",
        _ => "holds memory",
    }
}

fn draw_steps(scenario: &Scenario, random: &mut Random) -> Vec<Step> {
    let least_cpu = (scenario.cpus() * scenario.replicas as f64 / MOST_PER_SECOND).max(0.002);
    let (little, much) = (random.between(0.0002, 0.003), random.between(least_cpu, 0.5));
    let (wait, long_wait) = (random.between(0.005, 0.3), random.between(0.1, 5.0));
    match random.pick(&[0, 1, 2, 3, 4, 5, 6, 7, 8]) {
        0 => vec![Compute(much)],
        1 => vec![Compute(much), Wait(wait)],
        2 => vec![Compute(little), Wait(long_wait)],
        3 => vec![Wait(random.between(0.02, 1.0)), Compute(much)],
        4 => vec![Compute(little), SometimesCompute(random.between(0.02, 0.3), much.max(0.05))],
        5 => vec![Compute(little), Call(wait)],
        6 => vec![Compute(little), Query(wait)],
        7 => vec![Compute(little), Connect, Wait(wait), Compute(little)],
        _ => {
            let bytes = random.between(5.0, 80.0) as u64 * MB;
            vec![Wait(wait), Compute(0.01), Allocate(bytes), Wait(long_wait)]
        }
    }
}

/// The time that one request takes alone, and how many a second the replicas could serve.
fn latency_and_capacity(scenario: &Scenario, steps: &[Step]) -> (f64, f64) {
    let (mut cpu, mut wait, mut at_once) = (1e-9, 0.0, MOST_AT_ONCE);
    for step in steps {
        match *step {
            Compute(seconds) => cpu += seconds,
            SometimesCompute(share, seconds) => cpu += share * seconds,
            Wait(seconds) | Call(seconds) => wait += seconds,
            Query(seconds) => (wait, at_once) = (seconds, scenario.database.queries as f64),
            Connect => at_once = scenario.database.connections as f64,
            Allocate(bytes) => at_once = (scenario.memory_limit / bytes) as f64 / 2.0,
            Fail(_) => {}
        }
    }
    let cpus = scenario.cpus() * scenario.replicas as f64;
    (cpu + wait, (cpus / cpu).min(at_once / (cpu + wait)))
}

fn draw_loads(
    scenario: &Scenario,
    label: &'static str,
    steps: &[Step],
    random: &mut Random,
) -> Vec<Load> {
    let (latency, capacity) = latency_and_capacity(scenario, steps);
    let usual = Load {
        patience: Some(random.between(1.0, 20.0).max(4.0 * latency)),
        addresses: random.pick(&[1, 50, 100_000]),
        has_long_tail: random.share() < 0.4,
        ..Load::open(
            label,
            steps,
            (random.between(0.05, 0.9) * capacity).min(MOST_PER_SECOND / 2.0),
        )
    };
    let start = random.pick(&[0.0, 5.0, 10.0]);
    let flood = Load {
        clients: Clients::Open {
            per_second: (random.between(1.2, 10.0) * capacity).min(MOST_PER_SECOND),
        },
        during: start..start + random.between(10.0, SECONDS),
        retries: random.pick(&[0, 0, 0, 1]),
        ..usual.clone()
    };
    // Those that ask again at once are bounded only by what the server can do.
    let count = (random.between(0.5, 8.0) * capacity.min(MOST_PER_SECOND / 4.0) * latency).ceil();
    let users =
        Clients::Closed { count: count.min(MOST_AT_ONCE) as usize, ramp: random.pick(&[0.0, 5.0]) };
    match random.pick(&[0, 0, 1, 2, 3]) {
        0 => vec![usual],
        1 => vec![flood],
        2 => vec![usual, flood],
        _ => vec![Load { clients: users, ..usual }],
    }
}

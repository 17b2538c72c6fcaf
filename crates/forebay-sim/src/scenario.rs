//! All that a run depends on, but for its seed.

use std::ops::Range;

use forebay_sched::{Policy, Threads};

use crate::History;
use crate::world::World;

pub const MB: u64 = 1 << 20;
/// The machine on which a fractional quota is set.
const HOST_CORES: usize = 8;

#[derive(Clone, Debug)]
pub struct Scenario {
    pub seconds: f64,
    pub policy: Policy,
    pub app: App,
    pub loads: Vec<Load>,
    /// Each has a machine of its own, and gets requests at random.
    pub replicas: usize,
    pub cores: usize,
    pub quota: Option<f64>,
    pub memory_limit: u64,
    pub cpu_sensor: CpuSensor,
    pub database: DatabaseSize,
    pub trouble: Option<Trouble>,
    /// Other programs on each machine, which each want a core all the time.
    pub neighbours: usize,
    /// The share of a core that the front says it uses. That delays nothing.
    pub front_cpu: f64,
}

/// What happens to the dependency that [`Step::Call`] reaches.
#[derive(Clone, Debug)]
pub struct Trouble {
    pub during: Range<f64>,
    pub times_as_slow: f64,
    pub share_failing: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct App {
    /// The share of its size that a forked worker ends up copying, and after how many requests.
    pub copied_share: f64,
    pub requests_to_copy: usize,
    pub leak_per_request: u64,
    /// A thread keeps its database connection until it ends, as with Django's `CONN_MAX_AGE`.
    pub keeps_connections: bool,
    /// On an event loop, the views are synchronous and run in a pool of threads.
    pub uses_thread_pool: bool,
    /// With no GIL: how many times as much CPU a thread takes while another of its worker computes.
    pub free_threads: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// Holding the GIL.
    Compute(f64),
    /// For this share of the requests, this long.
    SometimesCompute(f64, f64),
    Wait(f64),
    /// Waits for a dependency that takes any number at once.
    Call(f64),
    /// Takes this many bytes until the request ends.
    Allocate(u64),
    /// Waits while the database has no connection to spare, as a wrapped driver does.
    Connect,
    /// Waits for a turn at the database, and then for this long.
    Query(f64),
    /// Fails this share of the requests.
    Fail(f64),
}

/// One route, and those who ask for it.
#[derive(Clone, Debug)]
pub struct Load {
    /// Any `*` becomes a name that is never used again.
    pub label: &'static str,
    pub steps: Vec<Step>,
    pub clients: Clients,
    pub during: Range<f64>,
    pub most_requests: usize,
    pub patience: Option<f64>,
    /// How often an open-loop client asks again, at once, when it is not served.
    pub retries: u32,
    /// Over how many addresses its clients are spread.
    pub addresses: u64,
    /// Its waits are drawn from an exponential distribution, instead of being all much alike.
    pub has_long_tail: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Clients {
    /// They come whatever happens to the others.
    Open { per_second: f64 },
    /// Likewise, but evenly spaced.
    Steady { per_second: f64 },
    /// They join over `ramp` seconds, and each asks again as soon as it has a reply.
    Closed { count: usize, ramp: f64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CpuSensor {
    Sound,
    NoRunQueue,
    /// A third of the readings fail.
    Patchy,
    Missing,
}

#[derive(Clone, Copy, Debug)]
pub struct DatabaseSize {
    pub connections: usize,
    /// How many it can work on at once.
    pub queries: usize,
}

impl Scenario {
    /// A small app on threads and two cores, with no sizing option.
    pub fn new(seconds: f64, loads: Vec<Load>) -> Self {
        Self {
            seconds,
            policy: Policy { app_size: 50 * MB, ..Policy::default() },
            app: App {
                copied_share: 0.5,
                requests_to_copy: 200,
                leak_per_request: 0,
                keeps_connections: false,
                uses_thread_pool: false,
                free_threads: None,
            },
            loads,
            replicas: 1,
            cores: 2,
            quota: None,
            memory_limit: 64 * 1024 * MB,
            cpu_sensor: CpuSensor::Sound,
            database: DatabaseSize { connections: 100, queries: usize::MAX },
            trouble: None,
            neighbours: 0,
            front_cpu: 0.0,
        }
    }

    /// A whole number is that many cores, and any other is a quota on a larger machine.
    pub fn with_cpus(self, cpus: f64) -> Self {
        match cpus.fract() {
            0.0 => Self { cores: cpus as usize, quota: None, ..self },
            _ => Self { cores: HOST_CORES.max(cpus.ceil() as usize), quota: Some(cpus), ..self },
        }
    }

    pub fn on_event_loop(mut self) -> Self {
        self.policy.threads = None;
        self
    }

    pub fn on_thread_pool(mut self) -> Self {
        self.app.uses_thread_pool = true;
        self.on_event_loop()
    }

    pub fn with_free_threads(mut self, slowdown: f64) -> Self {
        self.app.free_threads = Some(slowdown);
        self
    }

    pub fn pinned(mut self, workers: usize, threads: usize) -> Self {
        (self.policy.min_workers, self.policy.max_workers) = (workers, Some(workers));
        self.policy.threads = Some(Threads::exactly(threads));
        self
    }

    pub fn cpus(&self) -> f64 {
        self.quota.unwrap_or(self.cores as f64)
    }

    pub fn run(&self, seed: u64) -> History {
        World::new(self, seed).run(false)
    }

    /// A server that passes its memory limit gives no more replies.
    pub fn run_within_memory(&self, seed: u64) -> History {
        World::new(self, seed).run(true)
    }
}

impl Load {
    pub fn open(label: &'static str, steps: &[Step], per_second: f64) -> Self {
        Self::new(label, steps, Clients::Open { per_second })
    }

    pub fn closed(label: &'static str, steps: &[Step], count: usize) -> Self {
        Self::new(label, steps, Clients::Closed { count, ramp: 0.0 })
    }

    pub fn new(label: &'static str, steps: &[Step], clients: Clients) -> Self {
        Self {
            label,
            steps: steps.to_vec(),
            clients,
            during: 0.0..f64::INFINITY,
            most_requests: usize::MAX,
            patience: None,
            retries: 0,
            addresses: 1,
            has_long_tail: false,
        }
    }
}

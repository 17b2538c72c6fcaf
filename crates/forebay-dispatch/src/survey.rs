//! The requests and the workers, as metrics and the status page show them.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use forebay_sched::{Hold, RequestId, RouteView, Saturation, Scheduler};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::request::Request;

/// A route's `max-concurrency` is a bottleneck once it has held a request for this long.
const LONG_HELD: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Survey {
    pub saturation: Saturation,
    pub queued: usize,
    pub running: usize,
    /// Of those that are queued.
    pub longest_wait: Duration,
    /// Of those that are running, from their arrival.
    pub longest_run: Duration,
    pub cores: f64,
    /// What the server takes, and its limit.
    pub memory: Option<(u64, u64)>,
    pub routes: BTreeMap<Rc<str>, RouteState>,
    pub workers: Vec<WorkerState>,
    pub databases: Vec<DatabaseState>,
    /// A route whose own `max-concurrency` is keeping requests waiting.
    pub capped_route: Option<Rc<str>>,
    /// The one that waits for a downstream, if that is the bottleneck.
    pub downstream_route: Option<Rc<str>>,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct RouteState {
    pub running: usize,
    pub queued: usize,
    pub limit: Option<usize>,
    limited_by: Option<&'static str>,
    #[serde(skip)]
    pub held_by: Option<Hold>,
    /// Requests that have been in the app for far longer than is usual, and have no reply.
    #[serde(skip)]
    pub stuck: usize,
    #[serde(skip)]
    pub stuck_for: Duration,
    #[serde(skip)]
    overdue_after: f64,
}

#[derive(Serialize)]
pub struct WorkerState {
    pid: u32,
    state: &'static str,
    age_seconds: f64,
    pub threads: Option<usize>,
    running: usize,
    cpu_cores: f64,
    memory_bytes: Option<u64>,
}

#[derive(Serialize)]
pub struct DatabaseState {
    pub name: String,
    pub held: usize,
    pub share: Option<usize>,
    /// Inside workers.
    pub waiting: usize,
}

/// To thousandths, which keeps the JSON short.
pub fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

impl Survey {
    pub(crate) fn of(
        requests: &FxHashMap<RequestId, Request>,
        scheduler: &Scheduler,
        now: Instant,
    ) -> Self {
        let memory = scheduler.memory();
        let workers = scheduler.workers().map(|view| {
            let size = memory.and_then(|it| it.workers.iter().find(|(id, _)| *id == view.id));
            WorkerState {
                pid: view.id.0,
                state: if view.is_draining { "draining" } else { "serving" },
                age_seconds: rounded(now.saturating_duration_since(view.ready_at).as_secs_f64()),
                threads: view.threads,
                running: 0,
                cpu_cores: rounded(view.used_cores),
                memory_bytes: size.map(|(_, size)| *size),
            }
        });
        let databases = scheduler.databases().map(|view| DatabaseState {
            name: view.name.to_string(),
            held: view.held,
            share: view.share,
            waiting: view.waiting,
        });
        let mut survey = Self {
            saturation: scheduler.saturation(),
            downstream_route: scheduler.downstream_route(),
            cores: scheduler.cores(),
            memory: memory.map(|memory| (memory.own, memory.limit)),
            routes: scheduler.routes().map(|it| (it.name.clone(), RouteState::of(&it))).collect(),
            workers: workers.collect(),
            databases: databases.collect(),
            ..Self::default()
        };
        requests.values().for_each(|request| survey.count(request, now));
        survey
    }

    /// The routes whose requests are kept in the queue for want of a connection, and how many.
    pub fn queued_for_database(&self) -> BTreeMap<&str, usize> {
        let held = self
            .routes
            .iter()
            .filter(|(_, it)| it.held_by == Some(Hold::Database) && it.queued > 0);
        held.map(|(name, route)| (&**name, route.queued)).collect()
    }

    fn count(&mut self, request: &Request, now: Instant) {
        let (age, worker) = (now.saturating_duration_since(request.arrived), request.worker());
        let (count, longest) = match worker {
            Some(_) => (&mut self.running, &mut self.longest_run),
            None => (&mut self.queued, &mut self.longest_wait),
        };
        (*count, *longest) = (*count + 1, age.max(*longest));
        let own = worker.and_then(|id| self.workers.iter_mut().find(|it| it.pid == id.0));
        own.into_iter().for_each(|worker| worker.running += 1);

        let Some(route) = request.route.as_ref().and_then(|it| self.routes.get_mut(it)) else {
            return;
        };
        *(if worker.is_some() { &mut route.running } else { &mut route.queued }) += 1;
        if let Some(placement) = request.placement().filter(|_| request.is_unanswered()) {
            let in_app = now.saturating_duration_since(placement.sent_at);
            if in_app.as_secs_f64() >= route.overdue_after {
                (route.stuck, route.stuck_for) = (route.stuck + 1, route.stuck_for.max(in_app));
            }
        }
        if age >= LONG_HELD && worker.is_none() && route.held_by == Some(Hold::Cap) {
            self.capped_route = request.route.clone();
        }
    }
}

impl RouteState {
    fn of(view: &RouteView) -> Self {
        Self {
            limit: view.limit.map(|(limit, _)| limit),
            limited_by: view.limit.map(|(_, hold)| match hold {
                Hold::Cap => "max-concurrency",
                Hold::Memory | Hold::Front => "memory",
                Hold::Database => "database",
                _ => "latency",
            }),
            held_by: view.held_by,
            overdue_after: view.overdue_after,
            ..Self::default()
        }
    }
}

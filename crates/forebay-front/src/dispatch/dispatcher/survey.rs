//! The dispatcher's state, as metrics and the status page show it.

use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use forebay_sched::{Brake, Saturation};
use serde::Serialize;

use super::{Dispatcher, Place};
use crate::metrics::{rounded, unix_time};

const KEPT_DECISIONS: usize = 50;
/// A route's `max-concurrency` is a bottleneck once it has held a request for this long.
const LONG_HELD: Duration = Duration::from_millis(250);

#[derive(Clone, Serialize)]
pub(crate) struct Decision {
    time: f64,
    text: String,
}

/// Newest first.
pub(crate) type Decisions = VecDeque<Decision>;

#[derive(Default)]
pub(crate) struct Survey {
    pub(crate) saturation: Saturation,
    pub(crate) queued: usize,
    pub(crate) running: usize,
    /// Of those that are queued.
    pub(crate) longest_wait: Duration,
    /// Of those that are running, from their arrival.
    pub(crate) longest_run: Duration,
    pub(crate) cores: f64,
    /// What the server takes, and its limit.
    pub(crate) memory: Option<(u64, u64)>,
    pub(crate) routes: BTreeMap<Rc<str>, RouteState>,
    pub(crate) workers: Vec<WorkerState>,
    /// A route whose own `max-concurrency` is keeping requests waiting.
    pub(crate) capped_route: Option<Rc<str>>,
    /// By route.
    pub(crate) stuck: BTreeMap<Rc<str>, Stuck>,
}

/// Requests that have been in the app for far longer than is usual, and have no reply.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stuck {
    pub(crate) count: usize,
    pub(crate) longest: Duration,
}

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct RouteState {
    pub(crate) running: usize,
    pub(crate) queued: usize,
    cpu_seconds: Option<f64>,
    app_seconds: Option<f64>,
    pub(crate) limit: Option<usize>,
    limited_by: Option<&'static str>,
    #[serde(skip)]
    overdue_after: f64,
}

#[derive(Serialize)]
pub(crate) struct WorkerState {
    pid: u32,
    state: &'static str,
    age_seconds: f64,
    pub(crate) threads: Option<usize>,
    running: usize,
    cpu_cores: f64,
    memory_bytes: Option<u64>,
}

impl Dispatcher {
    pub(crate) fn saturation(&self) -> Saturation {
        self.scheduler.saturation()
    }

    pub(crate) fn is_serving(&self) -> bool {
        self.refusal.is_none() && self.scheduler.workers().any(|worker| !worker.is_draining)
    }

    pub(crate) fn note_decision(&mut self, text: String) {
        self.decisions.truncate(KEPT_DECISIONS - 1);
        self.decisions.push_front(Decision { time: unix_time(), text });
    }

    pub(crate) fn decisions(&self) -> &Decisions {
        &self.decisions
    }

    pub(crate) fn survey(&mut self) -> Survey {
        let now = self.clock.now();
        let memory = self.scheduler.memory();
        let mut running = BTreeMap::new();
        for entry in self.entries.values() {
            if let Place::Running(link) = entry.place {
                *running.entry(link.worker).or_default() += 1;
            }
        }
        let workers = self.scheduler.workers().filter_map(|view| {
            let worker = self.workers.get(&view.id)?;
            let size = memory.and_then(|it| it.workers.iter().find(|(id, _)| *id == view.id));
            Some(WorkerState {
                pid: worker.pid,
                state: if view.is_draining { "draining" } else { "serving" },
                age_seconds: rounded(now.saturating_duration_since(worker.ready_at).as_secs_f64()),
                threads: view.threads,
                running: running.get(&view.id).copied().unwrap_or(0),
                cpu_cores: rounded(view.used_cores),
                memory_bytes: size.map(|(_, size)| *size),
            })
        });
        let routes = self.scheduler.routes().map(|view| {
            let to_micros = |seconds: f64| (seconds * 1e6).round() / 1e6;
            let state = RouteState {
                cpu_seconds: view.cost.map(|(cpu, _)| to_micros(cpu)),
                app_seconds: view.cost.map(|(_, wall)| to_micros(wall)),
                limit: view.limit.map(|(limit, _)| limit),
                limited_by: view.limit.map(|(_, brake)| match brake {
                    Brake::Errors => "errors",
                    Brake::Latency => "latency",
                }),
                overdue_after: view.overdue_after,
                ..RouteState::default()
            };
            (view.name, state)
        });
        let mut survey = Survey {
            saturation: self.saturation(),
            cores: self.scheduler.cores(),
            memory: memory.map(|memory| (memory.own, memory.limit)),
            routes: routes.collect(),
            workers: workers.collect(),
            ..Survey::default()
        };
        for entry in self.entries.values() {
            let is_running = matches!(entry.place, Place::Running(_));
            *(if is_running { &mut survey.running } else { &mut survey.queued }) += 1;
            let age = now.saturating_duration_since(entry.exchange.arrived);
            let longest =
                if is_running { &mut survey.longest_run } else { &mut survey.longest_wait };
            *longest = age.max(*longest);
            let Some(name) = entry.exchange.route.get() else { continue };
            let Some(route) = survey.routes.get_mut(name) else { continue };
            *(if is_running { &mut route.running } else { &mut route.queued }) += 1;
            let in_app = age.saturating_sub(entry.exchange.queued_for.get().unwrap_or(age));
            let is_unanswered = is_running && entry.status.is_none() && !entry.is_stream();
            if is_unanswered && in_app.as_secs_f64() >= route.overdue_after {
                let stuck = survey.stuck.entry(name.clone()).or_default();
                *stuck = Stuck { count: stuck.count + 1, longest: stuck.longest.max(in_app) };
            }
            let Some(cap) = entry.cap() else { continue };
            if route.limit.is_none_or(|limit| cap.most < limit) {
                (route.limit, route.limited_by) = (Some(cap.most), Some("max-concurrency"));
            }
            if age >= LONG_HELD && self.is_held(cap, entry.exchange.id) {
                survey.capped_route = Some(name.clone());
            }
        }
        survey
    }
}

//! `/status.json`, from which the page and `forebay status` are drawn.

use std::collections::BTreeMap;

use forebay_dispatch::{RouteState, Survey, WorkerState, rounded};
use serde::Serialize;

use super::monitor::{Decisions, Monitor};
use super::summary;
use crate::observe::metrics::Metrics;
use crate::observe::metrics::history::{History, unix_time};

const RECENT_SECONDS: usize = 10;
const MAX_ROUTES_SHOWN: usize = 258;

#[derive(Serialize)]
pub(crate) struct Status {
    version: &'static str,
    app: String,
    time: f64,
    uptime_seconds: f64,
    ready: bool,
    summary: String,
    bottleneck: &'static str,
    /// What the bottleneck would be under more of the same load.
    nearest_limit: &'static str,
    saturation: f64,
    rate: f64,
    requests: Requests,
    connections: usize,
    cpu: Cpu,
    memory: Option<Memory>,
    history: History,
    routes: Vec<Route>,
    workers: Vec<WorkerState>,
    decisions: Decisions,
    findings: Vec<String>,
    settings: serde_json::Value,
}

#[derive(Serialize)]
struct Requests {
    total: u64,
    errors: u64,
    shed: u64,
    queued: usize,
    running: usize,
    oldest_running_seconds: f64,
    parked: usize,
}

#[derive(Serialize)]
struct Cpu {
    used_cores: f64,
    limit_cores: f64,
}

#[derive(Serialize)]
struct Memory {
    used_bytes: u64,
    limit_bytes: u64,
}

#[derive(Default, Serialize)]
struct Route {
    route: String,
    requests: u64,
    errors: u64,
    rate: f64,
    #[serde(flatten)]
    state: RouteState,
}

impl Status {
    pub(crate) fn of(monitor: &Monitor) -> Self {
        let survey = monitor.survey();
        let (metrics, about) = (monitor.metrics.borrow(), &monitor.about);
        let recent = || metrics.history.iter().rev().take(RECENT_SECONDS);
        let seconds = recent().len().max(1) as f64;
        let rate = rounded(recent().fold(0.0, |sum, point| sum + point.rate) / seconds);
        let error_rate = recent().map(|point| point.error_rate).sum::<f64>() / seconds;
        let obstacle = monitor.health.why_not_ready();
        let findings = monitor.findings.borrow();
        Self {
            version: env!("CARGO_PKG_VERSION"),
            app: about.app.clone(),
            time: unix_time(),
            uptime_seconds: rounded((unix_time() - about.started_at).max(0.0)),
            ready: obstacle.is_none(),
            summary: match obstacle {
                Some(cause) => format!("Not ready: {cause}."),
                None => summary::held_back(&survey, &findings).unwrap_or_else(|| {
                    summary::sentence(&survey, (monitor.count_parked)(), rate, error_rate)
                }),
            },
            bottleneck: summary::cause(&survey),
            nearest_limit: summary::name(Some(survey.saturation.nearest)),
            saturation: rounded(survey.saturation.value),
            rate,
            requests: Requests {
                total: metrics.duration.count(),
                errors: metrics.errors,
                shed: metrics.shed.values().sum(),
                queued: survey.queued,
                running: survey.running,
                oldest_running_seconds: rounded(survey.longest_run.as_secs_f64()),
                parked: (monitor.count_parked)(),
            },
            connections: monitor.clients.connections.get(),
            cpu: Cpu {
                used_cores: rounded(survey.saturation.used_cores),
                limit_cores: survey.cores,
            },
            memory: survey
                .memory
                .map(|(used_bytes, limit_bytes)| Memory { used_bytes, limit_bytes }),
            history: metrics.history.clone(),
            routes: routes(&metrics, &survey),
            workers: survey.workers,
            decisions: monitor.decisions.borrow().clone(),
            findings: findings.all.clone(),
            settings: about.settings.clone(),
        }
    }
}

/// Those that have been counted or have requests now, busiest first.
fn routes(metrics: &Metrics, survey: &Survey) -> Vec<Route> {
    let mut routes = BTreeMap::<&str, Route>::new();
    for (name, counts) in metrics.routes.iter() {
        let (requests, errors) = (counts.total(), counts.errors());
        let rate = rounded(counts.rate(metrics.history.len()));
        routes.insert(name, Route { requests, errors, rate, ..Route::default() });
    }
    for (name, state) in &survey.routes {
        if state.running + state.queued > 0 || routes.contains_key(&**name) {
            routes.entry(name).or_default().state = *state;
        }
    }
    let mut routes: Vec<_> =
        routes.into_iter().map(|(name, route)| Route { route: name.into(), ..route }).collect();
    let load = |route: &Route| route.rate + (route.state.running + route.state.queued) as f64;
    routes.sort_by(|one, other| {
        load(other).total_cmp(&load(one)).then(other.requests.cmp(&one.requests))
    });
    routes.truncate(MAX_ROUTES_SHOWN);
    routes
}

//! What an operator is shown of the scheduler's state.

use std::rc::Rc;
use std::time::{Duration, Instant};

use forebay_routes::Pattern;

use super::Scheduler;
use crate::{DatabaseView, Hold, Memory, RouteId, Saturation, WorkerId};

#[derive(Clone, Debug)]
pub struct RouteView {
    pub name: Rc<str>,
    /// How many may be in the app at once, and why no more.
    pub limit: Option<(usize, Hold)>,
    /// What its queue, if it has one, is waiting for.
    pub held_by: Option<Hold>,
    /// The seconds in the app after which a request of it seems to be stuck.
    pub overdue_after: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct WorkerView {
    pub id: WorkerId,
    pub is_draining: bool,
    pub ready_at: Instant,
    /// `None` for an event loop.
    pub threads: Option<usize>,
    pub used_cores: f64,
}

impl Scheduler {
    pub fn saturation(&self) -> Saturation {
        self.gauge.latest
    }

    pub fn cores(&self) -> f64 {
        self.pool.budget.cores
    }

    pub fn memory(&self) -> Option<&Memory> {
        self.pool.memory.latest()
    }

    /// The route whose downstream is the bottleneck, if one is.
    pub fn downstream_route(&self) -> Option<Rc<str>> {
        self.gauge.downstream_route.clone()
    }

    pub fn databases(&self) -> impl Iterator<Item = DatabaseView> {
        self.databases.views()
    }

    #[inline]
    pub fn route_name(&self, route: RouteId) -> Option<Rc<str>> {
        self.routes.get(route).map(|route| route.name.clone())
    }

    /// Whether the request should tell its pattern, even if it is not timed.
    #[inline]
    pub fn wants_pattern(&mut self, route: RouteId, label: &str) -> bool {
        self.routes.wants_pattern(route, label)
    }

    /// Returns the name of the route that the request really belongs to, if that may be another.
    pub fn handle_pattern(
        &mut self,
        route: RouteId,
        label: &str,
        pattern: Pattern,
        now: Instant,
    ) -> Option<Rc<str>> {
        self.routes.handle_pattern(route, label, pattern, now)
    }

    /// How long the worker has lately had to wait for a core, to compute for as long as `cpu`.
    pub fn wait_for_core(&self, worker: WorkerId, cpu: Duration) -> Duration {
        let lately = self.worker(worker).map(|it| &it.interpreter.lately);
        let ratio = lately.filter(|it| it.ran > 0.0).map_or(0.0, |it| it.waited / it.ran);
        Duration::try_from_secs_f64(cpu.as_secs_f64() * ratio).unwrap_or_default()
    }

    pub fn routes(&self) -> impl Iterator<Item = RouteView> {
        let long = self.policy.queue_timeout.as_secs_f64() / 2.0;
        self.routes.iter().map(move |route| RouteView {
            name: route.name.clone(),
            limit: [
                route.cap.map(|cap| (cap.most, Hold::Cap)),
                route.probe.confirmed().map(|limit| (limit, Hold::Downstream)),
                [Hold::Memory, Hold::Front, Hold::Database]
                    .into_iter()
                    .find(|it| route.is_held_by(*it))
                    .map(|it| (route.in_flight, it)),
            ]
            .into_iter()
            .flatten()
            .min_by_key(|(limit, _)| *limit),
            held_by: Some(route.hold).filter(|hold| route.is_held_by(*hold)),
            overdue_after: route.silence.overdue_after(route.profile.wall, long),
        })
    }

    pub fn workers(&self) -> impl Iterator<Item = WorkerView> {
        self.workers.iter().map(|worker| WorkerView {
            id: worker.id,
            is_draining: worker.is_draining(),
            ready_at: worker.life.ready_at,
            threads: self.policy.threads.map(|_| worker.links()),
            used_cores: worker.interpreter.steady_cpu,
        })
    }
}

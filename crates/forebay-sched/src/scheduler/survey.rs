//! What an operator is shown of the scheduler's state.

use std::rc::Rc;
use std::time::Instant;

use super::Scheduler;
use crate::limit::Brake;
use crate::{Memory, RouteId, Saturation, WorkerId};

#[derive(Clone, Debug)]
pub struct RouteView {
    pub name: Rc<str>,
    /// The mean CPU time and the mean time in the app, in seconds.
    pub cost: Option<(f64, f64)>,
    pub limit: Option<(usize, Brake)>,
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
        self.pool.cores()
    }

    pub fn memory(&self) -> Option<&Memory> {
        self.pool.memory()
    }

    /// The route of a request that has yet to be given to [`Self::handle_arrival`].
    pub fn find_route(&mut self, label: &str, now: Instant) -> RouteId {
        self.routes.find(label, 0, now)
    }

    #[inline]
    pub fn route_name(&self, route: RouteId) -> Option<Rc<str>> {
        self.routes.get(route).map(|route| route.name.clone())
    }

    pub fn routes(&self) -> impl Iterator<Item = RouteView> {
        self.routes.iter().map(|route| RouteView {
            name: route.name.clone(),
            cost: route.profile.means(),
            limit: self.shared_brake.brake_of(route),
            overdue_after: route.overdue_after(),
        })
    }

    pub fn workers(&self) -> impl Iterator<Item = WorkerView> {
        self.workers.iter().map(|worker| WorkerView {
            id: worker.id,
            is_draining: worker.is_draining(),
            ready_at: worker.life.ready_at,
            threads: self.policy.threads.map(|_| worker.links()),
            used_cores: worker.gate.steady_cpu,
        })
    }
}

//! Works out what a request cost on an event loop.
//!
//! Requests there share a thread and hand work to others, so all that can be measured is the CPU
//! that the whole process used during one. Take away what other routes are known to have used,
//! and share the rest among this route's own requests.

use std::time::Instant;

use super::{Class, HEAVY_CPU, MAX_ROUTES, RouteId};
use crate::gate::Charge;

/// A request that was over this soon had the loop to itself.
const ONE_STEP: f64 = 0.0015;
/// A request that cannot have computed for more than this share of its time is a sleeper.
const SLEEPER: f64 = 0.1;
const SLEEPER_CPU: f64 = 0.002;

#[derive(Clone, Copy, Default)]
struct Share {
    requests: u32,
    finished_cpu: f64,
}

/// The state of the loop when a request was sent to it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Opening {
    peers: u32,
    others_cpu: f64,
}

pub(crate) struct LoopShares {
    routes: Vec<Share>,
    finished_cpu: f64,
    last_heavy: Option<(RouteId, Instant)>,
}

impl Default for LoopShares {
    fn default() -> Self {
        Self { routes: vec![Share::default(); MAX_ROUTES + 1], finished_cpu: 0.0, last_heavy: None }
    }
}

impl LoopShares {
    #[inline]
    pub(crate) fn enter(&mut self, route: RouteId) -> Opening {
        let Some(share) = self.routes.get_mut(route) else { return Opening::default() };
        share.requests += 1;
        Opening { peers: share.requests, others_cpu: self.finished_cpu - share.finished_cpu }
    }

    #[inline]
    pub(crate) fn leave(&mut self, route: RouteId, charge: Charge, has_run: bool) {
        let Some(share) = self.routes.get_mut(route) else { return };
        share.requests = share.requests.saturating_sub(1);
        if has_run && matches!(charge.class, Class::Brief | Class::Light) {
            share.finished_cpu += charge.cpu;
            self.finished_cpu += charge.cpu;
        }
    }

    /// Call before [`Self::leave`]. `None` if the CPU may have been another route's.
    pub(crate) fn attribute(&mut self, ending: Ending, now: Instant) -> Option<f64> {
        let Ending { route, class, opening, sent_at, wall, process_cpu, costly_requests } = ending;
        if wall < ONE_STEP {
            return Some(process_cpu.min(wall));
        }
        let share = self.routes.get(route)?;
        let others_cpu = self.finished_cpu - share.finished_cpu - opening.others_cpu;
        let peers = share.requests.max(opening.peers).max(1);
        let cpu = (process_cpu - others_cpu).clamp(0.0, wall) / f64::from(peers);
        if cpu < HEAVY_CPU {
            return Some(cpu);
        }
        if cpu < SLEEPER * wall {
            return Some(SLEEPER_CPU);
        }
        let own_costly =
            if matches!(class, Class::Heavy | Class::Unknown) { share.requests } else { 0 };
        let met_heavy = self.last_heavy.is_some_and(|(other, at)| other != route && at >= sent_at);
        if met_heavy || costly_requests > own_costly as usize {
            return None;
        }
        self.last_heavy = Some((route, now));
        Some(cpu)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Ending {
    pub(crate) route: RouteId,
    pub(crate) class: Class,
    pub(crate) opening: Opening,
    pub(crate) sent_at: Instant,
    pub(crate) wall: f64,
    pub(crate) process_cpu: f64,
    /// The heavy and unknown requests on the loop, this one included.
    pub(crate) costly_requests: usize,
}

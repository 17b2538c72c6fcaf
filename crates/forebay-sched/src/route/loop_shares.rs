//! Works out what a request cost on an event loop.
//!
//! Its own task can be timed, but not the threads and other tasks that it hands work to. Their
//! stray CPU is shared among the route's requests, unless another route is more likely to blame.
//! The benefit of the doubt goes to the request: one that is wrongly taken for light goes to a
//! quiet worker and is found out there, but one taken for heavy would stay among the heavy.

use std::time::Instant;

use super::{Class, HEAVY_CPU, MAX_ROUTES, RouteId};
use crate::gate::Charge;

/// A request that was over this soon had the process to itself.
const ALONE: f64 = 0.0015;
/// A request whose share is less than this part of its time was asleep, and others were busy.
const ASLEEP: f64 = 0.1;
/// A request of another route that seemed to cost this much explains any that was around it.
const EXPLAINS_ANY: f64 = 0.05;
/// What stray CPU counts for when the request may not have caused it.
const DOUBTFUL_CPU: f64 = 0.0005;

#[derive(Clone, Copy, Default)]
struct Share {
    requests: u32,
    /// Since when it has had requests on the loop without a break.
    present_since: Option<Instant>,
    is_costly: bool,
    /// The last of its requests that seemed heavy: when it ended, its CPU, and if that was believed.
    last_suspect: Option<(Instant, f64, bool)>,
}

/// The state of the loop when a request was sent to it.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Opening {
    peers: u32,
    brief_cpu: f64,
}

#[derive(Clone, Copy)]
pub(crate) struct Ending {
    pub(crate) route: RouteId,
    pub(crate) opening: Opening,
    pub(crate) sent_at: Instant,
    pub(crate) wall: f64,
    pub(crate) own_cpu: f64,
    pub(crate) stray_cpu: f64,
    /// The loop's heavy and unknown requests have not been seen to be waiting.
    pub(crate) has_hog: bool,
}

pub(crate) struct LoopShares {
    routes: Vec<Share>,
    /// Brief requests are seldom timed, so their CPU counts as stray.
    brief_cpu: f64,
}

impl Default for LoopShares {
    fn default() -> Self {
        Self { routes: vec![Share::default(); MAX_ROUTES + 1], brief_cpu: 0.0 }
    }
}

impl LoopShares {
    #[inline]
    pub(crate) fn enter(&mut self, route: RouteId, class: Class, now: Instant) -> Opening {
        let Some(share) = self.routes.get_mut(route) else { return Opening::default() };
        share.requests += 1;
        share.present_since.get_or_insert(now);
        share.is_costly = matches!(class, Class::Heavy | Class::Unknown);
        Opening { peers: share.requests, brief_cpu: self.brief_cpu }
    }

    #[inline]
    pub(crate) fn leave(&mut self, route: RouteId, charge: Charge, has_run: bool) {
        let Some(share) = self.routes.get_mut(route) else { return };
        share.requests = share.requests.saturating_sub(1);
        if share.requests == 0 {
            share.present_since = None;
        }
        if has_run && charge.class == Class::Brief {
            self.brief_cpu += charge.cpu + crate::gate::BRIEF_OVERHEAD;
        }
    }

    /// Call before [`Self::leave`].
    pub(crate) fn attribute(&mut self, ending: Ending, now: Instant) -> f64 {
        let Ending { route, opening, sent_at, wall, own_cpu, stray_cpu, has_hog } = ending;
        if wall < ALONE {
            return (own_cpu + stray_cpu).min(wall);
        }
        let peers = self.routes.get(route).map_or(1, |share| share.requests).max(opening.peers);
        let unexplained = stray_cpu - (self.brief_cpu - opening.brief_cpu);
        let cpu = unexplained.clamp(0.0, wall) / f64::from(peers.max(1));

        let is_to_blame = |other: &Share| {
            let was_there_first = other.present_since.is_some_and(|since| since <= sent_at);
            let ended_meanwhile = other.last_suspect.is_some_and(|(at, theirs, is_believed)| {
                at >= sent_at && (is_believed || theirs >= EXPLAINS_ANY.min(cpu / 2.0))
            });
            (has_hog && other.is_costly && was_there_first) || ended_meanwhile
        };
        let others = || self.routes.iter().enumerate().filter(|(other, _)| *other != route);
        let is_doubtful = cpu > DOUBTFUL_CPU
            && ((cpu >= HEAVY_CPU && cpu < ASLEEP * wall)
                || others().any(|(_, it)| is_to_blame(it)));
        if let Some(share) =
            self.routes.get_mut(route).filter(|_| cpu >= HEAVY_CPU.max(ASLEEP * wall))
        {
            share.last_suspect = Some((now, cpu, !is_doubtful));
        }
        own_cpu + if is_doubtful { DOUBTFUL_CPU } else { cpu }
    }
}

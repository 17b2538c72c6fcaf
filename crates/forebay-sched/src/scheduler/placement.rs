//! Chooses the next request, and a worker for it.

use std::time::{Duration, Instant};

use super::{Action, Overload, Placement, Scheduler};
use crate::gate::Company;
use crate::link::Offer;
use crate::queue::Waiting;
use crate::route::{Class, Opening, RouteId};
use crate::worker::{Room, Worker};
use crate::{LinkId, RequestId};

/// How long a light request waits for a quiet interpreter before it takes one with a heavy request.
const WAIT_FOR_QUIET: Duration = Duration::from_millis(25);
/// On an event loop it would wait for the whole of a heavy request at each `await`.
const WAIT_FOR_A_QUIET_LOOP: Duration = Duration::from_millis(250);
/// A route whose requests take this long may not have the very last threads.
const LONG: f64 = 1.0;

/// All that the choice of a worker depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Need {
    class: Class,
    is_newcomer: bool,
    /// How many twentieths of the threads it must leave to others.
    twentieths_kept: u8,
    may_join_a_hog: bool,
}

impl Need {
    fn bit(self) -> u64 {
        let flags = u8::from(self.is_newcomer) << 1 | u8::from(self.may_join_a_hog);
        1 << ((self.class as u8) << 4 | self.twentieths_kept << 2 | flags)
    }
}

impl Scheduler {
    pub(super) fn serve_the_queues(&mut self, now: Instant) -> Option<Action> {
        let in_workers = self.requests - self.queued - self.streams;
        let is_capped = in_workers >= self.most_in_workers;
        let (mut unmet_needs, mut is_light_overdue, mut is_thread_owed) = (0, false, false);
        for place in 0..self.waiting.len() {
            let id = *self.waiting.get(place)?;
            let queue = &self.routes.get(id)?.queue;
            let (oldest, next) = (queue.oldest()?, queue.next()?);
            if now >= oldest.arrived + self.policy.queue_timeout {
                return Some(self.shed(id, oldest.id, Overload::Deadline));
            }
            let has_waited = now >= oldest.arrived + WAIT_FOR_QUIET;
            let may_join_a_hog = has_waited
                && (self.policy.threads.is_some() || now >= oldest.arrived + WAIT_FOR_A_QUIET_LOOP);
            let need = if is_capped { None } else { self.need(id, next, may_join_a_hog) };
            let Some(need) = need.filter(|need| unmet_needs & need.bit() == 0) else { continue };
            // A heavy request stops a whole event loop, so it may not pass a route that is owed a turn.
            if need.class == Class::Heavy && is_light_overdue {
                continue;
            }
            // A lane that is never left to empty would keep its thread from a route that is owed it.
            if need.class == Class::Brief && is_thread_owed {
                continue;
            }
            match self.choose_worker(need, now) {
                Some((worker, Some(index))) => {
                    return self.send(id, next, need.class, worker, index, now);
                }
                Some((worker, None)) => {
                    if self.open_link(worker, now) || !self.due.is_empty() {
                        return self.due.pop_front();
                    }
                }
                None => {
                    unmet_needs |= need.bit();
                    is_thread_owed |=
                        need.class != Class::Brief && self.would_gain_from_a_lane(need);
                    is_light_overdue |= has_waited
                        && self.policy.threads.is_none()
                        && matches!(need.class, Class::Brief | Class::Light);
                }
            }
        }
        None
    }

    /// Whether a lane has the last thread of a worker that could otherwise take such a request.
    fn would_gain_from_a_lane(&self, need: Need) -> bool {
        let count = self.eligible_workers(need.class, self.serving().count());
        let mut eligible = self.serving().take(count);
        need.twentieths_kept == 0 && eligible.any(Worker::has_last_thread_in_lane)
    }

    /// Beyond one worker for each core, the last is kept free of heavy requests.
    #[inline]
    fn eligible_workers(&self, class: Class, count: usize) -> usize {
        count
            - usize::from(
                class == Class::Heavy && count > self.pool.computing_workers(&self.policy),
            )
    }

    /// `None` if a limit holds the route back.
    #[inline]
    fn need(&mut self, id: RouteId, next: Waiting, may_join_a_hog: bool) -> Option<Need> {
        let route = self.routes.get_mut(id)?;
        // A route that has filled one interpreter must not be poured into the next as if it slept.
        let has_filled =
            |it: &Worker| it.last_unknown == Some(id) && it.gate.is_full_of_unknown_work();
        let class = match route.class(next.may_go_ahead) {
            Class::Unknown if self.workers.iter().any(has_filled) => Class::Heavy,
            class => class,
        };
        let mut twentieths_kept = 0;
        if class != Class::Brief && !self.policy.is_pinned() {
            if (route.limit.is_shared() && !self.shared_brake.admits())
                || !route.limit.admits(route.in_flight)
            {
                return None;
            }
            let range = self.policy.threads.filter(|threads| !threads.is_exact());
            twentieths_kept = match range {
                Some(threads) if route.in_flight + route.streams >= threads.max / 10 => 2,
                // Many such routes, each with one request, could take every thread between them.
                Some(_)
                    if class == Class::Unknown
                        || route.streams > 0
                        || route.profile.wall >= LONG =>
                {
                    1
                }
                _ => 0,
            };
        }
        Some(Need { class, is_newcomer: route.in_flight == 0, twentieths_kept, may_join_a_hog })
    }

    /// The worker's place in the list, and its link unless it needs a new one.
    #[inline]
    fn choose_worker(&mut self, need: Need, now: Instant) -> Option<(usize, Option<usize>)> {
        let Need { class, is_newcomer, twentieths_kept, may_join_a_hog } = need;
        let serving =
            || self.workers.iter().enumerate().filter(|(_, worker)| !worker.is_draining());
        let (count, computing) = (serving().count(), self.pool.computing_workers(&self.policy));
        let has_quiet = serving().any(|(_, worker)| worker.gate.company() != Company::Hog);
        if class != Class::Heavy && (class != Class::Unknown || is_newcomer) {
            self.demand.had_light_requests = true;
            self.demand.lacked_quiet |= !has_quiet;
        }
        let eligible = self.eligible_workers(class, count);
        let kept = |most: usize| most * usize::from(twentieths_kept) / 20;
        let (kept_back, least) =
            self.policy.threads.map_or((0, 0), |threads| (kept(threads.max), threads.min));
        let has_threads = class == Class::Brief
            || self
                .policy
                .threads
                .and_then(|threads| threads.total)
                .is_none_or(|total| self.count_links(Worker::busy_links) + kept(total) < total);
        if !has_threads {
            self.demand.lacked_a_thread = true;
            return None;
        }
        let avoids_new_threads = count > 1 && self.is_at_thread_cap();

        let (mut best, mut without_thread) = (None, 0);
        for (place, worker) in serving().take(eligible) {
            let link = match worker.room(class == Class::Brief, kept_back, now) {
                Room::Link(index) => Some(index),
                Room::NewLink => None,
                Room::NoThread => {
                    without_thread += 1;
                    continue;
                }
                Room::NotNow => continue,
            };
            let company = worker.gate.company();
            let is_admitted = worker.gate.admits(class, is_newcomer, now);
            // Threads that the user asked for are used, once no further worker can come.
            if !is_admitted && (worker.load >= least || count < computing) {
                continue;
            }
            let company = match class {
                Class::Heavy => Company::None,
                _ if company == Company::Hog && has_quiet && !may_join_a_hog => continue,
                _ => company,
            };
            let costly = if class == Class::Heavy { worker.gate.costly_requests() } else { 0 };
            let rank =
                (!is_admitted, company, avoids_new_threads && link.is_none(), costly, worker.load);
            if best.is_none_or(|(best, _)| rank < best) {
                best = Some((rank, (place, link)));
            }
        }
        self.demand.lacked_a_thread |= without_thread == eligible && eligible > 0;
        best.map(|(_, choice)| choice)
    }

    #[inline]
    fn send(
        &mut self,
        route_id: RouteId,
        waiting: Waiting,
        class: Class,
        place: usize,
        index: usize,
        now: Instant,
    ) -> Option<Action> {
        let id = waiting.id;
        self.dequeue(route_id, id);
        let (route, worker) = (self.routes.get_mut(route_id)?, self.workers.get_mut(place)?);
        let (is_brief, cpu) = (class == Class::Brief, route.profile.expected_cpu(class));

        if !is_brief {
            route.in_flight += 1;
            route.limit.handle_start(route.in_flight);
            if route.limit.is_shared() {
                self.shared_brake.handle_start();
            }
        }
        if class == Class::Unknown {
            worker.last_unknown = Some(route_id);
        }
        let link = LinkId { worker: worker.id, index };
        let placement = Placement {
            link,
            route: route_id,
            is_timed: !is_brief || is_sampled(id),
            request: waiting,
            sent_at: now,
            charge: worker.gate.charge(class, cpu, now),
            opening: match self.policy.threads {
                None => worker.shares.enter(route_id, class, now),
                Some(_) => Opening::default(),
            },
            company: route.in_flight,
            is_overstaying: false,
            is_stream: false,
            is_resumable: false,
            is_written_off: false,
        };
        let deadline = waiting.arrived + self.policy.queue_timeout;
        let offer = Offer {
            id,
            work: if is_brief { cpu } else { 0.0 },
            deadline,
            moves: waiting.moves,
            is_next_in_line: class == Class::Heavy && route.queue.len() > 0,
        };
        worker.accept(index, offer, is_brief);
        self.wants_ticks = true;

        self.usage_floor = self.usage_floor.max(route.usage);
        route.usage += route.service(cpu, self.policy.slots());
        route.traffic.started += 1.0;
        route.sent_this_second += 1;
        route.queue.order.handle_served();
        if route.queue.len() > 0 && self.waiting.len() > 1 {
            self.line_up(route_id);
        }
        Some(Action::Send(placement))
    }
}

/// One request in 32. The ids are scrambled, or a route that came in step might never be picked.
fn is_sampled(request: RequestId) -> bool {
    request.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 59 == 0
}

//! Chooses the next request, and a worker for it.

use std::time::Instant;

use super::{Action, Overload, Placement, Scheduler};
use crate::constants::*;
use crate::link::Offer;
use crate::queue::Waiting;
use crate::resources::{Charge, Contention, Hold};
use crate::route::{Class, Route};
use crate::worker::{Room, Worker};
use crate::{LinkId, RequestId, RouteId, seconds_between};

/// What the choice of a worker depends on.
#[derive(Clone, Copy)]
struct Need {
    class: Class,
    /// It is, or seems to be.
    is_long: bool,
    /// Its route has nothing in flight, and so is no part of a flood.
    is_first: bool,
    /// How many halves of the kept threads it must leave to others.
    halves_kept: u8,
    has_waited_for_quiet: bool,
    usual_cpu: f64,
    allowance: f64,
    /// An interpreter with fewer costly requests than this admits it, whatever is owed.
    least_costly: usize,
    /// Whether it has use for a thread's database connection, if those are scarce.
    wants_connection: Option<bool>,
}

impl Need {
    /// The allowance is left out, so that a route which bears more cannot pass one whose turn it is.
    fn bit(self) -> u128 {
        let flags = [self.is_long, self.is_first, self.has_waited_for_quiet];
        let kind = (self.class as u8) << 2 | self.halves_kept;
        1 << flags.into_iter().fold(kind, |bits, flag| bits << 1 | u8::from(flag))
    }
}

/// The worker's place in the list, and its link unless it needs a new one.
type Choice = (usize, Option<usize>);

impl Scheduler {
    pub(super) fn serve_the_queues(&mut self, now: Instant) -> Option<Action> {
        let (mut unmet, mut without_thread) = (0, 0);
        let (mut is_short_overdue, mut is_thread_owed) = (false, false);
        for place in 0..self.waiting.len() {
            let id = *self.waiting.get(place)?;
            let route = self.routes.get(id)?;
            let (oldest, next) = (route.queue.oldest()?, route.queue.next()?);
            if now >= oldest.arrived + self.policy.queue_timeout {
                return Some(self.shed(id, oldest.id, Overload::Deadline));
            }
            let (next, is_behind) = match self.earlier_write(next) {
                Some((earlier, other)) if self.is_stale(other, earlier) => {
                    return Some(self.shed(other, earlier.id, Overload::Overtaken));
                }
                Some((earlier, other)) if other == id => (earlier, false),
                earlier => (next, earlier.is_some()),
            };
            let need = self.need(route, next, oldest.arrived, now);
            let choice = match self.hold(route, need) {
                Some(hold) => Err(hold),
                _ if is_behind => Err(Hold::EarlierWrite),
                _ if without_thread & need.bit() != 0 => Err(Hold::Thread),
                _ if unmet & need.bit() != 0 => Err(Hold::Interpreter),
                // A long request stops a whole event loop, so it may not pass a route that is due.
                _ if need.is_long && is_short_overdue => Err(Hold::Interpreter),
                // A lane that is never left to empty would keep its thread from such a route.
                _ if need.class == Class::Brief && is_thread_owed => Err(Hold::Thread),
                _ => self.choose_worker(need, now).inspect_err(|hold| {
                    *(if *hold == Hold::Thread { &mut without_thread } else { &mut unmet }) |=
                        need.bit();
                    is_thread_owed |= need.class != Class::Brief
                        && need.halves_kept == 0
                        && self.serving().any(Worker::has_last_thread_in_lane);
                    is_short_overdue |= matches!(need.class, Class::Brief | Class::Short)
                        && self.policy.threads.is_none()
                        && now >= oldest.arrived + FORK_TIME;
                }),
            };
            let hold = match choice {
                Ok((worker, Some(index))) => return self.send(id, next, need, worker, index, now),
                Ok(_) if !need.is_first && self.is_front_behind(now) => Hold::Front,
                Ok((worker, None)) if self.open_link(worker, now) || !self.due.is_empty() => {
                    return self.due.pop_front();
                }
                Ok(_) => Hold::MaxConcurrency,
                Err(hold) => hold,
            };
            let route = self.routes.get_mut(id)?;
            route.hold = hold;
            if hold == Hold::EarlierWrite {
                route.queue.end_turn();
            }
        }
        None
    }

    #[inline]
    fn need(&self, route: &Route, next: Waiting, since: Instant, now: Instant) -> Need {
        let (class, is_first) = (route.class(next.may_go_ahead), route.in_flight == 0);
        let range = self.policy.threads.filter(|it| class != Class::Brief && !it.is_exact());
        let halves_kept = range.map_or(0, |threads| {
            // Many slow routes, each with one request, could take every thread between them.
            let is_slow = class == Class::Unknown || route.streams > 0 || route.profile.wall >= 1.0;
            let has_many = route.in_flight + route.streams >= threads.max / KEPT_ONE_IN;
            if has_many { 2 } else { u8::from(is_slow) }
        });
        let wait = self.policy.threads.map_or(WAIT_FOR_A_QUIET_LOOP, |_| FORK_TIME);
        Need {
            class,
            is_long: class == Class::Long || (class == Class::Unknown && route.seems_long),
            is_first,
            halves_kept,
            wants_connection: self.databases.has_share().then_some(route.databases != 0),
            has_waited_for_quiet: now >= since + wait,
            // A computation that never ends must not shut out the rest of its route.
            least_costly: match class {
                Class::Unknown if !is_first => {
                    LEAST_LIMIT.min(1 + (seconds_between(route.busy_since, now) / LEASE) as usize)
                }
                _ => 0,
            },
            usual_cpu: route.profile.usual_cpu(),
            allowance: match class {
                Class::Unknown if is_first => LEAST_LIMIT as f64 * LONG_CPU,
                Class::Unknown => LEAST_OWED,
                _ => route.profile.allowance(),
            },
        }
    }

    /// What keeps the route waiting, whichever worker is free.
    #[inline]
    fn hold(&self, route: &Route, need: Need) -> Option<Hold> {
        let in_workers = self.requests - self.queued - self.streams;
        let is_over = |cap: crate::Cap| self.capped.get(&cap.route) >= Some(&cap.most);
        if route.cap.is_some_and(is_over) {
            Some(Hold::Cap)
        } else if need.class != Class::Brief && !self.databases.admits(route.databases) {
            Some(Hold::Database)
        } else if !route.probe.admits(route.in_flight) {
            Some(Hold::Downstream)
        } else if self.policy.max_concurrency.is_some_and(|most| in_workers >= most) {
            Some(Hold::MaxConcurrency)
        } else if need.is_first || self.policy.is_pinned() {
            None
        } else if !self.memory.admits(route) {
            Some(Hold::Memory)
        } else {
            let is_new = route.starts_slowly(need.class);
            (is_new && route.in_flight >= route.slow_start.limit()).then_some(Hold::SlowStart)
        }
    }

    #[inline]
    fn choose_worker(&mut self, need: Need, now: Instant) -> Result<Choice, Hold> {
        let Need { class, is_long, halves_kept, allowance, .. } = need;
        let kept = |most: usize| most * usize::from(halves_kept) / (2 * KEPT_ONE_IN);
        let threads = self.policy.threads;
        let is_spent = |total| self.count_links(Worker::busy_links) + kept(total) >= total;
        if class != Class::Brief && threads.and_then(|it| it.total).is_some_and(is_spent) {
            return Err(Hold::Thread);
        }
        let (kept_back, least) = threads.map_or((0, 0), |it| (kept(it.max), it.min));
        let (count, cores) = (self.serving().count(), self.pool.computing_workers(&self.policy));
        let is_taken = |worker: &Worker| worker.interpreter.contention() == Contention::Taken;
        let taken = if is_long { 0 } else { self.serving().filter(|it| is_taken(it)).count() };
        let may_join = taken == count || (need.has_waited_for_quiet && class != Class::Unknown);
        let avoids_new_threads = count > 1
            && (need.wants_connection == Some(true)
                || self.is_at_thread_cap()
                || self.is_front_behind(now));

        // Long requests get as many interpreters as there are cores, and never the one beyond.
        let eligible = count - usize::from(is_long && count > cores);
        let serving = self.workers.iter().enumerate().filter(|(_, it)| !it.is_draining());
        let (mut best, mut computing, mut hold) = (None, 0, Hold::Thread);
        for (place, worker) in serving.take(eligible) {
            let (interpreter, room) = (
                &worker.interpreter,
                worker.room(class == Class::Brief, kept_back, need.wants_connection, now),
            );
            if is_long && computing >= cores {
                break;
            }
            let is_waiting = room == Room::NoThread || interpreter.lately.blocked > LATELY;
            computing += usize::from(!is_waiting || interpreter.lately.ran >= FULL);
            hold = if room == Room::NoThread { hold } else { Hold::Interpreter };
            let link = match room {
                Room::Link(index) => Some(index),
                Room::NewLink => None,
                Room::NoThread | Room::NotNow => continue,
            };
            let is_admitted = interpreter.admits(class, allowance)
                && !(class == Class::Unknown
                    && !need.is_first
                    && interpreter.is_taken_by_unknown());
            let is_admitted = is_admitted
                || interpreter.costly_requests() < need.least_costly
                || interpreter.has_further_core(class);
            let contention = if is_long { Contention::Quiet } else { interpreter.contention() };
            // Threads that the user asked for are used, once no further worker can come.
            if (!is_admitted && (worker.load >= least || count < cores))
                || (contention == Contention::Taken && !may_join)
            {
                continue;
            }
            let is_costly = is_long || class == Class::Unknown;
            let costly = if is_costly { interpreter.costly_requests() } else { 0 };
            let is_new = avoids_new_threads && link.is_none();
            let rank = (!is_admitted, contention, is_new, costly, worker.load);
            if best.is_none_or(|(best, _)| rank < best) {
                best = Some((rank, (place, link)));
            }
        }
        if !is_long && (class != Class::Unknown || need.is_first) {
            let is_quiet = best.is_some_and(|(rank, _)| rank.1 != Contention::Taken);
            self.demand.had_short = true;
            let is_far_longer = |worker: &Worker| {
                !is_taken(worker) || worker.interpreter.in_the_way() >= FAR_LONGER * need.usual_cpu
            };
            self.demand.lacked_quiet |= taken > 0 && !is_quiet && self.serving().all(is_far_longer);
        }
        self.demand.lacked_a_thread |= best.is_none() && hold == Hold::Thread && count > 0;
        best.map(|(_, choice)| choice).ok_or(hold)
    }

    #[inline]
    fn send(
        &mut self,
        route_id: RouteId,
        waiting: Waiting,
        need: Need,
        place: usize,
        index: usize,
        now: Instant,
    ) -> Option<Action> {
        self.routes.get_mut(route_id)?.queue.end_turn();
        self.dequeue(route_id, waiting.id);
        let (route, worker) = (self.routes.get_mut(route_id)?, self.workers.get_mut(place)?);
        let (class, is_brief) = (need.class, need.class == Class::Brief);
        let cpu = match class {
            Class::Unknown if need.is_long => GUESSED_CPU,
            Class::Unknown if !need.is_first => worker.interpreter.cost_of_unknown(),
            _ => route.profile.expected_cpu(class),
        };
        let databases = if is_brief { 0 } else { route.databases & self.databases.known };
        if !is_brief {
            route.busy_since = if need.is_first { now } else { route.busy_since };
            route.in_flight += 1;
            self.memory.charge(&mut route.footprint, 1.0);
            self.databases.charge(databases, 1);
        }
        route.cap.into_iter().for_each(|cap| *self.capped.entry(cap.route).or_default() += 1);
        let placement = Placement {
            link: LinkId { worker: worker.id, index },
            route: route_id,
            is_timed: !is_brief || is_sampled(waiting.id),
            sent_at: now,
            request: waiting,
            charge: Charge { class, cpu },
            concurrency: route.in_flight as u32,
            databases,
            own_since: now,
            is_abandoned: false,
            is_overstaying: false,
            is_stream: false,
            is_resumable: false,
            is_written_off: false,
        };
        worker.interpreter.charge(placement.charge, waiting.arrived, now);
        let offer = Offer {
            id: waiting.id,
            work: if is_brief { cpu.max(LANE_WORK / (4 * MAX_UNSTARTED) as f64) } else { 0.0 },
            deadline: waiting.arrived + self.policy.queue_timeout,
            moves: waiting.moves.into(),
            is_next_in_line: need.is_long && route.queue.len() > 0,
        };
        worker.accept(index, offer, is_brief);
        self.wants_ticks = true;

        self.usage_floor = self.usage_floor.max(route.usage);
        // Others pass a route that waits for something else, which must not starve them later.
        route.usage =
            route.usage.max(self.usage_floor - 1.0) + route.service(cpu, self.policy.slots());
        route.traffic.started += 1.0;
        route.queue.order.handle_served();
        if route.queue.len() > 0 && self.waiting.len() > 1 {
            self.line_up(route_id);
        }
        Some(Action::Send(placement))
    }
}

/// The ids are scrambled, or a route that came in step with the count might never be picked.
fn is_sampled(request: RequestId) -> bool {
    request.wrapping_mul(0x9E37_79B9_7F4A_7C15) < u64::MAX / TIMED_ONE_IN
}

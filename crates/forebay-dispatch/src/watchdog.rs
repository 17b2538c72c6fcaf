//! Finds the requests, and the workers, that have passed `--slow-request` or `--timeout`.
//!
//! Time is added sweep by sweep, so no request pays for a timer and a freeze counts for little.
//! It starts again whenever the app sends something, and stands still while the client is to blame.

use std::time::{Duration, Instant};

use forebay_link::Frame;
use forebay_sched::{Due, RequestId, WorkerId};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::links::Links;
use crate::listing::Listed;
use crate::message::Failure;
use crate::request::{Client, Lateness, Request, State};
use crate::table::Table;

const PERIOD: Duration = Duration::from_millis(50);
const LONGEST_STEP: Duration = Duration::from_millis(250);
/// Those after the first few of a worker are only answered: their stacks would say the same.
const TIMEOUTS_REPORTED: usize = 3;
/// A framework that hears of a disconnect may cancel the very task whose stack is wanted.
const TIME_FOR_A_STACK: Duration = Duration::from_millis(500);
/// For a task that has been cancelled to run its `finally` blocks. Nothing can stop a thread.
const TIME_TO_YIELD: Duration = Duration::from_secs(3);
/// After a timeout, a stall this long is taken to be the stuck request's doing.
const STALL_AFTER_A_TIMEOUT: Duration = Duration::from_secs(2);
/// For an app that only sends, as Starlette's streams do, to notice that its client has gone.
const TIME_TO_NOTICE: Duration = Duration::from_secs(1);

/// Zero turns either off.
#[derive(Clone, Copy, Default)]
pub struct Timeouts {
    pub slow_request: Duration,
    pub timeout: Duration,
}

/// What has passed one of them.
#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum Late {
    /// Its state tells which.
    Overdue(Listed),
    /// A worker that picks up nothing, and has no overdue request to blame: a stream, a callback or
    /// a thread of the app's own can block the loop or hold the GIL too.
    Stalled { pid: u32, seconds: f64, has_timed_out: bool },
}

struct Stall {
    number: u64,
    length: Duration,
    lateness: Lateness,
}

pub(crate) struct Watchdog {
    pub(crate) timeouts: Timeouts,
    swept_at: Instant,
    stalls: FxHashMap<WorkerId, Stall>,
}

fn unless_off(limit: Duration) -> Duration {
    if limit.is_zero() { Duration::MAX } else { limit }
}

impl Watchdog {
    pub(crate) fn new(now: Instant) -> Self {
        Self { timeouts: Timeouts::default(), swept_at: now, stalls: FxHashMap::default() }
    }

    pub(crate) fn sweep(
        &mut self,
        table: &mut Table<impl Links>,
        is_stopping: bool,
        now: Instant,
    ) -> Vec<Late> {
        let mut late = Vec::new();
        if now >= self.swept_at + PERIOD {
            let step = (now - self.swept_at).min(LONGEST_STEP);
            for id in table.find(|request| request.run().is_some()) {
                self.check_request(table, id, step, now).into_iter().for_each(|it| late.push(it));
                self.end_unwanted(table, id, is_stopping, now);
            }
            let before = std::mem::take(&mut self.stalls);
            self.check_workers(table, before, step, now, &mut late);
            self.swept_at = now;
        }
        late
    }

    fn timeout_for(&self, request: &Request) -> Duration {
        unless_off(request.submission.limits.timeout.unwrap_or(self.timeouts.timeout))
    }

    /// `None` if nothing has changed.
    fn judge(
        &self,
        before: Lateness,
        silence: Duration,
        timeout: Duration,
        now: Instant,
    ) -> Option<Lateness> {
        match before {
            Lateness::TimedOut(_) => None,
            _ if silence >= timeout => Some(Lateness::TimedOut(now)),
            Lateness::InTime if silence >= unless_off(self.timeouts.slow_request) => {
                Some(Lateness::Slow)
            }
            _ => None,
        }
    }

    fn check_request(
        &self,
        table: &mut Table<impl Links>,
        id: RequestId,
        step: Duration,
        now: Instant,
    ) -> Option<Late> {
        let request = table.requests.get_mut(&id).filter(|request| !request.is_stream())?;
        let timeout =
            if request.is_unanswered() { self.timeout_for(request) } else { Duration::MAX };
        let State::Running(placement, run) = &mut request.state else { return None };
        let waits_for_client =
            run.is_awaiting_upload || (run.unacknowledged > 0 && !run.is_complete);
        if waits_for_client && request.client != Client::Gone {
            placement.handle_wait_for_client(now);
            return None;
        }
        let silence = *run.silence.insert(run.silence.map_or(Duration::ZERO, |it| it + step));
        run.lateness = self.judge(run.lateness, silence, timeout, now)?;
        let is_reported = if run.lateness.has_timed_out() {
            table.scheduler.handle_written_off(placement);
            let count = table.scheduler.written_off(placement.link.worker);
            request.client = Client::Gone;
            request.tell_failure(Failure::TimedOut);
            count <= TIMEOUTS_REPORTED
        } else {
            table.scheduler.may_report_slow(placement.route, now)
        };
        is_reported.then(|| Late::Overdue(Listed::of(id, request, now)))
    }

    /// Stops what has timed out, and tasks that would stream to nobody for good: an event stream at
    /// any time, and others once their worker is to go.
    fn end_unwanted(
        &self,
        table: &mut Table<impl Links>,
        id: RequestId,
        is_stopping: bool,
        now: Instant,
    ) {
        let Table { requests, scheduler, links, .. } = table;
        let Some(request) = requests.get_mut(&id).filter(|it| it.client == Client::Gone) else {
            return;
        };
        let State::Running(placement, run) = &mut request.state else { return };
        let (link, has_come) = (placement.link, |time| self.swept_at < time && time <= now);
        if let Lateness::TimedOut(at) = run.lateness {
            if has_come(at + TIME_FOR_A_STACK) {
                links.send(link, id, Frame::TimedOut);
            }
            if scheduler.has_threads() || now >= at + TIME_FOR_A_STACK + TIME_TO_YIELD {
                scheduler.handle_due(link.worker, Due::Stuck, now);
            }
        } else if !scheduler.has_threads()
            && (!run.is_complete || request.submission.is_head)
            && ((placement.is_stream() && !run.is_websocket)
                || is_stopping
                || scheduler.is_draining(link.worker))
            && has_come(*run.cancel_at.get_or_insert(now + TIME_TO_NOTICE))
        {
            links.send(link, id, Frame::Cancel);
        }
    }

    fn check_workers(
        &mut self,
        table: &mut Table<impl Links>,
        mut before: FxHashMap<WorkerId, Stall>,
        step: Duration,
        now: Instant,
        late: &mut Vec<Late>,
    ) {
        let Table { requests, scheduler, .. } = table;
        for id in scheduler.workers().map(|worker| worker.id).collect::<Vec<_>>() {
            if scheduler.is_out_of_threads_for_good(id) {
                scheduler.handle_unresponsive(id);
            }
            let Some(number) = scheduler.stall(id) else { continue };
            let mut stall = match before.remove(&id).filter(|stall| stall.number == number) {
                Some(stall) => Stall { length: stall.length + step, ..stall },
                None => Stall { number, length: Duration::ZERO, lateness: Lateness::InTime },
            };
            let running = || requests.values().filter(|request| request.worker() == Some(id));
            // A request that its route gives more time may be what holds the worker.
            let timeouts = running().filter(|it| it.is_unanswered()).map(|it| self.timeout_for(it));
            let timeout = timeouts.fold(unless_off(self.timeouts.timeout), Duration::max);
            if let Some(lateness) = self.judge(stall.lateness, stall.length, timeout, now) {
                stall.lateness = lateness;
                let has_timed_out = lateness.has_timed_out();
                let is_as_late = |request: &Request| match request.run().map(|run| run.lateness) {
                    Some(Lateness::TimedOut(_)) => has_timed_out,
                    other => other == Some(lateness),
                };
                if !running().any(is_as_late) {
                    let seconds = stall.length.as_secs_f64();
                    late.push(Late::Stalled { pid: id.0, seconds, has_timed_out });
                    has_timed_out.then(|| scheduler.handle_due(id, Due::Stalled, now));
                }
            }
            if stall.lateness.has_timed_out()
                || (scheduler.written_off(id) > 0 && stall.length >= STALL_AFTER_A_TIMEOUT)
            {
                scheduler.handle_unresponsive(id);
            }
            self.stalls.insert(id, stall);
        }
    }
}

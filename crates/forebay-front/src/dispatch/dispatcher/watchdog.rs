//! Finds the requests, and the workers, that have passed `--slow-request` or `--timeout`.
//!
//! Time is added sweep by sweep, so no request pays for a timer and a freeze counts for little.
//! It starts again whenever the app sends something, and stands still while the client is to blame.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use forebay_link::Frame;
use forebay_sched::RequestId;

use super::{Dispatcher, Entry, Place};
use crate::config::Config;
use crate::orders::ToSupervisor;
use crate::refusal::Refusal;

const PERIOD: Duration = Duration::from_millis(50);
const LONGEST_STEP: Duration = Duration::from_millis(250);
/// Those after the first few of a worker are only answered: their stacks would say the same.
const TIMEOUTS_REPORTED: usize = 3;
/// A framework that hears of a disconnect may cancel the very task whose stack is wanted.
const TIME_FOR_A_STACK: Duration = Duration::from_millis(500);
/// For a task that has been cancelled to run its `finally` blocks.
const TIME_TO_YIELD: Duration = Duration::from_secs(3);
/// After a timeout, a stall this long is taken to be the stuck request's doing.
const HELPLESS_STALL: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lateness {
    InTime,
    Slow,
    TimedOut,
}

/// A worker that picks up nothing, which no request may be there to show: a stream, a callback or
/// a thread of the app's own can block the loop or hold the GIL too.
pub(super) struct Stall {
    number: u64,
    length: Duration,
    lateness: Lateness,
}

pub(super) struct Watchdog {
    slow: Duration,
    timeout: Duration,
    swept_at: Instant,
    /// Requests that have timed out, and when their workers are to be told.
    untold: VecDeque<(Instant, RequestId)>,
    /// The same, and when their workers are to be replaced if they have not ended.
    unyielding: VecDeque<(Instant, RequestId)>,
}

fn unless_off(limit: Duration) -> Duration {
    if limit.is_zero() { Duration::MAX } else { limit }
}

fn pop_due(queue: &mut VecDeque<(Instant, RequestId)>, now: Instant) -> Option<RequestId> {
    queue.front().filter(|(at, _)| *at <= now)?;
    queue.pop_front().map(|(_, request)| request)
}

impl Watchdog {
    pub(super) fn new(config: &Config, now: Instant) -> Self {
        Self {
            slow: unless_off(config.slow_request),
            timeout: unless_off(config.timeout),
            swept_at: now,
            untold: VecDeque::new(),
            unyielding: VecDeque::new(),
        }
    }

    fn timeout_for(&self, entry: &Entry) -> Duration {
        entry.own_timeout().map_or(self.timeout, unless_off)
    }

    /// `None` if nothing has changed.
    fn judge(&self, before: Lateness, quiet: Duration, timeout: Duration) -> Option<Lateness> {
        match before {
            Lateness::TimedOut => None,
            _ if quiet >= timeout => Some(Lateness::TimedOut),
            Lateness::InTime if quiet >= self.slow => Some(Lateness::Slow),
            _ => None,
        }
    }
}

impl Dispatcher {
    pub(super) fn find_overdue(&mut self, now: Instant) {
        let elapsed = now.saturating_duration_since(self.watchdog.swept_at);
        if elapsed < PERIOD {
            return;
        }
        self.watchdog.swept_at = now;
        while let Some(request) = pop_due(&mut self.watchdog.untold, now) {
            self.tell_worker(request, Frame::TimedOut);
        }
        while let Some(request) = pop_due(&mut self.watchdog.unyielding, now) {
            if let Some(Place::Running(link)) = self.entries.get(&request).map(|it| it.place)
                && let Some(worker) = self.workers.get(&link.worker)
            {
                let _ = self.supervisor.send(ToSupervisor::Stuck { pid: worker.pid });
            }
        }
        self.find_overdue_requests(elapsed.min(LONGEST_STEP), now);
        self.find_stalled_workers(elapsed.min(LONGEST_STEP));
        self.find_helpless_workers();
    }

    fn find_helpless_workers(&mut self) {
        for (id, worker) in self.workers.iter_mut().filter(|(_, worker)| !worker.is_helpless) {
            let stall =
                worker.stall.as_ref().filter(|it| self.scheduler.stall(*id) == Some(it.number));
            worker.is_helpless = self.scheduler.is_out_of_threads_for_good(*id)
                || stall.is_some_and(|stall| {
                    stall.lateness == Lateness::TimedOut
                        || (worker.timeouts > 0 && stall.length >= HELPLESS_STALL)
                });
            if worker.is_helpless {
                let _ = self.supervisor.send(ToSupervisor::Helpless { pid: worker.pid });
            }
        }
    }

    fn find_stalled_workers(&mut self, step: Duration) {
        for (id, worker) in &mut self.workers {
            let Some(number) = self.scheduler.stall(*id) else { continue };
            let Some(stall) = worker.stall.as_mut().filter(|stall| stall.number == number) else {
                worker.stall =
                    Some(Stall { number, length: Duration::ZERO, lateness: Lateness::InTime });
                continue;
            };
            stall.length += step;
            // A request that its route gives more time may be what holds the worker.
            let running = self.entries.values().filter(|it| it.place.is_running_in(*id));
            let timeouts =
                running.filter(|it| it.status.is_none()).map(|it| self.watchdog.timeout_for(it));
            let timeout = timeouts.fold(self.watchdog.timeout, Duration::max);
            let Some(lateness) = self.watchdog.judge(stall.lateness, stall.length, timeout) else {
                continue;
            };
            stall.lateness = lateness;
            let mut entries = self.entries.values();
            if !entries.any(|it| it.place.is_running_in(*id) && it.lateness == lateness) {
                let _ = self.supervisor.send(ToSupervisor::Stalled {
                    pid: worker.pid,
                    seconds: stall.length.as_secs_f64(),
                    has_timed_out: lateness == Lateness::TimedOut,
                });
            }
        }
    }

    fn find_overdue_requests(&mut self, step: Duration, now: Instant) {
        let mut overdue = Vec::new();
        for (request, entry) in &mut self.entries {
            if !matches!(entry.place, Place::Running(_))
                || entry.is_stream()
                || entry.exchange.is_held_up_by_client()
            {
                continue;
            }
            let quiet = entry.quiet_for.map_or(Duration::ZERO, |it| it + step);
            entry.quiet_for = Some(quiet);
            let timeout = if entry.status.is_none() {
                self.watchdog.timeout_for(entry)
            } else {
                Duration::MAX
            };
            if let Some(lateness) = self.watchdog.judge(entry.lateness, quiet, timeout) {
                entry.lateness = lateness;
                overdue.push((*request, lateness));
            }
        }
        overdue.sort_unstable_by_key(|(request, _)| *request);
        for (request, lateness) in overdue {
            let is_reported = match lateness {
                Lateness::TimedOut => self.time_out(request, now) <= Some(TIMEOUTS_REPORTED),
                _ => self.scheduler.may_report_slow(request, now),
            };
            if let Some(entry) = self.entries.get(&request).filter(|_| is_reported) {
                let _ = self.supervisor.send(ToSupervisor::Overdue(self.describe(entry, now)));
            }
        }
    }

    /// Returns how many of its worker's requests have now timed out.
    fn time_out(&mut self, request: RequestId, now: Instant) -> Option<usize> {
        let entry = self.entries.get_mut(&request)?;
        let Place::Running(link) = entry.place else { return None };
        entry.exchange.end(Refusal::TimedOut);
        entry.is_abandoned = true;
        self.watchdog.untold.push_back((now + TIME_FOR_A_STACK, request));
        // Nothing can stop a thread.
        let patience = match self.scheduler.has_threads() {
            true => Duration::ZERO,
            false => TIME_FOR_A_STACK + TIME_TO_YIELD,
        };
        self.watchdog.unyielding.push_back((now + patience, request));
        self.scheduler.handle_written_off(request);
        let worker = self.workers.get_mut(&link.worker)?;
        worker.timeouts += 1;
        Some(worker.timeouts)
    }
}

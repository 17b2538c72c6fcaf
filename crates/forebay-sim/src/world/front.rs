//! Drives the scheduler as the real dispatcher does, and checks each thing that it says.

use std::time::Instant;

use forebay_sched::{
    Action, Arrival, CpuBudget, LinkId, MAX_QUEUED, MAX_UNSTARTED, Scheduler, TICK, WINDOW,
    WorkerId,
};

use super::World;
use super::supervisor::Stage;
use super::threads::{Job, Role};
use super::views::Place;
use crate::agenda::{Event, FrontEvent};
use crate::cores::Cores;
use crate::{Fate, Scenario};

pub(super) struct Replica {
    pub(super) scheduler: Scheduler,
    pub(super) cores: Cores,
    /// Those that have not exited.
    pub(super) workers: Vec<usize>,
    pub(super) wanted: usize,
    queued: usize,
    pub(super) in_workers: usize,
    is_ticking: bool,
    pub(super) is_dozing: bool,
    /// Tells the present window from one that an arrival has cut short.
    window_serial: u64,
    /// When the budgets were last read, and the time throttled by then.
    pub(super) budgets_read: (f64, f64),
}

impl Replica {
    pub(super) fn new(scenario: &Scenario, epoch: Instant) -> Self {
        let budget = CpuBudget { cores: scenario.cpus(), is_throttled: false };
        Self {
            scheduler: Scheduler::new(scenario.policy, budget, epoch),
            cores: Cores::new(scenario.cores, scenario.quota),
            workers: Vec::new(),
            wanted: scenario.policy.min_workers,
            queued: 0,
            in_workers: 0,
            is_ticking: false,
            is_dozing: false,
            window_serial: 0,
            budgets_read: (0.0, 0.0),
        }
    }
}

impl World<'_> {
    pub(super) fn handle_front_event(&mut self, replica: usize, event: FrontEvent) {
        if let Some(until) = self.replicas[replica].cores.throttled_until() {
            return self.agenda.add(until, Event::Front { replica, event });
        }
        match event {
            FrontEvent::Arrive { request } => self.arrive(replica, request),
            FrontEvent::Leave { request } => self.leave(replica, request),
            FrontEvent::Ready { worker } => self.add_worker(worker),
            FrontEvent::Tick => self.tick(replica),
            FrontEvent::Window { serial } => self.end_window(replica, serial),
            FrontEvent::ReadBudgets => self.read_budgets(replica),
        }
        self.act(replica);
    }

    fn arrive(&mut self, replica: usize, request: usize) {
        let (now, label) = (self.instant(), self.scenario.loads[self.requests[request].load].label);
        let unique = label.contains('*').then(|| label.replace('*', &format!("name-{request}")));
        let label = unique.as_deref().unwrap_or(label);
        let front = &mut self.replicas[replica];
        let arrival = Arrival { id: request as u64, label, bytes: 500, may_go_ahead: true };
        front.scheduler.handle_arrival(arrival, now);
        front.queued += 1;
        if std::mem::take(&mut front.is_dozing) {
            front.window_serial += 1;
            let serial = front.window_serial;
            self.tell_front(replica, 0.0, FrontEvent::Window { serial });
        }
    }

    fn leave(&mut self, replica: usize, request: usize) {
        if let Place::Offered(link) = self.requests[request].place {
            self.revoke(link, |other| other == request);
        }
        let now = self.instant();
        self.replicas[replica].scheduler.handle_departure(request as u64, now);
        if self.requests[request].place == Place::Queued {
            self.dequeue(request, Place::Over);
        }
        self.tell_client(request, Fate::Left);
    }

    fn tick(&mut self, replica: usize) {
        let now = self.instant();
        self.replicas[replica].scheduler.handle_tick(now);
        self.act(replica);
        let front = &mut self.replicas[replica];
        front.is_ticking = front.scheduler.wants_ticks();
        if front.is_ticking {
            let period = front.scheduler.tick_period().as_secs_f64();
            self.tell_front(replica, period, FrontEvent::Tick);
        }
    }

    fn end_window(&mut self, replica: usize, serial: u64) {
        if serial != self.replicas[replica].window_serial {
            return;
        }
        self.read_cpu(replica);
        let now = self.instant();
        self.replicas[replica].scheduler.handle_window(now, Default::default());
        self.act(replica);
        let front = &mut self.replicas[replica];
        while let Some(decision) = front.scheduler.poll_decision() {
            self.history.decisions.push(format!("{:7.2} s #{replica} {}", self.now, decision.text));
        }
        let period = front.scheduler.window_period();
        front.is_dozing = period > WINDOW;
        // Timers fire up to a millisecond late.
        let delay = period.as_secs_f64() + 0.001 * self.random.share();
        self.tell_front(replica, delay, FrontEvent::Window { serial });
    }

    pub(super) fn act(&mut self, replica: usize) {
        let (now, policy) = (self.instant(), &self.scenario.policy);
        while let Some(action) = self.replicas[replica].scheduler.poll_action(now) {
            self.obey(replica, action);
        }
        let front = &mut self.replicas[replica];
        assert!(front.queued <= MAX_QUEUED, "the queue is over its bound");
        assert!(front.in_workers <= policy.max_concurrency.unwrap_or(usize::MAX), "over the cap");
        assert!(front.wanted <= policy.max_workers.unwrap_or(usize::MAX), "too many workers");
        if !front.is_ticking && front.scheduler.wants_ticks() {
            front.is_ticking = true;
            self.tell_front(replica, TICK.as_secs_f64(), FrontEvent::Tick);
        }
    }

    fn obey(&mut self, replica: usize, action: Action) {
        match action {
            Action::Send { request, link, is_timed } => self.send(request as usize, link, is_timed),
            Action::Revoke(link) => self.revoke(link, |_| true),
            Action::Shed(request, _) => {
                self.dequeue(request as usize, Place::Over);
                self.tell_client(request as usize, Fate::Shed);
            }
            Action::Open(link) => self.open_link(link),
            Action::Close(link) => self.close_link(link),
            Action::Want(count) => {
                self.replicas[replica].wanted = count;
                self.start_wanted_workers(replica);
            }
            Action::Drain(WorkerId(worker)) => {
                self.workers[worker as usize].stage = Stage::Draining;
                self.start_wanted_workers(replica);
            }
            Action::Release(WorkerId(worker)) => self.release_worker(worker as usize),
        }
    }

    fn dequeue(&mut self, request: usize, place: Place) {
        let request = &mut self.requests[request];
        let before = std::mem::replace(&mut request.place, place);
        assert_eq!(before, Place::Queued, "only a queued request can be sent or shed");
        self.replicas[request.replica].queued -= 1;
    }

    fn send(&mut self, request: usize, link: LinkId, is_timed: bool) {
        self.dequeue(request, Place::Offered(link));
        self.requests[request].is_timed = is_timed;
        let worker = &self.workers[link.worker.0 as usize];
        assert_eq!(worker.stage, Stage::Serving, "sent to a worker that is not serving");
        self.replicas[worker.replica].in_workers += 1;
        let thread = self.thread_of(link);
        self.threads[thread].offers += 1;
        assert!(self.threads[thread].offers <= MAX_UNSTARTED, "too much sent ahead");
        self.give(thread, Job::Claim { request, link });
    }

    pub(super) fn revoke(&mut self, link: LinkId, is_wanted: impl Fn(usize) -> bool) {
        let thread = self.thread_of(link);
        let front = &mut self.replicas[self.workers[link.worker.0 as usize].replica];
        for job in &mut self.threads[thread].jobs {
            if let Job::Claim { request, .. } = *job
                && is_wanted(request)
            {
                *job = Job::Skip(link);
                self.requests[request].place = Place::Queued;
                (front.queued, front.in_workers) = (front.queued + 1, front.in_workers - 1);
                front.scheduler.handle_revoked(link, request as u64);
            }
        }
    }

    fn open_link(&mut self, link: LinkId) {
        let (worker, threads) = (link.worker.0 as usize, self.scenario.policy.threads);
        let thread = self.start_thread(worker, threads.map_or(Role::Loop, |_| Role::Blocking));
        let links = &mut self.workers[worker].links;
        assert!(links.insert(link.index, thread).is_none(), "a link was opened twice");
        assert!(links.len() <= threads.map_or(1, |threads| threads.max), "too many threads");
    }

    fn close_link(&mut self, link: LinkId) {
        let thread = self.thread_of(link);
        assert!(self.threads[thread].is_idle(), "a busy link was closed");
        self.workers[link.worker.0 as usize].links.remove(&link.index);
        self.end_thread(thread);
    }

    pub(super) fn thread_of(&self, link: LinkId) -> usize {
        self.workers[link.worker.0 as usize].links[&link.index]
    }
}

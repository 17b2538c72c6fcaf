//! Times the front's events as the real front does, and checks each thing that it says.

use std::time::Instant;

use forebay_dispatch::{Failure, Limits, Notice};
use forebay_sched::{LinkId, MAX_QUEUED, MAX_UNSTARTED, Scheduler, TICK, WINDOW, WorkerId};

use super::World;
use super::connections::Connections;
use super::supervisor::Stage;
use super::threads::{Job, Role};
use super::views::Place;
use crate::agenda::{Event, FrontEvent};
use crate::cores::Cores;
use crate::front::{Front, Offered, Seen};
use crate::{Fate, Load, Scenario};

pub(super) struct Replica {
    pub(super) front: Front,
    pub(super) cores: Cores,
    pub(super) connections: Connections,
    /// Those that have not exited.
    pub(super) workers: Vec<usize>,
    /// How many have ever been started.
    pub(super) started: u64,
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
        let mut cores = Cores::new(scenario.cores, scenario.quota);
        (0..scenario.neighbours).for_each(|nth| cores.start(usize::MAX - nth, f64::MAX));
        Self {
            connections: Connections::default(),
            front: Front::new(scenario.policy, scenario.cpus(), epoch),
            cores,
            workers: Vec::new(),
            started: 0,
            queued: 0,
            in_workers: 0,
            is_ticking: false,
            is_dozing: false,
            window_serial: 0,
            budgets_read: (0.0, 0.0),
        }
    }

    pub(super) fn scheduler(&mut self) -> &mut Scheduler {
        self.front.dispatcher.scheduler_mut()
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
        let (now, load) = (self.instant(), self.requests[request].load);
        let Load { label, addresses, .. } = self.scenario.loads[load];
        let client = (load as u64) << 32 | (request as u64 % addresses);
        let unique = label.contains('*').then(|| label.replace('*', &format!("name-{request}")));
        let label = unique.as_deref().unwrap_or(label);
        let front = &mut self.replicas[replica];
        front.front.submit(request, label, client, 500, Limits::default(), now);
        front.queued += 1;
        if std::mem::take(&mut front.is_dozing) {
            front.window_serial += 1;
            let serial = front.window_serial;
            self.tell_front(replica, 0.0, FrontEvent::Window { serial });
        }
    }

    fn leave(&mut self, replica: usize, request: usize) {
        let (now, front) = (self.instant(), &mut self.replicas[replica].front);
        front.dispatcher.cancel(front.id(request), now);
        self.tell_client(request, Fate::Left);
    }

    fn tick(&mut self, replica: usize) {
        let now = self.instant();
        self.replicas[replica].scheduler().handle_tick(now);
        self.act(replica);
        let front = &mut self.replicas[replica];
        front.is_ticking = front.scheduler().wants_ticks();
        if front.is_ticking {
            let period = front.scheduler().tick_period().as_secs_f64();
            self.tell_front(replica, period, FrontEvent::Tick);
        }
    }

    fn end_window(&mut self, replica: usize, serial: u64) {
        if serial != self.replicas[replica].window_serial {
            return;
        }
        self.read_cpu(replica);
        self.read_connections(replica);
        let now = self.instant();
        let dispatcher = &mut self.replicas[replica].front.dispatcher;
        dispatcher.handle_window(now, WINDOW.mul_f64(self.scenario.front_cpu));
        self.act(replica);
        let front = &mut self.replicas[replica];
        while let Some(decision) = front.scheduler().poll_decision() {
            self.history.decisions.push(format!("{:7.2} s #{replica} {}", self.now, decision.text));
        }
        let period = front.front.dispatcher.window_period();
        front.is_dozing = period > WINDOW;
        // Timers fire up to a millisecond late.
        let delay = period.as_secs_f64() + 0.001 * self.random.share();
        self.tell_front(replica, delay, FrontEvent::Window { serial });
    }

    pub(super) fn act(&mut self, replica: usize) {
        let (now, policy) = (self.instant(), &self.scenario.policy);
        while let Some(seen) = self.replicas[replica].front.poll(now) {
            self.follow(replica, seen);
            if self.replicas[replica].scheduler().needs_memory_reading() {
                self.read_memory(replica);
            }
        }
        let front = &mut self.replicas[replica];
        assert!(front.queued <= MAX_QUEUED, "the queue is over its bound");
        assert!(front.in_workers <= policy.max_concurrency.unwrap_or(usize::MAX), "over the cap");
        if !front.is_ticking && front.scheduler().wants_ticks() {
            front.is_ticking = true;
            self.tell_front(replica, TICK.as_secs_f64(), FrontEvent::Tick);
        }
    }

    fn follow(&mut self, replica: usize, seen: Seen) {
        match seen {
            Seen::Opened(link) => self.open_link(link),
            Seen::Closed(link) => self.close_link(link),
            Seen::Offered(offered) => self.send(offered),
            Seen::Withdrawn(request) => {
                self.requests[request].place = Place::Queued;
                let front = &mut self.replicas[replica];
                (front.queued, front.in_workers) = (front.queued + 1, front.in_workers - 1);
            }
            Seen::Failed(request, Failure::OutOfTime) => self.conclude(request, Fate::Failed),
            Seen::Failed(request, _) => {
                self.dequeue(request, Place::Over);
                self.tell_client(request, Fate::Shed);
            }
            Seen::Notice(Notice::Start(order)) => {
                let most = self.scenario.policy.max_workers.unwrap_or(usize::MAX);
                assert!(order.wanted <= most, "too many workers");
                self.start_workers(replica, order.total);
            }
            Seen::Notice(Notice::Retiring(WorkerId(worker), _)) => {
                self.workers[worker as usize].stage = Stage::Draining;
            }
            Seen::Notice(Notice::Retired(worker, _)) => self.end_worker(worker),
            Seen::Notice(_) => {}
        }
    }

    fn dequeue(&mut self, request: usize, place: Place) {
        let request = &mut self.requests[request];
        let before = std::mem::replace(&mut request.place, place);
        assert_eq!(before, Place::Queued, "only a queued request can be sent or shed");
        self.replicas[request.replica].queued -= 1;
    }

    fn send(&mut self, offered: Offered) {
        let Offered { request, link, is_timed, .. } = offered;
        self.dequeue(request, Place::Offered(link));
        self.requests[request].is_timed = is_timed;
        let worker = &self.workers[link.worker.0 as usize];
        assert_eq!(worker.stage, Stage::Serving, "sent to a worker that is not serving");
        self.replicas[worker.replica].in_workers += 1;
        let thread = self.thread_of(link);
        self.threads[thread].offers += 1;
        assert!(self.threads[thread].offers <= MAX_UNSTARTED, "too much sent ahead");
        self.give(thread, Job::Claim(offered));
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
        let worker = &mut self.workers[link.worker.0 as usize];
        let is_free = self.threads[thread].is_idle() || worker.stage == Stage::Draining;
        assert!(is_free, "a busy link was closed");
        worker.links.remove(&link.index);
        self.end_thread(thread);
    }

    pub(super) fn thread_of(&self, link: LinkId) -> usize {
        self.workers[link.worker.0 as usize].links[&link.index]
    }
}

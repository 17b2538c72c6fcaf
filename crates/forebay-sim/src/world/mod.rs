//! The state of a run, and the loop that moves it from one event to the next.
//!
//! Requests, threads, workers and replicas are known by their index, which is never used again.

mod clients;
mod connections;
mod replica;
mod sensors;
mod supervisor;
mod threads;
mod views;

use std::time::{Duration, Instant};

use replica::Replica;
use supervisor::Worker;
use threads::Thread;
use views::Request;

use crate::agenda::{Agenda, Event, FrontEvent};
use crate::random::Random;
use crate::service::Service;
use crate::{History, Scenario};

pub(crate) struct World<'a> {
    scenario: &'a Scenario,
    epoch: Instant,
    now: f64,
    random: Random,
    /// One for each load, so that the same requests come whatever the server does.
    arrivals: Vec<Random>,
    agenda: Agenda,
    service: Service,
    free_connections: usize,
    replicas: Vec<Replica>,
    workers: Vec<Worker>,
    threads: Vec<Thread>,
    requests: Vec<Request>,
    /// How many requests each load has made.
    asked: Vec<usize>,
    history: History,
}

impl<'a> World<'a> {
    pub(crate) fn new(scenario: &'a Scenario, seed: u64) -> Self {
        let epoch = Instant::now();
        Self {
            scenario,
            epoch,
            now: 0.0,
            random: Random(seed),
            arrivals: (1..)
                .map(|load: u64| Random(seed ^ load << 32))
                .take(scenario.loads.len())
                .collect(),
            agenda: Agenda::default(),
            service: Service::new(scenario.database.queries),
            free_connections: scenario.database.connections,
            replicas: (0..scenario.replicas).map(|_| Replica::new(scenario, epoch)).collect(),
            workers: Vec::new(),
            threads: Vec::new(),
            requests: Vec::new(),
            asked: vec![0; scenario.loads.len()],
            history: History::default(),
        }
    }

    pub(crate) fn run(mut self, ends_with_memory: bool) -> History {
        for replica in 0..self.replicas.len() {
            self.act(replica);
            self.tell_front(replica, 0.0, FrontEvent::ReadBudgets);
            // Or the replicas would all decide in step.
            let delay = self.random.share() * forebay_sched::WINDOW.as_secs_f64();
            self.tell_front(replica, delay, FrontEvent::Window { serial: 0 });
        }
        self.invite_clients();
        self.agenda.add(0.0, Event::Census);
        self.agenda.add(0.0, Event::CountConnections);
        while self.now <= self.scenario.seconds
            && !(ends_with_memory && self.history.out_of_memory_at.is_some())
        {
            self.step();
        }
        self.history
    }

    fn step(&mut self) {
        let stops = self.replicas.iter().map(|replica| replica.cores.next_time());
        self.now = stops.fold(self.agenda.next_time(), f64::min);
        for replica in 0..self.replicas.len() {
            self.replicas[replica].cores.advance(self.now);
            while let Some(interpreter) = self.replicas[replica].cores.pop_due() {
                self.run_interpreter(interpreter);
            }
        }
        match self.agenda.pop_due(self.now) {
            Some(Event::Ask { load, attempt }) => self.ask(load, attempt),
            Some(Event::WaitOver { request }) => self.resume(request),
            Some(Event::QueryOver { request }) => self.end_query(request),
            Some(Event::Front { replica, event }) => self.handle_front_event(replica, event),
            Some(Event::Census) => self.take_census(),
            Some(Event::CountConnections) => {
                self.history.free_connections.push(self.free_connections);
                self.agenda.add(self.now + 0.1, Event::CountConnections);
            }
            None => {}
        }
    }

    fn take_census(&mut self) {
        let workers = || self.replicas.iter().flat_map(|replica| &replica.workers);
        self.history.saturation.push(self.replicas[0].front.dispatcher.scheduler().saturation());
        self.history.workers.push(workers().count());
        self.history.threads.push(workers().map(|worker| self.workers[*worker].links.len()).sum());
        self.agenda.add(self.now + 1.0, Event::Census);
    }

    fn tell_front(&mut self, replica: usize, delay: f64, event: FrontEvent) {
        self.agenda.add(self.now + delay, Event::Front { replica, event });
    }

    fn instant(&self) -> Instant {
        self.epoch + duration(self.now)
    }
}

fn duration(seconds: f64) -> Duration {
    Duration::from_nanos((seconds * 1e9) as u64)
}

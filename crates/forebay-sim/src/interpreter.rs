//! One worker's GIL, and so its CPU time. With free threads, each thread has one to itself.
//!
//! The holder runs until it has nothing to do, or until another thread has waited for the switch
//! interval. Threads then take their turns in order.

use std::collections::VecDeque;

use crate::cores::Cores;

const SWITCH_INTERVAL: f64 = 0.005;
/// What it costs to wake a thread.
const HANDOVER: f64 = 10e-6;

/// A thread, and the CPU time that it needs before it does anything else.
#[derive(Clone, Copy)]
struct Turn {
    thread: usize,
    work: f64,
}

/// But for `since`, its times are by the clock of the cores.
struct Holder {
    turn: Turn,
    since: f64,
    start: f64,
    stop: f64,
}

#[derive(Default)]
pub(crate) struct Interpreter {
    /// Its name on the cores.
    id: usize,
    holder: Option<Holder>,
    waiting: VecDeque<Turn>,
    switch_at: Option<f64>,
    ran: f64,
    busy: f64,
}

impl Interpreter {
    pub(crate) fn new(id: usize) -> Self {
        Self { id, ..Self::default() }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.holder.is_some()
    }

    /// Its time on a core, and its time waiting for one.
    pub(crate) fn ran_and_waited(&self, cores: &Cores, now: f64) -> (f64, f64) {
        let so_far = |holder: &Holder| (cores.clock - holder.start, now - holder.since);
        let (ran, busy) = self.holder.as_ref().map_or((0.0, 0.0), so_far);
        (self.ran + ran, self.busy + busy - self.ran - ran)
    }

    /// The thread must be neither holding nor waiting.
    pub(crate) fn enter(&mut self, thread: usize, cores: &mut Cores, now: f64) {
        self.waiting.push_back(Turn { thread, work: 0.0 });
        if self.holder.is_none() {
            self.hand_over(cores, now);
        } else if self.switch_at.is_none() {
            self.switch_at = Some(cores.clock + SWITCH_INTERVAL);
            if let Some(turn) = self.pause(cores, now) {
                self.run(turn, cores, now);
            }
        }
    }

    /// Returns the holder if it has done its work. It must then [`Self::go_on`] or [`Self::leave`].
    pub(crate) fn handle_stop(&mut self, cores: &mut Cores, now: f64) -> Option<usize> {
        let turn = self.pause(cores, now)?;
        if turn.work > 1e-8 {
            self.waiting.push_back(turn);
            self.hand_over(cores, now);
            return None;
        }
        self.holder = Some(Holder { turn, since: now, start: cores.clock, stop: cores.clock });
        Some(turn.thread)
    }

    pub(crate) fn go_on(&mut self, thread: usize, work: f64, cores: &mut Cores, now: f64) {
        self.run(Turn { thread, work }, cores, now);
    }

    pub(crate) fn leave(&mut self, cores: &mut Cores, now: f64) {
        self.holder = None;
        self.hand_over(cores, now);
    }

    pub(crate) fn end(&mut self, cores: &mut Cores, now: f64) {
        self.pause(cores, now);
        self.waiting.clear();
    }

    fn hand_over(&mut self, cores: &mut Cores, now: f64) {
        let next = self.waiting.pop_front();
        self.switch_at = (!self.waiting.is_empty()).then_some(cores.clock + SWITCH_INTERVAL);
        if let Some(turn) = next {
            self.run(Turn { work: turn.work + HANDOVER, ..turn }, cores, now);
        }
    }

    fn run(&mut self, turn: Turn, cores: &mut Cores, now: f64) {
        let stop = (cores.clock + turn.work).min(self.switch_at.unwrap_or(f64::INFINITY));
        self.holder = Some(Holder { turn, since: now, start: cores.clock, stop });
        cores.start(self.id, stop);
    }

    /// Returns what is left of the holder's turn.
    fn pause(&mut self, cores: &mut Cores, now: f64) -> Option<Turn> {
        let Holder { turn, since, start, stop } = self.holder.take()?;
        cores.cancel(self.id, stop);
        self.ran += cores.clock - start;
        self.busy += now - since;
        Some(Turn { work: (turn.work - (cores.clock - start)).max(0.0), ..turn })
    }
}

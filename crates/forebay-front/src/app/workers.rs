//! The dispatcher, with the time and the wake-ups that it cannot have by itself.

use std::cell::{Cell, RefCell, RefMut};
use std::rc::Rc;
use std::time::Instant;

use forebay_dispatch::{Dispatcher, Notice};
use forebay_sched::{CpuBudget, Policy, WINDOW};
use tokio::sync::Notify;

use super::links::SharedMemoryLinks;
use super::sensing::cpu_meter::ReportedClocks;
use super::sensing::databases::Databases;
use crate::clock;
use crate::log::Log;
use crate::spares::Spares;

pub(crate) struct Workers {
    dispatcher: RefCell<Dispatcher<SharedMemoryLinks>>,
    on_notice: Box<dyn Fn(Notice)>,
    pub(super) ticks: Alarm,
    /// It is set unless the present window is a long one, for an idle server.
    pub(super) short_windows: Alarm,
    pub(super) memory_reading: Alarm,
    pub(super) limits: Cell<Limits>,
    pub(crate) databases: RefCell<Option<Databases>>,
    pub(super) clocks: RefCell<ReportedClocks>,
    pub(super) log: Log,
}

/// `--cpu-limit` and `--memory-limit`.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Limits {
    pub(crate) cpu: Option<f64>,
    pub(crate) memory: Option<u64>,
}

/// Wakes a task once, until that task has reset it.
#[derive(Default)]
pub(super) struct Alarm {
    pub(super) is_set: Cell<bool>,
    pub(super) rung: Notify,
}

impl Alarm {
    #[inline]
    pub(super) fn set_if(&self, is_needed: impl FnOnce() -> bool) {
        if !self.is_set.get() && is_needed() {
            self.is_set.set(true);
            self.rung.notify_one();
        }
    }
}

impl Workers {
    /// `on_notice` must not use the workers.
    pub(crate) fn new(
        max_header_size: usize,
        spares: Rc<Spares>,
        log: Log,
        on_notice: impl Fn(Notice) + 'static,
    ) -> Rc<Self> {
        let links = SharedMemoryLinks::new(max_header_size, spares, log.clone());
        // The real policy and budget come before the first worker does.
        let budget = CpuBudget { cores: 1.0, is_throttled: false };
        let dispatcher = Dispatcher::new(links, Policy::default(), budget, clock::now()).into();
        let (ticks, short_windows, memory_reading, limits, databases, clocks) = Default::default();
        let on_notice = Box::new(on_notice);
        Rc::new(Self {
            dispatcher,
            on_notice,
            ticks,
            short_windows,
            memory_reading,
            limits,
            databases,
            clocks,
            log,
        })
    }

    pub(crate) fn set_limits(&self, limits: Limits) {
        if self.limits.replace(limits) != limits {
            self.memory_reading.rung.notify_one();
        }
    }

    /// For a question, or a message from which nothing follows. Not to be kept across an await.
    #[inline]
    pub(crate) fn dispatcher(&self) -> RefMut<'_, Dispatcher<SharedMemoryLinks>> {
        self.dispatcher.borrow_mut()
    }

    /// Tells the dispatcher of an event, and does all that follows from it.
    #[inline]
    pub(crate) fn with(&self, event: impl FnOnce(&mut Dispatcher<SharedMemoryLinks>, Instant)) {
        let (dispatcher, now) = (&mut *self.dispatcher(), clock::now());
        event(dispatcher, now);
        self.follow_up(dispatcher, now);
    }

    fn follow_up(&self, dispatcher: &mut Dispatcher<SharedMemoryLinks>, now: Instant) {
        while let Some(notice) = dispatcher.poll_notice(now) {
            (self.on_notice)(notice);
        }
        self.ticks.set_if(|| dispatcher.scheduler().wants_ticks());
        self.short_windows.set_if(|| dispatcher.window_period() == WINDOW);
        self.memory_reading.set_if(|| dispatcher.scheduler().needs_memory_reading());
    }
}

//! What the front tells the supervisor.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use forebay_dispatch::{Late, Listing, Notice};
use forebay_sched::{ExitReason, WorkerId};
use serde::Serialize;
use tokio::sync::mpsc;

use crate::control::Control;
use crate::log::{Level, Log};

const KEPT_LOSSES: usize = 64;

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(super) enum Report {
    /// See [`forebay_sched::StartOrder`].
    Start {
        total: u64,
        wanted: usize,
        replacing: Vec<u32>,
    },
    /// It no longer counts, and is finishing its requests. The reason is as the metrics have it.
    Retiring {
        pid: u32,
        reason: &'static str,
        is_spare: bool,
    },
    /// Its links are closed, and it still had these requests.
    Retired {
        pid: u32,
        unfinished: Listing,
    },
    Cut {
        #[serde(flatten)]
        listing: Listing,
        /// They are WebSockets, or streams that a browser resumes.
        will_reconnect: bool,
    },
    Answer {
        number: u64,
        answer: serde_json::Value,
    },
    #[serde(untagged)]
    Late(Late),
}

pub(super) struct Reporter {
    /// It holds little: a few messages for each worker, route and question.
    outbox: mpsc::UnboundedSender<Report>,
    /// What the latest workers to die took with them, until the supervisor asks.
    losses: RefCell<VecDeque<(WorkerId, Listing)>>,
    log: Log,
}

impl Reporter {
    /// It has a task of its own, or each side could be waiting for the other to read a long message.
    pub(super) fn start(supervisor: Control, log: Log) -> Rc<Self> {
        let (outbox, mut unsent) = mpsc::unbounded_channel();
        tokio::task::spawn_local(async move {
            while let Some(report) = unsent.recv().await {
                // If the supervisor has gone, the next read says so.
                let _ = supervisor.send(&report, &[]).await;
            }
        });
        Rc::new(Self { outbox, losses: RefCell::default(), log })
    }

    pub(super) fn send(&self, report: Report) {
        let _ = self.outbox.send(report);
    }

    pub(super) fn handle_notice(&self, notice: Notice) {
        self.send(match notice {
            Notice::Start(order) => {
                let replacing = order.replacing.iter().map(|worker| worker.0).collect();
                Report::Start { total: order.total, wanted: order.wanted, replacing }
            }
            Notice::Retiring(WorkerId(pid), reason) => Report::Retiring {
                pid,
                is_spare: reason == ExitReason::Spare,
                reason: match reason {
                    ExitReason::Spare | ExitReason::Memory => "retire",
                    ExitReason::Recycle => "recycle",
                    ExitReason::Timeout => "timeout",
                    ExitReason::Reload => "reload",
                },
            },
            Notice::Retired(WorkerId(pid), unfinished) => Report::Retired { pid, unfinished },
            Notice::Cut { listing, will_reconnect } => Report::Cut { listing, will_reconnect },
            Notice::Late(late) => Report::Late(late),
            Notice::Lost(worker, lost, fault) => {
                if let Some(fault) = fault {
                    self.log.write(Level::Error, format_args!("dropping a worker: {fault}"));
                }
                let mut losses = self.losses.borrow_mut();
                losses.truncate(KEPT_LOSSES - 1);
                return losses.push_front((worker, lost));
            }
        });
    }

    pub(super) fn take_loss(&self, worker: WorkerId) -> Listing {
        let mut losses = self.losses.borrow_mut();
        let place = losses.iter().position(|(other, _)| *other == worker);
        place.and_then(|place| losses.remove(place)).map(|(_, lost)| lost).unwrap_or_default()
    }
}

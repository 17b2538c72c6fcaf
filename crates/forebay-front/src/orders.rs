//! What passes between the supervisor and the front.

use serde::{Deserialize, Serialize};

use crate::admin::Status;
use crate::config::{Config, Interface, Plan};
use crate::listener::Scheme;
use crate::log::{Level, LogFile, Outlet};
use crate::metrics::Tallies;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum Order {
    /// Comes first, and once, with a descriptor for each of the files.
    Start {
        version: String,
        config: Box<Config>,
        files: Vec<LogFile>,
    },
    /// With a listening socket.
    Listen {
        scheme: Scheme,
    },
    /// With the listening socket for `--admin`.
    Admin,
    /// With a pipe to which the app prints, and where that is to go.
    Output {
        to: Outlet,
    },
    /// With that file, opened again.
    Reopen {
        file: LogFile,
    },
    /// Both are PEM text that has been checked. New connections get it.
    Certificate {
        chain: String,
        key: String,
    },
    /// With a datagram socket on which wakes arrive.
    Wakes,
    /// Comes before any worker, and again when the app has changed.
    Plan(Plan),
    /// With the control socket of a worker that is ready.
    Worker {
        pid: u32,
        max_requests: Option<u64>,
    },
    /// Others are coming in their place.
    Retire {
        pids: Vec<u32>,
        awaits_streams: bool,
    },
    /// Whether the app has work running there that no request waits for.
    Background {
        pid: u32,
        has_work: bool,
    },
    /// Under `--reload`, an app that has never loaded has no interface yet.
    Accept {
        interface: Option<Interface>,
    },
    /// Under `--reload`: why the app does not load, or `None` once it is being tried again.
    Broken {
        text: Option<String>,
    },
    Log {
        level: Level,
        text: String,
    },
    /// For the status page. It has been logged already.
    Decision {
        text: String,
    },
    Tallies(Tallies),
    /// It is answered after every earlier order has been carried out.
    Ask {
        number: u64,
        question: Question,
    },
    /// A stop is coming: serve on, but have clients take their next request elsewhere.
    Leave,
    /// Finish what is in hand, let the workers go, and exit.
    Stop {
        is_interrupt: bool,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Question {
    Nothing,
    InFlight,
    Status,
    /// How many are parked, as the number omitted. They are all refused, for the stop is out of time.
    LastParked,
    /// What the worker with this pid, which has died, took with it.
    LostWith(u32),
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum ToSupervisor {
    /// Keep this many starting or serving.
    Want {
        workers: usize,
    },
    /// It no longer counts, and is finishing its requests.
    Retiring {
        pid: u32,
        /// It goes only because fewer would do.
        is_spare: bool,
    },
    /// A reload, a stop or the end of a worker has ended these.
    Cut {
        #[serde(flatten)]
        listing: Listing,
        /// They are WebSockets, or streams that a browser resumes.
        will_reconnect: bool,
    },
    /// Its links are closed, and it still had these requests.
    Retired {
        pid: u32,
        unfinished: Listing,
    },
    /// It has served its `max_requests`.
    Worn {
        pid: u32,
    },
    /// It has passed `--slow-request` or, if that is its state, `--timeout`.
    Overdue(Listed),
    /// The same, for a worker that has picked up nothing and has no overdue request to blame.
    Stalled {
        pid: u32,
        seconds: f64,
        has_timed_out: bool,
    },
    /// A request that has timed out cannot be stopped, so only the worker's end will stop it.
    Stuck {
        pid: u32,
    },
    /// It has timed out, and can serve nothing else either.
    Helpless {
        pid: u32,
    },
    Answer {
        number: u64,
        answer: Answer,
    },
}

#[derive(Serialize)]
#[serde(untagged)]
pub(crate) enum Answer {
    Listing(Listing),
    Status(Box<Status>),
}

/// The oldest of some requests, and how many more there are.
#[derive(Default, Serialize)]
pub(crate) struct Listing {
    pub(crate) requests: Vec<Listed>,
    pub(crate) omitted: usize,
}

#[derive(Serialize)]
pub(crate) struct Listed {
    pub(crate) id: u64,
    pub(crate) label: String,
    /// Since it arrived.
    pub(crate) seconds: f64,
    pub(crate) state: &'static str,
    pub(crate) pid: Option<u32>,
    /// Its route's, in place of `--timeout`.
    pub(crate) has_own_timeout: bool,
}

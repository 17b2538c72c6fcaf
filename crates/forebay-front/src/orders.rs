//! What passes between the supervisor and the front.

use serde::{Deserialize, Serialize};

use crate::config::{Config, Interface, Plan};
use crate::log::Level;

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum Order {
    /// Comes first, and once.
    Start {
        version: String,
        config: Config,
    },
    /// With a listening socket.
    Listen,
    /// Comes before any worker.
    Plan(Plan),
    /// With the control socket of a worker that is ready.
    Worker {
        pid: u32,
    },
    /// The app can answer.
    Accept {
        interface: Interface,
    },
    Log {
        level: Level,
        text: String,
    },
    /// Finish what is in hand, let the workers go, and exit.
    Stop,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub(crate) enum ToSupervisor {
    /// Keep this many starting or serving.
    Want { workers: usize },
    /// It no longer counts, and is finishing its requests.
    Retiring { pid: u32 },
    /// Its links are closed. If it `is_cut_off`, it was out of time and still had requests.
    Retired { pid: u32, is_cut_off: bool },
}

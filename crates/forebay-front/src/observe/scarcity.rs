//! How near the front is to its own two limits, of which the scheduler knows nothing.

use crate::budget::{self, SHORTAGE_LASTS};
use crate::clock;
use crate::transport::clients::Clients;
use crate::transport::listener::max_connections;

/// Their values of the `cause` label.
pub(super) const CAUSES: [&str; 2] = [DESCRIPTORS, BUFFERS];
const DESCRIPTORS: &str = "descriptors";
const BUFFERS: &str = "buffers";
/// As for the scheduler's limits.
const REACHED: f64 = 0.9;
const BUSY: f64 = 0.7;

/// The nearer of the two.
pub(super) struct Scarcity {
    pub(super) cause: &'static str,
    /// On the scale of the saturation.
    pub(super) value: f64,
    /// Clients are being refused or kept waiting.
    is_short: bool,
}

impl Scarcity {
    /// `None` if all is well here, and the scheduler's `saturation` is the higher.
    pub(super) fn beyond(saturation: f64, clients: &Clients) -> Option<Self> {
        let ran_out = clients.ran_out_at.get().is_some_and(|at| clock::now() < at + SHORTAGE_LASTS);
        let in_use = clients.connections_in_use() as f64 / max_connections() as f64;
        let descriptors = Self::new(DESCRIPTORS, in_use, ran_out);
        let buffers = Self::new(BUFFERS, budget::fullness(), budget::was_short_lately());
        let nearer =
            if (buffers.is_short, buffers.value) > (descriptors.is_short, descriptors.value) {
                buffers
            } else {
                descriptors
            };
        // An idle server has a little of both, which says nothing of what more load would reach.
        let is_nearest = nearer.value > saturation.max(0.05);
        (nearer.is_short || is_nearest)
            .then(|| Self { value: nearer.value.max(saturation), ..nearer })
    }

    fn new(cause: &'static str, share: f64, is_short: bool) -> Self {
        Self { cause, value: if is_short { share.max(1.0) } else { share }, is_short }
    }

    pub(super) fn bottleneck(&self) -> Option<&'static str> {
        (self.value >= REACHED).then_some(self.cause)
    }

    /// It keeps the `usual` one while it has nothing worse to say.
    pub(super) fn sentence(&self, usual: String) -> String {
        let (limit, effect, help) = match self.cause {
            DESCRIPTORS => ("file descriptors", "new connections wait", "raise ulimit -n"),
            _ => (
                "memory for clients' buffers",
                "large uploads, replies and messages are refused or wait",
                "raise the memory limit",
            ),
        };
        let percent = 100.0 * self.value;
        match self.value {
            _ if self.is_short => {
                format!("The bottleneck is {limit}, so {effect}: {help}, or add replicas.")
            }
            REACHED.. => format!(
                "The bottleneck is {limit}, with demand at {percent:.0}% of capacity: {help}, or add replicas."
            ),
            BUSY.. if usual.starts_with("Healthy") => format!(
                "Healthy but busy: clients take {percent:.0}% of capacity, and the next limit is {limit}."
            ),
            _ => usual,
        }
    }
}

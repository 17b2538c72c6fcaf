//! What the supervisor has said of the app's import.

use std::cell::{Cell, RefCell};

use bytes::Bytes;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Interface {
    Wsgi,
    Asgi,
}

#[derive(Default)]
pub(crate) struct Loading {
    /// `None` until it has loaded once.
    pub(crate) interface: Cell<Option<Interface>>,
    /// Under `--reload`, why it does not load.
    pub(crate) traceback: RefCell<Option<Bytes>>,
}

impl Loading {
    pub(crate) fn has_failed(&self) -> bool {
        self.traceback.borrow().is_some()
    }
}

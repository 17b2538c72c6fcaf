//! The lock on a reply. An app may call `write` from another thread or greenlet than its own.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use pyo3::prelude::*;
use pyo3::sync::MutexExt;

use super::greenlet::HubWaits;
use super::reply::Reply;
use crate::errors::misuse;

pub(super) struct SharedReply {
    reply: Mutex<Reply>,
    /// Apart from `reply`, which stays locked while its holder waits for the front.
    running: AtomicU64,
    pub(super) hub_waits: Option<HubWaits>,
}

impl SharedReply {
    pub(super) fn new(reply: Reply, hub_waits: Option<HubWaits>) -> Self {
        Self { reply: Mutex::new(reply), running: AtomicU64::new(0), hub_waits }
    }

    /// The request that the app has in hand, or 0.
    pub(super) fn running(&self) -> u64 {
        self.running.load(Relaxed)
    }

    #[inline]
    pub(super) fn set_running(&self, request: u64) {
        self.running.store(request, Relaxed);
    }

    /// Fails only if something is thrown into a greenlet while it waits for the lock.
    #[inline]
    pub(super) fn lock(&self, py: Python<'_>) -> PyResult<MutexGuard<'_, Reply>> {
        self.try_lock().map_or_else(|| self.wait_for_lock(py, None), Ok)
    }

    /// Stops a callable that the app kept from writing into another client's reply.
    #[inline]
    pub(super) fn lock_for(&self, py: Python<'_>, request: u64) -> PyResult<MutexGuard<'_, Reply>> {
        let reply = self.try_lock().map_or_else(|| self.wait_for_lock(py, Some(request)), Ok)?;
        if self.running() == request { Ok(reply) } else { Err(has_ended()) }
    }

    #[inline]
    fn try_lock(&self) -> Option<MutexGuard<'_, Reply>> {
        forebay_sys::exit_if_forked_child();
        match self.reply.try_lock() {
            Ok(reply) => Some(reply),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    #[cold]
    fn wait_for_lock(
        &self,
        py: Python<'_>,
        request: Option<u64>,
    ) -> PyResult<MutexGuard<'_, Reply>> {
        // An idle link stays locked until its next request.
        while request.is_none_or(|request| request == self.running()) {
            let Some(hub_waits) = &self.hub_waits else {
                let reply = self.reply.lock_py_attached(py);
                return Ok(reply.unwrap_or_else(PoisonError::into_inner));
            };
            // The holder may be a greenlet of this very thread.
            hub_waits.pause(py)?;
            if let Some(reply) = self.try_lock() {
                return Ok(reply);
            }
        }
        Err(has_ended())
    }
}

fn has_ended() -> PyErr {
    misuse("the request that this callable belongs to has ended")
}

//! How much more of a request's body, or of a WebSocket's messages, the app wants.

use std::task::{Context, Poll};

use super::{Exchange, register};

impl Exchange {
    pub(crate) fn handle_credit(&self, credit: u32) {
        let mut state = self.state.borrow_mut();
        state.upload_window.handle_credit(credit);
        state.wake();
    }

    pub(crate) fn handle_upload_declined(&self) {
        let mut state = self.state.borrow_mut();
        state.is_upload_declined = true;
        state.wake();
    }

    /// True when the app has room for more of the request; false when it never will.
    pub(crate) fn poll_upload_wanted(&self, context: &Context<'_>) -> Poll<bool> {
        let mut state = self.state.borrow_mut();
        match (state.is_over || state.is_upload_declined, state.upload_window.is_open()) {
            (false, false) => register(&mut state.upload_waker, context),
            (is_over, _) => Poll::Ready(!is_over),
        }
    }

    /// Ready when the app will never want more of the request.
    pub(crate) fn poll_upload_unwanted(&self, context: &Context<'_>) -> Poll<()> {
        let mut state = self.state.borrow_mut();
        match state.is_over || state.is_upload_declined {
            true => Poll::Ready(()),
            false => register(&mut state.upload_waker, context),
        }
    }

    pub(crate) fn handle_uploaded(&self, bytes: usize) {
        self.state.borrow_mut().upload_window.handle_sent(bytes);
    }
}

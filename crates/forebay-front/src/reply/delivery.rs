//! Sees that a body which is cut off never looks complete to its client.

use std::rc::Rc;
use std::task::{Context, Poll};

use bytes::Bytes;

use crate::client::{Busy, Client};
use crate::refusal::Refusal;

pub(crate) struct Delivery {
    busy: Busy,
    failure: Option<Refusal>,
    /// Closing the connection now would pass for the end of the reply.
    close_would_mislead: bool,
}

impl Delivery {
    pub(crate) fn new(client: &Rc<Client>, is_close_delimited: bool) -> Self {
        Self { busy: Busy::new(client), failure: None, close_would_mislead: is_close_delimited }
    }

    pub(crate) fn client(&self) -> &Client {
        self.busy.client()
    }

    /// Call before reading more of the body.
    pub(crate) fn check(&self) -> Result<(), Refusal> {
        self.failure.map_or(Ok(()), Err)
    }

    /// hyper drops what it has buffered when a body fails, so a failure waits for the next `check`.
    pub(crate) fn pass_on(
        &mut self,
        context: &Context<'_>,
        next: Result<Option<Bytes>, Refusal>,
    ) -> Poll<Result<Option<Bytes>, Refusal>> {
        match next {
            Ok(next) => {
                self.close_would_mislead &= next.is_some();
                Poll::Ready(Ok(next))
            }
            Err(failure) => {
                self.failure = Some(failure);
                context.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }
}

impl Drop for Delivery {
    fn drop(&mut self) {
        if self.close_would_mislead {
            self.client().reset_on_close();
        }
    }
}

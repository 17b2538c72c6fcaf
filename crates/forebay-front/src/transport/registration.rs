//! Keeps a client where the sweeper sees it, for as long as its task lasts.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

use forebay_sys::prefetch;

use super::activity::Verdict;
use super::client::Client;
use super::clients::Clients;
use crate::budget::{self, Pressure};
use crate::log::Level;
use crate::message::refusal::Refusal;

pub(super) struct Registration {
    pub(super) clients: Rc<Clients>,
    pub(super) client: Rc<Client>,
    key: usize,
}

impl Registration {
    pub(super) fn new(clients: &Rc<Clients>, client: Rc<Client>) -> Self {
        client.is_draining.set(*clients.is_draining.borrow());
        let key = clients.all.borrow_mut().insert(client.clone());
        Self { clients: clients.clone(), client, key }
    }

    /// Serves the client, unless the sweeper cuts it short. Returns the status that it is then owed.
    pub(super) async fn run(
        &self,
        mut serving: Pin<&mut impl Future<Output = ()>>,
    ) -> Option<&'static str> {
        let client = &self.client;
        let verdict = poll_fn(|context| {
            prefetch(&*serving);
            client.prefetch();
            client.waker.borrow_mut().get_or_insert_with(|| context.waker().clone());
            let Some(verdict) = client.verdict.get() else {
                if serving.as_mut().poll(context).is_ready() {
                    return Poll::Ready(None);
                }
                if client.wire.socket.may_have_input() {
                    self.clients.look_at_unread_input();
                }
                // Buffers grow only in their client's turn, and far too fast for the sweeper.
                return match client.is_filling_buffers() && budget::pressure() == Pressure::Over {
                    true => Poll::Ready(Some(Verdict::Overfull)),
                    false => Poll::Pending,
                };
            };
            // It sends GOAWAY, and has time to close with care if nothing is pressing.
            if client.has_streams.get() {
                let closed = serving.as_mut().poll(context);
                let was_heard = client.verdict.get().is_none();
                if verdict == Verdict::Unused && was_heard {
                    return closed.map(|()| None);
                }
            }
            Poll::Ready(Some(verdict))
        });
        let what = if client.flow.is_some() { "stream" } else { "connection" };
        let verdict = verdict.await?;
        client.verdict.set(Some(verdict));
        if client.has_streams.get() {
            client.wire.verdict.set(Some(verdict));
        }
        let cause = match verdict {
            Verdict::Unused | Verdict::Unwanted => return None,
            Verdict::HeadTooSlow => "its head or handshake did not arrive within --header-timeout",
            Verdict::Overfull => {
                budget::note_shortage();
                let message = format_args!("closed a {what}: {}", Refusal::BuffersFull);
                self.clients.log.write_limited("overfull", Level::Warning, message);
                return Some("503 Service Unavailable");
            }
            Verdict::TransferTooSlow => &Refusal::TooSlow.to_string(),
        };
        let message = format_args!("closed a {what}: {cause}");
        self.clients.log.write_limited("slow", Level::Info, message);
        Some("408 Request Timeout")
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.client.cancel_work();
        self.client.upgrade.take();
        self.client.waker.take();
        self.clients.all.borrow_mut().try_remove(self.key);
    }
}

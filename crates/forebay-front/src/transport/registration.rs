//! Keeps a client where the sweeper sees it, for as long as its task lasts.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Poll;

use forebay_sys::prefetch;

use super::activity::Verdict;
use super::client::Client;
use super::clients::Clients;
use crate::log::Level;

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

    /// Serves the client, unless the sweeper cuts it short. Returns whether it was too slow.
    pub(super) async fn run(&self, mut serving: Pin<&mut impl Future<Output = ()>>) -> bool {
        let client = &self.client;
        let verdict = poll_fn(|context| {
            prefetch(&*serving);
            client.prefetch();
            client.waker.borrow_mut().get_or_insert_with(|| context.waker().clone());
            let Some(verdict) = client.verdict.get() else {
                return serving.as_mut().poll(context).map(|()| None);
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
        let cause = match verdict.await {
            None | Some(Verdict::Unused | Verdict::Unwanted) => return false,
            Some(Verdict::HeadTooSlow) => {
                "its head or handshake did not arrive within --header-timeout"
            }
            Some(Verdict::Overfull) => "the HTTP/2 uploads that wait to be read are over 256 MB",
            Some(Verdict::TransferTooSlow) => "it moved under 1 KB/s for --io-timeout",
        };
        let what = if client.flow.is_some() { "stream" } else { "connection" };
        let message = format_args!("closed a {what}: {cause}");
        self.clients.log.write_limited("slow", Level::Info, message);
        true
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

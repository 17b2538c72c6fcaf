//! One stream's task: a request, and its reply as fast as the client's windows allow.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::task::Poll;
use std::time::Duration;

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::{Method, Response, StatusCode};
use http_body::Body as _;
use tokio::task::spawn_local;
use tokio::time::sleep;

use super::head;
use super::resets::Resets;
use crate::clock;
use crate::message::body::Body;
use crate::transport::answer::answer;
use crate::transport::client::{Busy, Client, Flow};
use crate::transport::clients::Clients;
use crate::transport::registration::Registration;
use crate::transport::request::Request;
use crate::transport::request_body::{Leftover, RequestBody, expects_continue};

/// For each stream.
pub(super) const SEND_BUFFER: usize = 64 * 1024;
/// Even a fast client's window closes all the time, so only a longer wait starts the spooling.
const SPOOL_AFTER: Duration = Duration::from_millis(10);

/// The client has reset the stream, or its connection is gone.
struct Reset;

struct Stream<'a> {
    clients: &'a Clients,
    client: &'a Rc<Client>,
    responder: SendResponse<Bytes>,
    is_slow: bool,
    has_ended: bool,
}

impl Drop for Stream<'_> {
    /// h2 would wait for the request's body to be dropped too, which another task may have.
    fn drop(&mut self) {
        if !self.has_ended {
            self.responder.send_reset(Reason::CANCEL);
        }
    }
}

pub(super) fn spawn(
    clients: &Rc<Clients>,
    connection: &Rc<Client>,
    resets: &Rc<Resets>,
    mut request: http::Request<RecvStream>,
    responder: SendResponse<Bytes>,
) -> Weak<Client> {
    let body = request.body_mut();
    let upload = (!body.is_end_stream()).then(|| body.flow_control().clone());
    let flow = Flow { upload, ..Flow::default() };
    let client = Client::new(connection.wire.clone(), connection.peer(), Some(flow));
    let spawned = Rc::downgrade(&client);
    let (registration, busy) = (Registration::new(clients, client), Busy::new(connection));
    connection.activity.handle_request();
    connection.activity.handle_reply();
    let (resets, opened) = (resets.clone(), clock::now());
    spawn_local(async move {
        let Registration { clients, client, .. } = &registration;
        let serving = async {
            let mut stream =
                Stream { clients, client, responder, is_slow: false, has_ended: false };
            if stream.serve(request).await.is_err() {
                resets.handle_reset(opened, clock::now());
                busy.client().wake();
            }
        };
        registration.run(pin!(serving)).await;
    });
    spawned
}

impl Stream<'_> {
    async fn serve(&mut self, request: http::Request<RecvStream>) -> Result<(), Reset> {
        let (mut parts, body) = request.into_parts();
        let is_for_head = parts.method == Method::HEAD;
        // Unlike a connection, a stream can be ended without reading its body.
        if !body.is_end_stream() && expects_continue(&parts) {
            let mut go_on = Response::new(());
            *go_on.status_mut() = StatusCode::CONTINUE;
            self.responder.send_informational(go_on).map_err(|_| Reset)?;
        }
        let (body, mut upload) = RequestBody::http2(body, &mut parts.headers);
        let (mut head, mut body) = {
            let fault = head::size_fault(&parts, self.clients.site().max_header_size);
            let mut request = Request { fault, ..Request::new(self.client, parts, body) };
            let mut response = pin!(answer(self.clients, &mut request));
            let response = poll_fn(|context| match self.responder.poll_reset(context) {
                Poll::Ready(_) => Poll::Ready(Err(Reset)),
                Poll::Pending => response.as_mut().poll(context).map(Ok),
            });
            response.await?.into_parts()
        };
        let length = body.length().filter(|_| !is_for_head);
        if is_for_head {
            body = Body::default();
        }
        // curl 7 loses a reply that is followed by a reset, and hangs in its upload once it can
        // tell that a success is complete.
        upload.take_if(|upload| !upload.is_open());
        if head.status.is_success() && body.is_end_stream() {
            discard(upload.take()).await;
        }
        let ends_late = upload.is_some() && head.status.is_success();
        head::complete(&mut head, length.filter(|_| !ends_late));
        let is_last = body.is_end_stream();
        let sender = self.responder.send_response(Response::from_parts(head, ()), is_last);
        let mut sender = sender.map_err(|_| Reset)?;
        if !is_last && !self.send_body(&mut sender, body, ends_late).await? {
            sender.send_reset(Reason::INTERNAL_ERROR);
            return Ok(());
        }
        // The app has given its whole reply, and must not be told that the client has left.
        self.client.work.borrow_mut().take_if(|work| work.is_complete());
        discard(upload).await;
        if ends_late {
            sender.send_data(Bytes::new(), true).map_err(|_| Reset)?;
        }
        self.has_ended = true;
        Ok(())
    }

    /// Returns false if the body was cut off.
    async fn send_body(
        &mut self,
        sender: &mut SendStream<Bytes>,
        mut body: Body,
        stays_open: bool,
    ) -> Result<bool, Reset> {
        loop {
            let next = poll_fn(|context| match body.poll_next(context) {
                Poll::Pending => sender.poll_reset(context).map(|_| Err(Reset)),
                Poll::Ready(next) => Poll::Ready(Ok(next)),
            });
            let Ok(next) = next.await? else { return Ok(false) };
            let is_last = next.is_none() || body.is_end_stream();
            let mut bytes = next.unwrap_or_default();
            let ends_stream = is_last && !stays_open;
            if bytes.is_empty() && ends_stream {
                sender.send_data(Bytes::new(), true).map_err(|_| Reset)?;
            }
            while !bytes.is_empty() {
                sender.reserve_capacity(bytes.len().min(SEND_BUFFER));
                if sender.capacity() == 0 {
                    Box::pin(self.wait_for_room(sender)).await?;
                }
                let part = bytes.split_to(sender.capacity().min(bytes.len()));
                self.client.handle_moved(part.len());
                sender.send_data(part, ends_stream && bytes.is_empty()).map_err(|_| Reset)?;
            }
            if is_last {
                return Ok(true);
            }
        }
    }

    async fn wait_for_room(&mut self, sender: &mut SendStream<Bytes>) -> Result<(), Reset> {
        let Self { client, is_slow, .. } = self;
        let set_blocked = |value| client.flow.iter().for_each(|flow| flow.is_blocked.set(value));
        let mut patience = pin!(sleep(SPOOL_AFTER));
        set_blocked(true);
        let result = poll_fn(|context| {
            while let Poll::Ready(capacity) = sender.poll_capacity(context) {
                if capacity.and_then(Result::ok).ok_or(Reset)? > 0 {
                    return Poll::Ready(Ok(()));
                }
            }
            *is_slow = *is_slow || Pin::new(&mut patience).poll(context).is_ready();
            if *is_slow {
                client.handle_blocked();
            }
            Poll::Pending
        });
        let result = result.await;
        set_blocked(false);
        result
    }
}

async fn discard(upload: Option<Leftover>) {
    if let Some(upload) = upload {
        Box::pin(upload.discard()).await;
    }
}

//! The last stage: gives a request to the dispatcher, and streams its reply.

mod capitals;
mod exchange;
mod links;
pub(crate) mod loading;
mod mailbox;
pub(crate) mod nap;
mod opening;
mod reply;
pub(crate) mod sensing;
pub(crate) mod tasks;
pub(crate) mod trimming;
mod upload;
mod websocket;
pub(crate) mod workers;

use std::future::poll_fn;
use std::io;
use std::rc::Rc;

use capitals::Capitals;
use exchange::Exchange;
use forebay_dispatch::Submission;
use forebay_link::{Body, Protocol};
use http::{Method, StatusCode, Version};
use loading::{Interface, Loading};
use opening::Encoder;
use upload::Upload;
use websocket::Opener;
use workers::Workers;

use crate::message::headers::{drop_reserved, is_event_stream, is_from_event_source};
use crate::message::refusal::Refusal;
use crate::message::response::{Response, refuse};
use crate::settings::Settings;
use crate::spool::Spool;
use crate::transport::name::Name;
use crate::transport::request::{Handler, Request};
use crate::transport::stage::Service;

pub(crate) struct App {
    workers: Rc<Workers>,
    loading: Rc<Loading>,
    spool: Rc<Spool>,
    encoder: Encoder,
    capitals: Capitals,
    max_body_size: u64,
}

impl Service for App {
    #[inline]
    async fn call(&self, request: &mut Request) -> Response {
        self.exchange(request).await.unwrap_or_else(refuse)
    }
}

impl App {
    pub(crate) fn new(
        settings: &Settings,
        workers: &Rc<Workers>,
        loading: &Rc<Loading>,
        spool: &Rc<Spool>,
    ) -> io::Result<Self> {
        Ok(Self {
            workers: workers.clone(),
            loading: loading.clone(),
            spool: spool.clone(),
            encoder: Encoder::new(settings, &workers.log)?,
            capitals: Capitals::default(),
            max_body_size: settings.get("max_body_size")?,
        })
    }

    #[inline]
    async fn exchange(&self, request: &mut Request) -> Result<Response, Refusal> {
        let interface = self.loading.interface.get().ok_or(Refusal::AppBroken)?;
        let (exchange, opener) = self.submit(request, interface).await?;
        let mut handshake = None;
        match opener {
            Some(Opener::Front(offered)) => handshake = Some(offered),
            Some(Opener::App(mut handover)) => {
                if let Some(response) = Box::pin(handover.wait(&exchange)).await? {
                    websocket::splice_after_reply(&request.client, exchange, handover);
                    return Ok(response);
                }
            }
            None => {}
        }
        let head = poll_fn(|context| exchange.mailbox().poll_head(context, handshake.is_some()));
        let (head, opening) = head.await?;
        request.opening = opening;
        let mut response = reply::decode(&head, &mut request.parts, &exchange)?;
        if interface == Interface::Wsgi
            && request.parts.version != Version::HTTP_2
            && let Some(capitals) = self.capitals.of(&head)
        {
            let own = std::mem::replace(response.extensions_mut(), capitals);
            response.extensions_mut().extend(own);
        }
        if (response.body().is_stream() || exchange.is_head) && is_event_stream(response.headers())
        {
            // A request that a stage has made is not what its client would send again.
            if request.internal.is_none() {
                request.client.resumes_streams.set(is_from_event_source(&request.opening));
            }
            exchange.handle_event_stream(request.client.resumes_streams.get());
        }
        match (handshake, response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            (None, false) => {}
            (None, true) => return Err(Refusal::BadReply),
            (Some(handshake), is_accepted) => {
                drop_reserved(response.headers_mut());
                if is_accepted {
                    handshake.accept(response.headers_mut());
                    websocket::relay_after_reply(&request.client, exchange);
                }
            }
        }
        Ok(response)
    }

    /// Reads as much of the body as goes with the request, and queues it.
    #[inline]
    async fn submit(
        &self,
        request: &mut Request,
        interface: Interface,
    ) -> Result<(Rc<Exchange>, Option<Opener>), Refusal> {
        let (opener, apps_socket) = Opener::of(request, interface)?;
        let protocol = match (&opener, request.parts.version) {
            (Some(Opener::Front(_)), _) => Protocol::WebSocket,
            _ if request.internal.is_some() => Protocol::Http11,
            (_, Version::HTTP_10) => Protocol::Http10,
            (_, Version::HTTP_2) => Protocol::Http2,
            _ => Protocol::Http11,
        };
        let mut writer = self.encoder.begin(request, interface, protocol);
        let upload = Upload::take(request, self.max_body_size)?;
        let name = Name::from_headers(request);
        // These point into hyper's buffer, which it can use again only once they are gone.
        request.parts.headers.clear();
        request.parts.uri = http::Uri::default();

        let (opening, attachment, remainder) = match upload {
            None if apps_socket.is_some() => (writer.finish(Body::Socket), apps_socket, None),
            None => (writer.finish(Body::Whole(b"")), None, None),
            Some(upload) => {
                let received = match interface {
                    Interface::Wsgi => Box::pin(upload.receive_whole(&self.spool)).await,
                    Interface::Asgi => Box::pin(upload.receive_beginning()).await,
                };
                let received = received.inspect_err(|_| name.leave_id_in(request))?;
                if let Some(length) = received.undeclared_length {
                    writer.header("content-length", length.to_string().as_bytes());
                }
                (writer.finish(received.body()), received.file, received.remainder)
            }
        };
        let (spool, has_thread) = (self.spool.clone(), interface == Interface::Wsgi);
        let (label, is_head) = (request.label.clone(), request.parts.method == Method::HEAD);
        let exchange = Exchange::new(self.workers.clone(), spool, has_thread, name, is_head);
        exchange.mailbox().permit = request.internal.as_mut().and_then(|it| it.permit.take());
        exchange.submit(Submission {
            caller: exchange.clone(),
            label,
            request_id: exchange.name.id.clone(),
            route: request.internal.as_ref().map(|internal| internal.route.clone()),
            client: request.peer.key,
            is_write: request.internal.is_none() && !request.parts.method.is_safe(),
            limits: request.limits,
            is_head,
            opening,
            attachment: attachment.map(|file| file as _),
        });
        request.client.work.replace(Some(exchange.clone()));
        request.handler = Handler::App(exchange.clone());
        if let Some(remainder) = remainder {
            tokio::task::spawn_local(remainder.stream(exchange.clone(), self.spool.clone()));
        }
        Ok((exchange, opener))
    }
}

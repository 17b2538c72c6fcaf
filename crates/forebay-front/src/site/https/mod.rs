//! `--redirect-to-https`.

use std::io;

use forebay_http1::target;
use http::header::HOST;
use http::uri::Authority;

use crate::message::refusal::Refusal;
use crate::message::response::{Response, redirect, refuse};
use crate::settings::Settings;
use crate::transport::request::{Handler, Request};
use crate::transport::stage::{Service, Stage};

pub(super) struct HttpsRedirect {
    /// That of the first TCP listener with TLS.
    port: Option<u16>,
}

impl HttpsRedirect {
    pub(super) fn new(settings: &Settings) -> io::Result<Option<Self>> {
        let port = settings.get("https_port")?;
        Ok(settings.get::<bool>("redirect_to_https")?.then_some(Self { port }))
    }
}

impl Stage for HttpsRedirect {
    async fn respond(&self, request: &mut Request, next: &impl Service) -> Response {
        let parts = &request.parts;
        if request.peer.is_secure || target::path(parts) == "*" {
            return next.call(request).await;
        }
        let host = parts.headers.get(HOST).and_then(|it| Authority::try_from(it.as_bytes()).ok());
        let Some(authority) = host.filter(|it| !it.host().is_empty()) else {
            return refuse(Refusal::Malformed("a redirect to HTTPS needs a Host"));
        };
        // A client that named no port came by the usual one, whatever that is mapped to here.
        let port = self
            .port
            .filter(|port| *port != 443 && authority.port_u16().is_some_and(|it| it != 80));
        let port = port.map(|port| format!(":{port}")).unwrap_or_default();
        request.handler = Handler::Site;
        let url = format!("https://{}{port}{}", authority.host(), target::path(parts));
        redirect(&parts.method, url, target::query(parts))
    }
}

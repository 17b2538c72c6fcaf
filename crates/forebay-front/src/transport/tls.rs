//! The certificates in use, and the TLS settings that choose among them by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs::{Ticketer, default_provider};
use rustls::server::danger::ClientCertVerifier;
use rustls::server::{ClientHello, ResolvesServerCert, WebPkiClientVerifier};
use rustls::sign::CertifiedKey;

use super::certificate::{Certificate, Fault, parse_roots};

pub(crate) const HTTP2: &[u8] = b"h2";
/// RFC 8737.
const CHALLENGE: &[u8] = b"acme-tls/1";

/// The first of all is for a client that names no host, or one that none covers.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Source {
    /// By its place in the settings.
    File(usize),
    Domain(String),
}

#[derive(Clone, Debug, Default)]
struct Choices {
    certificates: BTreeMap<Source, Arc<Certificate>>,
    /// What an authority is to be shown, while it validates a name.
    challenge: Option<Arc<CertifiedKey>>,
}

#[derive(Default)]
pub(crate) struct Tls {
    choices: Choices,
    client_verifier: Option<Arc<dyn ClientCertVerifier>>,
    /// It is made again after any change, so that no session that began before is resumed.
    config: Option<Arc<ServerConfig>>,
}

impl Tls {
    pub(crate) fn set_certificate(&mut self, source: Source, certificate: Certificate) {
        self.choices.certificates.insert(source, certificate.into());
        self.config = None;
    }

    pub(crate) fn set_challenge(&mut self, key: Option<CertifiedKey>) {
        if key.is_some() || self.choices.challenge.is_some() {
            (self.choices.challenge, self.config) = (key.map(Arc::new), None);
        }
    }

    pub(crate) fn set_client_roots(&mut self, roots: &str, is_optional: bool) -> Result<(), Fault> {
        let (roots, provider) = (parse_roots(roots)?.into(), default_provider().into());
        let builder = WebPkiClientVerifier::builder_with_provider(roots, provider);
        let builder = if is_optional { builder.allow_unauthenticated() } else { builder };
        (self.client_verifier, self.config) = (Some(builder.build()?), None);
        Ok(())
    }

    pub(crate) fn certificates(&self) -> &BTreeMap<Source, Arc<Certificate>> {
        &self.choices.certificates
    }

    pub(super) fn config(&mut self) -> Option<Arc<ServerConfig>> {
        if self.config.is_none() {
            self.config = self.configure().ok();
        }
        self.config.clone()
    }

    fn configure(&self) -> Result<Arc<ServerConfig>, rustls::Error> {
        let verifier = self.client_verifier.clone();
        let mut config = ServerConfig::builder_with_provider(default_provider().into())
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(
                verifier.unwrap_or_else(WebPkiClientVerifier::no_client_auth),
            )
            .with_cert_resolver(Arc::new(self.choices.clone()));
        config.alpn_protocols = [HTTP2, b"http/1.1", b"http/1.0"].map(Vec::from).into();
        config.alpn_protocols.extend(self.choices.challenge.as_ref().map(|_| CHALLENGE.into()));
        config.ticketer = Ticketer::new()?;
        Ok(config.into())
    }
}

impl ResolvesServerCert for Choices {
    fn resolve(&self, hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        if hello.alpn().is_some_and(|offered| offered.eq([CHALLENGE])) {
            return self.challenge.clone();
        }
        let host =
            hello.server_name().unwrap_or_default().trim_end_matches('.').to_ascii_lowercase();
        let covering = self.certificates.iter().filter(|(_, it)| it.covers(&host));
        let now = SystemTime::now();
        let best = covering.max_by_key(|(source, it)| {
            let can_sign = it.key.key.choose_scheme(hello.signature_schemes()).is_some();
            let is_valid = it.validity.as_ref().is_none_or(|validity| validity.contains(&now));
            let is_renewed = matches!(source, Source::Domain(_));
            (can_sign, is_valid, it.has_name(&host), is_renewed, Reverse(*source))
        });
        best.or(self.certificates.first_key_value()).map(|(_, it)| it.key.clone())
    }
}

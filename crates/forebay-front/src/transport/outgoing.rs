//! The connections that the front opens itself.

use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::builderstates::WantsSchemes;
use hyper_rustls::{HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::HttpConnector;
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::{ClientConfig, RootCertStore};

use super::certificate::Fault;

/// Each further type of body would compile most of hyper's client again.
pub(crate) type Client<Connector = HttpsConnector<HttpConnector>> =
    hyper_util::client::legacy::Client<Connector, Full<Bytes>>;

/// With no `roots`, the system's are read from the disk.
pub(crate) fn trusting(
    roots: Option<RootCertStore>,
) -> Result<HttpsConnectorBuilder<WantsSchemes>, Fault> {
    Ok(match roots {
        None => HttpsConnectorBuilder::new().with_provider_and_native_roots(default_provider())?,
        Some(roots) => HttpsConnectorBuilder::new().with_tls_config(
            ClientConfig::builder_with_provider(default_provider().into())
                .with_safe_default_protocol_versions()?
                .with_root_certificates(roots)
                .with_no_client_auth(),
        ),
    })
}

//! Turns a certificate and its key into TLS settings.

use std::sync::Arc;

use rustls::crypto::aws_lc_rs::{Ticketer, default_provider};
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{Error, ServerConfig};

pub(crate) const HTTP2: &[u8] = b"h2";
const UNUSABLE_KEY: &str =
    "the key is not RSA of 2048 to 8192 bits, ECDSA on P-256, P-384 or P-521, or Ed25519";

/// The text says what is wrong, and what to do.
type Fault = Box<dyn std::error::Error + Send + Sync>;

/// Why the front could not serve TLS with this PEM text.
pub fn find_certificate_fault(chain: &str, key: &str) -> Option<String> {
    configure(chain, key).err().map(|fault| fault.to_string())
}

pub(crate) fn configure(chain: &str, key: &str) -> Result<Arc<ServerConfig>, Fault> {
    if key.contains("ENCRYPTED PRIVATE KEY") || key.contains("Proc-Type: 4,ENCRYPTED") {
        return Err("the key has a passphrase; remove it with openssl pkey".into());
    }
    let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(chain.as_bytes()).collect();
    let chain = chain.map_err(|_| "a certificate is cut short or damaged")?;
    if chain.is_empty() {
        return Err(
            "there is no certificate; give a PEM file, with a BEGIN CERTIFICATE line".into()
        );
    }
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|error| match error {
        pem::Error::NoItemsFound => {
            "there is no private key; give a PEM file, with a BEGIN PRIVATE KEY line"
        }
        _ => "the key is cut short or damaged",
    })?;
    let mut config = ServerConfig::builder_with_provider(default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .map_err(|error| match error {
            Error::InconsistentKeys(_) => {
                "the key does not match the certificate, which must come first in its chain".into()
            }
            Error::InvalidCertificate(_) => format!(
                "the first certificate is not a valid X.509 version 3 one ({error}); issue it again"
            ),
            _ => UNUSABLE_KEY.into(),
        })?;
    config.alpn_protocols = [HTTP2, b"http/1.1", b"http/1.0"].map(Vec::from).into();
    config.ticketer = Ticketer::new()?;
    Ok(config.into())
}

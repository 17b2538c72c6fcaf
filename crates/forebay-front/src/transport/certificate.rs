//! Reads certificates: the server's with their keys, roots to trust, and clients'.

use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;
use rustls::{Error, RootCertStore};
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use crate::message::peer::Variables;

const UNUSABLE_KEY: &str =
    "the key is not RSA of 2048 to 8192 bits, ECDSA on P-256, P-384 or P-521, or Ed25519";

/// The text says what is wrong, and what to do.
pub(crate) type Fault = Box<dyn std::error::Error + Send + Sync>;
/// rustls has judged it already, and is less strict.
type Fields = CertificateInner<Raw>;

#[derive(Debug)]
pub(crate) struct Certificate {
    pub(crate) key: Arc<CertifiedKey>,
    /// In lower case.
    pub(crate) names: Vec<String>,
    pub(crate) validity: Option<Range<SystemTime>>,
}

/// Why the front could not serve TLS with this PEM text.
pub fn find_certificate_fault(chain: &str, key: &str) -> Option<String> {
    Certificate::parse(chain, key).err().map(|fault| fault.to_string())
}

/// Why the front could not trust the authorities in this PEM text.
pub fn find_roots_fault(roots: &str) -> Option<String> {
    parse_roots(roots).err().map(|fault| fault.to_string())
}

impl Certificate {
    pub(crate) fn parse(chain: &str, key: &str) -> Result<Self, Fault> {
        if key.contains("ENCRYPTED PRIVATE KEY") || key.contains("Proc-Type: 4,ENCRYPTED") {
            return Err("the key has a passphrase; remove it with openssl pkey".into());
        }
        let chain = parse_all(chain)?;
        let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).map_err(|error| match error {
            pem::Error::NoItemsFound => {
                "there is no private key; give a PEM file, with a BEGIN PRIVATE KEY line"
            }
            _ => "the key is cut short or damaged",
        })?;
        let fields = chain.first().and_then(|first| Fields::from_der(first).ok());
        let key = CertifiedKey::from_der(chain, key, &default_provider()).map_err(|error| match error {
            Error::InconsistentKeys(_) => {
                "the key does not match the certificate, which must come first in its chain".into()
            }
            Error::InvalidCertificate(_) => format!(
                "the first certificate is not a valid X.509 version 3 one ({error}); issue it again"
            ),
            _ => UNUSABLE_KEY.into(),
        })?;
        let fields = fields.as_ref().map(Fields::tbs_certificate);
        let listed = fields.and_then(|it| it.get_extension::<SubjectAltName>().ok()?);
        let names =
            listed.into_iter().flat_map(|(_, names)| names.0).filter_map(|name| match name {
                GeneralName::DnsName(name) => Some(name.as_str().to_ascii_lowercase()),
                _ => None,
            });
        let validity = fields.map(|it| it.validity());
        let validity =
            validity.map(|it| it.not_before.to_system_time()..it.not_after.to_system_time());
        Ok(Self { key: key.into(), names: names.collect(), validity })
    }

    pub(crate) fn has_name(&self, host: &str) -> bool {
        self.names.iter().any(|name| name == host)
    }

    /// A wildcard in a certificate stands for one label.
    pub(crate) fn covers(&self, host: &str) -> bool {
        let parent = host.split_once('.').map(|(_, parent)| parent);
        self.has_name(host)
            || (parent.is_some() && self.names.iter().any(|it| it.strip_prefix("*.") == parent))
    }

    pub(crate) fn expiry(&self) -> Option<SystemTime> {
        self.validity.as_ref().map(|validity| validity.end)
    }
}

fn parse_all(text: &str) -> Result<Vec<CertificateDer<'static>>, Fault> {
    let all: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text.as_bytes()).collect();
    let all = all.map_err(|_| "a certificate is cut short or damaged")?;
    match all.is_empty() {
        true => {
            Err("there is no certificate; give a PEM file, with a BEGIN CERTIFICATE line".into())
        }
        false => Ok(all),
    }
}

pub(crate) fn parse_roots(text: &str) -> Result<RootCertStore, Fault> {
    let mut roots = RootCertStore::empty();
    for root in parse_all(text)? {
        roots.add(root).map_err(|error| format!("a certificate is not valid ({error})"))?;
    }
    Ok(roots)
}

/// For the app, under the names that Apache's mod_ssl gives. Names are written by RFC 4514.
pub(super) fn describe_client(certificate: &CertificateDer<'_>) -> Variables {
    let config = ::pem::EncodeConfig::new().set_line_ending(::pem::LineEnding::LF);
    let text = ::pem::encode_config(&::pem::Pem::new("CERTIFICATE", certificate.to_vec()), config);
    let mut all = vec![("VERIFY", "SUCCESS".into()), ("CERT", text)];
    if let Ok(fields) = Fields::from_der(certificate) {
        let fields = fields.tbs_certificate();
        all.extend([("S_DN", fields.subject().to_string()), ("I_DN", fields.issuer().to_string())]);
    }
    let prefix = forebay_link::CLIENT_CERTIFICATE;
    all.into_iter().map(|(name, value)| ([prefix, name].concat(), value.into_bytes())).collect()
}

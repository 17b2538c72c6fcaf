//! The certificates in use, and those of `--domain` that are missing or failing.

use std::time::SystemTime;

use serde::Serialize;

use super::monitor::Monitor;
use crate::transport::tls::Source;

/// Times are in seconds since 1970.
#[derive(Serialize)]
pub(super) struct CertificateState {
    /// The first that it is for.
    pub(super) name: String,
    pub(super) source: &'static str,
    pub(super) expires: Option<u64>,
    next_order: Option<u64>,
    pub(super) failures: usize,
    error: Option<String>,
}

pub(super) fn certificates(monitor: &Monitor) -> Vec<CertificateState> {
    let seconds =
        |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).ok().map(|it| it.as_secs());
    let tls = monitor.clients.tls.borrow();
    let files = tls.certificates().iter().filter(|(source, _)| matches!(source, Source::File(_)));
    let files = files.map(|(_, certificate)| CertificateState {
        name: certificate.names.first().cloned().unwrap_or_default(),
        source: "file",
        expires: certificate.expiry().and_then(seconds),
        next_order: None,
        failures: 0,
        error: None,
    });
    let domains = monitor.acme.iter().flat_map(|acme| &acme.domains).map(|domain| {
        let certificate = tls.certificates().get(&Source::Domain(domain.name.clone()));
        CertificateState {
            name: domain.name.clone(),
            source: "acme",
            expires: certificate.and_then(|it| seconds(it.expiry()?)),
            next_order: seconds(domain.next_order().max(SystemTime::now())),
            failures: domain.failures(),
            error: domain.error.borrow().clone(),
        }
    });
    files.chain(domains).collect()
}

/// To go before the summary.
pub(super) fn warning(all: &[CertificateState]) -> Option<String> {
    let CertificateState { name, expires, .. } = all.iter().find(|it| it.error.is_some())?;
    Some(match expires {
        Some(_) => format!("The certificate for {name} cannot be renewed."),
        None => format!("There is no certificate for {name}, as its order fails."),
    })
}

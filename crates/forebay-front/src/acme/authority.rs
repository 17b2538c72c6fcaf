//! Talks to a certificate authority, by RFC 8555.

use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use instant_acme::{
    Account, AccountBuilder, AccountCredentials, AuthorizationStatus, BodyWrapper, BytesResponse,
    ChallengeType, Error, HttpClient, Identifier, NewAccount, NewOrder, Order, OrderStatus,
    RetryPolicy,
};
use rcgen::{CertificateParams, CustomExtension, KeyPair};
use rustls::crypto::aws_lc_rs::default_provider;
use rustls::pki_types::PrivatePkcs8KeyDer;
use rustls::sign::CertifiedKey;

use crate::transport::certificate::{Fault, parse_roots};
use crate::transport::outgoing::{self, trusting};

const POLLING: RetryPolicy = RetryPolicy::new().backoff(1.4).timeout(Duration::from_secs(60));

/// How the server shows that it has a name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Method {
    /// On port 80.
    Http,
    /// On port 443.
    Tls,
}

pub(super) enum Proof {
    Http { token: String, answer: String },
    Tls(CertifiedKey),
}

pub(super) struct Authority {
    pub(super) directory_url: String,
    pub(super) email: Option<String>,
}

impl Authority {
    /// Opens an account if there are no `credentials`, and then returns the new ones too.
    /// With no `roots`, the system's are trusted.
    pub(super) async fn sign_in(
        &self,
        credentials: Option<AccountCredentials>,
        roots: Option<&str>,
    ) -> Result<(Account, Option<AccountCredentials>), Fault> {
        let builder = connect(roots)?;
        if let Some(credentials) = credentials {
            return Ok((builder.from_credentials(credentials).await?, None));
        }
        let contact = self.email.as_ref().map(|email| format!("mailto:{email}"));
        let contact: Vec<_> = contact.as_deref().into_iter().collect();
        let new = NewAccount {
            contact: &contact,
            terms_of_service_agreed: true,
            only_return_existing: false,
        };
        let (account, credentials) = builder.create(&new, self.directory_url.clone(), None).await?;
        Ok((account, Some(credentials)))
    }
}

/// Returns a new key and its chain, as PEM text. `show` puts up what the authority will look for.
pub(super) async fn order(
    account: &Account,
    name: &str,
    method: Method,
    show: impl Fn(Proof),
) -> Result<String, Fault> {
    let mut order = account.new_order(&NewOrder::new(&[Identifier::Dns(name.into())])).await?;
    let mut authorizations = order.authorizations();
    while let Some(mut authorization) = authorizations.next().await.transpose()? {
        if authorization.status != AuthorizationStatus::Pending {
            continue;
        }
        let kind =
            if method == Method::Http { ChallengeType::Http01 } else { ChallengeType::TlsAlpn01 };
        let mut challenge = authorization.challenge(kind).ok_or("its challenge is not offered")?;
        let answer = challenge.key_authorization();
        show(match method {
            Method::Http => {
                Proof::Http { token: challenge.token.clone(), answer: answer.as_str().into() }
            }
            Method::Tls => Proof::Tls(challenge_certificate(name, answer.digest().as_ref())?),
        });
        challenge.set_ready().await?;
    }
    match order.poll_ready(&POLLING).await {
        Ok(OrderStatus::Ready) => {}
        outcome => {
            let cause = why_not_validated(&mut order).await;
            return Err(cause
                .or(outcome.err())
                .map_or("the order was refused".into(), Fault::from));
        }
    }
    let key = order.finalize().await?;
    Ok(key + &order.poll_certificate(&POLLING).await?)
}

async fn why_not_validated(order: &mut Order) -> Option<Error> {
    let mut authorizations = order.authorizations();
    let mut authorization = authorizations.next().await?.ok()?;
    let challenges = &authorization.refresh().await.ok()?.challenges;
    challenges.iter().find_map(|challenge| challenge.error.clone()).map(Error::Api)
}

/// The kind of the authority's own error, such as `rateLimited`.
pub(super) fn problem_of(fault: &Fault) -> Option<&str> {
    let Some(Error::Api(problem)) = fault.downcast_ref() else { return None };
    problem.r#type.as_deref()?.strip_prefix("urn:ietf:params:acme:error:")
}

fn challenge_certificate(name: &str, digest: &[u8]) -> Result<CertifiedKey, Fault> {
    let (mut fields, key) = (CertificateParams::new([name.to_owned()])?, KeyPair::generate()?);
    fields.custom_extensions.push(CustomExtension::new_acme_identifier(digest));
    let chain = vec![fields.self_signed(&key)?.der().clone()];
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    Ok(CertifiedKey::new(chain, default_provider().key_provider.load_private_key(key)?))
}

fn connect(roots: Option<&str>) -> Result<AccountBuilder, Fault> {
    let connector = trusting(roots.map(parse_roots).transpose()?)?;
    let client =
        Client::builder(TokioExecutor::new()).build(connector.https_only().enable_http1().build());
    Ok(Account::builder_with_http(Box::new(Https(client))))
}

/// instant-acme's own client trusts only the first root of a file.
struct Https(outgoing::Client);

impl HttpClient for Https {
    fn request(
        &self,
        request: http::Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = Result<BytesResponse, Error>> + Send>> {
        let (client, (head, body)) = (self.0.clone(), request.into_parts());
        Box::pin(async move {
            let Ok(body) = body.collect().await;
            let reply = client.request(http::Request::from_parts(head, Full::new(body.to_bytes())));
            reply.await.map(Into::into).map_err(|it| Error::Other(it.into()))
        })
    }
}

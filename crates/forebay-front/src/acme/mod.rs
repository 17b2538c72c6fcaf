//! `--domain`: gets each name a certificate of its own, and renews it. So one name that fails costs no
//! other its own, and a new name orders nothing for the rest.

mod authority;
mod schedule;
mod state;

use std::cell::{Cell, RefCell};
use std::io;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

pub(crate) use authority::Method;
use authority::{Authority, Proof, problem_of};
use instant_acme::{Account, AccountCredentials, Key};
use schedule::{Failure, Schedule};
use state::Folder;
use tokio::task::{spawn_blocking, spawn_local};
use tokio::time::{sleep, timeout};

use crate::log::{Level, Log};
use crate::message::headers::present_date;
use crate::settings::Settings;
use crate::transport::certificate::{Certificate, Fault};
use crate::transport::tls::{Source, Tls};

const ACCOUNT: &str = "account.json";
const SIGN_IN_TIME: Duration = Duration::from_secs(30);
const ORDER_TIME: Duration = Duration::from_secs(150);
/// The date can jump, as after a machine has slept.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);
const MAX_ERROR: usize = 500;

#[derive(Debug, thiserror::Error)]
#[error("cannot sign in at {url}")]
struct SignInFault {
    url: String,
    source: Fault,
}

pub(crate) struct Domain {
    pub(crate) name: String,
    schedule: Cell<Schedule>,
    /// Of the last order, if it failed.
    pub(crate) error: RefCell<Option<String>>,
}

impl Domain {
    pub(crate) fn next_order(&self) -> SystemTime {
        self.schedule.get().due
    }

    pub(crate) fn failures(&self) -> usize {
        self.schedule.get().failures()
    }
}

pub(crate) struct Acme {
    pub(crate) domains: Vec<Domain>,
    /// `--acme-ca`, as PEM text.
    pub(crate) roots: RefCell<Option<String>>,
    authority: Authority,
    folder: Folder,
    tls: Rc<RefCell<Tls>>,
    /// The token of an HTTP challenge, and its answer.
    challenge: RefCell<Option<(String, String)>>,
    log: Log,
}

impl Acme {
    /// It serves the stored certificates at once.
    pub(crate) fn new(
        settings: &Settings,
        tls: &Rc<RefCell<Tls>>,
        log: &Log,
    ) -> io::Result<Option<Rc<Self>>> {
        let names: Vec<String> = settings.get("domain")?;
        if names.is_empty() {
            return Ok(None);
        }
        let (directory_url, email): (String, _) =
            (settings.get("acme_directory")?, settings.get("acme_email")?);
        http::Uri::try_from(&directory_url).map_err(io::Error::other)?;
        let domain = |name| Domain { name, schedule: Schedule::new().into(), error: None.into() };
        let acme = Self {
            domains: names.into_iter().map(domain).collect(),
            roots: None.into(),
            folder: Folder::new(
                &settings.get::<PathBuf>("state_dir")?,
                &directory_url,
                log.clone(),
            ),
            authority: Authority { directory_url, email },
            tls: tls.clone(),
            challenge: None.into(),
            log: log.clone(),
        };
        for domain in &acme.domains {
            // The first order reports a file that cannot be read.
            if let Ok(Some(stored)) = read_certificate(&acme.folder, &domain.name) {
                acme.serve(domain, stored, None);
            }
        }
        Ok(Some(acme.into()))
    }

    /// Call once, when the listeners for these methods accept.
    pub(crate) fn start(self: Rc<Self>, methods: Vec<Method>) {
        spawn_local(async move {
            while let Some(domain) = self.domains.iter().min_by_key(|it| it.next_order()) {
                match domain.next_order().duration_since(SystemTime::now()) {
                    Ok(left) => sleep(left.min(LONGEST_SLEEP)).await,
                    Err(_) => self.renew(domain, &methods).await,
                }
            }
        });
    }

    pub(crate) fn answer_to(&self, token: &str) -> Option<String> {
        let challenge = self.challenge.borrow();
        challenge.as_ref().filter(|(own, _)| own == token).map(|(_, answer)| answer.clone())
    }

    fn serve(&self, domain: &Domain, certificate: Certificate, issued_at: Option<SystemTime>) {
        certificate.validity.iter().for_each(|it| domain.schedule.set(Schedule::of(it, issued_at)));
        domain.error.take();
        self.tls.borrow_mut().set_certificate(Source::Domain(domain.name.clone()), certificate);
    }

    fn expiry_of(&self, domain: &Domain) -> Option<SystemTime> {
        self.tls.borrow().certificates().get(&Source::Domain(domain.name.clone()))?.expiry()
    }

    async fn renew(&self, domain: &Domain, methods: &[Method]) {
        let mut failure = Failure::Unreached;
        let outcome = self.try_to_renew(domain, methods, &mut failure).await;
        self.show(None);
        let Err(fault) = outcome else { return };
        let (mut schedule, now) = (domain.schedule.get(), SystemTime::now());
        let cause = fault.downcast_ref().map_or(&fault, |SignInFault { source, .. }| source);
        let failure = match problem_of(cause) {
            Some("rateLimited") => Failure::RateLimited,
            Some("accountDoesNotExist") | None => failure,
            Some(_) => Failure::Refused,
        };
        schedule.handle_failure(failure, now);
        self.put_off(domain, schedule, &describe(&fault));
        // The names that wait their turn would fare no better.
        let others =
            self.domains.iter().filter(|it| fault.is::<SignInFault>() && it.next_order() <= now);
        for other in others {
            other.schedule.set(schedule);
            let error = domain.error.borrow().clone();
            other.error.replace(error);
        }
    }

    /// `failure` is what an error would amount to.
    async fn try_to_renew(
        &self,
        domain: &Domain,
        methods: &[Method],
        failure: &mut Failure,
    ) -> Result<(), Fault> {
        // Another server may share the directory, and have renewed it.
        let name = domain.name.clone();
        let stored = self.on_disk(move |folder| read_certificate(folder, &name)).await??;
        if let Some(newer) = stored.filter(|it| it.expiry() > self.expiry_of(domain)) {
            self.serve(domain, newer, None);
            return Ok(());
        }
        let (pem_file, orders_file) =
            (format!("{}.pem", domain.name), format!("{}.orders", domain.name));
        let file = orders_file.clone();
        let parse =
            |text: &str| Ok(text.split_whitespace().map(str::parse).collect::<Result<_, _>>()?);
        let mut orders: Vec<u64> =
            self.on_disk(move |it| it.read(&file, parse)).await??.unwrap_or_default();
        if let Some(seconds) = schedule::wait_after(&mut orders, present_date()) {
            let mut schedule = domain.schedule.get();
            schedule.due = SystemTime::now() + Duration::from_secs(seconds);
            self.put_off(
                domain,
                schedule,
                "as many orders have failed in an hour as authorities allow",
            );
            return Ok(());
        }
        let account = self.sign_in().await?;

        orders.push(present_date());
        let text: String = orders.iter().map(|time| format!("{time}\n")).collect();
        let file = orders_file.clone();
        self.on_disk(move |folder| folder.write(&file, &text)).await?;
        *failure = Failure::Refused;
        let method = methods.iter().cycle().nth(domain.schedule.get().refusals);
        let order =
            authority::order(&account, &domain.name, *method.unwrap_or(&Method::Tls), |it| {
                self.show(Some(it))
            });
        let text = match timeout(ORDER_TIME, order).await.map_err(|_| "the order took too long")? {
            Err(fault) if problem_of(&fault) == Some("accountDoesNotExist") => {
                self.on_disk(|it| it.set_aside(ACCOUNT, "is not known to the authority")).await??;
                *failure = Failure::Unreached;
                return Err(fault);
            }
            outcome => outcome?,
        };
        let certificate = parse_certificate(&text, &domain.name)?;
        self.on_disk(move |folder| {
            folder.write(&pem_file, &text);
            folder.remove(&orders_file);
        })
        .await?;
        self.serve(domain, certificate, Some(SystemTime::now()));
        let until = humantime::format_rfc3339_seconds(
            self.expiry_of(domain).unwrap_or(SystemTime::UNIX_EPOCH),
        );
        self.log.write(
            Level::Info,
            format_args!("got a certificate for {}, valid until {until}", domain.name),
        );
        Ok(())
    }

    async fn sign_in(&self) -> Result<Account, Fault> {
        let parse = |text: &str| {
            let credentials: AccountCredentials = serde_json::from_str(text)?;
            Key::from_pkcs8_der(credentials.private_key().clone_key())?;
            Ok(credentials)
        };
        let stored = self.on_disk(move |folder| folder.read(ACCOUNT, parse)).await??;
        let (roots, url) = (self.roots.borrow().clone(), &self.authority.directory_url);
        let outcome = timeout(SIGN_IN_TIME, self.authority.sign_in(stored, roots.as_deref())).await;
        let outcome = outcome.unwrap_or_else(|_| Err("it does not answer".into()));
        let (account, new) = outcome.map_err(|source| SignInFault { url: url.clone(), source })?;
        if let Some(text) = new.map(|it| serde_json::to_string(&it)).transpose()? {
            self.on_disk(move |folder| folder.write(ACCOUNT, &text)).await?;
        }
        Ok(account)
    }

    fn show(&self, proof: Option<Proof>) {
        match proof {
            Some(Proof::Http { token, answer }) => {
                _ = self.challenge.replace(Some((token, answer)))
            }
            Some(Proof::Tls(key)) => self.tls.borrow_mut().set_challenge(Some(key)),
            None => {
                self.challenge.take();
                self.tls.borrow_mut().set_challenge(None);
            }
        }
    }

    fn put_off(&self, domain: &Domain, schedule: Schedule, cause: &str) {
        let pause = schedule.due.duration_since(SystemTime::now()).unwrap_or_default();
        let pause =
            humantime::format_duration(Duration::from_secs(pause.as_secs_f64().round() as u64));
        let meanwhile =
            if self.expiry_of(domain).is_some() { ", and the old one stays" } else { "" };
        let (name, cause) = (&domain.name, format!("{cause:.MAX_ERROR$}"));
        let message = format_args!(
            "cannot get a certificate for {name}: {cause}; the next try is in {pause}{meanwhile}"
        );
        self.log.write(Level::Error, message);
        domain.schedule.set(schedule);
        domain.error.replace(Some(cause));
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Folder) -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let folder = self.folder.clone();
        Ok(spawn_blocking(move || work(&folder)).await?)
    }
}

fn read_certificate(folder: &Folder, name: &str) -> Result<Option<Certificate>, Fault> {
    folder.read(&format!("{name}.pem"), |text| parse_certificate(text, name))
}

fn parse_certificate(text: &str, name: &str) -> Result<Certificate, Fault> {
    let certificate = Certificate::parse(text, text)?;
    certificate.has_name(name).then_some(certificate).ok_or("it is for another name".into())
}

/// hyper's own text says only that it could not connect.
fn describe(fault: &Fault) -> String {
    let first: &dyn std::error::Error = &**fault;
    let causes = std::iter::successors(Some(first), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

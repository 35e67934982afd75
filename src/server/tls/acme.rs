//! A certificate from an ACME CA, by the TLS-ALPN-01 challenge.
//!
//! This decides when to order, and keeps what is issued. `order` has the requests.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::Path;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_lite::future;
use parking_lot::Mutex;
use rustls::ClientConfig;
use rustls::server::ClientHello;
use rustls::sign::CertifiedKey;
use rustls_acme::acme::{Account, LETS_ENCRYPT_PRODUCTION_DIRECTORY};

use super::certificate::{Certificate, Current};
use super::order;
use crate::limits::tls as limits;
use crate::outbox::credentials::Tls;
use crate::tables::certificates;
use crate::threads::Running;
use crate::transport::tls;
use crate::{Error, Result, Store};

const POLL: Duration = Duration::from_millis(20);

/// The orders under way, by domain, each with its answer to the challenge once it has one. They are the whole process's,
/// since the CA calls port 443 whichever port ordered.
static ORDERS: Mutex<BTreeMap<String, Option<Arc<CertifiedKey>>>> = Mutex::new(BTreeMap::new());

/// The certificate that proves to the CA that an order under way is ours.
pub(super) fn answer_challenge(hello: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
    ORDERS.lock().get(hello.server_name()?)?.clone()
}

pub(super) struct Directory {
    url: String,
    client: Arc<ClientConfig>,
}

impl Directory {
    pub(super) fn new(url: Option<&str>, ca: Option<&Path>) -> Result<Self> {
        let url = url.unwrap_or(LETS_ENCRYPT_PRODUCTION_DIRECTORY);
        if !url.parse().is_ok_and(|url: http::Uri| url.scheme_str() == Some("https")) {
            return Err(Error::invalid("tls.acme.directory is not an https:// URL", "copy it from your CA's manual"));
        }
        let files = Tls { ca: ca.map(Path::to_owned), ..Tls::default() };
        Ok(Self { url: url.to_owned(), client: tls::client_config(&files, "tls.acme.ca", None)? })
    }
}

pub(super) struct Acme {
    store: Store,
    domain: String,
    directory: Directory,
    /// The key and chain that are being served, as PEM.
    pem: Option<Vec<u8>>,
    /// The store has refused `pem` so far. Ordering again would only use up the CA's allowance.
    is_unsaved: bool,
    failure: Option<Failure>,
}

struct Failure {
    cause: String,
    at: Instant,
    wait: Duration,
}

impl Acme {
    pub(super) fn new(store: &Store, domain: &str, directory: Directory) -> Self {
        Self { store: store.clone(), domain: domain.to_owned(), directory, pem: None, is_unsaved: false, failure: None }
    }

    /// Takes up the stored certificate, which another port or process may have renewed.
    pub(super) fn load(&mut self, current: &Current) -> Result<()> {
        let stored = self.store.read(|connection| certificates::key(connection, &self.key_name()))?;
        if stored != self.pem {
            // One that is damaged is replaced by the next order.
            if let Some(Ok(certificate)) = stored.as_deref().map(Certificate::from_pem) {
                current.set(certificate);
            }
            self.pem = stored;
        }
        Ok(())
    }

    /// Orders a certificate if one is due. It returns early at a stop.
    pub(super) fn refresh(&mut self, current: &Current, running: &Running) -> Result<()> {
        self.save()?;
        self.load(current)?;
        if self.is_due(current) && self.failure.as_ref().is_none_or(|failure| failure.at.elapsed() >= failure.wait) {
            self.store.check_live()?;
            self.renew(current, running)?;
        }
        if !self.is_due(current) {
            self.failure = None;
        }
        self.failure.as_ref().map_or(Ok(()), |Failure { cause, .. }| {
            Err(Error::invalid(
                format!("{} gave no certificate for {}: {cause}", self.directory.url, self.domain),
                format!("check that this machine reaches it, and that port 443 of {} leads here", self.domain),
            ))
        })
    }

    fn key_name(&self) -> String {
        format!("acme certificate {} {}", self.directory.url, self.domain)
    }

    fn is_due(&self, current: &Current) -> bool {
        current.get().is_none_or(|it| it.expires_at.0 - self.store.now() <= (it.expires_at.0 - it.valid_from.0) / 3)
    }

    fn save(&mut self) -> Result<()> {
        if let Some(pem) = self.pem.as_ref().filter(|_| self.is_unsaved) {
            self.store.write(|tx| certificates::set_key(tx, &self.key_name(), pem))?;
            self.is_unsaved = false;
        }
        Ok(())
    }

    fn renew(&mut self, current: &Current, running: &Running) -> Result<()> {
        let account_name = format!("acme account {}", self.directory.url);
        let account = self.store.write(|tx| certificates::key_or(tx, &account_name, Account::generate_key_pair()))?;
        let Some(order) = Order::begin(&self.domain) else { return Ok(()) };
        // Another port's order may have ended since the last look.
        self.load(current)?;
        if !self.is_due(current) {
            return Ok(());
        }
        match order.finish(&self.directory, &account, running) {
            Ok(None) => {}
            Ok(Some((certificate, pem))) => {
                current.set(certificate);
                (self.pem, self.is_unsaved) = (Some(pem), true);
                if self.is_due(current) {
                    self.fail("by this machine's clock, the new one is old already");
                }
            }
            Err(cause) => self.fail(&cause),
        }
        // While `order` still keeps the other ports from ordering.
        self.save()
    }

    fn fail(&mut self, cause: &str) {
        let cause = cause.chars().filter(|letter| !letter.is_control()).take(limits::CAUSE_CHARS).collect();
        let wait = self.failure.as_ref().map_or(limits::FIRST_RETRY, |last| (last.wait * 4).min(limits::LONGEST_RETRY));
        self.failure = Some(Failure { cause, at: Instant::now(), wait });
    }
}

/// Holds its domain's place in [`ORDERS`] until it is dropped.
struct Order {
    domain: String,
}

impl Order {
    /// `None` if the domain has an order under way.
    fn begin(domain: &str) -> Option<Self> {
        let mut orders = ORDERS.lock();
        let Entry::Vacant(place) = orders.entry(domain.to_owned()) else { return None };
        place.insert(None);
        Some(Self { domain: domain.to_owned() })
    }

    /// The certificate and its PEM, or `None` if the server is stopping.
    fn finish(
        &self,
        ca: &Directory,
        account: &[u8],
        running: &Running,
    ) -> Result<Option<(Certificate, Vec<u8>)>, String> {
        let answer_with = |answer| drop(ORDERS.lock().insert(self.domain.clone(), Some(Arc::new(answer))));
        let mut issued = pin!(order::place(&ca.client, &ca.url, account, &self.domain, answer_with));
        let started = Instant::now();
        while started.elapsed() < limits::ORDER_TIME {
            if let Some(pem) = future::block_on(future::poll_once(&mut issued)) {
                let pem = pem?.into_bytes();
                return Ok(Some((Certificate::from_pem(&pem).map_err(|error| error.one_line())?, pem)));
            }
            if !running.sleep(POLL) {
                return Ok(None);
            }
        }
        Err("it did not answer in time".to_owned())
    }
}

impl Drop for Order {
    fn drop(&mut self) {
        ORDERS.lock().remove(&self.domain);
    }
}

//! The thread that keeps a port's certificate current, and reports it to the store for `status` and the alerts.

use std::net::SocketAddr;
use std::sync::Arc;

use super::acme::Acme;
use super::certificate::Current;
use super::files::Files;
use super::self_signed;
use super::settings::{Kind, Tls};
use super::stream::Acceptor;
use crate::clock::{self, Millis};
use crate::limits::tls as limits;
use crate::tables::certificates::{self, CertificateStatus};
use crate::threads::{Running, Threads};
use crate::time::Time;
use crate::{Result, Store};

enum Provider {
    Files(Files),
    SelfSigned,
    Acme(Acme),
}

pub(crate) struct Refresher {
    store: Store,
    provider: Provider,
    current: Arc<Current>,
    status: CertificateStatus,
    reported: Option<(CertificateStatus, Millis)>,
}

impl Refresher {
    /// Loads what there is without the network, so that a restart serves its first connection.
    pub(crate) fn new(store: &Store, tls: &Tls, address: SocketAddr) -> Result<Self> {
        tls.check()?;
        let current = Arc::new(Current::default());
        let (kind, provider) = match &tls.kind {
            Kind::Files { certificate, key } => {
                let mut files = Files::new(certificate.clone(), key.clone());
                files.refresh(&current)?;
                ("files", Provider::Files(files))
            }
            Kind::SelfSigned => {
                current.set(self_signed::certificate(store, tls.host.as_deref())?);
                ("self-signed", Provider::SelfSigned)
            }
            Kind::Acme => {
                let mut acme = Acme::new(store, tls.domain()?, tls.directory()?);
                acme.load(&current)?;
                ("acme", Provider::Acme(acme))
            }
        };
        let status = CertificateStatus {
            listen: address.to_string(),
            kind: kind.to_owned(),
            pin: tls.pin(store)?,
            valid_from: None,
            expires_at: None,
            problem: None,
            failing_since: None,
        };
        Ok(Self { store: store.clone(), provider, current, status, reported: None })
    }

    pub(crate) fn acceptor(&self) -> Acceptor {
        Acceptor::new(Arc::clone(&self.current))
    }

    pub(crate) fn start(mut self) -> Result<Threads> {
        self.report(None);
        let threads = self.store.threads("certificate thread");
        threads.spawn("tls", move |running| self.run(running))?;
        Ok(threads)
    }

    fn run(mut self, running: &Running) -> Result<()> {
        loop {
            let outcome = match &mut self.provider {
                Provider::Files(files) => files.refresh(&self.current),
                Provider::SelfSigned => Ok(()),
                Provider::Acme(acme) => acme.refresh(&self.current, running),
            };
            self.report(outcome.err().map(|error| error.one_line()));
            if !running.sleep(limits::LOOK_EVERY) {
                return Ok(());
            }
        }
    }

    fn report(&mut self, problem: Option<String>) {
        let now = self.store.now();
        self.note(problem, now);
        let is_reported = |(status, at): &(CertificateStatus, Millis)| {
            *status == self.status && (now - at).abs() < clock::millis(limits::REPORT_EVERY)
        };
        if !self.reported.as_ref().is_some_and(is_reported) {
            match self.store.write(|tx| certificates::report(tx, &self.status)) {
                Ok(()) => self.reported = Some((self.status.clone(), now)),
                // A file that cannot be written is reported by everything else that uses it.
                Err(error) => tracing::debug!(cause = error.one_line(), "the certificate's state is not stored yet"),
            }
        }
    }

    /// Brings `status` up to date, and logs what has changed.
    fn note(&mut self, problem: Option<String>, now: Millis) {
        let status = &mut self.status;
        let (listen, served) = (&status.listen, self.current.get());
        if let Some(served) = served.as_ref().filter(|_| status.pin.is_none()) {
            if status.expires_at != Some(served.expires_at) {
                tracing::info!(listen, expires_at = %served.expires_at, "serving a certificate");
            }
            (status.valid_from, status.expires_at) = (Some(served.valid_from), Some(served.expires_at));
        }
        if let Some(cause) = problem.as_ref().filter(|_| problem != status.problem) {
            let effect = if served.is_some() { "keeping the old certificate" } else { "there is no certificate yet" };
            tracing::warn!(listen, cause, "{effect}");
        }
        status.failing_since = problem.as_ref().map(|_| status.failing_since.unwrap_or(Time(now)));
        status.problem = problem;
    }
}

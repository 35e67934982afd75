//! Looks up a name within a deadline, and applies the address guard to what it finds.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use super::{Stage, StageError};
use crate::outbox::endpoint::address::Guard;
use crate::{limits, threads};

type Lookup = fn(&str, u16) -> io::Result<Vec<SocketAddr>>;

/// The addresses of one host. The system's resolver has no time-out, so it runs on a thread that callers can
/// stop waiting for. They share one lookup at a time, so a dead name server costs one thread.
#[derive(Debug)]
pub(super) struct Host {
    name: String,
    port: u16,
    guard: Guard,
    lookup: Lookup,
    latest: Mutex<Option<Arc<PendingLookup>>>,
}

#[derive(Debug, Default)]
struct PendingLookup {
    answer: Mutex<Option<LookupResult>>,
    answered: Condvar,
}

#[derive(Debug)]
struct LookupResult {
    at: Instant,
    addresses: Result<Vec<SocketAddr>, String>,
}

impl Host {
    pub(super) fn new(name: &str, port: u16, guard: Guard) -> Self {
        let lookup = |name: &str, port| (name, port).to_socket_addrs().map(Iterator::collect);
        Self { name: name.to_owned(), port, guard, lookup, latest: Mutex::new(None) }
    }

    pub(super) fn label(&self) -> String {
        format!("{}:{}", self.name, self.port)
    }

    /// Only addresses that the guard allows. Callers connect to exactly these, so a second lookup cannot evade it.
    pub(super) fn addresses(&self, deadline: Instant) -> Result<Vec<SocketAddr>, StageError> {
        let found = match self.name.parse::<IpAddr>() {
            Ok(address) => Ok(vec![SocketAddr::new(address, self.port)]),
            Err(_) => self.query()?.wait(deadline),
        };
        found
            .and_then(|found| self.guard.filter(found))
            .map_err(|why| Stage::Dns.failed(format!("{}: {why}", self.name)))
    }

    fn query(&self) -> Result<Arc<PendingLookup>, StageError> {
        let mut latest = self.latest.lock();
        if let Some(query) = latest.as_ref().filter(|query| query.is_current()) {
            return Ok(Arc::clone(query));
        }
        let query = Arc::new(PendingLookup::default());
        let (shared, name, port, lookup) = (Arc::clone(&query), self.name.clone(), self.port, self.lookup);
        let resolve = move || {
            let addresses = lookup(&name, port).map_err(|error| error.to_string());
            *shared.answer.lock() = Some(LookupResult { at: Instant::now(), addresses });
            shared.answered.notify_all();
        };
        let started = threads::detach("dns", resolve);
        started.map_err(|error| Stage::Dns.failed(format!("cannot start a thread: {error}")).for_shortage())?;
        Ok(Arc::clone(latest.insert(query)))
    }
}

impl PendingLookup {
    fn is_current(&self) -> bool {
        let answer = self.answer.lock();
        answer.as_ref().is_none_or(|answer| answer.addresses.is_ok() && answer.at.elapsed() < limits::DNS_TIME)
    }

    fn wait(&self, deadline: Instant) -> Result<Vec<SocketAddr>, String> {
        let mut answer = self.answer.lock();
        self.answered.wait_while_until(&mut answer, |answer| answer.is_none(), deadline);
        answer.as_ref().map_or_else(|| Err("the lookup timed out".into()), |answer| answer.addresses.clone())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::time::Duration;

    use super::*;

    fn host(guard: Guard, lookup: Lookup) -> Host {
        Host { lookup, ..Host::new("erp.test", 443, guard) }
    }

    fn patiently() -> Instant {
        Instant::now() + Duration::from_secs(60)
    }

    #[test]
    fn a_hung_lookup_ends_at_the_deadline_and_is_shared_by_later_callers() {
        static NAME_SERVER: Mutex<()> = Mutex::new(());
        static LOOKUPS: AtomicUsize = AtomicUsize::new(0);
        let hung = NAME_SERVER.lock();
        let host = host(Guard::default(), |_, port| {
            LOOKUPS.fetch_add(1, Ordering::SeqCst);
            drop(NAME_SERVER.lock());
            Ok(vec![([127, 0, 0, 1], port).into()])
        });
        for _ in 0..3 {
            let failure = host.addresses(Instant::now() + Duration::from_millis(5)).unwrap_err();
            assert_eq!(failure.to_string(), "DNS: erp.test: the lookup timed out");
        }
        drop(hung);
        assert_eq!(host.addresses(patiently()).unwrap().len(), 1);
        assert_eq!(LOOKUPS.load(Ordering::SeqCst), 1);
    }

    #[test]
    fn a_failed_lookup_is_not_remembered() {
        static LOOKUPS: AtomicUsize = AtomicUsize::new(0);
        let host = host(Guard::default(), |_, port| match LOOKUPS.fetch_add(1, Ordering::SeqCst) {
            0 => Err(io::Error::other("no such name")),
            _ => Ok(vec![([127, 0, 0, 1], port).into()]),
        });
        assert_eq!(host.addresses(patiently()).unwrap_err().to_string(), "DNS: erp.test: no such name");
        assert!(host.addresses(patiently()).is_ok());
    }

    #[test]
    fn the_guard_judges_what_a_name_resolves_to() {
        let public_only = Guard { public_only: true, ..Guard::default() };
        let private = host(public_only, |_, port| Ok(vec![([10, 0, 0, 7], port).into()]));
        assert!(private.addresses(patiently()).unwrap_err().reason.contains("public_only"));
        let link_local = host(Guard::default(), |_, port| Ok(vec![([169, 254, 7, 7], port).into()]));
        assert!(link_local.addresses(patiently()).unwrap_err().reason.contains("allow_link_local"));
    }
}

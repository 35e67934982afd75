//! The state of the whole file, from one snapshot.

mod endpoints;
pub(crate) mod flows;
mod stuck;
pub(crate) mod troubles;
mod untaken;

use std::collections::BTreeMap;
use std::{fs, slice};

use serde::Serialize;

pub use self::endpoints::EndpointStatus;
pub use self::flows::Figures;
use self::flows::KindFigures;
pub use self::stuck::Stuck;
pub use self::troubles::Trouble;
use super::alerts::{Alert, evaluation};
use super::backlog::Backlogs;
use super::peers::{self, PeerStatus};
use super::report::{Reporter, Reveal, Routing};
use super::{Pause, Time};
use crate::tables::certificates::{self, CertificateStatus};
use crate::tables::reports::sources;
pub use crate::tables::reports::sources::{InboxFigures, SourceStatus};
use crate::tables::role::FileRole;
use crate::{Error, Result, Store};

/// What waits, what has happened and what needs a person. It holds no payload and no part of a response's body.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Status {
    /// When it was taken.
    pub at: Time,
    /// Whether this is the live file. Any other has an alert that says so.
    pub role: FileRole,
    /// The pause of all sending, if there is one. An endpoint's state shows only its own.
    pub paused: Option<Pause>,
    /// All that needs a person, the alerts among it. All is well if, and only if, there is none.
    pub troubles: Vec<Trouble>,
    /// The open alerts with their present figures, and those that would fire if chores were running.
    pub alerts: Vec<Alert>,
    /// Whether work has been due for over 10 s that no relay has touched.
    pub needs_relay: bool,
    /// Events that no relay has taken up yet. They are among `outbox.pending`.
    pub unrouted: u64,
    /// The outbox as a whole.
    pub outbox: Figures,
    /// The inbox as a whole.
    pub inbox: InboxFigures,
    /// In the order of their names.
    pub endpoints: Vec<EndpointStatus>,
    /// In the order of their names.
    pub sources: Vec<SourceStatus>,
    /// The hubs and boxes that it is linked to, the worst first. Each is among the endpoints and the sources too.
    pub peers: Vec<PeerStatus>,
    /// The outbox by event type.
    pub types: BTreeMap<String, Figures>,
    /// The types that were emitted, and that no endpoint takes.
    pub untaken_types: Vec<String>,
    /// The outbox by aggregate type.
    pub aggregate_types: BTreeMap<String, Figures>,
    /// The ten that have been stuck longest, the oldest first.
    pub stuck: Vec<Stuck>,
    /// The certificates of the ports that speak HTTPS, or did in the last half hour.
    pub certificates: Vec<CertificateStatus>,
    /// The size of the database file.
    pub file_bytes: u64,
    /// The size of its write-ahead log.
    pub wal_bytes: u64,
}

impl Store {
    /// The state of the outbox and the inbox. It only reads, and needs no running relay.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn status(&self) -> Result<Status> {
        self.report(Reveal::Nothing, |reporter| Ok(self.status_in(reporter)?.0))
    }

    /// Fails if the file is gone, unreadable or not the live one, if a relay, an inbox or another part that runs on
    /// this store has stopped by itself, or if new events have not been routed for over 10 s.
    ///
    /// It suits a liveness probe: an endpoint's outage does not fail it, since a restart would not help.
    ///
    /// # Errors
    /// [`Error::File`] if the file is gone or a thread has stopped, and [`Error::Timeout`] if routing has stalled.
    pub fn check_health(&self) -> Result<()> {
        self.check_file()?;
        self.check_threads()?;
        self.check_live()?;
        if self.read(Routing::read)?.is_unattended(self.now()) {
            return Err(Error::timeout("new events are not being routed", "start a relay, and check for a full disk"));
        }
        Ok(())
    }

    pub(crate) fn status_in(&self, reporter: &Reporter<'_>) -> Result<(Status, Vec<KindFigures>)> {
        let Reporter { connection, now, .. } = *reporter;
        let waiting = Backlogs::read(reporter)?;
        let parts = flows::by_kind(connection, &waiting, now)?;
        let mut outbox = Figures::default();
        parts.iter().for_each(|part| outbox.add(&part.figures));
        outbox.backlog = waiting.total;
        let mut sources = sources::open(connection, now)?;
        sources.iter_mut().try_for_each(|source| sources::count_finished(connection, source))?;
        let mut status = Status {
            at: Time(now),
            role: reporter.role,
            troubles: Vec::new(),
            untaken_types: Vec::new(),
            paused: reporter.paused.clone(),
            alerts: evaluation::present(reporter, &waiting, &sources)?,
            needs_relay: endpoints::lack_a_relay(reporter)?,
            unrouted: reporter.routing.unrouted(),
            outbox,
            inbox: sources.iter().fold(InboxFigures::default(), |sum, source| sum.add(&source.figures)),
            endpoints: endpoints::all(reporter, flows::group(&parts, |part| &part.endpoints)),
            sources,
            peers: peers::all(reporter, &waiting)?,
            types: flows::group(&parts, |part| slice::from_ref(&part.event_type)),
            aggregate_types: flows::group(&parts, |part| slice::from_ref(&part.aggregate_type)),
            stuck: stuck::longest(reporter, &waiting)?,
            certificates: certificates::served(connection, now)?,
            file_bytes: fs::metadata(self.path()).map_or(0, |file| file.len()),
            wal_bytes: self.wal_bytes(),
        };
        status.untaken_types = untaken::types(&status, reporter);
        troubles::judge(&mut status, reporter, &super::AlertRules::load(connection)?);
        Ok((status, parts))
    }

    pub(crate) fn wal_bytes(&self) -> u64 {
        // SQLite puts it beside the file that a link leads to.
        let mut path = fs::canonicalize(self.path()).unwrap_or_else(|_| self.path().to_owned()).into_os_string();
        path.push("-wal");
        fs::metadata(path).map_or(0, |file| file.len())
    }
}

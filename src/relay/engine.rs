//! The relay's turn of work, with no threads of its own: one transaction that routes and settles, then a read that
//! fills the schedules.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use rusqlite::{Connection, ErrorCode};

use super::line::{Grip, Line, Tenure};
use super::roster::{self, Roster};
use super::schedule::Time;
use super::sender::Senders;
use super::{clock_step, route};
use crate::clock::Millis;
use crate::outbox::endpoint::Endpoint;
use crate::store::{Store, Tx};
use crate::transport::{self, Transport};
use crate::{Error, Result};

/// The transports that stand in for the built-in ones.
#[derive(Clone, Default)]
pub(crate) struct Transports {
    pub(crate) named: HashMap<String, Arc<dyn Transport>>,
    /// For every endpoint that has none by name.
    pub(crate) others: Option<Arc<dyn Transport>>,
}

pub(crate) struct Engine {
    store: Store,
    transports: Transports,
    roster: Roster,
    /// Of the endpoints that this relay has a transport for.
    lines: BTreeMap<i64, Line>,
    /// The file as this relay last saw it committed.
    seen: Head,
    /// The revision that `roster` is from.
    revision: Option<i64>,
    last_step_at: Millis,
    is_stopping: bool,
}

/// By endpoint.
type Tenures = Vec<(i64, Tenure)>;

#[derive(Clone, Default)]
struct Head {
    origin: Option<String>,
    routed: i64,
    logged: i64,
    revision: i64,
    clock_seen: Millis,
}

impl Engine {
    pub(crate) fn new(store: &Store, transports: Transports) -> Self {
        Self {
            store: store.clone(),
            transports,
            roster: Roster::new(),
            lines: BTreeMap::new(),
            seen: Head::default(),
            revision: None,
            last_step_at: Millis::MIN,
            is_stopping: false,
        }
    }

    /// Returns whether another step has work to do at once. An [`Error::File`] is final; after others, step again.
    pub(crate) fn step(&mut self, grip: Grip) -> Result<bool> {
        self.try_step(grip).map_err(|error| {
            // The roster may have been read inside a transaction that was then lost.
            self.revision = None;
            self.explain(error)
        })
    }

    /// Gives back what has not left, and from now on only writes outcomes.
    pub(crate) fn stop(&mut self) {
        self.is_stopping = true;
        for line in self.lines.values_mut() {
            line.has_work = false;
            line.senders.desk().schedule.withdraw();
        }
    }

    /// Whether any request is queued or in flight.
    pub(crate) fn is_busy(&self) -> bool {
        self.lines.values().any(Line::is_busy)
    }

    /// The senders of the endpoints that have deliveries in hand.
    pub(crate) fn senders(&self) -> impl Iterator<Item = &Arc<Senders>> {
        self.lines.values().filter(|line| line.is_busy()).map(|line| &line.senders)
    }

    /// Steps and sends on this thread until nothing more is due. Returns how many requests it made.
    pub(crate) fn run_until_idle(&mut self) -> Result<usize> {
        let mut requests = 0;
        loop {
            let mut has_more = self.step(Grip::Keep)?;
            for senders in self.senders() {
                while let Some(flight) = { senders.desk().take(&self.store) } {
                    let landed = flight.send(&self.store);
                    senders.desk().finish(landed, &self.store);
                    requests += 1;
                }
                has_more |= senders.desk().schedule.has_settlements();
            }
            if !has_more {
                return Ok(requests);
            }
        }
    }

    fn try_step(&mut self, grip: Grip) -> Result<bool> {
        let store = self.store.clone();
        store.check_file()?;
        let head = store.read(|connection| self.follow_file(connection))?;
        self.seen = head;
        let time = Time::of(store.clock());
        if time.now < std::mem::replace(&mut self.last_step_at, time.now) {
            self.look_everywhere();
        }
        self.lines.values_mut().for_each(Line::collect);

        let must_route = !self.is_stopping && self.seen.logged > self.seen.routed;
        let wrote = must_route
            || clock_step::has_stepped_back(self.seen.clock_seen, time.now)
            || self.lines.values().any(|line| line.needs_write(time, grip));
        if wrote {
            let (head, time, tenures) = store.write_in_background(|tx| self.write(tx, grip))?;
            self.seen = head;
            for (number, tenure) in tenures {
                self.lines.entry(number).and_modify(|line| line.committed(tenure, time));
            }
        }
        if self.is_stopping {
            return Ok(false);
        }
        let time = Time::of(store.clock());
        store.read(|connection| self.lines.values_mut().try_for_each(|line| line.look(&store, connection, time)))?;
        Ok(self.seen.logged > self.seen.routed || self.lines.values().any(|line| line.needs_write(time, Grip::Keep)))
    }

    fn write(&mut self, tx: &Tx<'_>, grip: Grip) -> Result<(Head, Time, Tenures)> {
        let mut head = self.follow_file(tx)?;
        clock_step::follow(tx, head.clock_seen)?;
        if !self.is_stopping && head.logged > head.routed {
            let routed = route::batch(tx, &self.roster)?;
            head.routed = route::log_ends(tx)?.0;
            for number in routed.endpoints {
                self.lines.entry(number).and_modify(|line| line.has_work = true);
            }
        }
        let time = Time::of(tx.store().clock());
        let mut tenures = Vec::new();
        for (number, line) in &mut self.lines {
            // Outcomes that came while this waited for the lock share its sync.
            line.collect();
            if line.needs_write(time, grip) {
                tenures.push((*number, line.write(tx, time, grip)?));
            }
        }
        Ok((head, time, tenures))
    }

    /// Reads the state of the file, and takes in what others have changed.
    fn follow_file(&mut self, connection: &Connection) -> Result<Head> {
        let mut query = connection.prepare_cached(
            "SELECT (SELECT id FROM sealpost_origins ORDER BY number DESC LIMIT 1), routed, position - 1, revision, clock_seen
             FROM sealpost_state, sealpost_next",
        )?;
        let (origin, routed, logged, revision, clock_seen) = query.query_row([], |row| row.try_into())?;
        let head = Head { origin, routed, logged, revision, clock_seen };
        if self.seen.origin.is_some() && (head.origin != self.seen.origin || head.routed < self.seen.routed) {
            return Err(self.was_reset());
        }
        if self.revision != Some(head.revision) {
            self.reload(connection)?;
            self.revision = Some(head.revision);
        }
        if head.routed != self.seen.routed {
            self.look_everywhere();
        }
        Ok(head)
    }

    fn reload(&mut self, connection: &Connection) -> Result<()> {
        let roster = roster::load(connection)?;
        self.lines.retain(|number, _| roster.contains_key(number));
        for (number, endpoint) in &roster {
            let known = self.roster.get(number).map(|known| known.to_stored()).transpose()?;
            if known != Some(endpoint.to_stored()?) {
                self.configure(*number, endpoint);
            }
        }
        self.roster = roster;
        self.lines.values().for_each(|line| line.senders.desk().schedule.start_over());
        self.look_everywhere();
        Ok(())
    }

    fn configure(&mut self, number: i64, endpoint: &Arc<Endpoint>) {
        let given = self.transports.named.get(&endpoint.name).or(self.transports.others.as_ref()).cloned();
        match (
            given.map_or_else(|| transport::connect(endpoint, self.store.clock().clone()), Ok),
            self.lines.get(&number),
        ) {
            (Ok(transport), Some(line)) => {
                let mut desk = line.senders.desk();
                desk.schedule.reconfigure(Arc::clone(endpoint));
                desk.transport = transport;
            }
            (Ok(transport), None) => {
                self.lines
                    .insert(number, Line::new(number, Senders::new(&self.store, Arc::clone(endpoint), transport)));
            }
            (Err(error), _) => {
                tracing::warn!(cause = error.one_line(), "leaving an endpoint to another relay");
                self.lines.remove(&number);
            }
        }
    }

    fn look_everywhere(&mut self) {
        self.lines.values_mut().for_each(|line| line.look_at = Millis::MIN);
    }

    fn explain(&self, error: Error) -> Error {
        match &error {
            Error::Sqlite(cause)
                if matches!(cause.sqlite_error_code(), Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase)) =>
            {
                Error::file(
                    self.store.path(),
                    format!("is damaged or was overwritten: {cause}"),
                    "run `sealpost doctor`",
                )
            }
            Error::Sqlite(cause) if cause.to_string().contains("no such table") => self.was_reset(),
            _ => error,
        }
    }

    fn was_reset(&self) -> Error {
        Error::file(
            self.store.path(),
            "was reset or overwritten under a running relay",
            "restart the program; to put a backup in place, stop it first and use `sealpost restore`",
        )
    }
}

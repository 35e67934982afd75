//! One run of one check, on one snapshot. Events that are not routed yet count like the others.

use std::collections::HashSet;

use rusqlite::{Connection, Row, Statement};

use super::check::{Check, Kind};
use super::export::Export;
use super::received::Received;
use super::rows::{any_type, select, time, value};
use super::{CheckReport, Finding};
use crate::clock::{self, Millis};
use crate::duration::Period;
use crate::ops::{Aggregate, Time};
use crate::relay::render::label;
use crate::relay::roster;
use crate::{Error, Result, limits, pattern};

const UNROUTED: &str = "sealpost_events WHERE position > (SELECT routed FROM sealpost_state)";

pub(super) struct Search<'a> {
    connection: &'a Connection,
    check: &'a Check,
    now: Millis,
    since: Millis,
    examined: u64,
    found: u64,
    findings: Vec<Finding>,
    /// Their ids.
    listed: HashSet<String>,
}

pub(super) struct Event {
    pub(super) id: String,
    pub(super) aggregate: Option<Aggregate>,
    pub(super) created_at: Millis,
}

impl<'a> Search<'a> {
    pub(super) fn new(connection: &'a Connection, check: &'a Check, now: Millis) -> Result<Self> {
        let (installed_at, events_pruned, messages_pruned): (Millis, Option<Millis>, Option<Millis>) = connection
            .prepare_cached(
                "SELECT (SELECT created_at FROM sealpost_origins ORDER BY number LIMIT 1),
                        events_pruned_until, messages_pruned_until
                 FROM sealpost_state",
            )?
            .query_row([], |row| row.try_into())?;
        // Many applications keep whole seconds. A file made under a clock that ran ahead has no usable date.
        let installed_at = Some(installed_at - installed_at % 1000).filter(|at| *at <= now);
        let after = |pruned: Option<Millis>| pruned.map(|at| at + clock::millis(limits::PRUNING_MARGIN));
        let horizon = match check.kind {
            Kind::MissingEvent { .. } => installed_at.max(after(events_pruned)),
            Kind::MissingMessage { .. } | Kind::Export { .. } => installed_at.max(after(messages_pruned)),
            // What these start from is in the file, so it is neither from before the installation nor pruned.
            Kind::MissingRow { .. } | Kind::LateDelivery { .. } => None,
            Kind::Query(_) | Kind::Custom(_) => installed_at.max(after(events_pruned.max(messages_pruned))),
        };
        let since = horizon.max(check.look_back.map(|Period(span)| now - clock::millis(span))).unwrap_or(0);
        Ok(Self { connection, check, now, since, examined: 0, found: 0, findings: Vec::new(), listed: HashSet::new() })
    }

    pub(super) fn run(mut self) -> Result<CheckReport> {
        match &self.check.kind {
            Kind::MissingEvent { rows, aggregate, event } => self.missing_events(rows, aggregate, event)?,
            Kind::MissingRow { event, within, rows } => self.missing_rows(event, *within, rows)?,
            Kind::MissingMessage { event, within, source, message } => {
                let mut inbox = Received::new(self.connection, source, message)?;
                self.events_without(event, *within, |event| inbox.answers(event))?;
            }
            Kind::LateDelivery { within, endpoint } => self.late_deliveries(*within, endpoint.as_deref())?,
            Kind::Export { source, message, export } => self.export(source, message, export)?,
            Kind::Query(rows) => self.rows_without(&mut select(self.connection, rows)?, None, |_, _| Ok(false))?,
            Kind::Custom(find) => {
                let ids = find(self.connection, clock::to_system_time(self.since))?;
                self.examined = ids.len() as u64;
                ids.into_iter().for_each(|id| self.find(id, None, None));
            }
        }
        Ok(CheckReport {
            since: (self.since > 0).then_some(Time(self.since)),
            examined: self.examined,
            found: self.found,
            findings: self.findings,
            ..CheckReport::empty(self.check, self.now)
        })
    }

    fn find(&mut self, id: String, aggregate: Option<Aggregate>, at: Option<Millis>) {
        let ignore = &self.check.ignore;
        let is_ignored =
            ignore.contains(&id) || aggregate.as_ref().is_some_and(|about| ignore.contains(&about.to_string()));
        if is_ignored || self.listed.contains(&id) {
            return;
        }
        self.found += 1;
        if self.findings.len() < limits::LISTED_FINDINGS {
            self.listed.insert(id.clone());
            self.findings.push(Finding { id, aggregate, at: at.map(Time) });
        }
    }

    fn missing_events(&mut self, rows: &str, aggregate_type: &str, event_type: &str) -> Result<()> {
        let mut rows = select(self.connection, rows)?;
        if rows.column_count() < 2 {
            return Err(Error::invalid(
                "rows must select an id and a time, so that rows from before the installation are left out",
                "write it as SELECT id, created_at FROM orders; with no such column, select NULL and bound it with WHERE",
            ));
        }
        let mut unrouted = HashSet::new();
        let mut query =
            self.connection.prepare(&format!("SELECT type, aggregate_id FROM {UNROUTED} AND aggregate_type = ?1"))?;
        for event in query.query_map([aggregate_type], |row| Ok(label(row, 0)?.zip(label(row, 1)?)))? {
            unrouted.extend(event?.filter(|(found, _)| pattern::matches(event_type, found)).map(|(_, id)| id));
        }
        let mut routed = self.connection.prepare(
            "SELECT r.type FROM sealpost_aggregates AS a CROSS JOIN sealpost_routed AS r ON r.aggregate = a.number
             WHERE a.type = ?1 AND a.id = ?2",
        )?;
        let mut is_pruned = self.connection.prepare(
            "SELECT 1 FROM sealpost_aggregates AS a WHERE type = ?1 AND id = ?2 AND sequence > (
                 SELECT count(sequence) FROM sealpost_routed WHERE aggregate = a.number AND +original IS NULL
             )",
        )?;
        self.rows_without(&mut rows, Some(aggregate_type), |id, at| {
            Ok(unrouted.contains(id)
                || any_type(&mut routed, (aggregate_type, id), event_type)?
                // With no time to go by, a pruned event may have been the one.
                || at.is_none() && is_pruned.exists((aggregate_type, id))?)
        })
    }

    /// Finds the rows, of an id and perhaps a time, for which `is_fine` is false.
    fn rows_without(
        &mut self,
        rows: &mut Statement<'_>,
        aggregate_type: Option<&str>,
        mut is_fine: impl FnMut(&str, Option<Millis>) -> Result<bool>,
    ) -> Result<()> {
        let has_time = rows.column_count() > 1;
        let mut rows = rows.query([])?;
        while let Some(row) = rows.next()? {
            let id = value(row, 0)?.ok_or_else(|| {
                Error::invalid("rows gave a null id", "select the id first, and leave nulls out with WHERE")
            })?;
            let at = if has_time { time(row, &id)? } else { None };
            if at.is_none_or(|at| at >= self.since) {
                self.examined += 1;
                if !is_fine(&id, at)? {
                    let aggregate =
                        aggregate_type.map(|kind| Aggregate { aggregate_type: kind.to_owned(), id: id.clone() });
                    self.find(id, aggregate, at);
                }
            }
        }
        Ok(())
    }

    fn missing_rows(&mut self, event_type: &str, within: Period, rows: &str) -> Result<()> {
        let mut rows = select(self.connection, rows)?;
        let had: HashSet<_> =
            rows.query_map([], |row| value(row, 0))?.filter_map(Result::transpose).collect::<Result<_, _>>()?;
        self.events_without(event_type, within, |event| {
            Ok(had.contains(&event.id) || event.aggregate.as_ref().is_some_and(|about| had.contains(&about.id)))
        })
    }

    /// Finds the events whose time is up and for which `is_fine` is false. An original stands for its corrections.
    fn events_without(
        &mut self,
        event_type: &str,
        within: Period,
        mut is_fine: impl FnMut(&Event) -> Result<bool>,
    ) -> Result<()> {
        let mut query = self.connection.prepare(
            "SELECT id, aggregate_type, aggregate_id, created_at, type FROM sealpost_events
             WHERE created_at >= ?1 AND created_at + coalesce(delay, 0) <= ?2 AND corrects IS NULL",
        )?;
        let mut rows = query.query((self.since, self.deadline(within)))?;
        while let Some(row) = rows.next()? {
            if pattern::matches(event_type, &label(row, 4)?.unwrap_or_default()) {
                let event = Event::from_row(row)?;
                self.examined += 1;
                if !is_fine(&event)? {
                    self.find_event(event);
                }
            }
        }
        Ok(())
    }

    fn late_deliveries(&mut self, within: Period, endpoint: Option<&str>) -> Result<()> {
        let endpoint = endpoint.map(|name| roster::find(self.connection, name)).transpose().map_err(as_setting)?;
        // Or the news that this check passes could make it fail again.
        const NO_ALERT: &str = "type NOT GLOB 'sealpost.alert.*'";
        let mut query = self.connection.prepare(&format!(
            "SELECT id, aggregate_type, aggregate_id, since, NULL, NULL
             FROM sealpost_deliveries INDEXED BY sealpost_deliveries_open CROSS JOIN sealpost_events ON position = event
             WHERE state IN ('pending', 'quarantined') AND endpoint = coalesce(?1, endpoint) AND {NO_ALERT}
             UNION ALL
             SELECT id, aggregate_type, aggregate_id, created_at + coalesce(delay, 0), type, target
             FROM {UNROUTED} AND {NO_ALERT}"
        ))?;
        let mut rows = query.query([endpoint.as_ref().map(|(number, _)| number)])?;
        while let Some(row) = rows.next()? {
            let is_its_own = match (&endpoint, label(row, 4)?, label(row, 5)?) {
                (Some((_, endpoint)), Some(_), Some(target)) => target == endpoint.name,
                (Some((_, endpoint)), Some(unrouted), None) => {
                    pattern::matches_any(&endpoint.settings.types, &unrouted)
                }
                _ => true,
            };
            self.examined += u64::from(is_its_own);
            if is_its_own && (self.since..=self.deadline(within)).contains(&row.get(3)?) {
                self.find_event(Event::from_row(row)?);
            }
        }
        self.findings.sort_by_key(|finding| finding.at);
        Ok(())
    }

    fn export(&mut self, source: &str, message_type: &str, export: &Export) -> Result<()> {
        let mut inbox = Received::new(self.connection, source, message_type)?;
        export.each(|entry| {
            if !inbox.has(entry.id)? {
                let at = entry.time_if_sound()?;
                // Providers often cut their times to the minute.
                if at.is_some_and(|at| at < self.since - self.since % 60_000) {
                    return Ok(());
                }
                self.find(entry.id.to_owned(), None, at);
            }
            self.examined += 1;
            Ok(())
        })
    }

    fn deadline(&self, Period(within): Period) -> Millis {
        self.now.saturating_sub(clock::millis(within))
    }

    fn find_event(&mut self, event: Event) {
        self.find(event.id, event.aggregate, Some(event.created_at));
    }
}

impl Event {
    fn from_row(row: &Row<'_>) -> Result<Self> {
        Ok(Self { id: row.get(0)?, aggregate: Aggregate::at(row, 1)?, created_at: row.get(3)? })
    }
}

fn as_setting(error: Error) -> Error {
    match error {
        Error::NotFound { problem, hint } => Error::invalid(problem, hint),
        other => other,
    }
}

//! One run of one check, on one snapshot.

use std::collections::HashSet;

use rusqlite::{Connection, Statement};

use super::check::{Check, Kind};
use super::export::Export;
use super::rows::{id, select, time};
use crate::clock::{self, Millis};
use crate::duration::Period;
use crate::ops::{Aggregate, Time};
use crate::outbox::endpoint::stored;
use crate::tables::checks::{CheckReport, Finding};
use crate::tables::reports::reconcile::{self, EventRow};
use crate::tables::reports::status;
use crate::tables::state;
use crate::{Error, Result, limits};

pub(super) struct CheckRun<'a> {
    connection: &'a Connection,
    check: &'a Check,
    since: Millis,
    report: CheckReport,
    /// The ids of the report's findings.
    listed: HashSet<String>,
}

impl<'a> CheckRun<'a> {
    pub(super) fn new(connection: &'a Connection, check: &'a Check, now: Millis) -> Result<Self> {
        let installed_at = status::installed_at(connection)?;
        let (events_pruned, messages_pruned) = state::pruned_until(connection)?;
        // Many applications keep whole seconds. A file made under a clock that ran ahead has no usable date.
        let installed_at = Some(installed_at - installed_at % 1000).filter(|at| *at <= now);
        let after = |pruned: Option<Millis>| pruned.map(|at| at + clock::millis(limits::PRUNING_MARGIN));
        let horizon = match check.kind {
            Kind::MissingEvent { .. } => installed_at.max(after(events_pruned)),
            Kind::MissingMessage { .. } | Kind::Export { .. } => installed_at.max(after(messages_pruned)),
            // These start from our own events, so there is nothing from before the installation or a prune to skip.
            Kind::MissingRow { .. } | Kind::LateDelivery { .. } => None,
            Kind::Query(_) | Kind::Custom(_) => installed_at.max(after(events_pruned.max(messages_pruned))),
        };
        let since = horizon.max(check.look_back.map(|Period(span)| now - clock::millis(span))).unwrap_or(0);
        let report = CheckReport { since: (since > 0).then_some(Time(since)), ..CheckReport::empty(check, now) };
        Ok(Self { connection, check, since, report, listed: HashSet::new() })
    }

    pub(super) fn run(mut self) -> Result<CheckReport> {
        match &self.check.kind {
            Kind::MissingEvent { rows, aggregate, event } => self.missing_events(rows, aggregate, event)?,
            Kind::MissingRow { event, within, rows } => self.missing_rows(event, *within, rows)?,
            Kind::MissingMessage { event, within, source, message } => {
                let connection = self.with_source(source)?;
                self.events_without(event, *within, |event| reconcile::has_answer(connection, source, message, event))?;
            }
            Kind::LateDelivery { within, endpoint } => self.late_deliveries(*within, endpoint.as_deref())?,
            Kind::Export { source, message, export } => self.export(source, message, export)?,
            Kind::Query(rows) => self.rows_without(&mut select(self.connection, rows)?, None, |_, _| Ok(false))?,
            Kind::Custom(find) => {
                let ids = find(self.connection, clock::to_system_time(self.since))?;
                self.report.examined = ids.len() as u64;
                ids.into_iter().for_each(|id| self.add_finding(id, None, None));
            }
        }
        Ok(self.report)
    }

    fn add_finding(&mut self, id: String, aggregate: Option<Aggregate>, at: Option<Millis>) {
        let ignore = &self.check.ignore;
        let is_ignored =
            ignore.contains(&id) || aggregate.as_ref().is_some_and(|about| ignore.contains(&about.to_string()));
        if is_ignored || self.listed.contains(&id) {
            return;
        }
        self.report.found += 1;
        if self.report.findings.len() < limits::LISTED_FINDINGS {
            self.listed.insert(id.clone());
            self.report.findings.push(Finding { id, aggregate, at: at.map(Time) });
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
        let connection = self.connection;
        let unrouted = reconcile::ids_with_unrouted(connection, aggregate_type, event_type)?;
        let is_pruned_early = reconcile::has_expired(connection, aggregate_type, event_type)?;
        self.rows_without(&mut rows, Some(aggregate_type), |id, at| {
            Ok(unrouted.contains(id)
                || reconcile::has_routed(connection, (aggregate_type, id), event_type)?
                // With no time to go by, a pruned event may have been the one.
                || (at.is_none() || is_pruned_early) && reconcile::has_pruned_events(connection, (aggregate_type, id))?)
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
            let id = id(self.connection, row)?.ok_or_else(|| {
                Error::invalid("rows gave a null id", "select the id first, and leave nulls out with WHERE")
            })?;
            let at = if has_time { time(row, &id)? } else { None };
            if at.is_none_or(|at| at >= self.since) {
                self.report.examined += 1;
                if !is_fine(&id, at)? {
                    let aggregate =
                        aggregate_type.map(|kind| Aggregate { aggregate_type: kind.to_owned(), id: id.clone() });
                    self.add_finding(id, aggregate, at);
                }
            }
        }
        Ok(())
    }

    fn missing_rows(&mut self, event_type: &str, within: Period, rows: &str) -> Result<()> {
        let mut rows = select(self.connection, rows)?;
        let had: HashSet<_> = rows
            .query_map([], |row| id(self.connection, row))?
            .filter_map(Result::transpose)
            .collect::<Result<_, _>>()?;
        self.events_without(event_type, within, |event| {
            Ok(had.contains(&event.id) || event.aggregate.as_ref().is_some_and(|about| had.contains(&about.id)))
        })
    }

    /// Finds the events whose time is up and for which `is_fine` is false. An original stands for its corrections.
    fn events_without(
        &mut self,
        event_type: &str,
        within: Period,
        mut is_fine: impl FnMut(&EventRow) -> Result<bool>,
    ) -> Result<()> {
        reconcile::each_event(self.connection, event_type, (self.since, self.deadline(within)), |event| {
            self.report.examined += 1;
            if !is_fine(&event)? {
                self.add_finding(event.id, event.aggregate, Some(event.at));
            }
            Ok(())
        })
    }

    fn late_deliveries(&mut self, within: Period, endpoint: Option<&str>) -> Result<()> {
        let endpoint =
            endpoint.map(|name| stored::find(self.connection, name)).transpose().map_err(Error::in_setting)?;
        let number = endpoint.as_ref().map(|(number, _)| *number);
        reconcile::each_undelivered(self.connection, number, |event, unrouted_type, target| {
            let is_its_own = match (&endpoint, unrouted_type) {
                (Some((_, endpoint)), Some(event_type)) => endpoint.takes(&event_type, target.as_deref()),
                _ => true,
            };
            self.report.examined += u64::from(is_its_own);
            if is_its_own && (self.since..=self.deadline(within)).contains(&event.at) {
                self.add_finding(event.id, event.aggregate, Some(event.at));
            }
        })?;
        self.report.findings.sort_by_key(|finding| finding.at);
        Ok(())
    }

    fn export(&mut self, source: &str, message_type: &str, export: &Export) -> Result<()> {
        let connection = self.with_source(source)?;
        export.each(|entry| {
            if !reconcile::has_message(connection, source, message_type, entry.id)? {
                let at = entry.validated_time()?;
                // Providers often cut their times to the minute.
                if at.is_some_and(|at| at < self.since - self.since % 60_000) {
                    return Ok(());
                }
                self.add_finding(entry.id.to_owned(), None, at);
            }
            self.report.examined += 1;
            Ok(())
        })
    }

    fn deadline(&self, Period(within): Period) -> Millis {
        self.report.ran_at.0.saturating_sub(clock::millis(within))
    }

    /// The connection, once the source is known to exist.
    fn with_source(&self, source: &str) -> Result<&'a Connection> {
        let hint = "`sealpost status` lists the sources";
        let unknown = || Error::invalid(format!("there is no source {source:?}"), hint);
        reconcile::may_be_source(self.connection, source)?.then_some(self.connection).ok_or_else(unknown)
    }
}

//! Retrying and skipping received messages. What follows in their lanes is up to `schema/1/order.sql`.

use std::collections::BTreeSet;

use rusqlite::{Connection, OptionalExtension, named_params};
use serde_json::json;

use super::batches::{self, signed};
use super::selection::check_id_count;
use super::{Action, Obstacle, Repair, Repaired};
use crate::ops::TimeRange;
use crate::store::Topic;
use crate::{Actor, Error, Result, Store, Tx, pattern, text};

/// A message that is done is not among these: its effects were saved once, and that is the promise.
const CAN_RETRY: &[&str] = &["quarantined", "unhandled", "stale", "skipped", "retrying", "held"];
const CAN_SKIP: &[&str] = &["quarantined", "unhandled", "pending", "retrying", "waiting", "held"];

/// Received messages that match every field that is set. The default is all that are quarantined.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MessageSelection {
    /// Messages by id, in any status that the repair applies to.
    pub ids: Vec<String>,
    /// The source's name.
    pub source: Option<String>,
    /// A status other than `quarantined`, such as `unhandled`.
    pub status: Option<String>,
    /// The message's type, where `*` stands for any text.
    pub event_type: Option<String>,
    /// The aggregate's type and id.
    pub aggregate: Option<(String, String)>,
    /// When it was received.
    pub time: TimeRange,
    /// The whole reason for its status.
    pub cause: Option<String>,
    /// Text in that reason. Case does not count.
    pub cause_contains: Option<String>,
}

impl Store {
    /// What [`repair_inbox`](Self::repair_inbox) would do now, or the error that it would give.
    pub fn plan_inbox_repair(&self, selection: &MessageSelection, repair: &Repair) -> Result<Repaired> {
        Ok(self.read(|connection| choose(connection, selection, repair))?.1)
    }

    /// Retries or skips the selected messages, and says so in the audit log. One that is done is never handled again.
    pub fn repair_inbox(&self, selection: &MessageSelection, repair: &Repair, actor: &Actor) -> Result<Repaired> {
        let (positions, report) = self.read(|connection| choose(connection, selection, repair))?;
        let wake = |tx: &Tx<'_>| {
            tx.wake(Topic::Inbox);
            Ok(())
        };
        let action = format!("inbox {}", repair.verb());
        let apply = |tx: &Tx<'_>, position: &i64| apply(tx, *position, repair, actor);
        Ok(Repaired { count: batches::run(self, (repair, actor, &action), &positions, apply, wake)?, ..report })
    }
}

fn statuses(repair: &Repair) -> Result<&'static [&'static str]> {
    match repair.action {
        Action::Retry => Ok(CAN_RETRY),
        Action::Skip => Ok(CAN_SKIP),
        Action::Amend(_) => Err(Error::invalid(
            "a received message cannot be amended",
            "correct the handler and retry it, or skip it and ask its sender for a new one",
        )),
    }
}

fn choose(connection: &Connection, selection: &MessageSelection, repair: &Repair) -> Result<(Vec<i64>, Repaired)> {
    let (mut positions, mut report) = (Vec::new(), Repaired::default());
    if batches::is_repeat(connection, repair)? {
        return Ok((positions, report));
    }
    let sources = json!(selection.sources(connection)?).to_string();
    selection.check_ids(connection, &sources)?;
    let by_id = !selection.ids.is_empty();
    let mut query = connection.prepare_cached(&format!(
        "SELECT position, id, type, EXISTS (SELECT 1 FROM sealpost_bodies WHERE position = m.position)
         FROM sealpost_messages AS m {}
           AND source IN (SELECT value FROM json_each(:sources)) AND status IN (SELECT value FROM json_each(:statuses))
           AND received_at >= :since AND received_at < :until
           AND (:kind IS NULL OR (aggregate_type = :kind AND aggregate_id = :aggregate))
           AND (:cause IS NULL OR reason = :cause) AND (:part IS NULL OR instr(lower(reason), lower(:part)))
         ORDER BY (SELECT m.sequence FROM sealpost_sources WHERE name = m.source AND ordering <> 'arrival'), +position",
        if by_id {
            "INDEXED BY sqlite_autoindex_sealpost_messages_1 WHERE id IN (SELECT value FROM json_each(:ids))"
        } else {
            "INDEXED BY sealpost_messages_by_status WHERE :ids = '[]'"
        }
    ))?;
    let ((since, until), (kind, aggregate)) = (selection.time.bounds(), selection.aggregate.clone().unzip());
    let mut rows = query.query(named_params! {
        ":ids": json!(selection.ids).to_string(), ":sources": sources, ":since": since, ":until": until,
        ":statuses": json!(selection.statuses(repair)?).to_string(), ":kind": kind, ":aggregate": aggregate,
        ":cause": selection.cause, ":part": selection.cause_contains,
    })?;
    let mut unchanged: BTreeSet<_> = selection.ids.iter().cloned().collect();
    while let Some(row) = rows.next()? {
        let (position, id, event_type, has_body): (i64, String, String, bool) = row.try_into()?;
        if !pattern::matches(selection.event_type.as_deref().unwrap_or("*"), &event_type) {
            continue;
        }
        unchanged.remove(&id);
        if has_body || matches!(repair.action, Action::Skip) {
            positions.push(position);
        } else {
            let hint = "only its id is kept, to recognise a duplicate; make up for it by hand";
            report.leave_out(&id, Obstacle::new("its body was pruned or erased", hint));
        }
    }
    // Skipping a lane's head first would give the next one its turn before it is skipped too.
    if matches!(repair.action, Action::Skip) {
        positions.reverse();
    }
    (report.count, report.unchanged) = (positions.len() as u64, unchanged.into_iter().collect());
    Ok((positions, report.unless_refused(repair, by_id)?))
}

impl MessageSelection {
    fn statuses(&self, repair: &Repair) -> Result<Vec<&str>> {
        let possible = statuses(repair)?;
        match self.status.as_deref() {
            Some(status) if possible.contains(&status) => Ok(vec![status]),
            Some(status) => Err(Error::invalid(
                format!("cannot {} messages whose status is {:?}", repair.verb(), text::excerpt(status.as_bytes())),
                format!("choose one of: {}", possible.join(", ")),
            )),
            None if self.ids.is_empty() => Ok(vec!["quarantined"]),
            None => Ok(possible.to_vec()),
        }
    }

    fn sources(&self, connection: &Connection) -> Result<Vec<String>> {
        let mut query = connection.prepare_cached("SELECT name FROM sealpost_sources")?;
        let known: Vec<String> = query.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        match &self.source {
            None => Ok(known),
            Some(name) if known.contains(name) => Ok(vec![name.clone()]),
            Some(name) => Err(Error::not_found(
                format!("there is no source {:?}", text::excerpt(name.as_bytes())),
                "`sealpost status` lists the sources",
            )),
        }
    }

    fn check_ids(&self, connection: &Connection, sources: &str) -> Result<()> {
        check_id_count(&self.ids)?;
        let mut query = connection.prepare_cached(
            "SELECT count(*), group_concat(source, ', ') FROM sealpost_messages
             WHERE source IN (SELECT value FROM json_each(?1)) AND id = ?2",
        )?;
        self.ids.iter().try_for_each(|id| {
            let shown = text::excerpt(id.as_bytes());
            match query.query_row((sources, id), |row| row.try_into())? {
                (1_i64, _) => Ok(()),
                (_, None::<String>) => Err(Error::not_found(
                    format!("there is no message {shown:?}"),
                    "give the whole id, as `sealpost inbox list` prints it",
                )),
                (_, Some(names)) => Err(Error::invalid(
                    format!("several sources have a message {shown:?}: {names}"),
                    "choose one with --source",
                )),
            }
        })
    }
}

fn apply(tx: &Tx<'_>, position: i64, repair: &Repair, actor: &Actor) -> Result<Option<String>> {
    let (status, reason) = match repair.action {
        Action::Skip => ("skipped", Some(signed(actor, "skipped it"))),
        _ => ("pending", None),
    };
    let mut update = tx.prepare_cached(
        "UPDATE sealpost_messages SET status = ?2, reason = ?3, handled_at = iif(?2 = 'skipped', ?4, handled_at)
         WHERE position = ?1 AND status IN (SELECT value FROM json_each(?5))
           AND (?2 = 'skipped' OR EXISTS (SELECT 1 FROM sealpost_bodies WHERE position = ?1))
         RETURNING printf('message %s from %s', id, source)",
    )?;
    let values = (position, status, reason, tx.now(), json!(statuses(repair)?).to_string());
    Ok(update.query_row(values, |row| row.get(0)).optional()?)
}

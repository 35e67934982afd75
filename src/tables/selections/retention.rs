//! Which rows are finished and old enough to prune.

use rusqlite::{Connection, OptionalExtension};

use crate::clock::{self, Millis};
use crate::probe::planted_bug;
use crate::tables::deliveries::is_open;
use crate::tables::marks::Mark;
use crate::tables::messages::IS_FINISHED;
use crate::tables::{flows, select};
use crate::{Result, limits};

const DAY: Millis = 86_400_000;

/// What is pruned by position, in the order in which a prune takes them.
#[derive(Clone, Copy)]
pub(crate) enum RowKind {
    /// Events that expired wherever they were to go, whatever their age.
    Expired,
    Events,
    Bodies,
    Messages,
}

/// Which positions a search looks at.
pub(crate) enum Positions<'a> {
    After(i64),
    Among(&'a [i64]),
}

/// Separates the rows that have certainly reached `age` from those that may not have.
#[derive(Clone, Debug)]
pub(crate) struct Cutoff {
    /// All rows written before this mark are old enough. `None` if the clock is trusted, and marks are not used.
    pub(crate) mark: Option<i64>,
    /// So are the rows between that mark and the next whose timestamps are from `from` to `until`.
    pub(crate) from: Millis,
    pub(crate) until: Millis,
    pub(crate) age: Millis,
    /// The last positions that are old enough, in the log and in the inbox.
    pub(crate) events: i64,
    pub(crate) messages: i64,
}

impl Cutoff {
    /// SQL: whether a time is after the cutoff. One far in the future is a fault, and must not keep its row for years.
    fn is_recent(&self, time: &str, now: Millis) -> String {
        format!("{time} BETWEEN {} AND {}", self.until + 1, self.latest_plausible(now))
    }

    fn latest_plausible(&self, now: Millis) -> Millis {
        now.max(self.until + self.age) + DAY
    }

    /// SQL: whether a row's finish has an impossible time, before its start or in the future, and has not been noted.
    /// It may then have finished a moment ago.
    fn is_misdated(&self, row: &str, start: &str, finish: &str, now: Millis) -> String {
        let (is_checked, latest, slack) =
            (self.mark.is_some(), self.latest_plausible(now), clock::millis(limits::CLOCK_STEP));
        format!(
            "({is_checked} AND {row}.kept_from IS NULL AND {row}.{start} <= {latest}
              AND coalesce({finish} NOT BETWEEN {row}.{start} - {slack} AND {latest}, 0))"
        )
    }

    /// SQL: whether a key is old enough.
    pub(crate) fn is_old_key(&self, now: Millis) -> String {
        let is_dated = format!("created_at BETWEEN {} AND {}", self.from, self.until);
        let Some(mark) = self.mark else { return is_dated };
        let is_recent = self.is_recent("created_at", now);
        format!("(coalesce(mark, 0) < {mark} OR (mark = {mark} AND {is_dated})) AND NOT {is_recent}")
    }
}

/// Moves a cutoff's positions forward, at most to `next`, over the rows whose timestamps show them old enough.
pub(crate) fn extend(connection: &Connection, cutoff: Cutoff, next: &Mark, now: Millis) -> Result<Cutoff> {
    // It stops before the first recent row. A row with an implausible time is passed once a later row is old enough.
    let last_old = |table: &str, time: &str, after: i64, last: i64| -> Result<i64> {
        let recent = cutoff.is_recent(time, now);
        let sql = format!(
            "SELECT position FROM {table}
             WHERE {time} BETWEEN ?3 AND ?4 AND position > ?1 AND position < coalesce((
                 SELECT position FROM {table} WHERE position > ?1 AND position <= ?2 AND {recent}
                 ORDER BY position LIMIT 1
             ), ?2 + 1)
             ORDER BY position DESC LIMIT 1"
        );
        let found = connection.query_row(&sql, (after, last, cutoff.from, cutoff.until), |row| row.get(0));
        Ok(found.optional()?.unwrap_or(after))
    };
    let events = last_old("sealpost_routed", "created_at", cutoff.events, next.events)?;
    let messages = last_old("sealpost_messages", "received_at", cutoff.messages, next.messages)?;
    Ok(Cutoff { events, messages, ..cutoff })
}

pub(crate) fn has_keys_since(connection: &Connection, mark: &Mark) -> Result<bool> {
    Ok(connection.prepare("SELECT 1 FROM sealpost_keys WHERE mark = ?1")?.exists([mark.number])?)
}

/// Visits the timestamps from `mark` to `now` of the events, messages and keys that were written since `mark`.
pub(crate) fn write_times(
    connection: &Connection,
    mark: &Mark,
    now: Millis,
    mut visit: impl FnMut(Millis),
) -> Result<()> {
    let mut query = connection.prepare(
        "SELECT at FROM (
             SELECT created_at AS at FROM sealpost_events WHERE position > ?1
             UNION ALL SELECT received_at FROM sealpost_messages WHERE position > ?2
             UNION ALL SELECT created_at FROM sealpost_keys WHERE mark = ?3
         ) WHERE at BETWEEN ?4 AND ?5",
    )?;
    let values = (mark.events, mark.messages, mark.number, mark.at, now);
    Ok(query.query_map(values, |row| row.get(0))?.try_for_each(|time| time.map(&mut visit))?)
}

/// The positions of one batch that may be pruned. A dry run deletes no bodies, so it counts messages that have one.
pub(crate) fn prunable(
    connection: &Connection,
    (kind, positions): (RowKind, Positions<'_>),
    (cutoff, expired_until, now): (Option<&Cutoff>, Millis, Millis),
    is_dry_run: bool,
) -> Result<Vec<i64>> {
    // A box that has yet to join does not know which of its events the hub wants.
    let waits_to_join = || select::exists(connection, "SELECT 1 FROM sealpost_hubs WHERE code IS NOT NULL", []);
    if matches!(kind, RowKind::Expired | RowKind::Events) && waits_to_join()? {
        return Ok(Vec::new());
    }
    let has_expired = flows::has_expired(connection)?;
    let is_expired = if has_expired { is_expired(expired_until) } else { "0".to_owned() };
    // Each gives positions and sizes, and ends in its `WHERE`.
    let sql = match (kind, cutoff) {
        (RowKind::Expired, _) if has_expired => format!("{EVENTS} WHERE {is_expired}"),
        (RowKind::Expired, _) | (_, None) => return Ok(Vec::new()),
        (RowKind::Events, Some(cutoff)) => format!("{} AND NOT {is_expired}", finished_events(cutoff, now)),
        (RowKind::Bodies, Some(cutoff)) => handled_bodies(cutoff, now),
        (RowKind::Messages, Some(cutoff)) => handled_messages(cutoff, now, is_dry_run),
    };
    let positions = match positions {
        Positions::After(position) => format!("> {position}"),
        Positions::Among(positions) => among(positions),
    };
    let mut query = connection.prepare(&format!("{sql} AND position {positions} ORDER BY position"))?;
    let (mut found, mut batch, mut bytes) = (query.query([])?, Vec::new(), 0);
    while batch.len() < limits::PRUNE_ROWS
        && bytes < limits::PRUNE_BYTES
        && let Some(row) = found.next()?
    {
        batch.push(row.get(0)?);
        bytes += row.get::<_, Option<usize>>(1)?.unwrap_or(0);
    }
    Ok(batch)
}

/// The positions of one batch of rows that finished at an impossible time. None while the clock is still behind.
pub(crate) fn misdated(
    connection: &Connection,
    kind: RowKind,
    after: i64,
    cutoff: &Cutoff,
    now: Millis,
) -> Result<Vec<i64>> {
    let sql = match kind {
        RowKind::Events | RowKind::Expired => format!(
            "SELECT position FROM sealpost_routed AS r WHERE position <= {} AND created_at <= ?2
             AND EXISTS (SELECT 1 FROM sealpost_deliveries WHERE event = r.position AND {})",
            cutoff.events,
            cutoff.is_misdated("r", "created_at", "finished_at", now),
        ),
        RowKind::Bodies | RowKind::Messages => format!(
            "SELECT position FROM sealpost_messages AS m NOT INDEXED WHERE position <= {} AND received_at <= ?2
             AND status {IS_FINISHED} AND {}",
            cutoff.messages,
            cutoff.is_misdated("m", "received_at", "handled_at", now),
        ),
    };
    let mut query = connection.prepare(&format!("{sql} AND position > ?1 AND ?2 >= ?3 ORDER BY position LIMIT ?4"))?;
    let values = (after, now, cutoff.until + cutoff.age, limits::PRUNE_ROWS);
    Ok(query.query_map(values, |row| row.get(0))?.collect::<Result<_, _>>()?)
}

/// Starts the retention of these rows anew.
pub(crate) fn keep_from(connection: &Connection, kind: RowKind, positions: &[i64], now: Millis) -> Result<()> {
    let table = if matches!(kind, RowKind::Events) { "sealpost_routed" } else { "sealpost_messages" };
    let sql = format!("UPDATE {table} SET kept_from = ?1 WHERE position {}", among(positions));
    Ok(connection.execute(&sql, [now]).map(drop)?)
}

const EVENTS: &str =
    "SELECT position, (SELECT octet_length(payload) FROM sealpost_events AS e WHERE e.position = r.position)
     FROM sealpost_routed AS r";

/// SQL: whether the event `r` had expired by this time at each endpoint that took it. One with corrections never has.
fn is_expired(until: Millis) -> String {
    format!(
        "((SELECT min(state = 'expired' AND finished_at <= {until}) FROM sealpost_deliveries
           WHERE event = r.position AND state <> 'filtered') IS 1
          AND r.original IS NULL AND NOT EXISTS (
              SELECT 1 FROM sealpost_replays WHERE state = 'queueing' AND r.position > queued_until AND r.position <= last
          ))"
    )
}

/// An event and its corrections go together: the original is their evidence, and a replay sends them in its place.
fn finished_events(cutoff: &Cutoff, now: Millis) -> String {
    planted_bug!(PruneUndelivered => return format!("SELECT position, 0 FROM sealpost_routed AS r WHERE position <= {}", cutoff.events));
    format!(
        "{EVENTS} WHERE position <= {last} AND NOT EXISTS (
             SELECT 1 FROM sealpost_routed AS related
             WHERE (related.position = coalesce(r.original, r.position) OR related.original = coalesce(r.original, r.position))
               AND (related.position > {last} OR {created_recently} OR EXISTS (
                   SELECT 1 FROM sealpost_deliveries
                   WHERE event = related.position AND (state {is_open} OR {finished_recently} OR {misdated})
               ) OR EXISTS (
                   SELECT 1 FROM sealpost_replays
                   WHERE state = 'queueing' AND related.position > queued_until AND related.position <= last
               ))
         )",
        last = cutoff.events,
        is_open = is_open!(),
        created_recently = cutoff.is_recent("coalesce(related.kept_from, related.created_at)", now),
        misdated = cutoff.is_misdated("related", "created_at", "finished_at", now),
        finished_recently = cutoff.is_recent("finished_at", now),
    )
}

fn handled_bodies(cutoff: &Cutoff, now: Millis) -> String {
    format!(
        "SELECT position, octet_length(body) FROM sealpost_bodies CROSS JOIN sealpost_messages AS m USING (position)
         WHERE {}",
        is_handled(cutoff, now)
    )
}

/// A message stays until its body has been archived and pruned. A skipped one also stays while its lane has open
/// messages, which would otherwise wait for its sequence.
fn handled_messages(cutoff: &Cutoff, now: Millis, even_with_body: bool) -> String {
    format!(
        "SELECT position, 0 FROM sealpost_messages AS m NOT INDEXED WHERE {}
         AND ({even_with_body} OR NOT EXISTS (SELECT 1 FROM sealpost_bodies AS b WHERE b.position = m.position))
         AND NOT (status = 'skipped' AND EXISTS (SELECT 1 FROM sealpost_messages WHERE queue = m.lane))",
        is_handled(cutoff, now),
    )
}

fn is_handled(cutoff: &Cutoff, now: Millis) -> String {
    format!(
        "position <= {} AND status {IS_FINISHED} AND NOT {} AND NOT {} AND NOT {}",
        cutoff.messages,
        cutoff.is_recent("coalesce(kept_from, received_at)", now),
        cutoff.is_misdated("m", "received_at", "handled_at", now),
        cutoff.is_recent("coalesce(handled_at, received_at)", now),
    )
}

/// When the newest of these messages came. Reconciliation skips all that is older, so a time in the future is left out.
pub(crate) fn newest_message(connection: &Connection, positions: &[i64], now: Millis) -> Result<Option<Millis>> {
    let sql = format!(
        "SELECT max(received_at) FROM sealpost_messages WHERE position {} AND received_at <= ?1",
        among(positions)
    );
    Ok(connection.query_row(&sql, [now], |row| row.get(0))?)
}

pub(super) fn among(positions: &[i64]) -> String {
    format!("IN ({})", positions.iter().map(i64::to_string).collect::<Vec<_>>().join(","))
}

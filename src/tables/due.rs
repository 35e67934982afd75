//! Finds the deliveries that are due. Only a lane's first has a due time, so those behind it are never read.
//!
//! All sending starts from here, so this is where the pause of all sending is enforced.

use std::sync::LazyLock;

use rusqlite::{Connection, Row};

use super::deliveries::{AT_ONCE, BodyFormat, DeliveryKey, MirroredAs, Progress, TURNS, is_open};
use super::{pause, select};
use crate::Result;
use crate::clock::Millis;
use crate::duration::Period;

#[derive(Clone, Copy)]
pub(crate) struct DueDelivery {
    pub(crate) key: DeliveryKey,
    pub(crate) flow: i64,
    pub(crate) format: BodyFormat,
    pub(crate) template: Option<i64>,
    pub(crate) lane: Option<i64>,
    pub(crate) since: Millis,
    /// It has a delay to wait out, which ends at `since`.
    pub(crate) is_delayed: bool,
    pub(crate) progress: Progress,
    pub(crate) is_first: bool,
    pub(crate) waits_from: Option<Millis>,
    pub(crate) batch: Option<i64>,
    #[cfg_attr(not(feature = "link"), expect(dead_code, reason = "only a peer mirrors"))]
    pub(crate) mirrored_as: Option<MirroredAs>,
    /// Set by whoever reads it to send it, if a backlog's rule ends it.
    pub(crate) outdated: Option<Outdated>,
    /// Its sender has just set `first_sent_at`, which is cleared again if the receiver cannot have acted on the request.
    pub(crate) stamped: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Outdated {
    Superseded,
    /// After this long.
    Expired(Period),
}

/// The first columns of a query that [`DueDelivery::read`] reads.
pub(super) const COLUMNS: &str = "event, endpoint, replay, flow, format, template, aggregate, since,
    attempts, spent, unspent, accepted_mark, suspect, first_sent_at, is_delayed, is_first, waits_from, batch, mirrored_as";
/// The index of the column that follows them.
pub(super) const NEXT_COLUMN: usize = 19;

impl DueDelivery {
    pub(super) fn read(row: &Row<'_>) -> rusqlite::Result<Self> {
        let (event, endpoint, replay, flow, format, template, lane, since) = row.try_into()?;
        let (attempts, spent, unspent) = (row.get(8)?, row.get(9)?, row.get(10)?);
        let (accepted_mark, suspect, first_sent_at) = (row.get(11)?, row.get(12)?, row.get(13)?);
        let progress = Progress { attempts, spent, unspent, accepted_mark, suspect, first_sent_at };
        let key = DeliveryKey { event, endpoint, replay };
        let (is_delayed, is_first, waits_from, batch) = (row.get(14)?, row.get(15)?, row.get(16)?, row.get(17)?);
        let (outdated, stamped) = (None, false);
        Ok(Self {
            key,
            flow,
            format,
            template,
            lane,
            since,
            is_delayed,
            progress,
            is_first,
            waits_from,
            batch,
            mirrored_as: row.get(18)?,
            outdated,
            stamped,
        })
    }
}

/// Which due deliveries to read, and in what order. Each is one seek in the index, however long the backlog.
#[derive(Clone, Copy)]
pub(crate) enum Search {
    /// The untried ones of the types that go first.
    First,
    /// Those that have waited for a time, up to this one, in the order in which they came due.
    Retries(Millis),
    /// The untried ones from this position in the log on.
    UntriedFrom(i64),
    /// The untried ones from this position back.
    UntriedBackFrom(i64),
}

/// The deliveries that may be sent to the endpoint `?1`, as SQL that goes between `FROM` and further conditions.
fn sendable(connection: &Connection) -> Result<String> {
    if !pause::is_on(connection)? {
        return Ok("sealpost_deliveries INDEXED BY sealpost_deliveries_due WHERE".to_owned());
    }
    // Going by their flows finds the few alerts without reading the backlog that the pause builds up.
    let [fired, resolved] = pause::ALERT_TYPES;
    Ok(format!(
        "sealpost_deliveries INDEXED BY sealpost_deliveries_open WHERE state {} AND replay = 0 AND flow IN (
             SELECT number FROM sealpost_flows WHERE endpoint = +?1 AND type IN ('{fired}', '{resolved}')
         ) AND",
        is_open!()
    ))
}

/// Gives `visit` an endpoint's live or replayed deliveries, until it returns false.
pub(crate) fn scan(
    connection: &Connection,
    (endpoint, is_replay): (i64, bool),
    search: Search,
    mut visit: impl FnMut(DueDelivery) -> Result<bool>,
) -> Result<()> {
    let (condition, bound, turns) = match search {
        Search::First => ("due_at = +?3 ORDER BY event", -1, Some(-2 * TURNS..-TURNS)),
        Search::Retries(now) => ("due_at BETWEEN 1 AND max(1, ?3) ORDER BY due_at, event", now, None),
        Search::UntriedFrom(from) => ("due_at = 0 AND event >= +?3 ORDER BY event", from, Some(from - TURNS..-1)),
        Search::UntriedBackFrom(position) => ("due_at = 0 AND event <= +?3 ORDER BY event DESC", position, None),
    };
    let from = format!("FROM {} endpoint = +?1 AND (replay > 0) = +?2", sendable(connection)?);
    let mut query = connection.prepare_cached(&format!("SELECT {COLUMNS} {from} AND {condition}"))?;
    let mut own = query.query_map((endpoint, is_replay, bound), DueDelivery::read)?;
    // Those that have inherited a turn are merged in where it was.
    let mut query = connection.prepare_cached(&format!(
        "SELECT {COLUMNS}, due_at {from} AND due_at >= +?3 AND due_at < +?4 ORDER BY due_at"
    ))?;
    let read = |row: &Row<'_>| Ok((DueDelivery::read(row)?, row.get::<_, i64>(NEXT_COLUMN)?.rem_euclid(TURNS)));
    let turns = turns.unwrap_or_default();
    let mut heirs = query.query_map((endpoint, is_replay, turns.start, turns.end), read)?;
    let (mut next, mut heir) = (own.next().transpose()?, heirs.next().transpose()?);
    loop {
        let delivery = match heir.filter(|(_, turn)| next.is_none_or(|it| *turn < it.key.event)) {
            Some((delivery, _)) => heirs.next().transpose().map(|it| heir = it).and(Ok(Some(delivery)))?,
            None => std::mem::replace(&mut next, own.next().transpose()?),
        };
        if !delivery.map_or(Ok(false), &mut visit)? {
            return Ok(());
        }
    }
}

/// The delivery, if it is pending, and whether it heads its lane or has none.
pub(crate) fn pending(connection: &Connection, key: DeliveryKey) -> Result<Option<(DueDelivery, bool)>> {
    let sql = format!(
        "SELECT {COLUMNS}, due_at IS NOT NULL FROM sealpost_deliveries
         WHERE event = ?1 AND endpoint = ?2 AND replay = ?3 AND state = 'pending'"
    );
    select::first(connection, &sql, (key.event, key.endpoint, key.replay), |row| {
        Ok((DueDelivery::read(row)?, row.get(NEXT_COLUMN)?))
    })
}

/// The delivery that follows this one in its lane, unless that is quarantined.
pub(crate) fn next_in_lane(connection: &Connection, delivery: &DueDelivery) -> Result<Option<DueDelivery>> {
    static SQL: LazyLock<String> = LazyLock::new(|| {
        format!(
            "SELECT {COLUMNS}, state = 'pending' FROM sealpost_deliveries INDEXED BY sealpost_deliveries_lane
             WHERE endpoint = +?1 AND replay = +?2 AND aggregate = +?3 AND state {}
               AND sequence > (SELECT sequence FROM sealpost_deliveries WHERE event = +?4 AND endpoint = +?1 AND replay = +?2)
             ORDER BY sequence LIMIT 1",
            is_open!()
        )
    });
    let DueDelivery { key, lane: Some(lane), .. } = delivery else { return Ok(None) };
    let read = |row: &Row<'_>| Ok((DueDelivery::read(row)?, row.get(NEXT_COLUMN)?));
    let next = select::first(connection, &SQL, (key.endpoint, key.replay, lane, key.event), read)?;
    Ok(next.and_then(|(next, is_pending): (_, bool)| is_pending.then_some(next)))
}

/// The positions of an endpoint's oldest and newest untried event, among its live or replayed deliveries.
pub(crate) fn untried_ends(connection: &Connection, queue: (i64, bool)) -> Result<Option<(i64, i64)>> {
    let first = |search| -> Result<_> {
        let mut position = None;
        scan(connection, queue, search, |delivery| {
            position = Some(delivery.key.event);
            Ok(false)
        })?;
        Ok(position)
    };
    Ok(first(Search::UntriedFrom(0))?.zip(first(Search::UntriedBackFrom(i64::MAX))?))
}

/// The earliest due time among an endpoint's deliveries.
pub(crate) fn earliest(connection: &Connection, endpoint: i64) -> Result<Option<Millis>> {
    let sendable = sendable(connection)?;
    let mut query = connection.prepare_cached(&format!(
        "SELECT min(due_at) FROM {sendable} endpoint = +?1 AND (replay > 0) = +?2 AND due_at IS NOT NULL"
    ))?;
    let mut first = |is_replay: bool| query.query_row((endpoint, is_replay), |row| row.get::<_, Option<Millis>>(0));
    Ok([first(false)?, first(true)?].into_iter().flatten().min())
}

#[cfg_attr(not(feature = "link"), allow(dead_code, reason = "only links ask"))]
pub(crate) fn is_any_due(connection: &Connection, endpoint: i64, now: Millis) -> Result<bool> {
    Ok(earliest(connection, endpoint)?.is_some_and(|at| at <= now.max(AT_ONCE)))
}

/// An endpoint that has an event up to position `end` due or being retried: its name, whether it is paused, and its
/// last failure.
pub(crate) fn busy_endpoint(
    connection: &Connection,
    end: i64,
    now: Millis,
) -> Result<Option<(String, bool, Option<String>)>> {
    let sql = "SELECT name, paused_at IS NOT NULL, last_error
               FROM sealpost_endpoints AS p
               WHERE EXISTS (
                   SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_due
                   WHERE endpoint = p.number AND (replay > 0) IN (0, 1) AND due_at <= max(?2, 1) AND event <= ?1
               ) OR EXISTS (
                   SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_retrying
                   WHERE endpoint = p.number AND due_at IS NOT NULL AND attempts > 0 AND event <= ?1
               )";
    select::first(connection, sql, (end, now), |row| row.try_into())
}

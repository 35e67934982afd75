//! What a restore reads from the file that it replaces, and writes into its copy of the backup.

use rusqlite::types::Value;
use rusqlite::{Connection, params_from_iter};

use super::cause::Cause;
use super::deliveries::{self, DeliveryKey, DeliveryState};
use super::messages::IS_FINISHED;
use super::timers::KEY_IS_WAITING;
use super::{endpoints, events, execute, messages, peers, select};
use crate::{Result, Tx};

/// Of a message `m`. Pruning deletes a body too, but leaves a handled message with no reason.
const IS_ERASED: &str =
    "(reason IS NOT NULL AND NOT EXISTS (SELECT 1 FROM sealpost_bodies WHERE position = m.position))";

/// The first origin, which every copy of a shop's file shares. It reads any format.
pub(crate) fn shop(connection: &Connection, format: usize) -> Result<String> {
    let origins = if format == 1 { "sealpost_origins" } else { "sealpost_origin_ids" };
    select::one(connection, &format!("SELECT id FROM {origins} ORDER BY rowid LIMIT 1"), [], select::value)
}

/// The number of the backup's last entry in the audit log, if `replaced` has made every change that the backup has.
/// No clock is asked, since one may have been wrong. It reads any format.
pub(crate) fn last_shared_entry(replaced: &Connection, backup: &Connection) -> Result<Option<u64>> {
    let revision = |file| select::one::<i64>(file, "SELECT revision FROM sealpost_state", [], select::value);
    let last = select::one(backup, "SELECT coalesce(max(number), 0) FROM sealpost_audit", [], select::value)?;
    let sql = "SELECT at, actor, action FROM sealpost_audit WHERE number = ?1";
    let entry = |file| select::first::<(i64, String, String)>(file, sql, [last], |row| row.try_into());
    Ok((revision(replaced)? >= revision(backup)? && entry(replaced)? == entry(backup)?).then_some(last))
}

/// The messages that `replaced` has handled and `restored` has not: their source, their id, and whether it has them.
/// It reads any format.
pub(crate) fn handled_since(replaced: &Connection, restored: &Connection) -> Result<Vec<(String, String, bool)>> {
    let mut found = Vec::new();
    let sql = format!(
        "SELECT source, id FROM sealpost_messages AS m WHERE status = 'done' AND NOT {IS_ERASED} ORDER BY position"
    );
    let is_open = format!("SELECT status NOT {IS_FINISHED} FROM sealpost_messages WHERE source = ?1 AND id = ?2");
    for message in replaced.prepare(&sql)?.query_map([], |row| <(String, String)>::try_from(row))? {
        let (source, id) = message?;
        let is_open: Option<bool> = select::first(restored, &is_open, (&source, &id), select::value)?;
        found.extend((is_open != Some(false)).then_some((source, id, is_open.is_some())));
    }
    Ok(found)
}

/// Runs `write` with each row that `query` finds in the replaced file.
fn carry(replaced: &Connection, query: &str, tx: &Tx<'_>, write: &str) -> Result<()> {
    let mut query = replaced.prepare(query)?;
    let columns = query.column_count();
    for values in query.query_map([], |row| (0..columns).map(|at| row.get(at)).collect::<Result<Vec<Value>, _>>())? {
        execute(tx, write, params_from_iter(values?))?;
    }
    Ok(())
}

/// The endpoints' pauses and configs, and the peers' keys and codes, but not how far a peer has come. Every endpoint of
/// the replaced file must be there already.
pub(crate) fn carry_endpoints(replaced: &Connection, tx: &Tx<'_>) -> Result<()> {
    for peer in peers::list(replaced)? {
        // As at a join: under another name, the hub has none of this log.
        if let Some(known) = peers::named(tx, &peer.name)?.filter(|known| known.known_as != peer.known_as) {
            peers::forget_history(tx, known.endpoint)?;
        }
    }
    let steps = [
        (
            "SELECT name, paused_at, pause_reason, config, on_return FROM sealpost_endpoints WHERE settings IS NOT NULL",
            "UPDATE sealpost_endpoints SET (paused_at, pause_reason, config, on_return) = (?2, ?3, ?4, ?5) WHERE name = ?1",
        ),
        (
            "SELECT name, provider, ordering, retry, longest_wait, gap_wait FROM sealpost_sources
             WHERE provider IN ('peer', 'local')",
            "INSERT OR IGNORE INTO sealpost_sources (name, provider, ordering, retry, longest_wait, gap_wait)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
        ),
        (
            "SELECT name, hub_url, hub_pin, known_as, key, key_id, forward
             FROM sealpost_peers JOIN sealpost_endpoints ON number = endpoint",
            "INSERT INTO sealpost_peers (endpoint, hub_url, hub_pin, known_as, key, key_id, forward)
             SELECT number, ?2, ?3, ?4, ?5, ?6, ?7 FROM sealpost_endpoints WHERE name = ?1
             ON CONFLICT (endpoint) DO UPDATE
             SET (hub_url, hub_pin, known_as, key, key_id, forward) = (?2, ?3, ?4, ?5, ?6, ?7)",
        ),
        (
            "SELECT name, secret, secret_id, expires_at FROM sealpost_invitations JOIN sealpost_endpoints ON number = endpoint",
            "INSERT OR REPLACE INTO sealpost_invitations SELECT number, ?2, ?3, ?4 FROM sealpost_endpoints WHERE name = ?1",
        ),
        ("SELECT * FROM sealpost_groups", "REPLACE INTO sealpost_groups VALUES (?1, ?2)"),
        ("SELECT * FROM sealpost_group_codes", "REPLACE INTO sealpost_group_codes VALUES (?1, ?2, ?3, ?4, ?5, ?6)"),
        (
            "SELECT name, group_name, secret_id FROM sealpost_members JOIN sealpost_endpoints ON number = endpoint",
            "REPLACE INTO sealpost_members SELECT number, ?2, ?3 FROM sealpost_endpoints WHERE name = ?1",
        ),
        // So that a box which was removed since does not lend its name to the next one.
        (
            "SELECT name, created_at FROM sealpost_endpoints WHERE settings IS NULL",
            "INSERT OR IGNORE INTO sealpost_endpoints (name, created_at) VALUES (?1, ?2)",
        ),
        (
            "SELECT name, code, sends_after FROM sealpost_hubs JOIN sealpost_endpoints ON number = endpoint",
            "REPLACE INTO sealpost_hubs
             SELECT number, ?2, min(?3, routed) FROM sealpost_endpoints, sealpost_state WHERE name = ?1",
        ),
        ("SELECT * FROM sealpost_joins", "REPLACE INTO sealpost_joins VALUES (?1, ?2)"),
        // A box that has joined since may have pinned a key that was made since.
        ("SELECT name, key FROM sealpost_tls_keys", "INSERT OR IGNORE INTO sealpost_tls_keys VALUES (?1, ?2)"),
    ];
    steps.into_iter().try_for_each(|(query, write)| carry(replaced, query, tx, write))
}

/// The deliveries that were skipped, cancelled or amended.
///
/// The backup lacks a correction that was made since. So its original is skipped if the correction has arrived, and
/// otherwise waits for a person.
fn carry_deliveries(replaced: &Connection, tx: &Tx<'_>) -> Result<()> {
    const CORRECTION_LOST: &str =
        "it was amended after the backup, and the restore lost the correction; amend it again";
    let ended = "SELECT r.id, p.name, d.replay, CASE
                 WHEN d.state <> 'amended' THEN d.state
                 WHEN (d.event, d.endpoint) IN (
                     SELECT corrects, endpoint FROM sealpost_events JOIN sealpost_deliveries ON event = position
                     WHERE corrects IS NOT NULL AND state IN ('delivered', 'skipped')
                 ) THEN 'skipped'
                 ELSE 'quarantined'
             END, d.reason
         FROM sealpost_deliveries AS d
         JOIN sealpost_routed AS r ON r.position = d.event JOIN sealpost_endpoints AS p ON p.number = d.endpoint
         WHERE (d.state IN ('skipped', 'cancelled', 'amended') OR d.state = 'quarantined' AND d.reason = ?1)
           AND NOT EXISTS (
             SELECT 1 FROM sealpost_timers WHERE position = coalesce(r.original, r.position) AND cancelled_at IS NOT NULL
         )
         UNION ALL SELECT event, endpoint, replay, state, reason FROM sealpost_lost_endings WHERE key IS NULL";
    for row in replaced.prepare(ended)?.query_map([CORRECTION_LOST], |row| row.try_into())? {
        let (id, name, replay, state, reason): (String, String, _, DeliveryState, Option<String>) = row?;
        let Some((event, endpoint)) = events::position(tx, &id)?.zip(endpoints::number(tx, &name)?) else {
            let sql = "INSERT INTO sealpost_lost_endings VALUES (?1, ?2, ?3, ?4, ?5, NULL, NULL)";
            execute(tx, sql, (id, name, replay, state.as_str(), reason))?;
            continue;
        };
        let key = DeliveryKey { event, endpoint, replay };
        match state {
            DeliveryState::Quarantined => {
                deliveries::quarantine(tx, key, &Cause::Failed.because(CORRECTION_LOST), true)?
            }
            _ => deliveries::end(tx, key, state, reason.as_deref())?,
        };
    }
    Ok(())
}

/// The messages that were skipped or erased. One that the backup lacks is added as skipped, so that it is known as a
/// repeat when its sender sends it again.
fn carry_messages(replaced: &Connection, tx: &Tx<'_>) -> Result<()> {
    const COLUMNS: &str = "source, id, type, version, origin, aggregate_type, aggregate_id, sequence, lane, reason, \
                           received_at, handled_at, fingerprint";
    let skipped = "SELECT source, id, coalesce(reason, '') FROM sealpost_messages WHERE status = 'skipped'";
    for row in replaced.prepare(skipped)?.query_map([], |row| row.try_into())? {
        let (source, id, reason): (String, String, String) = row?;
        let sql = "SELECT position FROM sealpost_messages WHERE source = ?1 AND id = ?2";
        select::first(tx, sql, (source, id), select::value)?.map(|at| messages::skip(tx, at, &reason)).transpose()?;
    }
    carry(
        replaced,
        &format!("SELECT {COLUMNS} FROM sealpost_messages AS m WHERE status = 'skipped' OR {IS_ERASED}"),
        tx,
        &format!(
            "INSERT OR IGNORE INTO sealpost_messages ({COLUMNS}, status)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 'skipped')"
        ),
    )?;
    carry(
        replaced,
        "SELECT source, id, content_type, headers, http_status, body FROM sealpost_inbox_rows
         WHERE status = 'skipped' AND body IS NOT NULL",
        tx,
        "INSERT OR IGNORE INTO sealpost_bodies SELECT position, ?3, ?4, ?5, ?6 FROM sealpost_messages
         WHERE source = ?1 AND id = ?2",
    )
}

/// The deliveries, messages, replays and timers that a person has ended.
pub(crate) fn carry_endings(replaced: &Connection, tx: &Tx<'_>) -> Result<()> {
    tx.execute("DELETE FROM sealpost_lost_endings", [])?;
    carry_deliveries(replaced, tx)?;
    carry_messages(replaced, tx)?;
    carry(
        replaced,
        "SELECT number, created_at FROM sealpost_replays WHERE state IN ('cancelling', 'cancelled')",
        tx,
        "UPDATE sealpost_replays SET state = 'cancelling'
         WHERE number = ?1 AND created_at = ?2 AND state IN ('queueing', 'queued')",
    )?;
    // A timer that was restarted, and still waits, is kept: the one that took its place is not in the backup.
    let timers = format!(
        "SELECT t.key, e.id, t.cancelled_at FROM sealpost_timers AS t JOIN sealpost_events AS e USING (position)
         WHERE t.cancelled_at IS NOT NULL
           AND NOT EXISTS (SELECT 1 FROM sealpost_keys AS k WHERE scope = '' AND k.key = t.key AND {KEY_IS_WAITING})
         UNION ALL SELECT key, event, cancelled_at FROM sealpost_lost_endings WHERE key IS NOT NULL"
    );
    let keep = "INSERT INTO sealpost_lost_endings (key, event, cancelled_at)
         SELECT ?1, ?2, ?3 WHERE NOT EXISTS (SELECT 1 FROM sealpost_routed WHERE id = ?2)";
    carry(replaced, &timers, tx, keep)?;
    let cancel =
        "INSERT INTO sealpost_cancel_at SELECT key, ?3 FROM sealpost_event_keys WHERE key = ?1 AND event_id = ?2";
    carry(replaced, &timers, tx, cancel)
}

/// Gives the copy the replaced file's audit log and revision, so that a further restore finds the same decisions.
pub(crate) fn carry_history(replaced: &Connection, tx: &Tx<'_>, last_shared: u64) -> Result<()> {
    tx.execute("DELETE FROM sealpost_audit WHERE number > ?1", [last_shared])?;
    let entries =
        format!("SELECT number, at, actor, action, subject, reason FROM sealpost_audit WHERE number > {last_shared}");
    carry(replaced, &entries, tx, "INSERT INTO sealpost_audit VALUES (?1, ?2, ?3, ?4, ?5, ?6)")?;
    carry(replaced, "SELECT revision FROM sealpost_state", tx, "UPDATE sealpost_state SET revision = ?1")
}

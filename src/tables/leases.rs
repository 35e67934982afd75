//! The columns of `sealpost_endpoints` that relays write: who holds an endpoint, and how healthy it is.

use rusqlite::Connection;

use super::select::{self, Read, fields};
use super::{changes_rows, execute};
use crate::Result;
use crate::clock::Millis;
use crate::probe::planted_bug;
use crate::store::Tx;

pub(crate) struct Lease {
    /// No request may leave before this.
    pub(crate) not_before: Millis,
    /// The same for an untried event, which may be earlier.
    pub(crate) untried_not_before: Millis,
    /// The holder's token and its count of heartbeats.
    pub(crate) holder: Option<(String, i64)>,
    pub(crate) beat_at: Millis,
}

/// What the file keeps of an endpoint's health, so that the next holder of its lease goes on from there.
#[derive(Clone, Default)]
pub(crate) struct Health {
    pub(crate) accepted: i64,
    pub(crate) accepted_at: Option<Millis>,
    pub(crate) last_error: Option<String>,
    pub(crate) away_since: Option<Millis>,
    /// Failed probes since its last success.
    pub(crate) probes: u32,
    /// The different events that have failed since its last success: at their first try, and at a retry.
    pub(crate) failed_untried: u32,
    pub(crate) failed_retries: u32,
    /// Its last failure was no connection, or no answer in time.
    pub(crate) is_silent: bool,
    /// How far ahead of `not_before` an untried event may leave.
    pub(crate) untried_lead: Millis,
}

/// `None` if the endpoint is paused or removed.
pub(crate) fn read(connection: &Connection, endpoint: i64) -> Result<Option<Lease>> {
    let sql = "SELECT not_before, not_before - untried_lead, lease_token, lease_beats, lease_at FROM sealpost_endpoints
               WHERE number = ?1 AND paused_at IS NULL AND settings IS NOT NULL";
    let row = select::first(connection, sql, [endpoint], |row| row.try_into())?;
    Ok(row.map(|(not_before, untried_not_before, token, beats, beat_at)| Lease {
        not_before,
        untried_not_before,
        holder: Option::zip(token, beats),
        beat_at,
    }))
}

/// Takes the lease, after a [`read`] in the same transaction. Returns the health that the last holder left.
pub(crate) fn claim(tx: &Tx<'_>, endpoint: i64, token: &str) -> Result<Health> {
    let claim = "UPDATE sealpost_endpoints SET lease_token = ?2, lease_at = ?3 WHERE number = ?1";
    execute(tx, claim, (endpoint, token, tx.now()))?;
    let sql = "SELECT accepted, accepted_at, last_error, away_since, probes, failed_untried, failed_retries, is_silent
               FROM sealpost_endpoints WHERE number = ?1";
    let read: Read<_> = fields!(Health: accepted, accepted_at, last_error, away_since, probes, failed_untried,
        failed_retries, is_silent; untried_lead);
    select::one(tx, sql, [endpoint], read)
}

/// Raises the heartbeat and saves the endpoint's health. Returns whether the lease is still this token's.
pub(crate) fn renew(tx: &Tx<'_>, endpoint: i64, token: &str, health: &Health, not_before: Millis) -> Result<bool> {
    planted_bug!(NoFencing => return Ok(true));
    let sql = "UPDATE sealpost_endpoints
               SET lease_beats = lease_beats + 1, lease_at = ?3, accepted = ?4, accepted_at = ?5, last_error = ?6,
                   away_since = ?7, probes = ?8, not_before = ?9, failed_untried = ?10, failed_retries = ?11,
                   is_silent = ?12, untried_lead = ?13
               WHERE number = ?1 AND lease_token = ?2";
    let values = (
        endpoint,
        token,
        tx.now(),
        health.accepted,
        health.accepted_at,
        &health.last_error,
        health.away_since,
        health.probes,
        not_before,
        health.failed_untried,
        health.failed_retries,
        health.is_silent,
        health.untried_lead,
    );
    changes_rows(tx, sql, values)
}

pub(crate) fn give_up(tx: &Tx<'_>, endpoint: i64, token: &str) -> Result<()> {
    let sql = "UPDATE sealpost_endpoints SET lease_token = NULL WHERE number = ?1 AND lease_token = ?2";
    execute(tx, sql, (endpoint, token))
}

pub(crate) fn give_up_all(connection: &Connection) -> Result<()> {
    Ok(connection.execute("UPDATE sealpost_endpoints SET lease_token = NULL", []).map(drop)?)
}

/// Whether the holder of this token may send: the lease is still its own, and the endpoint is not paused.
pub(crate) fn may_send(connection: &Connection, endpoint: i64, token: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM sealpost_endpoints WHERE number = ?1 AND lease_token = ?2 AND paused_at IS NULL";
    select::exists(connection, sql, (endpoint, token))
}

pub(crate) fn is_held(connection: &Connection, endpoint: i64) -> Result<bool> {
    let sql = "SELECT 1 FROM sealpost_endpoints WHERE number = ?1 AND lease_token IS NOT NULL";
    select::exists(connection, sql, [endpoint])
}

/// Records why a relay cannot send, unless another has worked on the endpoint since `since`.
pub(crate) fn note_unserved(tx: &Tx<'_>, endpoint: i64, since: Millis, cause: &str) -> Result<()> {
    let sql =
        "UPDATE sealpost_endpoints SET last_error = ?3 WHERE number = ?1 AND lease_at < ?2 AND last_error IS NOT ?3";
    execute(tx, sql, (endpoint, since, cause))
}

/// For a peer, which has no lease: records why calls to it fail, or with `None` that they work.
#[cfg(feature = "link")]
pub(crate) fn set_failure(tx: &Tx<'_>, endpoint: i64, cause: Option<&str>, is_away: bool) -> Result<()> {
    let sql = "UPDATE sealpost_endpoints SET last_error = ?2, away_since = iif(?3, coalesce(away_since, ?4), NULL)
               WHERE number = ?1 AND settings IS NOT NULL";
    execute(tx, sql, (endpoint, cause, is_away, tx.now()))
}

/// For a peer, which has no lease: counts the events that it has acknowledged.
#[cfg(feature = "link")]
pub(crate) fn count_accepted(tx: &Tx<'_>, endpoint: i64, events: usize) -> Result<()> {
    let sql = "UPDATE sealpost_endpoints SET accepted = accepted + ?2, accepted_at = ?3 WHERE number = ?1 AND ?2 > 0";
    execute(tx, sql, (endpoint, events, tx.now()))
}

/// Ends the wait between probes.
pub(crate) fn clear_wait(tx: &Tx<'_>, endpoint: i64) -> Result<()> {
    Ok(tx
        .execute("UPDATE sealpost_endpoints SET not_before = 0, probes = 0 WHERE number = ?1", [endpoint])
        .map(drop)?)
}

/// Moves the end of every endpoint's wait back, as the clock has moved.
pub(crate) fn shift_waits_back(tx: &Tx<'_>, by: Millis) -> Result<()> {
    Ok(tx.execute("UPDATE sealpost_endpoints SET not_before = max(0, not_before - ?1)", [by]).map(drop)?)
}

//! A hub's codes, and a box's joins that have had no answer.

use rusqlite::Connection;

use super::select::{exists, fields, first, one, value};
use crate::clock::Millis;
use crate::{Result, Tx};

/// It has no `Debug`, because of the secret.
pub(crate) struct StoredInvitation {
    pub(crate) endpoint: i64,
    pub(crate) secret: Vec<u8>,
    pub(crate) expires_at: Millis,
}

/// Takes the place of the peer's earlier one.
pub(crate) fn save(tx: &Tx<'_>, invitation: &StoredInvitation, secret_id: [u8; 8]) -> Result<()> {
    let values = (invitation.endpoint, &invitation.secret, secret_id, invitation.expires_at);
    Ok(tx.execute("INSERT OR REPLACE INTO sealpost_invitations VALUES (?1, ?2, ?3, ?4)", values).map(drop)?)
}

pub(crate) fn find(connection: &Connection, secret_id: [u8; 8]) -> Result<Option<StoredInvitation>> {
    let sql = "SELECT endpoint, secret, expires_at FROM sealpost_invitations WHERE secret_id = ?1";
    first(connection, sql, [secret_id], fields!(StoredInvitation: endpoint, secret, expires_at))
}

/// The nonce of an earlier try with this code, or else `nonce`, which is then kept.
pub(crate) fn begin_join(tx: &Tx<'_>, secret_id: [u8; 8], nonce: &[u8]) -> Result<Vec<u8>> {
    let sql = "INSERT INTO sealpost_joins VALUES (?1, ?2) ON CONFLICT DO UPDATE SET nonce = ?2 WHERE nonce = x''";
    tx.execute(sql, (secret_id, nonce))?;
    one(tx, "SELECT nonce FROM sealpost_joins WHERE secret_id = ?1", [secret_id], value)
}

/// An empty nonce says that this file has joined with the code.
pub(crate) fn end_join(tx: &Tx<'_>, secret_id: [u8; 8]) -> Result<()> {
    Ok(tx.execute("REPLACE INTO sealpost_joins VALUES (?1, x'')", [secret_id]).map(drop)?)
}

pub(crate) fn has_joined_with(connection: &Connection, secret_id: [u8; 8]) -> Result<bool> {
    exists(connection, "SELECT 1 FROM sealpost_joins WHERE secret_id = ?1 AND nonce = x''", [secret_id])
}

/// Sets the code that a box is yet to join a hub with, or ends that wait. Only the first `sends_after` counts.
pub(crate) fn set_own_code(tx: &Tx<'_>, endpoint: i64, code: Option<&str>, sends_after: i64) -> Result<()> {
    let sql = "INSERT INTO sealpost_hubs VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET code = ?2";
    Ok(tx.execute(sql, (endpoint, code, sends_after)).map(drop)?)
}

/// That code, and `sends_after`.
pub(crate) fn own_code(connection: &Connection, endpoint: i64) -> Result<Option<(Option<String>, i64)>> {
    first(connection, "SELECT code, sends_after FROM sealpost_hubs WHERE endpoint = ?1", [endpoint], |row| {
        row.try_into()
    })
}

pub(crate) fn forget_join(tx: &Tx<'_>, secret_id: [u8; 8]) -> Result<()> {
    Ok(tx.execute("DELETE FROM sealpost_joins WHERE secret_id = ?1 AND nonce <> x''", [secret_id]).map(drop)?)
}

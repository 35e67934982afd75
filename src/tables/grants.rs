//! The refresh tokens that providers have rotated, and the endpoints whose token is refused.

use rusqlite::Connection;
use secrecy::{ExposeSecret, SecretString};

use super::{execute, select};
use crate::{Result, Tx};

pub(crate) fn token(connection: &Connection, grant: &str) -> Result<Option<SecretString>> {
    let sql = "SELECT token FROM sealpost_grants WHERE id = ?1";
    Ok(select::first::<String>(connection, sql, [grant], select::value)?.map(SecretString::from))
}

pub(crate) fn rotate(tx: &Tx<'_>, grant: &str, token: &SecretString) -> Result<()> {
    let sql = "INSERT INTO sealpost_grants VALUES (?1, ?2, 1) ON CONFLICT DO UPDATE SET token = ?2, rotations = rotations + 1";
    execute(tx, sql, (grant, token.expose_secret()))
}

/// Takes from another copy of the file the tokens that are newer. One that is damaged, or of an older format, has none.
pub(crate) fn take_newer(other: &Connection, tx: &Tx<'_>) -> Result<()> {
    let all = select::all(other, "SELECT id, token, rotations FROM sealpost_grants", [], |row| row.try_into());
    let sql = "INSERT INTO sealpost_grants VALUES (?1, ?2, ?3)
               ON CONFLICT DO UPDATE SET token = ?2, rotations = ?3 WHERE rotations <= ?3";
    all.unwrap_or_default().into_iter().try_for_each(|grant: (String, String, i64)| execute(tx, sql, grant))
}

pub(crate) fn set_refused(tx: &Tx<'_>, endpoint: &str, is_refused: bool) -> Result<()> {
    let sql = "UPDATE sealpost_endpoints SET grant_refused_after = iif(?2, accepted, NULL)
               WHERE name = ?1 AND grant_refused_after IS NOT iif(?2, accepted, NULL)";
    execute(tx, sql, (endpoint, is_refused))
}

/// The names of the endpoints that fail, and have accepted nothing since their token was refused.
pub(crate) fn refused(connection: &Connection) -> Result<Vec<String>> {
    let sql = "SELECT name FROM sealpost_endpoints WHERE grant_refused_after = accepted AND last_error IS NOT NULL";
    select::all(connection, sql, [], select::value)
}

//! Groups of boxes, their members and their codes.
#![cfg_attr(not(feature = "link"), allow(dead_code, reason = "only a link makes and admits codes"))]

use rusqlite::Connection;

use super::execute;
use super::select::{Read, all, fields, first, value};
use crate::clock::Millis;
use crate::{Result, Tx};

/// It has no `Debug`, because of the secret.
pub(crate) struct StoredCode {
    pub(crate) secret_id: [u8; 8],
    pub(crate) secret: Vec<u8>,
    pub(crate) group: String,
    pub(crate) uses_left: u32,
    pub(crate) expires_at: Millis,
    pub(crate) is_closed: bool,
}

const CODE: Read<StoredCode> = fields!(StoredCode: secret_id, secret, group, uses_left, expires_at, is_closed);

/// The name and settings of each.
pub(crate) fn list(connection: &Connection) -> Result<Vec<(String, String)>> {
    all(connection, "SELECT name, settings FROM sealpost_groups ORDER BY name", [], |row| row.try_into())
}

pub(crate) fn settings(connection: &Connection, name: &str) -> Result<Option<String>> {
    first(connection, "SELECT settings FROM sealpost_groups WHERE name = ?1", [name], value)
}

pub(crate) fn save(tx: &Tx<'_>, name: &str, settings: &str) -> Result<()> {
    execute(tx, "INSERT OR REPLACE INTO sealpost_groups VALUES (?1, ?2)", (name, settings))
}

pub(crate) fn of_peer(connection: &Connection, peer: &str) -> Result<Option<String>> {
    let sql = "SELECT group_name FROM sealpost_endpoints JOIN sealpost_members ON endpoint = number WHERE name = ?1";
    Ok(first(connection, sql, [peer], value)?.flatten())
}

pub(crate) fn members(connection: &Connection, group: &str) -> Result<Vec<String>> {
    let sql = "SELECT name FROM sealpost_members JOIN sealpost_endpoints ON number = endpoint WHERE group_name = ?1";
    all(connection, sql, [group], value)
}

pub(crate) fn set_group(tx: &Tx<'_>, endpoint: i64, group: Option<&str>) -> Result<()> {
    let sql = "INSERT INTO sealpost_members VALUES (?1, ?2, NULL) ON CONFLICT DO UPDATE SET group_name = ?2";
    execute(tx, sql, (endpoint, group))
}

pub(crate) fn add_code(tx: &Tx<'_>, code: &StoredCode) -> Result<()> {
    let StoredCode { secret_id, secret, group, uses_left, expires_at, is_closed } = code;
    let sql = "INSERT OR REPLACE INTO sealpost_group_codes VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
    execute(tx, sql, (secret_id, secret, group, uses_left, expires_at, is_closed))
}

pub(crate) fn codes(connection: &Connection) -> Result<Vec<StoredCode>> {
    all(connection, "SELECT * FROM sealpost_group_codes ORDER BY group_name, expires_at", [], CODE)
}

pub(crate) fn code(connection: &Connection, secret_id: [u8; 8]) -> Result<Option<StoredCode>> {
    first(connection, "SELECT * FROM sealpost_group_codes WHERE secret_id = ?1", [secret_id], CODE)
}

/// Makes a box a member of the code's group, and takes one use from the code.
pub(crate) fn use_code(tx: &Tx<'_>, code: &StoredCode, endpoint: i64) -> Result<()> {
    execute(tx, "INSERT INTO sealpost_members VALUES (?1, ?2, ?3)", (endpoint, &code.group, code.secret_id))?;
    execute(tx, "UPDATE sealpost_group_codes SET uses_left = uses_left - 1 WHERE secret_id = ?1", [code.secret_id])
}

pub(crate) fn close_code(tx: &Tx<'_>, secret_id: [u8; 8]) -> Result<()> {
    execute(tx, "UPDATE sealpost_group_codes SET is_closed = 1 WHERE secret_id = ?1", [secret_id])
}

/// The peers that joined with a code, in the order in which they did.
pub(crate) fn joined_with(connection: &Connection, secret_id: [u8; 8]) -> Result<Vec<String>> {
    let sql = "SELECT name FROM sealpost_members JOIN sealpost_endpoints ON number = endpoint
               WHERE secret_id = ?1 ORDER BY endpoint";
    all(connection, sql, [secret_id], value)
}

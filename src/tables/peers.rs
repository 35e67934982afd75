//! Peers: how to reach and recognise each, and what the exchanges have shown of it.
#![cfg_attr(not(feature = "link"), allow(dead_code, reason = "every build lists and removes peers"))]

use std::ops::Not;

use rusqlite::{Connection, Row};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::select::{all, fields, first, value};
use super::{due, execute, json_column, mirrors};
use crate::clock::Millis;
use crate::{Error, Result, Tx, text};

const SELECT: &str = "SELECT endpoint, name, created_at, paused_at IS NOT NULL,
         last_error, hub_url, hub_pin, known_as, key, forward, acked_run, acked, contact_at, release, clock_error,
         coalesce(report, 'null'), own_rewind, peer_rewind, rewound_at, doubtful_until, machines, cloned_at
     FROM sealpost_peers JOIN sealpost_endpoints ON number = endpoint";

/// A place in a peer log. The default is its start.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, PartialEq, Serialize)]
#[serde(from = "(i64, i64)", into = "(i64, i64)")]
pub(crate) struct LogOffset {
    /// Chosen by the process that wrote the entry. A file that has gone back in time gives numbers again,
    /// but under another run.
    pub(crate) run: i64,
    pub(crate) number: i64,
}

impl From<(i64, i64)> for LogOffset {
    fn from((run, number): (i64, i64)) -> Self {
        Self { run, number }
    }
}

impl From<LogOffset> for (i64, i64) {
    fn from(offset: LogOffset) -> Self {
        (offset.run, offset.number)
    }
}

/// It has no `Debug`, because of the key.
pub(crate) struct Peer {
    pub(crate) endpoint: i64,
    pub(crate) name: String,
    pub(crate) created_at: Millis,
    /// Its own pause. The pause of all sending does not show here.
    pub(crate) is_paused: bool,
    pub(crate) last_error: Option<String>,
    /// `None` if the peer is a box.
    pub(crate) hub: Option<HubAddress>,
    pub(crate) known_as: Option<String>,
    pub(crate) key: Option<Vec<u8>>,
    pub(crate) forward: Option<String>,
    pub(crate) acked: LogOffset,
    pub(crate) contact: Contact,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HubAddress {
    pub(crate) url: String,
    pub(crate) pin: Option<[u8; 32]>,
}

/// What the exchanges have shown. The schema describes each field.
#[derive(Clone, PartialEq)]
pub(crate) struct Contact {
    pub(crate) at: Option<Millis>,
    pub(crate) software_version: Option<String>,
    pub(crate) clock_error: Option<Millis>,
    pub(crate) report: Option<Report>,
    pub(crate) own_rewind: i64,
    pub(crate) peer_rewind: i64,
    pub(crate) rewound_at: Option<Millis>,
    /// The column `doubtful_until`: up to when the dedup keys were pruned, at the time of its last rewind.
    pub(crate) keys_pruned_until: Option<Millis>,
    pub(crate) machines: Vec<i64>,
    pub(crate) cloned_at: Option<Millis>,
}

/// What a box says of itself.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Report {
    /// Its events that wait for the hub.
    pub(crate) backlog: u32,
    pub(crate) oldest_seconds: u32,
    /// Its events and messages in quarantine, at any endpoint or source.
    pub(crate) quarantined: u32,
    /// Only a box that tells its host name is sent the hub's terms.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) host: Option<String>,
    /// Whether it obeys this hub's repairs.
    #[serde(skip_serializing_if = "Not::not")]
    pub(crate) managed: bool,
    /// The types of its events that go nowhere, for a person.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) untaken: Option<String>,
    /// When a change to a mirrored table was last skipped there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) skipped_at: Option<Millis>,
}

/// Whether there is anything to send to a peer.
pub(crate) struct Outlook {
    pub(crate) endpoint: i64,
    pub(crate) key_id: Option<[u8; 8]>,
    is_paused: bool,
    pub(crate) acked: i64,
    log_end: i64,
    has_due: bool,
    is_all_paused: bool,
    pub(crate) has_repairs: bool,
}

impl Outlook {
    /// Whether anything may be sent to the peer, if it has the log up to `number`. During a pause of all sending, even
    /// alerts wait for a peer that has lost entries, since those must come first.
    pub(crate) fn has_more_than(&self, number: i64) -> bool {
        let is_held = self.is_paused || self.is_all_paused && number < self.acked;
        !is_held && (self.has_due || self.log_end > number)
    }
}

fn peer(row: &Row<'_>) -> rusqlite::Result<Peer> {
    let pin = row.get(6)?;
    Ok(Peer {
        endpoint: row.get(0)?,
        name: row.get(1)?,
        created_at: row.get(2)?,
        is_paused: row.get(3)?,
        last_error: row.get(4)?,
        hub: row.get::<_, Option<String>>(5)?.map(|url| HubAddress { url, pin }),
        known_as: row.get(7)?,
        key: row.get(8)?,
        forward: row.get(9)?,
        acked: LogOffset { run: row.get(10)?, number: row.get(11)? },
        contact: Contact {
            at: row.get(12)?,
            software_version: row.get(13)?,
            clock_error: row.get(14)?,
            report: json_column(row, 15)?,
            own_rewind: row.get(16)?,
            peer_rewind: row.get(17)?,
            rewound_at: row.get(18)?,
            keys_pruned_until: row.get(19)?,
            machines: json_column(row, 20)?,
            cloned_at: row.get(21)?,
        },
    })
}

pub(crate) fn list(connection: &Connection) -> Result<Vec<Peer>> {
    all(connection, &format!("{SELECT} ORDER BY name"), [], peer)
}

#[cfg(feature = "dashboard")]
pub(crate) fn are_expected(connection: &Connection) -> Result<bool> {
    super::select::exists(connection, "SELECT 1 FROM sealpost_peers UNION ALL SELECT 1 FROM sealpost_groups", [])
}

pub(crate) fn named(connection: &Connection, name: &str) -> Result<Option<Peer>> {
    first(connection, &format!("{SELECT} WHERE name = +?1"), [name], peer)
}

pub(crate) fn find(connection: &Connection, name: &str) -> Result<Peer> {
    named(connection, name)?.ok_or_else(|| not_found(name))
}

pub(crate) fn not_found(name: &str) -> Error {
    Error::not_found(format!("there is no peer {:?}", text::excerpt(name.as_bytes())), "see `sealpost peer list`")
}

pub(crate) fn numbered(connection: &Connection, endpoint: i64) -> Result<Option<Peer>> {
    first(connection, &format!("{SELECT} WHERE endpoint = +?1"), [endpoint], peer)
}

pub(crate) fn with_key(connection: &Connection, key_id: [u8; 8]) -> Result<Option<Peer>> {
    first(connection, &format!("{SELECT} WHERE key_id = +?1"), [key_id], peer)
}

/// The name of each peer whose messages are passed on, and of the endpoint that gets them.
pub(crate) fn forwards(connection: &Connection) -> Result<Vec<(String, String)>> {
    let sql = "SELECT name, forward FROM sealpost_peers CROSS JOIN sealpost_endpoints ON number = endpoint
               WHERE forward IS NOT NULL";
    all(connection, sql, [], |row| row.try_into())
}

/// A few seeks for each peer, however long its backlog.
pub(crate) fn outlooks(connection: &Connection, now: Millis) -> Result<Vec<Outlook>> {
    let sql = format!(
        "SELECT p.endpoint, key_id, paused_at IS NOT NULL, acked,
             coalesce((SELECT number FROM sealpost_peer_runs WHERE endpoint = p.endpoint AND side = 'sent'
                       ORDER BY recency DESC LIMIT 1), 0),
             EXISTS (SELECT 1 FROM sealpost_deliveries INDEXED BY sealpost_deliveries_due
                     WHERE endpoint = p.endpoint AND (replay > 0) IN (0, 1) AND due_at <= max(?1, 1))
                 OR EXISTS (SELECT 1 {}),
             EXISTS (SELECT 1 FROM sealpost_pause),
             EXISTS (SELECT 1 FROM sealpost_peer_quarantine WHERE endpoint = p.endpoint AND repair IS NOT NULL)
         FROM sealpost_peers AS p CROSS JOIN sealpost_endpoints AS e ON e.number = p.endpoint",
        mirrors::with_work("p.endpoint")
    );
    let mut peers = all(
        connection,
        &sql,
        [now],
        fields!(Outlook: endpoint, key_id, is_paused, acked, log_end, has_due, is_all_paused, has_repairs),
    )?;
    for peer in peers.iter_mut().filter(|peer| peer.has_due && peer.is_all_paused) {
        peer.has_due = due::is_any_due(connection, peer.endpoint, now)?;
    }
    Ok(peers)
}

/// Makes an endpoint a peer, if it is not one yet.
pub(crate) fn add(tx: &Tx<'_>, endpoint: i64) -> Result<()> {
    Ok(tx.execute("INSERT OR IGNORE INTO sealpost_peers (endpoint) VALUES (?1)", [endpoint]).map(drop)?)
}

pub(crate) fn set_hub(tx: &Tx<'_>, endpoint: i64, hub: &HubAddress, known_as: Option<&str>) -> Result<()> {
    let sql = "UPDATE sealpost_peers SET hub_url = ?2, hub_pin = ?3, known_as = ?4 WHERE endpoint = ?1";
    Ok(tx.execute(sql, (endpoint, &hub.url, hub.pin, known_as)).map(drop)?)
}

/// Gives a peer a key and its id, or takes them away. Any copies of its box are shut out by that.
pub(crate) fn set_key(tx: &Tx<'_>, endpoint: i64, key: Option<(&[u8], [u8; 8])>) -> Result<()> {
    let sql = "UPDATE sealpost_peers SET key = ?2, key_id = ?3, machines = '[]', cloned_at = NULL WHERE endpoint = ?1";
    let (key, id) = key.unzip();
    Ok(tx.execute(sql, (endpoint, key, id)).map(drop)?)
}

pub(crate) fn set_forward(tx: &Tx<'_>, endpoint: i64, to: Option<&str>) -> Result<()> {
    Ok(tx.execute("UPDATE sealpost_peers SET forward = ?2 WHERE endpoint = ?1", (endpoint, to)).map(drop)?)
}

pub(crate) fn set_acked(tx: &Tx<'_>, endpoint: i64, acked: LogOffset) -> Result<()> {
    let sql = "UPDATE sealpost_peers SET acked_run = ?2, acked = ?3 WHERE endpoint = ?1";
    execute(tx, sql, (endpoint, acked.run, acked.number))
}

pub(crate) fn set_contact(tx: &Tx<'_>, endpoint: i64, contact: &Contact) -> Result<()> {
    let sql = "UPDATE sealpost_peers
               SET contact_at = ?2, release = ?3, clock_error = ?4, report = ?5, own_rewind = ?6, peer_rewind = ?7,
                   rewound_at = ?8, doubtful_until = ?9, machines = ?10, cloned_at = ?11
               WHERE endpoint = ?1";
    let values = (
        endpoint,
        contact.at,
        &contact.software_version,
        contact.clock_error,
        contact.report.as_ref().map(|report| json!(report).to_string()),
        contact.own_rewind,
        contact.peer_rewind,
        contact.rewound_at,
        contact.keys_pruned_until,
        json!(contact.machines).to_string(),
        contact.cloned_at,
    );
    execute(tx, sql, values)
}

/// Forgets what was sent to a peer and received from it. Its open deliveries stay, and will be sent.
pub(crate) fn forget_history(tx: &Tx<'_>, endpoint: i64) -> Result<()> {
    for table in ["sealpost_peer_log", "sealpost_peer_runs"] {
        tx.execute(&format!("DELETE FROM {table} WHERE endpoint = ?1"), [endpoint])?;
    }
    let sql = "UPDATE sealpost_peers SET acked_run = 0, acked = 0, own_rewind = 0, peer_rewind = 0 WHERE endpoint = ?1";
    Ok(tx.execute(sql, [endpoint]).map(drop)?)
}

/// Does nothing for an endpoint that is no peer.
pub(crate) fn remove(tx: &Tx<'_>, endpoint: i64) -> Result<()> {
    forget_history(tx, endpoint)?;
    mirrors::set_tables(tx, endpoint, &[])?;
    for table in ["invitations", "members", "hubs", "peer_quarantine", "peers"] {
        tx.execute(&format!("DELETE FROM sealpost_{table} WHERE endpoint = ?1"), [endpoint])?;
    }
    Ok(())
}

/// When the code of a box that has not joined runs out.
pub(crate) fn code_expires_at(connection: &Connection, endpoint: i64) -> Result<Option<Millis>> {
    first(connection, "SELECT expires_at FROM sealpost_invitations WHERE endpoint = ?1", [endpoint], value)
}

//! What the files hold.

use std::collections::BTreeMap;

use rusqlite::{Connection, Row};
use sealpost::Result;
use sealpost::internals::refusal;

use crate::journal::DeliveryId;
use crate::shop;

/// SQL for a text with the order number of event `e`. An erased event has no payload, so its order is found by its id,
/// or by that of the event it corrects.
const PAYLOAD: &str = "coalesce(e.payload, (
    SELECT 'no_' || number || '_' FROM orders WHERE event = (
        SELECT first.id FROM sealpost_routed AS r JOIN sealpost_routed AS first
        ON first.position = coalesce(r.original, r.position) WHERE r.position = e.position
    )
))";

pub struct Shop {
    /// Numbers and event ids, in commit order.
    pub orders: Vec<(u64, String)>,
    /// By order number, without corrections.
    pub events: BTreeMap<u64, Vec<Logged>>,
    /// Those of corrections and replays too.
    pub deliveries: BTreeMap<DeliveryId, Vec<Delivery>>,
}

pub struct Logged {
    pub id: String,
    pub is_routed: bool,
}

pub struct Delivery {
    /// The event's id.
    pub id: String,
    pub state: String,
    pub reason: Option<String>,
    pub replay: Option<u64>,
    pub is_correction: bool,
    /// An earlier one of its lane is in quarantine.
    pub is_held: bool,
    /// An earlier one of its lane is open.
    pub is_behind_another: bool,
}

pub struct Warehouse {
    pub ordering: Option<String>,
    pub messages: BTreeMap<String, Message>,
    /// The message behind each effect, in commit order.
    pub effects: Vec<String>,
    /// The message behind each event that a handler emitted.
    pub emitted: Vec<String>,
}

pub struct Message {
    pub status: String,
    pub reason: Option<String>,
    pub lane: Option<String>,
    pub position: i64,
    pub sequence: Option<i64>,
}

impl Shop {
    pub fn read(file: &Connection) -> Result<Self> {
        check_integrity(file)?;
        let number = |row: &Row<'_>| Ok::<_, rusqlite::Error>(shop::number_in(row.get_ref(0)?.as_bytes()?));
        let events = rows(
            file,
            &format!(
                "SELECT {PAYLOAD}, id, position <= routed FROM sealpost_events AS e, sealpost_state
                 WHERE corrects IS NULL"
            ),
            |row| Ok((number(row)?, Logged { id: row.get(1)?, is_routed: row.get(2)? })),
        )?;
        let deliveries = rows(
            file,
            &format!(
                "SELECT {PAYLOAD}, p.name, e.id, d.state, d.reason, nullif(d.replay, 0), e.corrects IS NOT NULL, (
                     SELECT max(h.state = 'quarantined') FROM sealpost_deliveries AS h
                     WHERE (h.endpoint, h.replay, h.aggregate) = (d.endpoint, d.replay, d.aggregate)
                       AND h.state IN ('pending', 'quarantined') AND h.sequence < d.sequence
                 )
                 FROM sealpost_deliveries AS d
                 LEFT JOIN sealpost_events AS e ON e.position = d.event
                 LEFT JOIN json_each(d.endpoints) AS listed
                 LEFT JOIN sealpost_endpoints AS p ON p.number = coalesce(listed.value, d.endpoint)"
            ),
            |row| {
                let (id, state, reason, replay) = (row.get(2)?, row.get(3)?, row.get(4)?, row.get(5)?);
                let (is_correction, is_held): (_, Option<bool>) = (row.get(6)?, row.get(7)?);
                let (is_behind_another, is_held) = (is_held.is_some(), is_held == Some(true));
                let delivery = Delivery { id, state, reason, replay, is_correction, is_held, is_behind_another };
                Ok(((number(row)?, row.get(1)?), delivery))
            },
        )?;
        let orders = rows(file, "SELECT number, event FROM orders ORDER BY rank", |row| row.try_into())?;
        Ok(Self { orders, events: grouped(events), deliveries: grouped(deliveries) })
    }

    pub fn deliveries(&self, leg: &DeliveryId) -> impl Iterator<Item = &Delivery> {
        self.deliveries.get(leg).into_iter().flatten()
    }
}

impl Delivery {
    pub fn is_open(&self) -> bool {
        ["pending", "quarantined"].contains(&self.state.as_str())
    }
}

impl Warehouse {
    pub fn read(file: &Connection) -> Result<Self> {
        check_integrity(file)?;
        let messages =
            rows(file, "SELECT id, status, reason, lane, position, sequence FROM sealpost_messages", |row| {
                let (id, status, reason, lane, position, sequence) = row.try_into()?;
                Ok((id, Message { status, reason, lane, position, sequence }))
            })?;
        Ok(Self {
            ordering: rows(file, "SELECT ordering FROM sealpost_sources WHERE name = 'shop'", |row| row.get(0))?.pop(),
            messages: messages.into_iter().collect(),
            effects: rows(file, "SELECT message FROM effects ORDER BY rank", |row| row.get(0))?,
            emitted: rows(file, "SELECT correlation_id FROM sealpost_events ORDER BY position", |row| row.get(0))?,
        })
    }
}

fn check_integrity(file: &Connection) -> Result<()> {
    let lines: Vec<String> = rows(file, "PRAGMA integrity_check", |row| row.get(0))?;
    if lines == ["ok"] { Ok(()) } else { Err(refusal(&format!("integrity_check failed: {}", lines.join("; ")))) }
}

fn rows<T>(file: &Connection, sql: &str, map: impl FnMut(&Row<'_>) -> rusqlite::Result<T>) -> Result<Vec<T>> {
    Ok(file.prepare_cached(sql)?.query_map([], map)?.collect::<Result<_, _>>()?)
}

fn grouped<K: Ord, V>(pairs: Vec<(K, V)>) -> BTreeMap<K, Vec<V>> {
    let mut groups = BTreeMap::<K, Vec<V>>::new();
    pairs.into_iter().for_each(|(key, value)| groups.entry(key).or_default().push(value));
    groups
}

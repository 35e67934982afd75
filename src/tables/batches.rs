//! The batches that have left, or are about to, and are not finished.

use rusqlite::Connection;
use serde_json::json;

use super::deliveries::{DeliveryKey, is_open};
use super::{execute, json_column, select};
use crate::{Result, Tx};

/// `schema/3/batches.sql` explains the fields.
#[derive(Clone)]
pub(crate) struct StoredBatch {
    pub(crate) events: Vec<i64>,
    pub(crate) settings: String,
    pub(crate) is_unsure: bool,
    pub(crate) is_half: bool,
}

/// The end of one batch, and the batches that its events form from now on.
pub(crate) struct Regrouping {
    pub(crate) number: i64,
    /// The events that stay open.
    pub(crate) freed: Vec<i64>,
    pub(crate) new: Vec<StoredBatch>,
}

pub(crate) fn load(connection: &Connection, number: i64) -> Result<Option<StoredBatch>> {
    let sql = "SELECT settings, is_unsure, is_half, events FROM sealpost_batches WHERE number = ?1";
    select::first(connection, sql, [number], |row| {
        let (settings, is_unsure, is_half) = row.try_into()?;
        Ok(StoredBatch { events: json_column(row, 3)?, settings, is_unsure, is_half })
    })
}

/// Saves a batch of deliveries to the endpoint and replay of `like`. Returns its number, and how many of them are open.
pub(crate) fn add(tx: &Tx<'_>, like: DeliveryKey, batch: &StoredBatch) -> Result<(i64, usize)> {
    let sql = "INSERT INTO sealpost_batches VALUES (?1, ?2, ?3, ?4, ?5)";
    let number = tx.store().random().number();
    execute(tx, sql, (number, json!(batch.events).to_string(), &batch.settings, batch.is_unsure, batch.is_half))?;
    Ok((number, set_batch(tx, like, &batch.events, Some(number))?))
}

/// The `batch` of a delivery that must go in none, since the receiver may know it by its own key.
pub(crate) const ALONE: i64 = 0;

/// For an endpoint that has just been given `batch`.
pub(crate) fn keep_unsure_alone(tx: &Tx<'_>, endpoint: i64) -> Result<()> {
    let sql = concat!(
        "UPDATE sealpost_deliveries AS d INDEXED BY sealpost_deliveries_open SET batch = ?2
         WHERE flow IN (SELECT number FROM sealpost_flows WHERE endpoint = ?1) AND batch IS NULL AND state ",
        is_open!(),
        " AND (first_sent_at IS NOT NULL OR attempts > 0 AND EXISTS (
             SELECT 1 FROM sealpost_attempts WHERE (event, endpoint, replay) = (d.event, d.endpoint, d.replay)
               AND outcome IN ('unknown', 'likely-event')
         ))"
    );
    execute(tx, sql, (endpoint, ALONE))
}

pub(crate) fn mark_unsure(tx: &Tx<'_>, number: i64) -> Result<()> {
    execute(tx, "UPDATE sealpost_batches SET is_unsure = 1 WHERE number = ?1", [number])
}

pub(crate) fn regroup(tx: &Tx<'_>, like: DeliveryKey, Regrouping { number, freed, new }: &Regrouping) -> Result<()> {
    execute(tx, "DELETE FROM sealpost_batches WHERE number = ?1", [number])?;
    set_batch(tx, like, freed, None)?;
    new.iter().try_for_each(|batch| add(tx, like, batch).map(drop))
}

fn set_batch(tx: &Tx<'_>, like: DeliveryKey, events: &[i64], number: Option<i64>) -> Result<usize> {
    let sql = concat!(
        "UPDATE sealpost_deliveries SET batch = ?4 WHERE event = +?1 AND endpoint = +?2 AND replay = +?3 AND state ",
        is_open!()
    );
    let mut update = tx.prepare_cached(sql)?;
    events.iter().map(|event| Ok(update.execute((event, like.endpoint, like.replay, number))?)).sum()
}

/// Whether the delivery is open, and in a batch with others that the receiver may have acted on.
pub(crate) fn is_in_unsure_batch(connection: &Connection, key: DeliveryKey) -> Result<bool> {
    let sql = concat!(
        "SELECT 1 FROM sealpost_deliveries JOIN sealpost_batches AS b ON number = batch
         WHERE event = +?1 AND endpoint = +?2 AND replay = +?3 AND is_unsure AND json_array_length(b.events) > 1 AND state ",
        is_open!()
    );
    select::exists(connection, sql, (key.event, key.endpoint, key.replay))
}

/// Those of which a person has ended every delivery.
const ABANDONED: &str = concat!(
    "FROM sealpost_batches AS b WHERE NOT EXISTS (
         SELECT 1 FROM json_each(b.events) CROSS JOIN sealpost_deliveries ON event = value
         WHERE batch = b.number AND state ",
    is_open!(),
    ")"
);

pub(crate) fn has_abandoned(connection: &Connection) -> Result<bool> {
    select::exists(connection, &format!("SELECT 1 {ABANDONED}"), [])
}

pub(crate) fn delete_abandoned(tx: &Tx<'_>) -> Result<()> {
    execute(tx, &format!("DELETE {ABANDONED}"), [])
}

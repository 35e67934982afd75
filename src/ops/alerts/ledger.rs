//! The alerts in the file, and telling of each change.

use rusqlite::{Connection, OptionalExtension, Row};
use serde::Serialize;

use super::{Alert, AlertRules, Concern};
use crate::clock;
use crate::store::Isolated;
use crate::{Event, Result, Store, Tx, limits};

const COLUMNS: &str = "kind, subject, message, next, fired_at, resolved_at";

/// The payload of an alert's event. Chat tools' incoming webhooks show `text`.
#[derive(Serialize)]
struct Notice<'a> {
    text: String,
    #[serde(flatten)]
    alert: &'a Alert,
}

pub(crate) fn open(connection: &Connection) -> Result<Vec<Alert>> {
    select(connection, "INDEXED BY sealpost_alerts_open WHERE resolved_at IS NULL ORDER BY number")
}

pub(super) fn all(connection: &Connection) -> Result<Vec<Alert>> {
    select(connection, "ORDER BY number DESC")
}

/// Runs `work`, which returns the alerts that it fired or closed. Their events are part of the same commit.
pub(crate) fn change(store: &Store, work: impl FnOnce(&Tx<'_>) -> Result<Vec<Alert>>) -> Result<()> {
    let changed = store.write_in_background(|tx| {
        let changed = work(tx)?;
        if let Some(endpoint) = AlertRules::load(tx)?.endpoint {
            changed.iter().try_for_each(|alert| send(tx, alert, &endpoint))?;
        }
        Ok(changed)
    })?;
    for Alert { kind, subject, message, next, resolved_at, .. } in changed {
        match resolved_at {
            None => tracing::error!(kind, subject, next, "alert: {message}"),
            Some(_) => tracing::warn!(kind, subject, "alert resolved: {message}"),
        }
    }
    Ok(())
}

/// `None` if it is open already.
pub(crate) fn fire(tx: &Tx<'_>, concern: &Concern) -> Result<Option<Alert>> {
    tx.execute(
        "DELETE FROM sealpost_alerts
         WHERE resolved_at IS NOT NULL AND number <= (SELECT max(number) FROM sealpost_alerts) - ?1",
        [limits::ALERTS_KEPT],
    )?;
    let sql = format!(
        "INSERT INTO sealpost_alerts (kind, subject, message, next, fired_at) VALUES (?1, ?2, ?3, ?4, ?5)
         ON CONFLICT DO NOTHING RETURNING {COLUMNS}"
    );
    let values = (concern.kind, &concern.subject, &concern.message, &concern.next, tx.now());
    Ok(tx.query_row(&sql, values, alert).optional()?)
}

/// `None` if it is not open.
pub(crate) fn close(tx: &Tx<'_>, kind: &str, subject: &str) -> Result<Option<Alert>> {
    let sql = format!(
        "UPDATE sealpost_alerts SET resolved_at = ?3 WHERE kind = ?1 AND subject = ?2 AND resolved_at IS NULL
         RETURNING {COLUMNS}"
    );
    Ok(tx.query_row(&sql, (kind, subject, tx.now()), alert).optional()?)
}

/// The next change that no callback has been told of, marked as told. A callback that is new is spared old news.
pub(crate) fn take_uncalled(store: &Store) -> Result<Option<Alert>> {
    const NEXT: &str = "SELECT number FROM sealpost_alerts
         WHERE called = 0 AND coalesce(resolved_at >= ?1, 1) OR called = 1 AND resolved_at IS NOT NULL
         ORDER BY number LIMIT 1";
    let news_from = store.now() - clock::millis(limits::ALERT_NEWS);
    if !store.read(|connection| Ok(connection.prepare_cached(NEXT)?.exists([news_from])?))? {
        return Ok(None);
    }
    let take = format!(
        "UPDATE sealpost_alerts SET called = called + 1 WHERE number = ({NEXT})
         RETURNING kind, subject, message, next, fired_at, iif(called = 2, resolved_at, NULL)"
    );
    store.write_in_background(|tx| Ok(tx.query_row(&take, [news_from], alert).optional()?))
}

fn send(tx: &Tx<'_>, alert: &Alert, endpoint: &str) -> Result<()> {
    // It would add to the very backlog or quarantine that it tells of, and so keep itself alive.
    let keeps_replies = "SELECT 1 FROM sealpost_sources WHERE name = ?1 AND provider = 'reply'";
    if alert.subject.strip_prefix("endpoint ") == Some(endpoint)
        || alert.subject.strip_prefix("source ") == Some(endpoint) && tx.prepare(keeps_replies)?.exists([endpoint])?
    {
        return Ok(());
    }
    let event_type = if alert.resolved_at.is_some() { "sealpost.alert.resolved" } else { "sealpost.alert.fired" };
    let event = Event::new(event_type, Notice { text: alert.to_string(), alert }).only_to(endpoint);
    // The file's payload rules may refuse it, which must not cost the alert itself.
    if let Isolated::Failed(error) = tx.isolate(|tx| tx.emit(event))? {
        tracing::error!(endpoint, cause = error.one_line(), "an alert cannot be sent");
    }
    Ok(())
}

fn select(connection: &Connection, rest: &str) -> Result<Vec<Alert>> {
    let mut query = connection.prepare_cached(&format!("SELECT {COLUMNS} FROM sealpost_alerts {rest}"))?;
    Ok(query.query_map([], alert)?.collect::<Result<_, _>>()?)
}

fn alert(row: &Row<'_>) -> rusqlite::Result<Alert> {
    Ok(Alert {
        kind: row.get(0)?,
        subject: row.get(1)?,
        message: row.get(2)?,
        next: row.get(3)?,
        fired_at: row.get(4)?,
        resolved_at: row.get(5)?,
    })
}

//! Firing and resolving alerts. Each change is logged, and sent to the endpoints that the rules name.

use std::collections::BTreeSet;

use serde::Serialize;

use super::rules::AlertRules;
use crate::store::Isolated;
use crate::tables::alerts::{self, Alert, AlertKind, Concern, Subject};
use crate::tables::pause::ALERT_TYPES;
use crate::tables::role;
use crate::tables::sources::{self, LOCAL_PROVIDER, REPLY_PROVIDER};
use crate::{Event, Result, Store, Tx};

/// The payload of an alert's event. Chat tools' incoming webhooks show `text`.
#[derive(Serialize)]
struct Notice<'a> {
    text: String,
    #[serde(flatten)]
    alert: &'a Alert,
}

/// Fires an alert, unless it is open already: then nothing is written. Not for use inside a write.
pub(crate) fn raise(store: &Store, concern: &Concern) -> Result<()> {
    if store.read(alerts::open)?.iter().any(|alert| concern.is(alert)) {
        return Ok(());
    }
    change(store, |tx| Ok(Vec::from_iter(alerts::fire(tx, concern)?)))
}

/// Resolves an alert, if it is open: otherwise nothing is written. Not for use inside a write.
pub(crate) fn resolve(store: &Store, kind: AlertKind, subject: &str) -> Result<()> {
    if !store.read(alerts::open)?.iter().any(|alert| alert.kind() == Some(kind) && alert.subject == subject) {
        return Ok(());
    }
    change(store, |tx| Ok(Vec::from_iter(alerts::close(tx, kind.as_str(), subject)?)))
}

/// Runs `work`, which returns the alerts that it fired or closed. Their events are part of the same commit.
pub(crate) fn change(store: &Store, work: impl FnOnce(&Tx<'_>) -> Result<Vec<Alert>>) -> Result<()> {
    let changed = store.write_in_background(|tx| {
        let changed = work(tx)?;
        let takes_events = role::note(tx)?.retired.is_none();
        for endpoint in BTreeSet::from_iter(AlertRules::load(tx)?.endpoints).into_iter().filter(|_| takes_events) {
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

fn send(tx: &Tx<'_>, alert: &Alert, endpoint: &str) -> Result<()> {
    // An alert about this very endpoint would join the backlog or quarantine that it reports, and so never resolve.
    let feeds_inbox =
        || sources::provider(tx, endpoint).map(|name| matches!(name.as_deref(), Some(REPLY_PROVIDER | LOCAL_PROVIDER)));
    if alert.about() == Subject::Endpoint(endpoint) || alert.about() == Subject::Source(endpoint) && feeds_inbox()? {
        return Ok(());
    }
    let [fired, resolved] = ALERT_TYPES;
    let event_type = if alert.resolved_at.is_some() { resolved } else { fired };
    let event = Event::new(event_type, Notice { text: alert.to_string(), alert }).only_to(endpoint);
    // The file's payload rules may refuse it, which must not cost the alert itself.
    if let Isolated::Failed(error) = tx.isolate(|tx| tx.emit(event))? {
        tracing::error!(endpoint, cause = error.one_line(), "an alert cannot be sent");
    }
    Ok(())
}

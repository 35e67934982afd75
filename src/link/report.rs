//! What a box tells its hub about itself, and what the hub keeps of that. None of it is trusted there.

use rusqlite::Connection;
use serde_json::json;

use super::exchange::{Request, number_from};
use crate::clock::Millis;
use crate::limits::link::{LISTED, LISTED_BYTES};
use crate::outbox::endpoint::stored;
use crate::tables::cause::Cause;
use crate::tables::peer_quarantine::{self, Item};
use crate::tables::peers::{self, Peer, Report};
use crate::tables::reports::status;
use crate::tables::selections::deliveries::details;
use crate::tables::{audit, messages, mirrors, state};
use crate::{Actor, Result, Store, ops, text};

/// The end of the year 9999.
const LATEST: Millis = 253_402_207_200_000;

/// The box's figures, as they will be once the `leaving` events have arrived.
pub(super) fn figures(store: &Store, connection: &Connection, hub: &Peer, leaving: usize) -> Result<Report> {
    let (mut backlog, mut oldest) = (0, 0.0_f64);
    for flow in status::open_flows(connection, Some(&hub.name), store.now())? {
        backlog += flow.backlog.due() + flow.backlog.replaying;
        oldest = oldest.max(flow.backlog.oldest_pending_seconds);
    }
    let backlog = backlog.saturating_sub(leaving as u64).try_into().unwrap_or(u32::MAX);
    let oldest_seconds = if backlog > 0 { oldest as u32 } else { 0 };
    Ok(Report { backlog, oldest_seconds, ..troubles(store, connection, hub)? })
}

/// All of them but the backlog.
pub(super) fn troubles(store: &Store, connection: &Connection, hub: &Peer) -> Result<Report> {
    let quarantined = messages::count_quarantined(connection)? + status::quarantined(connection)?;
    Ok(Report {
        quarantined: quarantined.try_into().unwrap_or(u32::MAX),
        host: Some(store.place().host.clone()),
        managed: stored::settings(connection, &hub.name)?.peer().managed == Some(true),
        untaken: ops::peers::untaken(connection, hub)?,
        skipped_at: mirrors::last_skip(connection, &hub.name)?,
        ..Report::default()
    })
}

/// The first of what is in the box's quarantine, each with the number of its replay, or 0.
pub(super) fn quarantine(connection: &Connection, hub: &Peer) -> Result<Vec<(Item, i64)>> {
    let mut events = Vec::new();
    for key in peer_quarantine::own_deliveries(connection, LISTED)? {
        let Some(it) = details(connection, key)? else { continue };
        let (since, outcome_unknown) = (it.finished_at.unwrap_or(it.since), it.cause == Some(Cause::OutcomeUnknown));
        let (id, event_type, at, cause) = (it.id, it.event_type, it.endpoint, it.reason.unwrap_or_default());
        let (mark, is_message) = (it.attempts as i64, false);
        events.push((Item { mark, is_message, id, event_type, at, cause, since, outcome_unknown }, key.replay));
    }
    let messages = peer_quarantine::own_messages(connection, LISTED)?.into_iter().map(|item| (item, 0)).collect();
    // A restore or a rewind may bring an item back as it once was, and a repair from before must not fit it.
    let history = (state::origin(connection)?.1, hub.contact.own_rewind);
    let listed = [events, messages].into_iter().flat_map(|items: Vec<_>| {
        let marked = items.into_iter().map(|(item, replay)| {
            (plain(Item { mark: number_from(&json!([history, item, replay]).to_string()), ..item }), replay)
        });
        marked.scan(0, |bytes, listed| {
            *bytes += json!(listed.0).to_string().len();
            (*bytes <= LISTED_BYTES).then_some(listed)
        })
    });
    Ok(listed.collect())
}

fn plain(item: Item) -> Item {
    let [id, event_type, at, cause] = [item.id, item.event_type, item.at, item.cause].map(line);
    Item { id, event_type, at, cause, since: item.since.clamp(0, LATEST), ..item }
}

fn line(text: String) -> String {
    text::excerpt(text.as_bytes())
}

/// On the hub: the figures as they may be kept.
pub(super) fn bounded(report: &Report) -> Report {
    Report { host: report.host.clone().map(line), untaken: report.untaken.clone().map(line), ..*report }
}

/// On the hub: keeps the box's list, and ends the repairs that it has answered.
pub(super) fn hear(store: &Store, endpoint: i64, request: Request) -> Result<()> {
    let is_outdated = || Ok::<_, crate::Error>(!store.read(|file| peer_quarantine::list(file, endpoint))?.is_empty());
    // A box that was put back to an older release neither lists nor answers.
    let items = if request.report.host.is_none() && is_outdated()? { Some(Vec::new()) } else { request.quarantine };
    if items.is_none() && request.repaired.is_empty() {
        return Ok(());
    }
    store.write_in_background(|tx| {
        let Some(Peer { name, .. }) = peers::numbered(tx, endpoint)? else { return Ok(()) };
        for (id, refusal) in request.repaired.into_iter().take(2 * LISTED) {
            let refusal = refusal.map(line);
            if let Some((item, why)) = peer_quarantine::end_repair(tx, endpoint, &id, refusal.as_deref())?.zip(refusal)
            {
                audit::record(tx, &Actor::new(&name).because(why), "refuse", &format!("peer {name}, {item}"))?;
            }
        }
        let items = items.map(|items| Vec::from_iter(items.into_iter().take(2 * LISTED).map(plain)));
        items.map_or(Ok(()), |items| peer_quarantine::replace(tx, endpoint, &items))
    })
}

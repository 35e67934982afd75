//! What a box does about its hub's terms: it sends what the hub accepts, and makes the repairs that it is asked for.

use super::exchange::Terms;
use super::{order, report};
use crate::dispatch::route;
use crate::ops::{MessageSelection, Repair, Selection};
use crate::tables::keys::{self, KeyKind};
use crate::tables::peer_quarantine::{AskedRepair, Item};
use crate::tables::peers::{self, Peer};
use crate::tables::replays::{self, Bound, ReplayRequest};
use crate::tables::{audit, flows, invitations, state};
use crate::{Actor, Endpoint, Error, Result, Store, Tx, pattern, relay};

const CHANGED: &str = "it has changed since it was listed";

/// Returns the id of each repair, and why it was refused if it was.
pub(super) fn follow(store: &Store, endpoint: i64, terms: Terms) -> Result<Vec<(String, Option<String>)>> {
    let Some(hub) = store.read(|connection| peers::numbered(connection, endpoint))? else { return Ok(Vec::new()) };
    let own = store.read(|connection| order::endpoint_of(connection, &hub))?;
    if accepting(own.clone(), &terms).is_some() {
        route::catch_up(store)?;
        store.write(|tx| {
            let old = order::endpoint_of(tx, &hub)?;
            let Some(new) = accepting(old.clone(), &terms) else { return Ok(()) };
            route::to_end(tx)?;
            relay::endpoints::save(tx, &hub.name, &new.merge(None)?.json)?;
            state::announce_change(tx)?;
            let types = new.settings.types.join(", ");
            audit::record(
                tx,
                &Actor::new(&hub.name),
                "accept",
                &format!("peer {}, which accepts [{types}]", hub.name),
            )?;
            send_missed(tx, endpoint, &old.settings.types, &new)
        })?;
    }
    // A replay is queued by the link only once something is due.
    if let Some(replay) = store.read(|connection| replays::queueing_for(connection, endpoint))? {
        store.continue_replay(replay, |_| false)?;
    }
    let answer = |repair: AskedRepair| match own.settings.peer().managed {
        Some(true) => match obey(store, &hub, &repair) {
            Err(Error::Changed) => Ok((repair.id, Some(CHANGED.to_owned()))),
            Err(error @ (Error::Invalid { .. } | Error::NotFound { .. })) => Ok((repair.id, Some(error.one_line()))),
            obeyed => obeyed.map(|()| (repair.id, None)),
        },
        _ => Ok((repair.id, Some("this box takes no repairs from this hub".to_owned()))),
    };
    terms.repairs.into_iter().take(crate::limits::link::REPAIRS).map(answer).collect()
}

/// The hub's settings with the types that it accepts, if it is sent those and they are new.
pub(super) fn accepting(hub: Endpoint, terms: &Terms) -> Option<Endpoint> {
    let follows = hub.settings.peer().send_accepted && hub.unreadable().is_none();
    let accept = terms.accept.as_ref().filter(|accept| follows && **accept != hub.settings.types)?;
    pattern::check_each("accept", accept).is_ok().then(|| hub.types(accept).send_accepted(true))
}

/// Starts a replay of the events that the hub would have got, had it always had its present types.
pub(super) fn send_missed(tx: &Tx<'_>, endpoint: i64, old_types: &[String], hub: &Endpoint) -> Result<()> {
    if !flows::types(tx)?.iter().any(|it| hub.takes(it, None) && !pattern::matches_any(old_types, it)) {
        return Ok(());
    }
    let end = state::log_ends(tx)?.0;
    let missed_after = Some(invitations::own_code(tx, endpoint)?.map_or(end, |(_, sends_after)| sends_after));
    let bound = Bound { missed_after, ..Bound::default() };
    let request = ReplayRequest { endpoint: hub.name.clone(), bound, ..ReplayRequest::default() };
    let actor = Actor::new("sealpost").because("the hub has come to take their types");
    replays::add(tx, &request, &actor, (0, end), 0).map(drop)
}

fn obey(store: &Store, hub: &Peer, asked: &AskedRepair) -> Result<()> {
    let key = format!("{} {}", hub.name, crate::text::excerpt(asked.id.as_bytes()));
    if store.read(|connection| keys::created_at(connection, KeyKind::Repair, &key))?.is_some() {
        return Ok(());
    }
    let repair = match asked.action.as_str() {
        "retry" => Repair::retry().even_if_outcome_unknown(asked.outcome_unknown),
        "skip" => Repair::skip(),
        _ => return Err(Error::invalid("a box obeys only retry and skip", "make it on the box")),
    };
    let find = || {
        let listed = store.read(|connection| report::quarantine(connection, hub))?;
        listed.into_iter().find(|(item, _)| item.mark == asked.mark).ok_or(Error::Changed)
    };
    let [actor, reason] = [&asked.actor, &asked.reason].map(|it| crate::text::excerpt(it.as_bytes()));
    let (actor, repair) = (Actor::new(format!("{actor} at {}", hub.name)).because(reason), repair.key(key));
    // It is found once more after the plan, which then binds the repair to the state that the hub was shown.
    let (Item { id, at, is_message, .. }, replay) = find()?;
    let repaired = if is_message {
        let selection = MessageSelection { ids: vec![id], source: Some(at), ..MessageSelection::default() };
        let plan = store.plan_inbox_repair(&selection, &repair)?;
        find().and_then(|_| store.repair_inbox(&selection, &repair.as_planned(plan.fingerprint), &actor))?
    } else {
        let selection =
            Selection { ids: vec![id], endpoint: Some(at), replay: Some(replay as u64), ..Selection::default() };
        let plan = store.plan_repair(&selection, &repair)?;
        find().and_then(|_| store.repair(&selection, &repair.as_planned(plan.fingerprint), &actor))?
    };
    if repaired.count > 0 { Ok(()) } else { Err(Error::Changed) }
}

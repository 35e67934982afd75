//! A box's quarantine, as its hub sees it. A repair is only asked for here: the box makes it at its next exchange.

use rusqlite::Connection;
use serde::Serialize;

use super::{Action, Obstacle, Repair, Repaired};
use crate::error::Remedy;
use crate::ops::Time;
use crate::store::Topic;
use crate::tables::peer_quarantine::{self, AskedRepair, Item, Reported};
use crate::tables::{audit, peers};
use crate::{Actor, Error, Result, Store, pattern, text};

/// What a box has in quarantine that matches every field that is set.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PeerSelection {
    /// Its received messages, or with `false` its events. The default is both.
    pub messages: Option<bool>,
    /// Their ids.
    pub ids: Vec<String>,
    /// The event's endpoint or the message's source, as the box names it.
    pub at: Option<String>,
    /// The type, where `*` stands for any text.
    pub event_type: Option<String>,
    /// Text in the cause. Case does not count.
    pub cause_contains: Option<String>,
    /// One item, only while it is as it was listed.
    pub mark: Option<i64>,
}

/// An event or a message that a box last said was in its quarantine.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PeerQuarantined {
    /// Stands for the item in its present state.
    pub mark: i64,
    /// Whether the box has received it, rather than emitted it.
    pub is_message: bool,
    /// Its id.
    pub id: String,
    /// Its type.
    #[serde(rename = "type")]
    pub event_type: String,
    /// Its endpoint or source on the box.
    pub at: String,
    /// Why. It quotes no payload, answer or handler's error.
    pub cause: String,
    /// Since when, by the box's clock.
    pub since: Time,
    /// Whether its receiver may have acted on it, so that a retry needs consent.
    pub outcome_unknown: bool,
    /// `retry` or `skip`, if the box has been asked for that and has yet to answer.
    pub asked: Option<String>,
    /// Why the box did not make the last repair.
    pub refusal: Option<String>,
}

impl Store {
    /// What a box last listed of its quarantine, oldest first. A long one is listed a part at a time, and a box of an
    /// older release lists nothing: [`PeerStatus::quarantined_there`](crate::ops::PeerStatus::quarantined_there) counts all.
    ///
    /// # Errors
    /// [`Error::NotFound`] if there is no such peer, and [`Error::Invalid`] if it is a hub.
    pub fn peer_quarantine(&self, peer: &str, selection: &PeerSelection) -> Result<Vec<PeerQuarantined>> {
        let describe = |(item, asked, refusal): Reported| {
            let Item { mark, is_message, id, event_type, at, cause, since, outcome_unknown } = item;
            let (since, asked) = (Time(since), asked.map(|repair| repair.action));
            PeerQuarantined { mark, is_message, id, event_type, at, cause, since, outcome_unknown, asked, refusal }
        };
        Ok(self.read(|connection| selection.find(connection, peer))?.into_iter().map(describe).collect())
    }

    /// What [`repair_peer`](Self::repair_peer) would ask for now.
    ///
    /// # Errors
    /// Those that [`repair_peer`](Self::repair_peer) would give, but for [`Error::Changed`].
    pub fn plan_peer_repair(&self, peer: &str, selection: &PeerSelection, repair: &Repair) -> Result<Repaired> {
        Ok(self.read(|connection| choose(connection, peer, selection, repair))?.1)
    }

    /// Asks a box to retry or skip what is selected. It does so once, and only if the item is still as it was listed.
    ///
    /// # Errors
    /// [`Error::NotFound`] for an unknown peer or id. [`Error::Invalid`] for an amendment, a box that takes no repairs
    /// from this hub, or what cannot be repaired. [`Error::Changed`] if it is no longer [as planned](Repair::as_planned).
    pub fn repair_peer(
        &self,
        peer: &str,
        selection: &PeerSelection,
        repair: &Repair,
        actor: &Actor,
    ) -> Result<Repaired> {
        self.write(|tx| {
            let ((items, report), endpoint) = (choose(tx, peer, selection, repair)?, peers::find(tx, peer)?.endpoint);
            report.fingerprint.check(repair.planned)?;
            for item in items {
                let asked = AskedRepair {
                    id: self.random().id(tx.now()),
                    mark: item.mark,
                    action: repair.verb().to_owned(),
                    outcome_unknown: repair.outcome_unknown,
                    actor: text::excerpt(actor.name.as_bytes()),
                    reason: text::excerpt(actor.reason.as_deref().unwrap_or_default().as_bytes()),
                };
                peer_quarantine::ask(tx, endpoint, &asked)?;
                audit::record(tx, actor, &format!("peer {}", repair.verb()), &format!("peer {peer}, {item}"))?;
            }
            tx.wake(Topic::Link);
            Ok(report)
        })
    }
}

impl PeerSelection {
    fn find(&self, connection: &Connection, name: &str) -> Result<Vec<Reported>> {
        let peer = peers::find(connection, name)?;
        if peer.hub.is_some() {
            return Err(Error::invalid(format!("peer {name:?} is a hub"), "only a hub sees its peers' quarantines"));
        }
        let part = self.cause_contains.as_deref().unwrap_or_default().to_lowercase();
        let mut found = peer_quarantine::list(connection, peer.endpoint)?;
        found.retain(|(item, ..)| {
            self.messages.is_none_or(|it| it == item.is_message)
                && self.mark.is_none_or(|it| it == item.mark)
                && (self.ids.is_empty() || self.ids.contains(&item.id))
                && self.at.as_ref().is_none_or(|it| *it == item.at)
                && pattern::matches(self.event_type.as_deref().unwrap_or("*"), &item.event_type)
                && item.cause.to_lowercase().contains(&part)
        });
        Ok(found)
    }
}

fn choose(
    connection: &Connection,
    name: &str,
    selection: &PeerSelection,
    repair: &Repair,
) -> Result<(Vec<Item>, Repaired)> {
    repair.check_not_again()?;
    let found = selection.find(connection, name)?;
    if matches!(repair.action, Action::Amend(_)) {
        return Err(Error::invalid("a box obeys only retry and skip", format!("amend it on {name}")));
    }
    if !peers::find(connection, name)?.contact.report.is_some_and(|report| report.managed) {
        let hint = "repair it on the box, or allow this there with `sealpost peer set HUB --managed true`";
        return Err(Error::invalid(format!("{name} has not said that it takes repairs from this hub"), hint));
    }
    if let Some(id) = selection.ids.iter().find(|id| found.iter().all(|(item, ..)| item.id != **id)) {
        return Err(Error::not_found(
            format!("{name} has not listed {:?} as quarantined", text::excerpt(id.as_bytes())),
            format!("see `sealpost quarantine list --peer {name}`, and the same under `inbox`"),
        ));
    }
    let (mut items, mut report) = (Vec::new(), Repaired::default());
    for (item, asked, _) in found {
        report.fingerprint.add(&[0, item.mark], "");
        if let Some(asked) = asked {
            let cause = format!("the box has been asked to {} it", asked.action);
            report.leave_out(&item.id, Obstacle::new(cause, "wait for its next exchange"));
        } else if item.outcome_unknown && matches!(repair.action, Action::Retry) && !repair.outcome_unknown {
            let hint = "ask the receiver; skip it if it did, or else retry it with --outcome-unknown";
            let obstacle = Obstacle::new("its receiver may have acted on it", hint);
            report.leave_out(&item.id, Obstacle { remedy: Some(Remedy::Consent), ..obstacle });
        } else {
            items.push(item);
        }
    }
    report.set_count(items.len());
    Ok((items, report.unless_refused(repair, !selection.ids.is_empty())?))
}

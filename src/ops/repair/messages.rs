//! Retrying and skipping received messages. What follows in their lanes is up to `schema/1/order.sql`.

use std::collections::BTreeSet;

use rusqlite::Connection;

use super::batches::{self, stored_reason};
use super::selection::check_id_count;
use super::{Action, Obstacle, Repair, Repaired};
use crate::error::Remedy;
use crate::ops::{Fingerprint, TimeRange};
use crate::outbox::endpoint::stored;
use crate::store::Topic;
use crate::tables::messages::{self, MessageState};
use crate::tables::selections::messages::{MessageFilter, sources_with};
use crate::tables::sources;
use crate::{Actor, Error, Result, Store, Tx, pattern, text};

const AGAIN: &str = "a message that is done will take effect a second time, after any newer ones of its aggregate";

/// Received messages that match every field that is set. The default is all that are quarantined.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MessageSelection {
    /// Messages by id, in any status that the repair applies to.
    pub ids: Vec<String>,
    /// The source's name.
    pub source: Option<String>,
    /// A status other than `quarantined`, such as `unhandled`.
    pub status: Option<String>,
    /// The message's type, where `*` stands for any text.
    pub event_type: Option<String>,
    /// The aggregate's type and id.
    pub aggregate: Option<(String, String)>,
    /// When it was received.
    pub time: TimeRange,
    /// The whole reason for its status.
    pub cause: Option<String>,
    /// Text in that reason. Case does not count.
    pub cause_contains: Option<String>,
}

impl Store {
    /// What [`repair_inbox`](Self::repair_inbox) would do now.
    ///
    /// # Errors
    ///
    /// Those that [`repair_inbox`](Self::repair_inbox) would give, but for [`Error::Changed`].
    pub fn plan_inbox_repair(&self, selection: &MessageSelection, repair: &Repair) -> Result<Repaired> {
        Ok(self.read(|connection| choose(connection, selection, repair))?.1)
    }

    /// Retries or skips the selected messages, and says so in the audit log. One that is done is left alone, unless the
    /// repair is [`again`](Repair::again).
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] for an unknown source or id. [`Error::Invalid`] for an amendment, a status that the repair
    /// does not apply to, an id that several sources have, or a retry whose body is gone. [`Error::Changed`] if it is
    /// no longer [as planned](Repair::as_planned).
    pub fn repair_inbox(&self, selection: &MessageSelection, repair: &Repair, actor: &Actor) -> Result<Repaired> {
        let (positions, report) = self.read(|connection| choose(connection, selection, repair))?;
        report.fingerprint.check(repair.planned)?;
        let wake = |tx: &Tx<'_>| {
            tx.wake(Topic::Inbox);
            Ok(())
        };
        let action = format!("inbox {}{}", repair.verb(), if repair.again { " again" } else { "" });
        let apply = |tx: &Tx<'_>, (): &(), position: &i64| apply(tx, *position, repair, actor);
        Ok(Repaired { count: batches::run(self, (repair, actor, &action), &positions, wake, apply)?, ..report })
    }
}

fn choose(connection: &Connection, selection: &MessageSelection, repair: &Repair) -> Result<(Vec<i64>, Repaired)> {
    let (mut positions, mut report) = (Vec::new(), Repaired::default());
    if batches::is_repeat(connection, repair)? {
        return Ok((positions, Repaired::repeat(repair)));
    }
    let sources = &selection.sources(connection)?;
    selection.check_ids(connection, sources)?;
    let (ids, states, time) = (&selection.ids, &selection.statuses(repair)?, selection.time.bounds());
    let (cause, cause_contains) = (selection.cause.as_deref(), selection.cause_contains.as_deref());
    let filter =
        MessageFilter { ids, sources, states, aggregate: selection.aggregate.clone(), time, cause, cause_contains };
    let peers = stored::load(connection)?;
    let (mut unchanged, mut has_done) = (BTreeSet::from_iter(ids.iter().cloned()), false);
    filter.each(connection, |(position, id, event_type, state, has_body, ended_at, source)| {
        if position > Fingerprint::limit(repair.planned)
            || !pattern::matches(selection.event_type.as_deref().unwrap_or("*"), &event_type)
        {
            return;
        }
        unchanged.remove(&id);
        report.fingerprint.add(&[position, ended_at], state.as_str());
        let is_skip = matches!(repair.action, Action::Skip);
        if !is_skip && peers.values().any(|peer| peer.name == source && !peer.settings.accepts(&event_type)) {
            let hint = "add its type to the `accept` of the peer or its group, or else skip it";
            report.leave_out(&id, Obstacle::new(format!("{source} may not send {event_type}"), hint));
        } else if has_body || is_skip {
            has_done |= state == MessageState::Done;
            positions.push(position);
        } else {
            let hint = "only its id is kept, to recognise a duplicate; make up for it by hand";
            report.leave_out(&id, Obstacle::new("its body was pruned or erased", hint));
        }
    })?;
    // Skipping a lane's head first would give the next one its turn before it is skipped too.
    if matches!(repair.action, Action::Skip) {
        positions.reverse();
    }
    if has_done {
        report.warnings.push(AGAIN.to_owned());
    }
    report.set_count(positions.len());
    report.unchanged = unchanged.into_iter().collect();
    Ok((positions, report.unless_refused(repair, !ids.is_empty())?))
}

impl MessageSelection {
    fn statuses(&self, repair: &Repair) -> Result<Vec<MessageState>> {
        let possible = match repair.action {
            _ if repair.again && (self.ids.is_empty() || !matches!(repair.action, Action::Retry)) => {
                return Err(Error::invalid("only a retry of named messages can handle them again", "give their ids"));
            }
            Action::Retry if repair.again => &[MessageState::CAN_RETRY, &[MessageState::Done]].concat(),
            Action::Retry => MessageState::CAN_RETRY,
            Action::Skip => MessageState::CAN_SKIP,
            Action::Amend(_) => {
                let hint = "correct the handler and retry it, or skip it and ask its sender for a new one";
                return Err(Error::invalid("a received message cannot be amended", hint));
            }
        };
        let Some(status) = self.status.as_deref() else {
            return Ok(if self.ids.is_empty() { vec![MessageState::Quarantined] } else { possible.to_vec() });
        };
        let names = Vec::from_iter(possible.iter().map(|state| state.as_str()));
        match MessageState::parse(status).filter(|state| possible.contains(state)) {
            Some(state) => Ok(vec![state]),
            None => Err(Error::invalid(
                format!("cannot {} messages whose status is {:?}", repair.verb(), text::excerpt(status.as_bytes())),
                format!("choose one of: {}", names.join(", ")),
            )),
        }
    }

    fn sources(&self, connection: &Connection) -> Result<Vec<String>> {
        let known = sources::names(connection)?;
        match &self.source {
            None => Ok(known),
            Some(name) if known.contains(name) => Ok(vec![name.clone()]),
            Some(name) => Err(Error::not_found(
                format!("there is no source {:?}", text::excerpt(name.as_bytes())),
                "`sealpost status` lists the sources",
            )),
        }
    }

    fn check_ids(&self, connection: &Connection, sources: &[String]) -> Result<()> {
        check_id_count(&self.ids)?;
        self.ids.iter().try_for_each(|id| {
            let shown = text::excerpt(id.as_bytes());
            match &sources_with(connection, sources, id)?[..] {
                [_] => Ok(()),
                [] => Err(Error::not_found(
                    format!("there is no message {shown:?}"),
                    "give the whole id, as `sealpost inbox list` prints it",
                )
                .asking_for(Remedy::WholeId)),
                names => Err(Error::invalid(
                    format!("several sources have a message {shown:?}: {}", names.join(", ")),
                    "choose one with --source",
                )),
            }
        })
    }
}

fn apply(tx: &Tx<'_>, position: i64, repair: &Repair, actor: &Actor) -> Result<Option<String>> {
    if repair.again {
        messages::reopen(tx, position)?;
    }
    let changed = match repair.action {
        Action::Skip => messages::skip(tx, position, &stored_reason(actor, "skipped it"))?,
        _ => messages::retry(tx, position)?,
    };
    Ok(changed.map(|(id, source)| format!("message {id} from {source}")))
}

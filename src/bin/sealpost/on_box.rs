//! `--peer`, with which `quarantine` and `inbox` show and repair what is in a box's own quarantine.

use sealpost::ops::{PeerQuarantined, PeerSelection, Repair, counted};

use crate::context::Context;
use crate::failure::Result;
use crate::output;
use crate::repair::{RepairJob, RepairOptions};

/// `at` is the endpoint or the source.
pub fn selection(
    messages: bool,
    at: Option<String>,
    event_type: Option<String>,
    cause: Option<String>,
) -> PeerSelection {
    let mut selection = PeerSelection::default();
    (selection.messages, selection.at) = (Some(messages), at);
    (selection.event_type, selection.cause_contains) = (event_type, cause);
    selection
}

pub fn list(peer: &str, selection: &PeerSelection, context: &Context) -> Result {
    let store = context.store()?;
    let (all, status) = (store.peer_quarantine(peer, &PeerSelection::default())?, store.peer(peer)?);
    let place = if selection.messages == Some(true) { "SOURCE" } else { "ENDPOINT" };
    context.report(&store.peer_quarantine(peer, selection)?, |items| match items.is_empty() {
        true => say!("{peer} has listed nothing that matches"),
        false => output::table(["ID", "TYPE", place, "SINCE", "CAUSE"], items.iter().map(row)),
    });
    note_the_other_kind(peer, selection, &all);
    if let unlisted @ 1.. = status.quarantined_there().saturating_sub(all.len() as u64) {
        let why = if status.host.is_some() { "it lists more as these go" } else { "its release lists none" };
        output::note(format_args!("it has {unlisted} more in quarantine; {why}"));
    }
    status.last_contact_at.iter().for_each(|at| output::note(format_args!("this is as of its last call, about {at}")));
    Ok(())
}

fn note_the_other_kind(peer: &str, selection: &PeerSelection, all: &[PeerQuarantined]) {
    let (noun, other) = if selection.messages == Some(true) { ("event", "quarantine") } else { ("message", "inbox") };
    let others = all.iter().filter(|item| Some(item.is_message) != selection.messages).count() as u64;
    if others > 0 {
        output::note(format_args!("it also has {}: sealpost {other} list --peer {peer}", counted(others, noun)));
    }
}

fn row(item: &PeerQuarantined) -> [String; 5] {
    let repair = match (&item.asked, &item.refusal) {
        (Some(verb), _) => format!(" (asked to {verb} it)"),
        (None, Some(why)) => format!(" (it refused the repair: {why})"),
        (None, None) => String::new(),
    };
    [item.id.clone(), item.event_type.clone(), item.at.clone(), item.since.to_string(), item.cause.clone() + &repair]
}

pub fn repair(
    (peer, selection): (&str, &PeerSelection),
    (verb, repair): (&'static str, Repair),
    options: &RepairOptions,
    context: &Context,
) -> Result {
    let store = context.store()?;
    let job = RepairJob {
        verb,
        noun: if selection.messages == Some(true) { "message" } else { "event" },
        peer: Some(peer),
        has_again: false,
        is_by_id: !selection.ids.is_empty(),
        is_filtered: selection.at.is_some() || selection.event_type.is_some() || selection.cause_contains.is_some(),
        repair,
        plan: &|repair| store.plan_peer_repair(peer, selection, repair),
        apply: &|repair| store.repair_peer(peer, selection, repair, &options.why.actor()),
    };
    options.run(&job, context)?;
    note_the_other_kind(peer, selection, &store.peer_quarantine(peer, &PeerSelection::default())?);
    Ok(())
}

//! Asking a box for a repair, and removing a peer.

use super::confirm::Confirm;
use crate::dashboard::context::PageContext;
use crate::dashboard::fields::link;
use crate::dashboard::response::{Output, done};
use crate::dashboard::words::{self, Tone};
use crate::ops::{PeerSelection, Repair};
use crate::{Error, Result};

const CHANGED: &str = "Nothing was changed: the box no longer has it as your page showed it.";

fn selection(ctx: &PageContext<'_>) -> Result<PeerSelection> {
    // With no mark it would select all.
    let mark =
        ctx.fields.text("mark").parse().map_err(|_| Error::invalid("no item is named", "use the links on the page"))?;
    Ok(PeerSelection { mark: Some(mark), ..PeerSelection::default() })
}

pub(crate) fn ask_repair(ctx: &PageContext<'_>, verb: &str, error: Option<Error>) -> Result<Output> {
    let peer = ctx.fields.text("peer");
    let Some(item) = ctx.store.peer_quarantine(peer, &selection(ctx)?)?.pop() else {
        return Ok(done(Tone::Busy, CHANGED, "peers"));
    };
    let consent = [("outcome_unknown", "Send it though its receiver may have acted on it already")];
    let form = Confirm {
        action: &link(&format!("peer-{verb}"), &ctx.fields.only(&["peer", "mark"])),
        back: "peers",
        deed: &format!("Ask {peer} to {verb} it"),
        consequence: &format!("{} {} is stuck at {}: {}.", item.event_type, item.id, item.at, item.cause),
        boxes: if verb == "retry" && item.outcome_unknown { &consent } else { &[] },
        ..Confirm::default()
    };
    form.page(ctx, "Repair on a box", error)
}

pub(crate) fn repair(ctx: &PageContext<'_>, verb: &str) -> Result<Output> {
    let (peer, repair) = (ctx.fields.text("peer"), if verb == "skip" { Repair::skip() } else { Repair::retry() });
    let repair = repair.even_if_outcome_unknown(ctx.fields.has("outcome_unknown"));
    match ctx.actor().and_then(|actor| ctx.store.repair_peer(peer, &selection(ctx)?, &repair, &actor)) {
        Ok(asked) if asked.count == 0 => Ok(done(Tone::Busy, CHANGED, "peers")),
        Ok(_) => {
            Ok(done(Tone::Good, format!("{peer} is asked to {verb} it, and does so at its next exchange."), "peers"))
        }
        Err(error) => ask_repair(ctx, verb, Some(error)),
    }
}

pub(crate) fn ask_remove(ctx: &PageContext<'_>, error: Option<Error>) -> Result<Output> {
    let peer = ctx.store.peer(ctx.fields.text("peer"))?;
    let waiting = words::count(peer.outgoing.pending + peer.outgoing.replaying + peer.outgoing.quarantined, "event");
    let mut consequence = format!("Its key stops working, and its messages stay. It has {waiting} waiting for it.");
    if let Some(code) = ctx.store.code_of_peer(&peer.name)?.filter(|code| code.is_open) {
        consequence += &format!(
            " It holds a code that lets {} join.",
            words::count(u64::from(code.uses_left), "more box|more boxes")
        );
    }
    let form = Confirm {
        action: &link("remove-peer", &[("peer", &peer.name)]),
        back: "peers",
        deed: &format!("Remove {}", peer.name),
        consequence: &consequence,
        boxes: &[
            ("cancel_backlog", "Give up the events that wait for it"),
            ("stolen", "It was stolen: also close its code"),
        ],
        ..Confirm::default()
    };
    form.page(ctx, "Remove a peer", error)
}

pub(crate) fn remove(ctx: &PageContext<'_>) -> Result<Output> {
    let (name, is_stolen) = (ctx.fields.text("peer"), ctx.fields.has("stolen"));
    let removed = ctx.actor().and_then(|actor| {
        let code = ctx.store.code_of_peer(name)?.filter(|_| is_stolen);
        let joined = code.map(|code| ctx.store.close_code(&code, &actor)).transpose()?;
        ctx.store.remove_peer(name, is_stolen || ctx.fields.has("cancel_backlog"), &actor).and(Ok(joined))
    });
    match removed {
        Ok(joined) => {
            let closed =
                joined.map(|joined| format!(" Its code is closed. These joined with it: {}.", joined.join(", ")));
            Ok(done(Tone::Good, format!("{name} is removed.{}", closed.unwrap_or_default()), "peers"))
        }
        Err(error) => ask_remove(ctx, Some(error)),
    }
}

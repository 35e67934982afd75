//! Each hub or box that this file is linked to, the worst first.

use askama::Template;

use crate::dashboard::context::PageContext;
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::words;
use crate::limits::dashboard::STUCK_ON_BOXES;
use crate::ops::{GroupCode, Health, PeerQuarantined, PeerSelection, PeerStatus};
use crate::{Endpoint, Result};

/// A smaller error could be the time that the exchange took.
const CLOCK_ERROR_SHOWN_SECONDS: f64 = 5.0;

#[derive(Template)]
#[template(path = "peers.html")]
struct Peers<'a> {
    ctx: &'a PageContext<'a>,
    peers: Vec<PeerStatus>,
    /// What boxes have listed of their quarantines, each with the box's name and whether it takes repairs.
    stuck: Vec<(String, bool, PeerQuarantined)>,
    groups: Vec<Endpoint>,
    codes: Vec<GroupCode>,
}

pub(crate) fn show(ctx: &PageContext<'_>) -> Result<Output> {
    let (store, peers, mut stuck) = (ctx.store, ctx.store.peers()?, Vec::new());
    for peer in peers.iter().filter(|peer| peer.quarantined_there() > 0) {
        let items = store.peer_quarantine(&peer.name, &PeerSelection::default())?;
        stuck.extend(items.into_iter().map(|item| (peer.name.clone(), peer.managed, item)));
    }
    stuck.truncate(STUCK_ON_BOXES);
    let codes = store.group_codes()?.into_iter().filter(|code| code.is_open).collect();
    Ok(PageBody::new("Peers", &Peers { ctx, peers, stuck, groups: store.groups()?, codes })?.into())
}

impl Peers<'_> {
    fn outgoing(&self, peer: &PeerStatus) -> String {
        waiting(peer.outgoing.due() + peer.outgoing.replaying, peer.outgoing.oldest_pending_seconds)
    }

    fn incoming(&self, peer: &PeerStatus) -> String {
        peer.reported.map_or("–".to_owned(), |theirs| waiting(theirs.pending, theirs.oldest_pending_seconds))
    }

    fn clock(&self, peer: &PeerStatus) -> String {
        match peer.clock_error_seconds {
            None => "–".to_owned(),
            Some(error) if error.abs() < CLOCK_ERROR_SHOWN_SECONDS => "ok".to_owned(),
            Some(error) => format!("{} {}", words::seconds(&error.abs()), if error > 0.0 { "ahead" } else { "behind" }),
        }
    }

    fn may_invite(&self) -> bool {
        cfg!(feature = "link") && self.ctx.is_admin()
    }

    /// What its state means, where the word alone does not say.
    fn note(&self, peer: &PeerStatus) -> Option<String> {
        match peer.state {
            Health::Failing => peer.cause.as_deref().map(words::sentence),
            Health::Cloned => Some("Two boxes call with its key.".to_owned()),
            Health::Rewound => Some("It has gone back in time, and is sent again what it lost.".to_owned()),
            Health::Untaken => Some("Some of the box’s events go nowhere.".to_owned()),
            Health::Invited => peer.code_expires_at.map(|at| {
                let verb = if at.0 < self.ctx.now.0 { "expired" } else { "expires" };
                format!("It has not joined. Its code {verb} {}.", words::relative(&at, &self.ctx.now))
            }),
            _ => None,
        }
    }
}

fn waiting(count: u64, oldest_seconds: f64) -> String {
    if count == 0 { "0".to_owned() } else { format!("{} ({})", words::number(count), words::seconds(&oldest_seconds)) }
}

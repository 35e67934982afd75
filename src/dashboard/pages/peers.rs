//! Each hub or box that this file is linked to, the worst first.

use askama::Template;

use crate::Result;
use crate::dashboard::context::PageContext;
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::words;
use crate::ops::{Health, PeerStatus};

/// A smaller error could be the time that the exchange took.
const CLOCK_ERROR_SHOWN_SECONDS: f64 = 5.0;

#[derive(Template)]
#[template(path = "peers.html")]
struct Peers<'a> {
    ctx: &'a PageContext<'a>,
    peers: Vec<PeerStatus>,
}

pub(crate) fn show(ctx: &PageContext<'_>) -> Result<Output> {
    Ok(PageBody::new("Peers", &Peers { ctx, peers: ctx.store.peers()? })?.into())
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

    /// What its state means, where the word alone does not say.
    fn note(&self, peer: &PeerStatus) -> Option<String> {
        match peer.state {
            Health::Failing => peer.cause.as_deref().map(words::sentence),
            Health::Cloned => Some("Two boxes call with its key.".to_owned()),
            Health::Rewound => Some("It has gone back in time, and is sent again what it lost.".to_owned()),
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

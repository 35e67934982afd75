//! One request and what came of it, as it is written down.

use std::time::Duration;

use http::Response;

use super::Delivery;
use crate::Result;
use crate::clock::Millis;
use crate::store::Tx;
use crate::tables::attempts::{self, Blame, StatusKind};
use crate::tables::deliveries::DeliveryKey;

pub(crate) struct Attempt {
    pub(crate) at: Millis,
    pub(crate) took: Millis,
    pub(crate) blame: Blame,
    pub(crate) status: Option<u16>,
    pub(crate) status_kind: StatusKind,
    /// The error, or the start of a failure's response, which may quote the payload.
    pub(crate) excerpt: String,
    pub(crate) retry_after: Option<Duration>,
    /// Whether it had its effect, or could have had it though it failed.
    pub(crate) may_have_acted: bool,
    /// Why the rest of its answer could not be judged, though its status was a success.
    pub(crate) unclear: Option<String>,
    pub(crate) for_inbox: Option<ForInbox>,
}

/// What an accepted attempt leaves in the file's own inbox.
pub(crate) enum ForInbox {
    /// The answer of an endpoint whose replies are kept.
    Reply { response: Response<Vec<u8>>, is_whole: bool },
    /// The event itself, from a local endpoint.
    Event(Box<Delivery>),
}

impl Attempt {
    /// A peer has acknowledged it.
    #[cfg(feature = "link")]
    pub(crate) fn accepted(at: Millis) -> Self {
        Self::plain(at, 0, Blame::Accepted, b"")
    }

    pub(crate) fn plain(at: Millis, took: Millis, blame: Blame, excerpt: &[u8]) -> Self {
        Self {
            at,
            took,
            blame,
            status: None,
            status_kind: StatusKind::Plain,
            excerpt: crate::text::excerpt(excerpt),
            retry_after: None,
            may_have_acted: matches!(blame, Blame::Accepted | Blame::Unknown | Blame::LikelyEvent),
            unclear: None,
            for_inbox: None,
        }
    }

    /// What went wrong, without the response's body: fit for a log, and for grouping.
    pub(crate) fn cause(&self) -> String {
        match (&self.unclear, self.status, self.status_kind) {
            (Some(why), ..) => why.clone(),
            (None, Some(status), StatusKind::Plain) => format!("it answered {status}"),
            (None, Some(status), kind) => kind.describe(status),
            (None, None, _) => self.excerpt.clone(),
        }
    }

    /// Saves it as the `number`-th attempt of a delivery.
    pub(crate) fn record(&self, tx: &Tx<'_>, key: DeliveryKey, number: u32) -> Result<()> {
        let status = self.status.map(|status| (status, self.status_kind));
        attempts::record(tx, key, number, (self.at, self.took), (self.blame, status, &self.excerpt))
    }
}

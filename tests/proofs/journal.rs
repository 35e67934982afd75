//! What callers, receivers and operators did and were told, in order. No fault can reach it.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::shop::Order;

/// An order's number and an endpoint's name.
pub type DeliveryId = (u64, String);

/// Frozen fixtures hold these, so a variant may be added but not changed.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub enum Fact {
    /// Noted before the write begins.
    Offered(Order),
    /// The write returned `Ok`.
    Saved(u64),
    /// Another program's commit returned, with `synchronous=NORMAL`.
    SavedUnsynced(u64),
    /// The write returned an error that says nothing was saved.
    Refused(u64),
    /// What the body of the next `Sent` has in it.
    Carried {
        leg: DeliveryId,
        template: Option<u64>,
        breach: bool,
        personal: bool,
    },
    /// A request reached a receiver.
    Sent {
        leg: DeliveryId,
        id: String,
        sequence: Option<u64>,
        digest: String,
    },
    Answered {
        leg: DeliveryId,
        id: String,
        answer: Answer,
    },
    /// The warehouse's inbox answered 200.
    Stored(String),
    /// An operator is about to skip or cancel it.
    Waived(DeliveryId),
    /// An operator is about to retry it.
    Retried(DeliveryId),
    /// An operator is about to put a correction in its place.
    Amended(DeliveryId),
    /// The endpoint is about to let events pass a quarantined one.
    Lenient(String),
    /// Every type has its contract, for the whole history.
    Contracts,
    /// The endpoint takes no personal data, for the whole history.
    Withholds(String),
    /// The endpoint has this template from here on, or none.
    Templated {
        endpoint: String,
        template: Option<u64>,
    },
    /// The program is about to cancel this order by its key.
    Cancelling(u64),
    Cancelled {
        order: u64,
        won: bool,
    },
    /// What the sender's clock shows from here on, in milliseconds since 1970.
    Clock(u64),
    /// Pruning is about to start.
    Pruning {
        archived: bool,
    },
    /// A replay to this endpoint is about to be asked for.
    Replaying(String),
    /// That replay was accepted, and must send at least these.
    ReplayRecorded {
        endpoint: String,
        orders: Vec<u64>,
    },
    /// An operator is about to cancel a replay to this endpoint, or to change what the endpoint takes.
    ReplaysWaived(String),
    /// A backup with this name is about to start.
    BackingUp(String),
    BackedUp(String),
    /// A relay's step recorded attempts at an endpoint whose lease `holder` had claimed last.
    Settled {
        endpoint: String,
        by: u64,
        holder: u64,
    },
    /// Something after which a request may be repeated: a crash, a stall, a step of the clock.
    Upset(String),
    PowerCut,
    /// Only for whoever reads a failure.
    Note(String),
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize)]
pub enum Answer {
    Accepted,
    /// The receiver acted, and the sender never heard.
    Lost,
    /// A failure that may be held against the event.
    Blamed,
    /// A failure that is the endpoint's.
    Outage,
}

#[derive(Clone, Default)]
pub struct Journal {
    facts: Arc<Mutex<Vec<Fact>>>,
    file: Option<Arc<File>>,
}

impl Journal {
    pub fn with(facts: Vec<Fact>) -> Self {
        Self { facts: Arc::new(facts.into()), file: None }
    }

    /// Also appends to a file, which several processes may share, and which outlives a kill.
    pub fn appending_to(path: &Path) -> Self {
        Self { file: Some(File::options().create(true).append(true).open(path).unwrap().into()), ..Self::default() }
    }

    /// A line that a kill cut short is left out: its process died before it could act on that fact.
    pub fn read(path: &Path) -> Vec<Fact> {
        let text = fs::read_to_string(path).unwrap();
        let whole = |line: &str| serde_json::from_str(line.strip_suffix(';')?).map(Some).unwrap();
        text.lines().filter_map(whole).collect()
    }

    pub fn note(&self, fact: Fact) {
        if let Some(mut file) = self.file.as_deref() {
            file.write_all(format!("\n{};", serde_json::json!(fact)).as_bytes()).unwrap();
        }
        self.facts.lock().push(fact);
    }

    pub fn facts(&self) -> Vec<Fact> {
        self.facts.lock().clone()
    }

    pub fn len(&self) -> usize {
        self.facts.lock().len()
    }
}

//! How an endpoint, a source or a peer is doing.

use std::fmt;

use serde::Serialize;

/// How an endpoint, a source or a peer is doing. They are in order from the worst.
///
/// A peer is an endpoint and a source too, and has the same one as each. Any but `Ok` and `Shadow` has its
/// [`Trouble`](crate::ops::Trouble).
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Health {
    /// Events name it as their only target, and there is no such endpoint.
    Missing,
    /// Several events failed in a row. Unless one succeeds soon, it gets one probe at a time.
    Away,
    /// Its last request failed, and events wait. For a hub: calls to it fail.
    Failing,
    /// It has a stored setting that this build cannot read, so its events wait for a build that can.
    Unreadable,
    /// A peer has had no exchange lately, or a source that is watched has sent nothing.
    Silent,
    /// Two machines use a peer's key.
    Cloned,
    /// It has lately gone back in time.
    Rewound,
    /// Something of its is in quarantine. For a peer that counts both directions, and both sides.
    Stuck,
    /// A box has events that go neither to its hub nor anywhere else.
    Untaken,
    /// A box has a code, and has not joined.
    Invited,
    /// Nothing is sent to it until it is resumed. What it sends is still received.
    Paused,
    /// No handler has taken any of its messages.
    Unhandled,
    /// Its events or messages have waited too long, or too many do.
    Behind,
    /// Deliveries are rendered, and not sent.
    Shadow,
    /// Nothing is known against it.
    #[default]
    Ok,
}

impl Health {
    /// Whether it needs nobody.
    pub fn is_well(self) -> bool {
        self >= Self::Shadow
    }
}

impl fmt::Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

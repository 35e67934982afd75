//! Where an event stands.

use std::str::FromStr;

use serde::Serialize;

use crate::tables::deliveries::DeliveryState;
use crate::tables::text_enum::text_enum;
use crate::{Error, Result, text};

text_enum! {
    /// Where an event stands at one endpoint. For the event as a whole, it is the first of these that holds at any.
    #[derive(Ord, PartialOrd, Serialize)]
    #[serde(rename_all = "lowercase")]
    #[non_exhaustive]
    pub enum EventState {
        /// Set aside until a person acts.
        Quarantined = "quarantined",
        /// On its way, routed or not.
        Pending = "pending",
        /// A person gave up on it.
        Skipped = "skipped",
        /// Called off with its endpoint, by an erasure or with its replay.
        Cancelled = "cancelled",
        /// It waited longer than the endpoint's `expire_after`.
        Expired = "expired",
        /// A correction took its place.
        Amended = "amended",
        /// The endpoint accepted it.
        Delivered = "delivered",
        /// A newer event of its aggregate and type went in its place, by the endpoint's `latest_only`.
        Superseded = "superseded",
        /// Rendered for a shadow endpoint, and not sent.
        Shadowed = "shadowed",
        /// No endpoint took its type when it was routed.
        Unwanted = "unwanted",
        /// The endpoint's `when` turned it down.
        Filtered = "filtered",
    }
}

impl EventState {
    /// The state of the delivery that gives an event this one. An unwanted event has no delivery.
    pub(crate) fn of_delivery(self) -> Option<DeliveryState> {
        DeliveryState::parse(self.as_str())
    }
}

impl FromStr for EventState {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Self::parse(&name.trim().to_ascii_lowercase()).ok_or_else(|| {
            let problem = format!("{:?} is not a state of an event", text::excerpt(name.as_bytes()));
            Error::invalid(problem, format!("the states are: {}", Self::NAMES.join(", ")))
        })
    }
}

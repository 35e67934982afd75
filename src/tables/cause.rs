//! Why a delivery was quarantined: a value for code to decide on, and a sentence for a person.

use std::fmt;

use super::text_enum::text_enum;

text_enum! {
    /// Why a delivery was quarantined. A skipped one keeps its cause, and a retry clears it.
    pub(crate) enum Cause {
        /// No request could be made of it, as when its filter fails or it breaks its contract.
        Unsendable = "unsendable",
        /// Its last attempt was refused for good, or used up its retries.
        Failed = "failed",
        /// The receiver may have acted on it and would not know a repeat, so a retry needs a person's consent.
        OutcomeUnknown = "outcome-unknown",
    }
}

/// A cause with its details. Only people read the text.
#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct Reason {
    pub(crate) cause: Cause,
    pub(crate) text: String,
}

impl Cause {
    pub(crate) fn because(self, details: impl fmt::Display) -> Reason {
        let text = match self {
            Self::OutcomeUnknown => format!("outcome unknown: {details}"),
            Self::Unsendable | Self::Failed => details.to_string(),
        };
        Reason { cause: self, text }
    }
}

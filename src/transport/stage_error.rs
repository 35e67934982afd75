//! An attempt that failed at some stage, and the outcome that this means.

use std::io;

use super::{Deferral, Outcome, Stage, descriptors};

/// An attempt that got no answer. The reason holds no credentials.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{stage}: {reason}")]
pub(crate) struct StageError {
    pub(super) stage: Stage,
    pub(super) reason: String,
    /// Set if neither the endpoint nor the event is at fault.
    pub(super) deferral: Option<Deferral>,
}

impl Stage {
    pub(super) fn failed(self, reason: impl Into<String>) -> StageError {
        StageError { stage: self, reason: reason.into(), deferral: None }
    }

    /// For a system call that failed before the request left.
    pub(super) fn failed_in(self, what: &str, error: &io::Error) -> StageError {
        let failure = self.failed(format!("{what}: {error}"));
        if descriptors::is_shortage(error) { failure.for_shortage() } else { failure }
    }
}

impl StageError {
    /// Puts it down to this process's lack of a descriptor or a thread.
    pub(super) fn for_shortage(self) -> Self {
        Self { deferral: Some(Deferral::Shortage(self.to_string())), ..self }
    }
}

impl From<StageError> for Outcome {
    fn from(failure: StageError) -> Self {
        if let Some(deferral) = failure.deferral {
            return Self::Deferred(deferral);
        }
        match failure.stage {
            Stage::Answer => Self::Unknown(failure.reason),
            _ => Self::Unreachable(failure.to_string()),
        }
    }
}

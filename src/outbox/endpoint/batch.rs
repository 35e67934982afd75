//! The setting `batch`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::duration::Period;
use crate::{Error, Result, limits};

/// How an endpoint gets many events in one request: by default as a JSON list of what each one's body would have been.
///
/// ```
/// use std::time::Duration;
///
/// let batch = sealpost::Batch::new(500).wait(Duration::from_secs(2)).field("batch");
/// let analytics = sealpost::Endpoint::unsigned("analytics", "https://stats.example/batch").batch(batch);
/// ```
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields, expecting = "a table, such as { max = 100 }")]
#[must_use]
pub struct Batch {
    pub(crate) max: usize,
    pub(crate) max_bytes: usize,
    pub(crate) wait: Period,
    pub(crate) field: Option<String>,
    pub(crate) lines: bool,
}

impl Default for Batch {
    fn default() -> Self {
        Self::new(limits::BATCH_EVENTS)
    }
}

impl Batch {
    /// Of at most so many events.
    pub fn new(max: usize) -> Self {
        Self { max, max_bytes: limits::BATCH_BYTES, wait: Period(Duration::ZERO), field: None, lines: false }
    }

    /// The largest body. An event that is larger goes alone. Default: 1 MiB.
    pub fn max_bytes(self, max_bytes: usize) -> Self {
        Self { max_bytes, ..self }
    }

    /// How long an event may wait for its batch to fill. Default: not at all.
    pub fn wait(self, wait: Duration) -> Self {
        Self { wait: Period(wait), ..self }
    }

    /// Puts the list in an object, under this name.
    pub fn field(self, name: impl Into<String>) -> Self {
        Self { field: Some(name.into()), ..self }
    }

    /// Sends one line for each event, in place of a list.
    pub fn lines(self) -> Self {
        Self { lines: true, ..self }
    }

    pub(super) fn check(&self) -> Result<()> {
        let (problem, hint) = if !(1..=limits::BATCH_EVENTS_CEILING).contains(&self.max) {
            (format!("batch.max is {}", self.max), format!("use 1 to {}", limits::BATCH_EVENTS_CEILING))
        } else if !(1..=limits::BATCH_BYTES_CEILING).contains(&self.max_bytes) {
            (format!("batch.max_bytes is {}", self.max_bytes), format!("use 1 to {}", limits::BATCH_BYTES_CEILING))
        } else if self.wait.0 > limits::BATCH_WAIT {
            (format!("batch.wait is {}", self.wait), format!("use at most {}", Period(limits::BATCH_WAIT)))
        } else if self.field.as_ref().is_some_and(|name| self.lines || name.is_empty()) {
            ("batch.field is empty, or is set beside batch.lines".to_owned(), "give a name, or lines = true".to_owned())
        } else {
            return Ok(());
        };
        Err(Error::invalid(problem, hint))
    }
}

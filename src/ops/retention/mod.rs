//! Deleting what is finished and old.

mod archive;
pub(super) mod chore;
mod sweep;
pub(super) mod timeline;

use std::path::{self, Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::duration::Period;
use crate::tables::selections::retention::Cutoff;
use crate::tables::state;
use crate::{Error, Result, Store, limits};

/// How long finished things are kept. It reads from the config's `[retention]` section.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct Retention {
    payloads: Period,
    keys: Period,
    longest_silence: Period,
    archive: Option<PathBuf>,
    #[serde(skip)]
    trust_clock: bool,
    #[serde(skip)]
    planned: Option<Cutoffs>,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            payloads: Period(limits::KEEP_PAYLOADS),
            keys: Period(limits::KEEP_KEYS),
            longest_silence: Period(limits::LONGEST_SILENCE),
            archive: None,
            trust_clock: false,
            planned: None,
        }
    }
}

impl Retention {
    /// How long finished events and the bodies of handled messages stay. The default is 30 days.
    pub fn payloads(self, age: Duration) -> Self {
        Self { payloads: Period(age), ..self }
    }

    /// How long a repeat is recognised: inbox ids and events' keys. The default is 90 days.
    pub fn keys(self, age: Duration) -> Self {
        Self { keys: Period(age), ..self }
    }

    /// The longest time with nothing written that counts as time passed, when the system's uptime cannot confirm it.
    /// A longer one is taken for a jump of the clock. The default is 8 days.
    pub fn longest_silence(self, silence: Duration) -> Self {
        Self { longest_silence: Period(silence), ..self }
    }

    /// Writes events and messages to JSON Lines files in this folder, and syncs them, before they are deleted.
    pub fn archive(self, folder: impl Into<PathBuf>) -> Self {
        Self { archive: Some(folder.into()), ..self }
    }

    /// Makes a relative archive folder count from `folder`.
    pub fn relative_to(self, folder: impl AsRef<Path>) -> Self {
        Self { archive: self.archive.map(|archive| folder.as_ref().join(archive)), ..self }
    }

    /// Takes the clock and every row's time at face value. What was written while the clock was behind goes early.
    /// This is for one prune, and is never stored.
    pub fn trust_clock(self) -> Self {
        Self { trust_clock: true, ..self }
    }

    /// Binds a prune to what [`Store::plan_prune`] counted with these settings: whatever has come of age since is
    /// left for the next. This is for one prune, and is never stored.
    pub fn as_planned(self, plan: &Pruned) -> Self {
        Self { planned: Some(plan.cutoffs.clone()), ..self }
    }

    /// Refuses settings that cannot work together.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if keys would be kept for less time than payloads, or a time is over 100 years.
    pub fn check(&self) -> Result<()> {
        if self.keys < self.payloads {
            return Err(Error::invalid(
                format!(
                    "retention: keys ({}) would be kept for less time than payloads ({})",
                    self.keys, self.payloads
                ),
                "keep keys at least as long, or a message that is still in the file could be handled twice",
            ));
        }
        if self.keys.0.max(self.longest_silence.0) > limits::LONGEST_RETENTION {
            return Err(Error::invalid(
                "retention: a time is over 100 years",
                "use \"36500d\" to keep things for good",
            ));
        }
        Ok(())
    }
}

/// What a prune deleted, or would delete.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// Events, with their deliveries and attempts.
    pub events: u64,
    /// Bodies of inbox messages.
    pub bodies: u64,
    /// Rows of inbox messages, by which a repeat is recognised.
    pub messages: u64,
    /// Keys of events.
    pub keys: u64,
    /// The transactions that it takes.
    #[serde(skip)]
    pub batches: u64,
    /// How far the clock has moved since the last prune with nothing to confirm it. That time adds to no row's age.
    pub uncounted_seconds: u64,
    #[serde(skip)]
    cutoffs: Cutoffs,
}

/// How far a prune reaches. `None` where nothing is old enough.
#[derive(Clone, Debug, Default)]
struct Cutoffs {
    payloads: Option<Cutoff>,
    keys: Option<Cutoff>,
    expired_until: crate::clock::Millis,
}

/// They move with the clock, and two prunes are equal if their counts are.
impl PartialEq for Cutoffs {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Cutoffs {}

impl Pruned {
    /// Whether nothing is old enough.
    pub fn is_empty(&self) -> bool {
        self.batches == 0
    }
}

impl Store {
    /// Keeps these settings in the file, where the [`Chores`](crate::Chores) of every program find them.
    ///
    /// # Errors
    ///
    /// Those of [`Retention::check`], and [`Error::Invalid`] if the archive's path is empty or not UTF-8.
    pub fn set_retention(&self, retention: &Retention) -> Result<()> {
        retention.check()?;
        let unusable =
            |cause: String| Error::invalid(format!("retention: archive: {cause}"), "name a folder, in UTF-8");
        // Other programs run in other folders.
        let archive = retention.archive.as_ref().map(path::absolute).transpose();
        let stored = Retention { archive: archive.map_err(|error| unusable(error.to_string()))?, ..retention.clone() };
        let stored = serde_json::to_string(&stored).map_err(|error| unusable(error.to_string()))?;
        self.write(|tx| state::set_retention(tx, &stored))
    }

    /// The settings that the file holds, or else the defaults.
    ///
    /// # Errors
    ///
    /// [`Error::Invalid`] if the stored settings cannot be read.
    pub fn retention(&self) -> Result<Retention> {
        let stored = self.read(state::retention)?;
        serde_json::from_str(&stored).map_err(|error| {
            Error::invalid(format!("the file's retention cannot be read: {error}"), "set it again with `sealpost init`")
        })
    }
}

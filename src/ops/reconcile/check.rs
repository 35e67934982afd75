//! What a check looks for, and how often.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rusqlite::Connection;

use super::export::Export;
use crate::duration::Period;
use crate::{Error, Result, limits, pattern, text};

/// A named search for what should have happened and did not. It only reads.
///
/// It also deserializes from a config's `[checks.NAME]` table; give it its name with [`named`](Self::named).
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let store = sealpost::Store::open(folder.path().join("shop.db"))?;
/// use sealpost::ops::Check;
///
/// store.write(|tx| Ok(tx.execute_batch(
///     "CREATE TABLE orders (id, created_at); INSERT INTO orders VALUES (42, CURRENT_TIMESTAMP)",
/// )?))?;
/// let check = Check::missing_event("orders", "SELECT id, created_at FROM orders", "order", "order.created");
/// assert_eq!(store.run_check(&check)?.findings[0].id, "42");
/// # Ok::<(), sealpost::Error>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Check {
    pub(super) name: String,
    pub(super) kind: Kind,
    pub(super) every: Period,
    pub(super) look_back: Option<Period>,
    pub(super) timeout: Period,
    pub(super) ignore: BTreeSet<String>,
    /// A method that was called on a kind of check that has no such setting.
    misplaced: Option<&'static str>,
}

type Finder = Arc<dyn Fn(&Connection, SystemTime) -> Result<Vec<String>> + Send + Sync>;

#[derive(Clone)]
pub(super) enum Kind {
    MissingEvent { rows: String, aggregate: String, event: String },
    MissingRow { event: String, within: Period, rows: String },
    MissingMessage { event: String, within: Period, source: String, message: String },
    LateDelivery { within: Period, endpoint: Option<String> },
    Export { source: String, message: String, export: Export },
    Query(String),
    Custom(Finder),
}

impl Check {
    /// Finds rows with no event of a type. `rows` selects each row's aggregate id, and then its time.
    pub fn missing_event(
        name: impl Into<String>,
        rows: impl Into<String>,
        aggregate_type: impl Into<String>,
        event_type: impl Into<String>,
    ) -> Self {
        Self::new(
            name,
            Kind::MissingEvent { rows: rows.into(), aggregate: aggregate_type.into(), event: event_type.into() },
        )
    }

    /// Finds events older than `within` that led to no row. `rows` selects the aggregate ids, or event ids, that did.
    pub fn missing_row(
        name: impl Into<String>,
        event_type: impl Into<String>,
        within: Duration,
        rows: impl Into<String>,
    ) -> Self {
        Self::new(name, Kind::MissingRow { event: event_type.into(), within: Period(within), rows: rows.into() })
    }

    /// Finds events older than `within` after which `source` sent no message with their aggregate or their id.
    pub fn missing_message(
        name: impl Into<String>,
        event_type: impl Into<String>,
        within: Duration,
        source: impl Into<String>,
    ) -> Self {
        let (event, source) = (event_type.into(), source.into());
        Self::new(name, Kind::MissingMessage { event, within: Period(within), source, message: "*".into() })
    }

    /// Finds events older than `within` that are still pending or quarantined.
    pub fn late_delivery(name: impl Into<String>, within: Duration) -> Self {
        Self::new(name, Kind::LateDelivery { within: Period(within), endpoint: None })
    }

    /// Finds the ids in a provider's CSV file or plain list that no message from `source` has, as its id or as its
    /// aggregate's. The file is read at each run.
    pub fn export(name: impl Into<String>, source: impl Into<String>, file: impl Into<PathBuf>) -> Self {
        let export = Export { file: file.into(), column: None, time_column: None };
        Self::new(name, Kind::Export { source: source.into(), message: "*".into(), export })
    }

    /// Finds each id that `rows` selects. If it also selects a time, the look back applies.
    pub fn query(name: impl Into<String>, rows: impl Into<String>) -> Self {
        Self::new(name, Kind::Query(rows.into()))
    }

    /// Finds the ids that `find` returns. It gets a read-only snapshot, and the time to look back to.
    pub fn custom(
        name: impl Into<String>,
        find: impl Fn(&Connection, SystemTime) -> Result<Vec<String>> + Send + Sync + 'static,
    ) -> Self {
        Self::new(name, Kind::Custom(Arc::new(find)))
    }

    /// How often the chores run it. The default is an hour.
    pub fn every(self, interval: Duration) -> Self {
        Self { every: Period(interval), ..self }
    }

    /// Looks at nothing older. In any case it stops at the installation, and at what has been pruned.
    pub fn look_back(self, span: Duration) -> Self {
        Self { look_back: Some(Period(span)), ..self }
    }

    /// Stops its queries after this long. The default is a minute.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Period(timeout), ..self }
    }

    /// Leaves out findings that have been dealt with some other way, by id or by aggregate, as `order/42`.
    pub fn ignore(self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { ignore: ids.into_iter().map(Into::into).collect(), ..self }
    }

    /// For a missing message or an export: only messages of this type count. `*` stands for any text.
    pub fn message(mut self, message_type: impl Into<String>) -> Self {
        match &mut self.kind {
            Kind::MissingMessage { message, .. } | Kind::Export { message, .. } => *message = message_type.into(),
            _ => self.misplaced = Some("message"),
        }
        self
    }

    /// For late deliveries: only those to this endpoint.
    pub fn endpoint(mut self, name: impl Into<String>) -> Self {
        match &mut self.kind {
            Kind::LateDelivery { endpoint, .. } => *endpoint = Some(name.into()),
            _ => self.misplaced = Some("endpoint"),
        }
        self
    }

    /// For an export: the heading of the ids. The default is `event id`, `webhook id`, `message id` or `id`.
    pub fn column(mut self, heading: impl Into<String>) -> Self {
        match &mut self.kind {
            Kind::Export { export, .. } => export.column = Some(heading.into()),
            _ => self.misplaced = Some("column"),
        }
        self
    }

    /// For an export: the heading of the times, or an empty one for none. The default starts with `created`.
    pub fn time_column(mut self, heading: impl Into<String>) -> Self {
        match &mut self.kind {
            Kind::Export { export, .. } => export.time_column = Some(heading.into()),
            _ => self.misplaced = Some("time_column"),
        }
        self
    }

    /// Sets the name.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: name.into(), ..self }
    }

    /// Counts an export's relative path from `folder`.
    pub fn relative_to(mut self, folder: impl AsRef<Path>) -> Self {
        if let Kind::Export { export, .. } = &mut self.kind {
            export.file = folder.as_ref().join(&export.file);
        }
        self
    }

    fn new(name: impl Into<String>, kind: Kind) -> Self {
        let (every, timeout) = (Period(limits::CHECK_INTERVAL), Period(limits::CHECK_TIME));
        Self { name: name.into(), kind, every, look_back: None, timeout, ignore: BTreeSet::new(), misplaced: None }
    }

    pub(super) fn label(&self) -> String {
        format!("check {:?}", self.name)
    }

    /// Refuses a name or a setting that is wrong whatever the file holds.
    ///
    /// # Errors
    /// [`Error::Invalid`], which names the setting.
    pub fn check(&self) -> Result<()> {
        text::check_name("check", &self.name)?;
        self.validate_settings().map_err(|error| error.within(self.label()))
    }

    pub(super) fn validate_settings(&self) -> Result<()> {
        if let Some(key) = self.misplaced {
            return Err(misplaced(key));
        }
        let periods = [("every", Some(self.every)), ("timeout", Some(self.timeout)), ("look_back", self.look_back)];
        let is_usable = |Period(period)| !period.is_zero() && period <= limits::LONGEST_WAIT;
        if let Some((key, _)) = periods.iter().find(|(_, period)| !period.is_none_or(is_usable)) {
            return Err(Error::invalid(format!("{key} is zero or over ten years"), "give a duration such as \"1h\""));
        }
        match &self.kind {
            Kind::MissingRow { within, .. }
            | Kind::MissingMessage { within, .. }
            | Kind::LateDelivery { within, .. }
                if self.look_back.is_some_and(|look_back| look_back <= *within) =>
            {
                Err(Error::invalid("look_back is not longer than within, so it could find nothing", "raise look_back"))
            }
            Kind::MissingEvent { event, .. } | Kind::MissingRow { event, .. } | Kind::MissingMessage { event, .. } => {
                pattern::check(std::slice::from_ref(event))
            }
            _ => Ok(()),
        }
    }

    /// In words that fit an alert.
    pub(super) fn looks_for(&self) -> String {
        let messages = |message: &str| if message == "*" { "message".to_owned() } else { format!("{message} message") };
        match &self.kind {
            Kind::MissingEvent { aggregate, event, .. } => format!("{aggregate} rows with no {event} event"),
            Kind::MissingRow { event, within, .. } => format!("{event} events with no row after {within}"),
            Kind::MissingMessage { event, within, source, message } => {
                format!("{event} events with no {} from {source} after {within}", messages(message))
            }
            Kind::LateDelivery { within, endpoint: None } => format!("events not delivered after {within}"),
            Kind::LateDelivery { within, endpoint: Some(name) } => {
                format!("events not delivered to {name} after {within}")
            }
            Kind::Export { source, message, .. } => format!("exported ids with no {} from {source}", messages(message)),
            Kind::Query(_) | Kind::Custom(_) => "ids that its own search returns".to_owned(),
        }
    }
}

pub(super) fn misplaced(key: &str) -> Error {
    Error::invalid(format!("{key} is not a setting of this kind of check"), "remove it, or change the kind")
}

crate::secret::debug_fields!(Check, |it| name = it.name, looks_for = it.looks_for());

pub(super) fn validate_all(checks: &[Check]) -> Result<()> {
    let mut names = BTreeSet::new();
    checks.iter().try_for_each(|check| {
        if !names.insert(&check.name) {
            return Err(Error::invalid(format!("{} is given twice", check.label()), "give each check its own name"));
        }
        check.check()
    })
}

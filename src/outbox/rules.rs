//! What an event may hold. The trigger in `schema/3/outbox.sql` has the same rules for SQL.

use rusqlite::Connection;

use super::event::{Event, Payload};
use crate::clock::{self, Millis};
use crate::json::{self, Token};
use crate::store::Store;
use crate::tables::state;
use crate::{Error, Result, limits, text};

/// The rules for payloads that are kept in the file.
pub(crate) struct PayloadRules {
    size_limit: usize,
    /// Folded names, each between commas.
    denied_fields: String,
}

impl PayloadRules {
    pub(crate) fn load(connection: &Connection) -> Result<Self> {
        state::payload_rules(connection).map(|(size_limit, denied_fields)| Self { size_limit, denied_fields })
    }

    pub(crate) fn denies(&self, field: &str) -> bool {
        let mut folded = fold(field);
        folded.insert(0, ',');
        folded.push(',');
        self.denied_fields.contains(&folded)
    }

    pub(crate) fn check(&self, payload: &str) -> Result<()> {
        if payload.len() > self.size_limit {
            return Err(Error::refused(
                format!("the payload is {} bytes, over the size limit of {}", payload.len(), self.size_limit),
                "send a reference to the data instead, or raise the payload limit",
            ));
        }
        if let Some(flaw) = json::flaw(payload) {
            let hint = "give one JSON value, such as {\"id\": 42}";
            return Err(Error::refused(format!("the payload is not JSON: {flaw}"), hint));
        }
        json::walk(payload.as_bytes()).try_for_each(|token| match token {
            Token::Opens(depth) if depth > limits::PAYLOAD_DEPTH => Err(Error::refused(
                format!("the payload is nested deeper than {} levels", limits::PAYLOAD_DEPTH),
                "flatten it",
            )),
            Token::Field(written) => match serde_json::from_slice::<String>(written) {
                Ok(field) if self.denies(&field) => Err(Error::refused(
                    format!(
                        "the payload has the field {:?}, which is on the deny-list",
                        text::excerpt(field.as_bytes())
                    ),
                    "leave it out, or change the denied fields",
                )),
                _ => Ok(()),
            },
            Token::Opens(_) => Ok(()),
        })
    }
}

/// `card_number`, `cardNumber` and `Card-Number` are one name.
pub(crate) fn fold(field: &str) -> String {
    let mut folded = String::with_capacity(field.len() + 2);
    folded.extend(field.chars().filter(|c| !"_- ".contains(*c)).map(|c| c.to_ascii_lowercase()));
    folded
}

impl Store {
    /// Checks an event against the rules, as an emit does, and saves nothing.
    ///
    /// # Errors
    /// [`Error::Refused`] with the rule that it breaks.
    pub fn check_event(&self, event: &Event) -> Result<()> {
        self.read(|connection| check(connection, event, self.now()))
    }

    /// Sets the largest payload, in bytes: 1 MiB at first, 64 MiB at most.
    ///
    /// The limit is kept in the file, and binds every program that emits to it.
    ///
    /// # Errors
    /// [`Error::Invalid`] if `bytes` is 0 or over 64 MiB.
    pub fn set_payload_limit(&self, bytes: usize) -> Result<()> {
        if !(1..=limits::PAYLOAD_BYTES_CEILING).contains(&bytes) {
            return Err(Error::invalid(
                format!("a payload limit of {bytes} bytes cannot be used"),
                format!("choose one from 1 to {}", limits::PAYLOAD_BYTES_CEILING),
            ));
        }
        self.write(|tx| state::set_payload_limit(tx, bytes))
    }

    /// Replaces the field names that no payload may have at any depth. Case, `_`, `-` and spaces do not count.
    ///
    /// At first they are `card_number`, `credit_card_number`, `cvc`, `cvv`, `password`, `passwd`, `token`,
    /// `access_token`, `refresh_token` and `api_key`. The list is kept in the file, and binds every program.
    ///
    /// # Errors
    /// [`Error::Invalid`] if a name is empty or holds a comma.
    pub fn set_denied_fields(&self, fields: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        let mut list = ",".to_owned();
        for field in fields {
            let folded = fold(field.as_ref());
            if folded.is_empty() || folded.contains(',') {
                return Err(Error::invalid(
                    format!("denied field {:?} is not one field's name", field.as_ref()),
                    "list each name on its own",
                ));
            }
            list.extend([&folded, ","]);
        }
        self.write(|tx| state::set_denied_fields(tx, &list))
    }
}

pub(super) fn check(connection: &Connection, event: &Event, now: Millis) -> Result<()> {
    check_labels(event)?;
    if event.version == 0 {
        return Err(Error::refused("the version is 0", "count versions from 1"));
    }
    if event.at.is_some() && !event.delay.is_zero() {
        return Err(Error::refused("it has both a time and a delay", "give one of the two"));
    }
    if clock::duration(event.delay_from(now)) > limits::LONGEST_WAIT {
        return Err(Error::refused("the delay is over ten years", "shorten it, or check this machine's clock"));
    }
    if event.restart && event.key.is_none() {
        return Err(Error::refused("restart has no key", "give the key of the timer"));
    }
    match &event.payload {
        Payload::Json(payload) => PayloadRules::load(connection)?.check(payload),
        Payload::Unwritable(cause) => {
            Err(Error::refused(format!("the payload is not JSON: {cause}"), "use a value that serde_json can write"))
        }
        Payload::Forwarded(..) => Ok(()),
    }
}

pub(crate) fn check_labels(event: &Event) -> Result<()> {
    if event.event_type.trim_matches(' ').is_empty() {
        return Err(Error::refused("the event type is empty", "give one such as \"order.created\""));
    }
    check_label("event type", &event.event_type)?;
    if let Some((aggregate_type, id)) = &event.aggregate {
        if aggregate_type.is_empty() || id.is_empty() {
            return Err(Error::refused("the aggregate's type or id is empty", "give both, or no aggregate"));
        }
        check_label("aggregate type", aggregate_type)?;
        check_label("aggregate id", id)?;
    }
    event.correlation_id.iter().try_for_each(|id| check_label("correlation id", id))?;
    event.target.iter().try_for_each(|name| check_label("target endpoint", name))?;
    match event.key.as_deref() {
        Some("") => Err(Error::refused("the key is empty", "give a value, or no key")),
        Some(key) => check_length("key", key),
        None => Ok(()),
    }
}

/// These values go into HTTP headers, NATS subjects and logs, where a control character could start a new line.
fn check_label(what: &str, label: &str) -> Result<()> {
    check_length(what, label)?;
    if label.contains(char::is_control) {
        return Err(Error::refused(format!("the {what} {label:?} has a control character"), "remove it"));
    }
    Ok(())
}

fn check_length(what: &str, label: &str) -> Result<()> {
    if label.len() > limits::LABEL_BYTES {
        return Err(Error::refused(format!("the {what} is over {} bytes", limits::LABEL_BYTES), "shorten it"));
    }
    Ok(())
}

//! Keeps one patch from giving many customers the same address.

use std::collections::HashMap;

use rusqlite::Connection;
use serde_json::Value;

use crate::error::Remedy;
use crate::outbox::contract::fields::ROOT;
use crate::outbox::contract::personal;
use crate::outbox::endpoint::Kind;
use crate::outbox::endpoint::stored::StoredEndpoints;
use crate::tables::selections::deliveries::Selected;
use crate::tables::{contracts, events};
use crate::{Endpoint, Error, Result, path, text};

/// Refuses a patch that sets a recipient or a personal field unless the chosen events agree in that field and in
/// all personal ones.
pub(super) fn check_patch(
    connection: &Connection,
    chosen: &[Selected],
    endpoints: &StoredEndpoints,
    patch: &str,
) -> Result<()> {
    let patch: Value = serde_json::from_str(patch).unwrap_or_default();
    let mut fields = Vec::new();
    collect_fields(&patch, &mut Vec::new(), &mut fields);
    let mut first_seen = HashMap::new();
    for delivery in chosen {
        let event = events::load(connection, delivery.key.event)?;
        let personal = contracts::personal(connection, &event.envelope.event_type)?.unwrap_or_default();
        let address = endpoints.get(&delivery.key.endpoint).map(|endpoint| address(endpoint)).unwrap_or_default();
        let data = String::from_utf8_lossy(&event.data().unwrap_or_default()).into_owned();
        let personal_values = personal::values(data.as_bytes(), &personal);
        for steps in &fields {
            let field = format!("{ROOT}.{}", steps.join("."));
            let is_personal = personal::covers(&personal, &field)
                || personal.iter().any(|inner| personal::covers(std::slice::from_ref(&field), inner));
            let is_recipient = steps.last().is_some_and(|name| may_read(&address, name));
            if !is_personal && !is_recipient {
                continue;
            }
            // Two events that lack it, or have a placeholder such as "n/a", share it only if they are about one thing.
            let owner = || event.envelope.aggregate.clone().unwrap_or((String::new(), event.envelope.id.clone()));
            let value = path::find(&data, steps)
                .filter(|value| if is_recipient { value.contains('@') } else { !["null", "\"\""].contains(value) })
                .map(str::to_owned)
                .ok_or_else(owner);
            let value = (value, personal_values.clone());
            if *first_seen.entry(field.clone()).or_insert_with(|| value.clone()) != value {
                let field = text::excerpt(field.as_bytes());
                let problem = format!(
                    "the field {field} is personal or may name a recipient, and these events may be about different people, \
                     so one customer could get what is another's"
                );
                return Err(Error::invalid(problem, "amend each by its id").asking_for(Remedy::OneDelivery));
            }
        }
    }
    Ok(())
}

/// The steps to each value that a merge patch sets. Null removes a field, which gives nothing away.
fn collect_fields<'a>(patch: &'a Value, steps: &mut Vec<&'a str>, found: &mut Vec<Vec<&'a str>>) {
    match patch {
        Value::Null => {}
        Value::Object(fields) => fields.iter().for_each(|(name, value)| {
            steps.push(name);
            collect_fields(value, steps, found);
            steps.pop();
        }),
        _ => found.push(steps.clone()),
    }
}

/// The templates that say who gets a mail.
fn address(endpoint: &Endpoint) -> String {
    let Kind::Mail(settings) = &endpoint.settings.kind else { return String::new() };
    [&settings.fields.to, &settings.fields.cc, &settings.fields.bcc].map(|addresses| addresses.join(" ")).join(" ")
}

/// A key that a template computes, as in `data[data.channel]`, could be that of any field.
fn may_read(template: &str, name: &str) -> bool {
    let is_literal = |key: &str| key.trim_start().starts_with(|c: char| c.is_ascii_digit() || "'\"".contains(c));
    template.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
        || !template.split('[').skip(1).all(is_literal)
}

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

/// Refuses a patch that sets a recipient or a personal field which the chosen events do not have in common.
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
        for steps in &fields {
            let field = format!("{ROOT}.{}", steps.join("."));
            let is_personal = personal::covers(&personal, &field)
                || personal.iter().any(|inner| personal::covers(std::slice::from_ref(&field), inner));
            if !is_personal
                && !address.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| steps.last() == Some(&word))
            {
                continue;
            }
            // Two events that both lack it share it only if they are about one thing.
            let owner = || event.envelope.aggregate.clone().unwrap_or((String::new(), event.envelope.id.clone()));
            let value = path::find(&data, steps)
                .filter(|value| !["null", "\"\""].contains(value))
                .map(str::to_owned)
                .ok_or_else(owner);
            if *first_seen.entry(field.clone()).or_insert_with(|| value.clone()) != value {
                let field = text::excerpt(field.as_bytes());
                let problem = format!(
                    "these events differ in {field}, which is personal or a recipient, so one customer could get what is another's"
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

//! The payload of a schedule's event, with the rows of its query.

use std::collections::BTreeSet;

use rusqlite::types::ValueRef;
use rusqlite::{Connection, Row, Statement};
use serde_json::{Map, Value, json};

use super::progress::Window;
use crate::clock::{self, Millis};
use crate::duration::Period;
use crate::ops::user_query;
use crate::tables::{lossy_text, state};
use crate::text::excerpt;
use crate::{Error, Result, limits};

pub(super) fn payload(connection: &Connection, query: Option<&str>, window: Window) -> Result<String> {
    let [since, due_at] = [window.since, window.due_at].map(|time| json!(clock::rfc3339(time)));
    let read =
        |query| user_query::with_timeout(Period(limits::CHECK_TIME), connection, || rows(connection, query, window));
    let rows = query.map(read).transpose()?.map(|rows| format!(r#","rows":[{rows}]"#)).unwrap_or_default();
    Ok(format!(r#"{{"due_at":{due_at},"since":{since}{rows}}}"#))
}

pub(super) fn check(connection: &Connection, query: &str) -> Result<()> {
    let prepare = || prepare(connection, query, Window { since: 0, due_at: 0 }).map(drop);
    user_query::with_timeout(Period(limits::CHECK_TIME), connection, prepare)
}

/// The statement with its times bound, and the names of its columns.
fn prepare<'c>(connection: &'c Connection, query: &str, window: Window) -> Result<(Statement<'c>, Vec<String>)> {
    let mut query = user_query::select(connection, "query", query)?;
    for index in 1..=query.parameter_count() {
        let time = match query.parameter_name(index) {
            Some(":since") => window.since,
            Some(":due_at") => window.due_at,
            other => {
                let problem = format!("query has the parameter {}", excerpt(other.unwrap_or("?").as_bytes()));
                return Err(Error::invalid(problem, "use :since and :due_at"));
            }
        };
        query.raw_bind_parameter(index, as_datetime(time))?;
    }
    let names = Vec::from_iter(query.column_names().map(str::to_owned));
    if BTreeSet::from_iter(&names).len() < names.len() {
        return Err(Error::invalid("query has two columns of one name", "name each with AS"));
    }
    Ok((query, names))
}

/// As JSON objects, with commas between them.
fn rows(connection: &Connection, query: &str, window: Window) -> Result<String> {
    let (mut query, names) = prepare(connection, query, window)?;
    let (limit, mut found, mut text) = (state::payload_rules(connection)?.0, query.raw_query(), String::new());
    while let Some(row) = found.next()? {
        let fields = names.iter().enumerate().map(|(index, name)| Ok((name.clone(), value(row, index, name)?)));
        text.extend((!text.is_empty()).then_some(','));
        text += &Value::Object(fields.collect::<Result<Map<_, _>>>()?).to_string();
        if text.len() > limit {
            return Err(Error::invalid(
                format!("its rows are over the payload limit of {limit} bytes"),
                "select fewer",
            ));
        }
    }
    Ok(text)
}

/// As SQLite's `datetime()` writes it, so that the two compare rightly as text.
fn as_datetime(time: Millis) -> String {
    clock::rfc3339(time).replace('T', " ").replace(".000Z", "")
}

fn value(row: &Row<'_>, index: usize, name: &str) -> Result<Value> {
    match row.get_ref(index)? {
        ValueRef::Integer(number) => Ok(number.into()),
        ValueRef::Real(number) if number.is_finite() => Ok(number.into()),
        ValueRef::Null | ValueRef::Text(_) => Ok(lossy_text(row, index)?.into()),
        ValueRef::Real(_) | ValueRef::Blob(_) => Err(Error::invalid(
            format!("the column {:?} holds bytes or an infinity, which JSON has no form for", excerpt(name.as_bytes())),
            "select it as text, such as with hex()",
        )),
    }
}

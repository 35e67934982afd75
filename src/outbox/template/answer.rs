//! An endpoint's answer as its rules see it.

use std::collections::BTreeMap;
use std::sync::Arc;

use http::{HeaderMap, Response};
use minijinja::Value;
use minijinja::value::Object;

use super::scope::{RESPONSE, Scope, invalid, missing, parse};
use crate::text::excerpt;
use crate::{Error, Result};

impl Scope {
    /// What cannot be read is an error and not a missing field, or `response.json.errors is not defined` would hold for
    /// a sign-in page, and for half a refusal.
    pub(crate) fn of_answer(answer: &Response<Vec<u8>>, is_whole: bool) -> Self {
        let response = Value::from_object(Answer {
            status: answer.status().as_u16(),
            headers: Value::from_object(Headers(answer.headers().clone())),
            text: is_whole.then(|| String::from_utf8_lossy(answer.body()).trim_start_matches('\u{feff}').into()),
        });
        Self(BTreeMap::from([(RESPONSE, response)]).into())
    }
}

/// Refuses a path such as `response.jsn.ok`.
pub(super) fn check_part(setting: &str, path: &str) -> Result<()> {
    match path.split('.').nth(1).filter(|_| path.starts_with(RESPONSE)) {
        None | Some("status" | "headers" | "text" | "json") => Ok(()),
        Some(part) => Err(Error::invalid(
            format!("{setting} has the unknown field `response.{}`", excerpt(part.as_bytes())),
            "use response.status, .headers, .text or .json",
        )),
    }
}

struct Answer {
    status: u16,
    headers: Value,
    text: Option<Arc<str>>,
}

impl Object for Answer {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        Some(match (key.as_str()?, &self.text) {
            ("status", _) => self.status.into(),
            ("headers", _) => self.headers.clone(),
            ("text" | "json", None) => invalid("cannot read a body that is cut short or too large".to_owned()),
            ("text", Some(text)) => Arc::clone(text).into(),
            ("json", Some(text)) => parse(text.as_bytes(), "response.json")
                .unwrap_or_else(|| invalid("cannot read a body that is not JSON".to_owned())),
            _ => invalid("can only read the status, headers, text and json of a response".to_owned()),
        })
    }
}

/// The body may quote a payload.
impl std::fmt::Debug for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(RESPONSE)
    }
}

/// Found by their names in any case.
#[derive(Debug)]
struct Headers(HeaderMap);

impl Object for Headers {
    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let name = key.as_str()?;
        let value = self.0.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).as_ref().into());
        value.or_else(|| missing(format!("response.headers.{name}")))
    }
}

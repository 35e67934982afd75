//! Whether an HTTP answer says yes. Many APIs say no inside a 200.

use std::collections::HashMap;

use http::Response;
use serde_json::value::RawValue;

use crate::outbox::endpoint::Settings;
use crate::outbox::template::{Condition, Scope};

#[derive(Debug, PartialEq)]
pub(crate) enum Answer {
    Yes,
    NoByStatus,
    /// The status is a success, and the rest says otherwise.
    NoInside,
    /// The status is a success, and the rest cannot be judged, for this reason. It quotes nothing of the answer.
    Unclear(String),
}

impl Answer {
    pub(crate) fn of(settings: &Settings, response: &Response<Vec<u8>>, is_whole: bool) -> Self {
        if !settings.is_success(response.status().as_u16()) {
            return Self::NoByStatus;
        }
        let is_yes = match &settings.answers().success_when {
            Some(rule) => Condition::on_answers(rule)
                .map_err(|error| error.one_line())
                .and_then(|rule| rule.holds(&Scope::of_answer(response, is_whole))),
            None if settings.reads_answers() && response.status().is_success() => {
                says_no(response.body(), is_whole).map(|says_no| !says_no)
            }
            None => Ok(true),
        };
        is_yes.map_or_else(Self::Unclear, |is_yes| if is_yes { Self::Yes } else { Self::NoInside })
    }
}

/// Knows `ok` as in Slack and Telegram, `success`, and a GraphQL request that failed as a whole.
fn says_no(body: &[u8], is_whole: bool) -> Result<bool, String> {
    let text = String::from_utf8_lossy(body);
    let text = text.trim_start_matches('\u{feff}').trim_start();
    let fields: HashMap<String, &RawValue> = match serde_json::from_str(text) {
        Ok(fields) => fields,
        // A body that ends with its connection can be cut short with no other sign.
        Err(error) if error.is_eof() && (text.starts_with('{') || text.is_empty() && !is_whole) => {
            return Err(
                "its answer is cut short or too large, and may be a refusal; success_when can overrule this".into()
            );
        }
        Err(_) => return Ok(false),
    };
    let field = |name: &str| fields.get(name).map_or("null", |value| value.get());
    let has_errors =
        !["null", "false", "0", "[]", "{}", "\"\""].contains(&&*field("errors").replace(char::is_whitespace, ""));
    let has_result =
        field("data") != "null" || fields.keys().any(|name| !["errors", "extensions", "data"].contains(&&**name));
    Ok(field("ok") == "false" || field("success") == "false" || has_errors && !has_result)
}

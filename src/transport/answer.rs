//! Whether an HTTP answer says yes. Many APIs say no inside a 200.

use std::collections::HashMap;

use http::Response;
use serde_json::value::RawValue;

use crate::outbox::endpoint::Settings;
use crate::outbox::template::{Rule, Scope};
use crate::probe::planted_bug;
use crate::tables::attempts::Blame;

#[derive(Debug, PartialEq)]
pub(crate) enum Answer {
    Yes,
    /// By `retry_when`.
    NotNow,
    /// By `quarantine_when`.
    Never,
    NoByStatus(Blame),
    /// The status is a success, and the rest says otherwise.
    NoInside,
    /// The status is a success, and the rest cannot be judged, for this reason. It quotes nothing of the answer.
    Unclear(String),
}

/// What a rule gave, as [`Rule::holds`] says it.
type Given = Result<Option<bool>, String>;

impl Answer {
    pub(crate) fn of(settings: &Settings, response: &Response<Vec<u8>>, is_whole: bool) -> Self {
        Self::noting(settings, response, is_whole, |_, _| {})
    }

    /// Tells `note` of each rule that is asked.
    pub(super) fn noting(
        settings: &Settings,
        response: &Response<Vec<u8>>,
        is_whole: bool,
        mut note: impl FnMut(Rule<'_>, &Given),
    ) -> Self {
        let status = response.status().as_u16();
        let blame = (!settings.is_success(status)).then(|| for_status(settings, status));
        let is_empty = is_whole && response.body().trim_ascii().is_empty();
        let (mut scope, mut unreadable) = (None, None);
        for rule in settings.answers().rules() {
            let is_asked = match rule {
                Rule::Retry(_) => true,
                Rule::Quarantine(_) => status < 500 && !matches!(blame, Some(Blame::Endpoint | Blame::Gone)),
                Rule::Success(_) => blame.is_none(),
            };
            if !is_asked {
                continue;
            }
            let given = rule.holds(scope.get_or_insert_with(|| Scope::of_answer(response, is_whole)));
            // An empty body, as of a 204, has no fields.
            let given = if is_empty && !matches!(rule, Rule::Success(_)) { given.or(Ok(None)) } else { given };
            note(rule, &given);
            match (rule, given) {
                (Rule::Retry(_), Ok(Some(true))) => return Self::NotNow,
                (Rule::Quarantine(_), Ok(Some(true))) => return Self::Never,
                // It may know a body that is not JSON for a success, but not one that the others could read only in part.
                (Rule::Success(_), Ok(Some(true))) => unreadable = unreadable.filter(|_| !is_whole),
                (Rule::Success(_), Ok(_)) => return Self::NoInside,
                (_, Err(why)) => unreadable = Some(why),
                _ => {}
            }
        }
        match (blame, unreadable) {
            (Some(blame), _) => Self::NoByStatus(blame),
            (None, Some(why)) => Self::Unclear(why),
            _ if settings.knows_refusals() && response.status().is_success() => says_no(response.body(), is_whole)
                .map_or_else(Self::Unclear, |says_no| if says_no { Self::NoInside } else { Self::Yes }),
            _ => Self::Yes,
        }
    }
}

fn for_status(settings: &Settings, status: u16) -> Blame {
    planted_bug!(BlameEventForOutage => if status == 503 { return Blame::Event });
    match status {
        _ if settings.answers().quarantine_codes.contains(&status) => Blame::Event,
        401 | 403 | 407 | 429 | 503 => Blame::Endpoint,
        502 | 504 => Blame::Unknown,
        410 => Blame::Gone,
        _ => Blame::LikelyEvent,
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

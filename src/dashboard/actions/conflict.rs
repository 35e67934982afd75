//! The answer to a button for one event or message that is no longer as its page showed it.

use askama::Template;
use http::StatusCode;

use super::scope::RepairScope;
use crate::dashboard::context::PageContext;
use crate::dashboard::masking;
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::words::{self, State, Tone};
use crate::ops::{AuditEntry, AuditFilter};
use crate::{Error, Result};

#[derive(Template)]
#[template(path = "conflict.html")]
struct Conflict<'a> {
    ctx: &'a PageContext<'a>,
    /// Each state that it is in now, with its summary.
    states: Vec<(Tone, &'static str, String)>,
    last_change: Option<AuditEntry>,
    back: String,
}

/// A link carries the state that its page showed, in the field `was`. A form's POST is refused by the repair itself.
pub(super) fn find(ctx: &PageContext<'_>, scope: &RepairScope, failure: Option<&Error>) -> Result<Option<Output>> {
    let (id, was, has_changed) =
        (ctx.fields.text("id"), ctx.fields.get("was"), matches!(failure, Some(Error::Changed)));
    if id.is_empty() || was.is_none() && !has_changed {
        return Ok(None);
    }
    let (states, name): (Vec<_>, _) = match scope {
        RepairScope::Deliveries(selection) => {
            let events = masking::answers(ctx, ctx.store.explain(id, ctx.reveal_in_list())?.events)?;
            let deliveries = events.into_iter().flat_map(|event| event.deliveries);
            let chosen = deliveries.filter(|one| selection.endpoint.as_ref().is_none_or(|name| *name == one.endpoint));
            let chosen = chosen.filter(|one| selection.replay.is_none_or(|replay| replay == one.replay.unwrap_or(0)));
            (chosen.map(|one| (one.state.tone(), one.state.as_str(), one.summary)).collect(), format!("event {id} "))
        }
        RepairScope::Messages(_) => {
            let source = ctx.fields.text("source");
            let messages = ctx.store.explain_message(source, id, ctx.reveal_in_list())?.messages;
            let states = messages.into_iter().map(|one| (one.state.tone(), one.state.as_str(), one.summary));
            (states.collect(), format!("message {id} from {source}"))
        }
    };
    if !has_changed && states.iter().any(|(_, state, _)| was == Some(state)) {
        return Ok(None);
    }
    let last_change = ctx.store.audit_log(&AuditFilter { text: Some(name), limit: 1, ..AuditFilter::default() })?.pop();
    let page = PageBody::new("Nothing was changed", &Conflict { ctx, states, last_change, back: scope.home(ctx) })?;
    Ok(Some(PageBody { status: StatusCode::CONFLICT, ..page.keeping(&ctx.fields)? }.into()))
}

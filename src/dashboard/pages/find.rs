//! The search box: from an id or an order's number to its page.

use std::collections::BTreeSet;

use askama::Template;
use http::StatusCode;

use crate::dashboard::context::PageContext;
use crate::dashboard::fields::link;
use crate::dashboard::response::{self, Output, PageBody, Problem};
use crate::ops::{EventSearch, Explanation, Reveal};
use crate::tables::reports::message;
use crate::{Error, Result, limits};

#[derive(Template)]
#[template(path = "find.html")]
struct Find<'a> {
    ctx: &'a PageContext<'a>,
    /// The name and the link of each.
    matches: Vec<(String, String)>,
    problem: Option<Problem>,
}

pub(crate) fn show(ctx: &PageContext<'_>) -> Result<Output> {
    let typed = ctx.fields.get("q");
    let matches = typed.map(|typed| matches(ctx, typed)).transpose()?.unwrap_or_default();
    if let [(_, page)] = &matches[..] {
        return Ok(Output::Raw(response::redirect(&ctx.state.prefix, page)));
    }
    // That the file has nothing on a finding is an answer, and often the very thing that its check found.
    let problem = typed.filter(|_| matches.is_empty() && !ctx.fields.has("check")).map(|_| {
        let way_out = "Type an order's number, such as 42 or order/42, or a whole id. Old ones may have been pruned.";
        Problem::new(StatusCode::NOT_FOUND, "Nothing was found.", way_out)
    });
    let page = Find { ctx, matches, problem };
    Ok(PageBody::new("Find", &page)?.with_status_of(page.problem.as_ref()).into())
}

fn matches(ctx: &PageContext<'_>, typed: &str) -> Result<Vec<(String, String)>> {
    let explained = ctx.store.explain(typed, Reveal::Nothing);
    // A provider may use an order's number as its message's id, so a message does not end the search.
    let is_ours = explained.as_ref().is_ok_and(|it| it.aggregate.is_some() || it.messages.is_empty());
    let mut found = pages(explained)?;
    if is_ours && found.len() == 1 {
        return Ok(found);
    }
    for (kind, id) in aggregates(ctx, typed)? {
        found.extend(pages(ctx.store.explain_aggregate(&kind, id, Reveal::Nothing))?);
    }
    let correlated = EventSearch { correlation_id: Some(typed.to_owned()), limit: Some(1), ..EventSearch::default() };
    if found.is_empty() && !ctx.store.events(&correlated)?.items.is_empty() {
        found.push((typed.to_owned(), link("events", &[("correlation", typed)])));
    }
    Ok(found)
}

/// The aggregates that a person may mean by `42`, `#42` or `Order 42`. The `#` may be part of the id, or not.
fn aggregates(ctx: &PageContext<'_>, typed: &str) -> Result<BTreeSet<(String, String)>> {
    let sent: Vec<_> = ctx.store.status()?.aggregate_types.into_keys().take(limits::METRIC_KINDS).collect();
    let with_type = typed.split_once([' ', '/', ':', '#']).map(|(kind, id)| (Some(kind), id.trim()));
    let mut meant = BTreeSet::new();
    for (wanted, id) in [(None, typed)].into_iter().chain(with_type) {
        let number = id.trim_start_matches('#');
        for id in [number.to_owned(), format!("#{number}")] {
            let received = ctx.store.read(|connection| message::aggregate_types(connection, &id))?;
            let kinds = sent.iter().cloned().chain(received.into_iter().flatten().take(limits::METRIC_KINDS));
            let kinds = kinds.filter(|kind| wanted.is_none_or(|wanted| kind.eq_ignore_ascii_case(wanted)));
            meant.extend(kinds.map(|kind| (kind, id.clone())));
        }
    }
    Ok(meant)
}

fn pages(explained: Result<Explanation>) -> Result<Vec<(String, String)>> {
    Ok(match explained {
        Ok(Explanation { aggregate: Some(about), .. }) => {
            vec![(about.to_string(), link("aggregate", &[("type", &about.aggregate_type), ("id", &about.id)]))]
        }
        Ok(Explanation { events, messages, .. }) => {
            let events = events.into_iter().map(|event| (event.event_type, link("event", &[("id", &event.id)])));
            let messages = messages.iter().map(|message| {
                let page = link("message", &[("source", &message.source), ("id", &message.id)]);
                (format!("{} from {}", message.event_type, message.source), page)
            });
            events.chain(messages).collect()
        }
        Err(Error::NotFound { .. }) => Vec::new(),
        Err(error) => return Err(error),
    })
}

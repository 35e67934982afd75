//! What waits for a person, grouped by cause.

use std::collections::BTreeMap;

use askama::Template;

use crate::dashboard::context::PageContext;
use crate::dashboard::fields::{group_key, link};
use crate::dashboard::response::{Output, PageBody};
use crate::dashboard::{masking, words};
use crate::limits::dashboard::{EXAMPLES, GROUPS};
use crate::ops::{MessageReport, MessageSearch, MessageSelection, QuarantineGroup, Quarantined, Repair, Selection};
use crate::{Result, limits};

#[derive(Template)]
#[template(path = "quarantine.html")]
struct Quarantine<'a> {
    ctx: &'a PageContext<'a>,
    sent: Vec<DeliveryGroup>,
    received: Vec<MessageGroup>,
    /// How many groups do not fit on the page.
    hidden: u64,
}

struct DeliveryGroup {
    group: QuarantineGroup,
    /// Selects the group.
    query: String,
    examples: Vec<Quarantined>,
}

struct MessageGroup {
    source: String,
    /// A viewer may not see a handler's error, and gets one group for the source.
    cause: Option<String>,
    count: u64,
    query: String,
    examples: Vec<MessageReport>,
}

pub(crate) fn show(ctx: &PageContext<'_>) -> Result<Output> {
    let (sent, received) = (ctx.store.quarantine_groups(&Selection::default())?, messages_by_cause(ctx)?);
    let page = Quarantine {
        ctx,
        hidden: (sent.len().saturating_sub(GROUPS) + received.len().saturating_sub(GROUPS)) as u64,
        sent: sent.into_iter().take(GROUPS).map(|group| DeliveryGroup::read(ctx, group)).collect::<Result<_>>()?,
        received: received
            .into_iter()
            .take(GROUPS)
            .map(|group| MessageGroup::read(ctx, group))
            .collect::<Result<_>>()?,
    };
    Ok(PageBody::new("Quarantine", &page)?.into())
}

impl DeliveryGroup {
    fn read(ctx: &PageContext<'_>, group: QuarantineGroup) -> Result<Self> {
        let (endpoint, cause) = (Some(group.endpoint.clone()), Some(group.cause.clone()));
        let examples = ctx.store.quarantined(&Selection { endpoint, cause, ..Selection::default() }, 0, EXAMPLES)?;
        let examples = masking::responses(ctx, examples)?;
        Ok(Self { query: link("", &[("endpoint", &group.endpoint), ("cause", &group.cause)]), group, examples })
    }
}

/// A source, and a reason.
type GroupKey = (String, Option<String>);

impl MessageGroup {
    fn read(ctx: &PageContext<'_>, ((source, cause), examples): (GroupKey, Vec<MessageReport>)) -> Result<Self> {
        let all = MessageSelection { source: Some(source.clone()), cause: cause.clone(), ..Default::default() };
        let count = ctx.store.plan_inbox_repair(&all, &Repair::skip())?.count;
        let query = link("", &[("source", &source), ("group", &cause.as_deref().map(group_key).unwrap_or_default())]);
        Ok(Self { source, cause, count, query, examples })
    }
}

/// The causes among the newest messages in quarantine, each with a few examples.
fn messages_by_cause(ctx: &PageContext<'_>) -> Result<BTreeMap<GroupKey, Vec<MessageReport>>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    // The count comes from an index, while a search for what is not there reads the whole inbox.
    let count = ctx.store.plan_inbox_repair(&MessageSelection::default(), &Repair::skip())?.count;
    if count == 0 {
        return Ok(groups);
    }
    let search = MessageSearch {
        status: Some("quarantined".into()),
        limit: Some(limits::LARGEST_PAGE.min(count as usize)),
        reveal: ctx.reveal_in_list(),
        ..MessageSearch::default()
    };
    for message in ctx.store.messages(&search)?.items {
        let cause = message.reason.clone().filter(|_| ctx.may_operate());
        let examples = groups.entry((message.source.clone(), cause)).or_default();
        if examples.len() < EXAMPLES {
            examples.push(message);
        }
    }
    Ok(groups)
}

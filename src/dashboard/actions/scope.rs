//! What a retry, a skip or an amendment is about: one event or message, or a group of them.

use crate::dashboard::context::PageContext;
use crate::dashboard::fields::{group_key, link};
use crate::dashboard::masking;
use crate::dashboard::response::{self, Output};
use crate::dashboard::words::{self, Tone};
use crate::ops::{MessageSelection, Quarantined, Repair, Repaired, Selection, TimeRange};
use crate::tables::selections::messages::quarantine_reasons;
use crate::{Error, Result, limits};

pub(super) enum RepairScope {
    Deliveries(Selection),
    Messages(MessageSelection),
}

impl RepairScope {
    pub(super) fn read(ctx: &PageContext<'_>) -> Result<Self> {
        let fields = &ctx.fields;
        let exact = |name| Some(fields.text(name).to_owned()).filter(|text| !text.is_empty());
        let (ids, cause, time) =
            (Vec::from_iter(exact("id")), exact("cause"), TimeRange::parse(None, fields.get("until"), ctx.now)?);
        match (exact("source"), exact("endpoint")) {
            (None, None) if ids.is_empty() => {
                Err(Error::invalid("nothing was chosen", "choose an event or a group on the Quarantine page"))
            }
            (None, endpoint) => Ok(Self::Deliveries(Selection {
                ids,
                endpoint,
                cause,
                time,
                replay: fields.number("replay")?,
                ..Default::default()
            })),
            (source, _) => {
                let (status, cause) = (exact("status"), cause_of_group(ctx)?.or(cause));
                Ok(Self::Messages(MessageSelection { ids, source, status, cause, time, ..Default::default() }))
            }
        }
    }

    /// The first few of the `count` events that a plan has. Messages are not listed.
    pub(super) fn examples(&self, ctx: &PageContext<'_>, count: u64) -> Result<Vec<Quarantined>> {
        let Self::Deliveries(selection) = self else { return Ok(Vec::new()) };
        let by_id = !selection.ids.is_empty();
        let shown = Selection { also_pending: by_id, also_skipped: by_id, ..selection.clone() };
        masking::responses(ctx, ctx.store.quarantined(&shown, 0, limits::dashboard::EXAMPLES.min(count as usize))?)
    }

    pub(super) fn plan(&self, ctx: &PageContext<'_>, repair: &Repair) -> Result<Repaired> {
        match self {
            Self::Deliveries(selection) => ctx.store.plan_repair(selection, repair),
            Self::Messages(selection) => ctx.store.plan_inbox_repair(selection, repair),
        }
    }

    /// `outcome` follows the count, as in "3 events will be tried again".
    pub(super) fn repair(&self, ctx: &PageContext<'_>, repair: Repair, outcome: &str) -> Result<Output> {
        let repair = repair.even_if_outcome_unknown(ctx.fields.has("consent")).as_planned(ctx.planned()?);
        let Repaired { count, corrections, left_out, warnings, .. } = match self {
            Self::Deliveries(selection) => ctx.store.repair(selection, &repair, &ctx.actor()?)?,
            Self::Messages(selection) => ctx.store.repair_inbox(selection, &repair, &ctx.actor()?)?,
        };
        let page = match &corrections[..] {
            [only] => link("event", &[("id", &only.id)]),
            _ => self.home(ctx),
        };
        if count == 0 {
            return Ok(response::done(Tone::Busy, "Nothing was changed: this has been dealt with already.", page));
        }
        let left = left_out.iter().map(|left| format!(" {} left out: {}.", self.counted(left.count), left.cause));
        let notes: String =
            left.chain(warnings.iter().map(|warning| format!(" {}", words::sentence(warning)))).collect();
        let tone = if notes.is_empty() { Tone::Good } else { Tone::Warn };
        Ok(response::done(tone, format!("{} {outcome}.{notes}", self.counted(count)), page))
    }

    pub(super) fn counted(&self, count: u64) -> String {
        words::count(count, if matches!(self, Self::Messages(_)) { "message" } else { "event" })
    }

    /// The page on which the result can be watched.
    pub(super) fn home(&self, ctx: &PageContext<'_>) -> String {
        match self {
            _ if !ctx.fields.has("id") => "quarantine".to_owned(),
            Self::Deliveries(_) => link("event", &ctx.fields.only(&["id"])),
            Self::Messages(_) => link("message", &ctx.fields.only(&["source", "id"])),
        }
    }
}

/// The reason that the field `group` stands for. If no message has it now, the key itself is one that selects none.
fn cause_of_group(ctx: &PageContext<'_>) -> Result<Option<String>> {
    let Some(key) = ctx.fields.get("group") else { return Ok(None) };
    let reasons = ctx.store.read(|connection| quarantine_reasons(connection, ctx.fields.text("source")))?;
    Ok(reasons.into_iter().flatten().find(|reason| group_key(reason) == key).or_else(|| Some(key.to_owned())))
}

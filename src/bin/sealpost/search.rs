//! What `events`, `inbox list` and `tail` share: their filters, and one row for each thing found.

use std::time::SystemTime;

use sealpost::ops::{EventReport, EventSearch, MessageReport, MessageSearch, Page, Reveal, TimeRange};
use serde::Serialize;

use crate::context::Context;
use crate::failure::Result;
use crate::input;
use crate::output::{self, or_dash};

#[derive(clap::Args)]
pub struct PayloadFlag {
    /// Also show payloads
    #[arg(long, short)]
    payload: bool,
}

impl PayloadFlag {
    pub fn reveal(&self) -> Reveal {
        if self.payload { Reveal::Payloads } else { Reveal::Answers }
    }
}

#[derive(clap::Args)]
pub struct TimeArgs {
    /// Only from this time on, such as 2h or "2026-12-25 10:00" (UTC)
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<String>,
    /// Only before this time
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    until: Option<String>,
}

impl TimeArgs {
    pub fn range(&self) -> Result<TimeRange> {
        Ok(TimeRange::parse(self.since.as_deref(), self.until.as_deref(), SystemTime::now())?)
    }
}

#[derive(clap::Args)]
pub struct SearchFilter {
    /// Only this type, where * stands for any text
    #[arg(long = "type", short = 't', value_name = "TYPE")]
    event_type: Option<String>,
    /// Only this aggregate
    #[arg(long, short, value_name = "TYPE/ID", value_parser = input::aggregate)]
    aggregate: Option<(String, String)>,
    #[command(flatten)]
    time: TimeArgs,
    #[command(flatten)]
    shown: PayloadFlag,
}

impl SearchFilter {
    pub fn events(self) -> Result<EventSearch> {
        let mut search = EventSearch::default();
        (search.time, search.reveal) = (self.time.range()?, self.shown.reveal());
        (search.event_type, search.aggregate) = (self.event_type, self.aggregate);
        Ok(search)
    }

    pub fn messages(self) -> Result<MessageSearch> {
        let mut search = MessageSearch::default();
        (search.time, search.reveal) = (self.time.range()?, self.shown.reveal());
        (search.event_type, search.aggregate) = (self.event_type, self.aggregate);
        Ok(search)
    }
}

#[derive(clap::Args)]
pub struct Paging {
    /// Show this many, up to 1000 [default: 50]
    #[arg(long, short = 'n', value_name = "COUNT")]
    pub limit: Option<usize>,
    /// Go on from where the last page ended
    #[arg(long, value_name = "CURSOR")]
    pub before: Option<i64>,
}

/// An event or a message, as a list shows it.
pub trait Listed: Serialize {
    const HEADING: [&str; 7];

    /// The last cell is the payload, if it was asked for.
    fn row(&self) -> [String; 7];
}

impl Listed for EventReport {
    const HEADING: [&str; 7] = ["TIME", "ID", "TYPE", "AGGREGATE", "STATE", "TO", ""];

    fn row(&self) -> [String; 7] {
        let mut endpoints: Vec<_> =
            self.deliveries_in_brief().0.into_iter().map(|delivery| delivery.endpoint.as_str()).collect();
        endpoints.dedup();
        [
            self.created_at.to_string(),
            self.id.clone(),
            self.event_type.clone(),
            or_dash(self.aggregate.as_ref()),
            self.state.to_string(),
            or_dash((!endpoints.is_empty()).then(|| endpoints.join(","))),
            self.payload.as_ref().map(ToString::to_string).unwrap_or_default(),
        ]
    }
}

impl Listed for MessageReport {
    const HEADING: [&str; 7] = ["TIME", "SOURCE", "ID", "TYPE", "AGGREGATE", "STATUS", ""];

    fn row(&self) -> [String; 7] {
        [
            self.received_at.to_string(),
            self.source.clone(),
            self.id.clone(),
            self.event_type.clone(),
            or_dash(self.aggregate.as_ref()),
            self.status.clone(),
            self.body.as_ref().map(ToString::to_string).unwrap_or_default(),
        ]
    }
}

pub fn list<T: Listed>(page: &Page<T>, context: &Context) {
    context.report(page, |page| {
        if page.items.is_empty() {
            return say!("nothing matches");
        }
        output::table(T::HEADING, page.items.iter().map(T::row));
        page.next.iter().for_each(|next| output::note(format_args!("there are older ones: add --before {next}")));
    });
}

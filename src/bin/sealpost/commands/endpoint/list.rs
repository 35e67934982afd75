use sealpost::Endpoint;
use sealpost::ops::{Backlog, Health, Time, counted};
use serde::Serialize;

use crate::context::Context;
use crate::failure::Result;
use crate::output;

#[derive(Serialize)]
struct Row {
    name: String,
    state: Health,
    pending: u64,
    quarantined: u64,
    url: Option<String>,
    destination: String,
    personal_data: bool,
    types: Vec<String>,
    when: Option<String>,
    delayed: u64,
    next_due_at: Option<Time>,
    #[serde(skip)]
    backlog: Backlog,
}

pub fn run(context: &Context) -> Result {
    let store = context.store()?;
    let endpoints = store.endpoints()?;
    let find = |name: &str| endpoints.iter().find(|endpoint| endpoint.name() == name);
    let status = store.status()?;
    let rows: Vec<_> = (status.endpoints.into_iter())
        .map(|status| Row {
            url: find(&status.name).and_then(Endpoint::display_url),
            destination: find(&status.name).map(Endpoint::destination).unwrap_or_default(),
            personal_data: find(&status.name).is_none_or(Endpoint::gets_personal_data),
            types: find(&status.name).map(|it| it.event_types().to_vec()).unwrap_or_default(),
            when: find(&status.name).and_then(Endpoint::filter).map(str::to_owned),
            delayed: status.figures.backlog.delayed,
            next_due_at: status.figures.backlog.next_due_at,
            backlog: status.figures.backlog,
            name: status.name,
            state: status.state,
            pending: status.figures.backlog.pending,
            quarantined: status.figures.backlog.quarantined,
        })
        .collect();
    context.report(&rows, |rows| {
        if rows.is_empty() {
            return say!("there are no endpoints; name one in the config, or use `sealpost endpoint add`");
        }
        output::table(["NAME", "STATE", "PENDING", "QUARANTINED", "URL"], rows.iter().map(cells));
        rows.iter().for_each(|row| takes(&row.name, &row.types, row.when.as_deref(), &row.backlog));
        if status.paused.is_some() {
            say!("all sending is paused, until `sealpost resume`");
        }
    });
    Ok(())
}

fn cells(Row { name, state, pending, quarantined, destination, personal_data, .. }: &Row) -> [String; 5] {
    let destination = format!("{destination}{}", if *personal_data { "" } else { " (no personal data)" });
    [name.clone(), state.to_string(), pending.to_string(), quarantined.to_string(), destination]
}

/// What an endpoint or a peer is sent, unless that is everything and no timer waits.
pub fn takes(name: &str, types: &[String], when: Option<&str>, backlog: &Backlog) {
    let when = when.map(|when| format!(", when {when}")).unwrap_or_default();
    let timers =
        backlog.next_due_at.map(|at| format!("; {}, the first due at {at}", counted(backlog.delayed, "timer")));
    if types != ["*"] || !when.is_empty() || timers.is_some() {
        let types = if types.is_empty() { "only what is aimed at it".to_owned() } else { types.join(", ") };
        say!("{name} takes {types}{when}{}", timers.unwrap_or_default());
    }
}

use sealpost::Endpoint;
use sealpost::ops::EndpointState;
use serde::Serialize;

use crate::context::Context;
use crate::failure::Result;
use crate::output;

#[derive(Serialize)]
struct Row {
    name: String,
    state: EndpointState,
    pending: u64,
    quarantined: u64,
    url: Option<String>,
    destination: String,
    personal_data: bool,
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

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
}

pub fn run(context: &Context) -> Result {
    let store = context.store()?;
    let endpoints = store.endpoints()?;
    let rows: Vec<_> = (store.status()?.endpoints.into_iter())
        .map(|status| Row {
            url: endpoints.iter().find(|endpoint| endpoint.name() == status.name).and_then(Endpoint::display_url),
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
    });
    Ok(())
}

fn cells(Row { name, state, pending, quarantined, url }: &Row) -> [String; 5] {
    [name.clone(), state.to_string(), pending.to_string(), quarantined.to_string(), url.clone().unwrap_or_default()]
}

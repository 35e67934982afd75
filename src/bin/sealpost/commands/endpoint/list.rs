use serde::Serialize;

use crate::context::Context;
use crate::failure::Result;
use crate::output;

#[derive(Serialize)]
struct Row {
    name: String,
    url: Option<String>,
}

pub fn run(context: &Context) -> Result {
    let endpoints = context.store()?.endpoints()?;
    let rows: Vec<_> = endpoints.iter().map(|it| Row { name: it.name().to_owned(), url: it.display_url() }).collect();
    context.report(&rows, |rows| {
        if rows.is_empty() {
            return say!("there are no endpoints; name one in the config, or use `sealpost endpoint add`");
        }
        let cells = |row: &Row| [row.name.clone(), row.url.clone().unwrap_or_else(|| "(custom transport)".into())];
        output::table(["NAME", "URL"], rows.iter().map(cells));
    });
    Ok(())
}

use std::path::Path;

use sealpost::ops::Preview;
use serde_json::json;
use serde_json::value::RawValue;

use crate::context::Context;
use crate::failure::{Failure, Result};
use crate::input;

/// Show whether an event passes an endpoint's types and filter, and what would be sent. It sends nothing
///
/// An endpoint in the config is taken as it is written there, so an edit can be tried before it is applied. Secrets
/// are masked. It exits with 1 if the event would be quarantined.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sealpost endpoint preview chat order.json --type order.paid --aggregate order/42")]
pub struct Args {
    /// The endpoint's name
    name: String,
    /// An event's id, or a JSON file with a payload or a whole envelope; - is standard input
    #[arg(value_name = "ID|FILE")]
    event: String,
    /// The type that goes with a payload [default: one that the endpoint takes]
    #[arg(long = "type", value_name = "TYPE")]
    event_type: Option<String>,
    /// The aggregate that goes with a payload, such as order/42
    #[arg(long, value_name = "TYPE/ID", value_parser = input::aggregate)]
    aggregate: Option<(String, String)>,
}

pub fn run(args: Args, context: &Context) -> Result {
    let endpoint = super::as_configured(&args.name, context)?;
    let path = Path::new(args.event.strip_prefix('@').unwrap_or(&args.event));
    let is_payload = args.event_type.is_some() || args.aggregate.is_some();
    let preview = if is_payload || path == "-" || path.exists() || path.extension().is_some_and(|it| it == "json") {
        let text = input::text(path, input::BODY_BYTES)?;
        // Text that is not JSON goes on as it is, for the library to say what is wrong.
        let envelope = serde_json::from_str::<&RawValue>(&text).ok().filter(|_| is_payload).map(|data| {
            let aggregate = args.aggregate.as_ref().map(|(kind, id)| json!({ "type": kind, "id": id }));
            format!(r#"{{"type":{},"aggregate":{},"data":{data}}}"#, json!(args.event_type), json!(aggregate))
        });
        let sample = envelope.unwrap_or(text);
        // The contracts are in the file, if there is one yet.
        if context.database()?.exists() {
            context.store()?.preview_sample(&endpoint, &sample)?
        } else {
            endpoint.preview(&sample)?
        }
    } else {
        context.store()?.preview(&endpoint, &args.event)?
    };
    context.report(&preview, print);
    if preview.quarantined { Err(Failure::findings()) } else { Ok(()) }
}

fn print(preview: &Preview) {
    let Preview { endpoint, event_type, .. } = preview;
    match &preview.reason {
        Some(reason) if preview.quarantined => {
            return say!("{event_type} would be quarantined at {endpoint}: {reason}");
        }
        Some(reason) => return say!("{event_type} would not be sent to {endpoint}: {reason}"),
        None => say!("{event_type} passes, and {endpoint} would be sent this:"),
    }
    say!();
    if let Some(url) = &preview.url {
        say!("{}{url}", preview.method.as_ref().map(|method| format!("{method} ")).unwrap_or_default());
        preview.headers.iter().for_each(|(name, value)| say!("{name}: {value}"));
        say!();
    }
    preview.body.iter().flat_map(|body| body.split_terminator('\n')).for_each(|line| say!("{line}"));
}

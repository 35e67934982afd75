use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use sealpost::http::{Response, StatusCode, Uri};
use sealpost::{Message, Secret, Server, Source, Verifier};
use serde_json::json;
use serde_json::value::RawValue;

use crate::config::syntax;
use crate::context::Context;
use crate::failure::Result;
use crate::output;
use crate::signals::Stop;

const LARGEST_BODY: usize = 64 << 20;

/// Run a throwaway receiver that verifies and prints what arrives
///
/// It takes Standard Webhooks on any path and stores nothing.
#[derive(clap::Args)]
pub struct Args {
    /// An address and a port, or a port alone
    #[arg(default_value = "127.0.0.1:9000")]
    address: String,
    /// The secret to verify with: env:NAME, file:PATH or the value [default: that of the config's endpoint with
    /// this port, or else a new one]
    #[arg(long)]
    secret: Option<String>,
    /// Answer verified requests with this status, to see what a failure does
    #[arg(long, default_value = "200")]
    status: StatusCode,
    /// Stop after this many verified requests
    #[arg(long, short = 'n', value_name = "NUMBER")]
    count: Option<u64>,
}

pub fn run(args: Args, context: &Context) -> Result {
    let stop = Stop::on_signal()?;
    let address = args.address.parse::<u16>().map_or(args.address, |port| format!("127.0.0.1:{port}"));
    let server = Server::bind(address)?.body_limit(|_| LARGEST_BODY);
    let url = format!("http://{}/hooks", server.address());
    let secret = match args.secret {
        Some(secret) => secret.into(),
        None => configured_secret(context, server.address().port())?.map_or_else(|| new_secret(&url), Ok)?,
    };
    let verifier = Verifier::new(&Source::standard("listen", secret).max_bytes(LARGEST_BODY))?;
    output::note(format_args!("listening on {url}"));

    let verified = Arc::new(AtomicU64::new(0));
    let (counter, json) = (Arc::clone(&verified), context.json);
    let server = server.start(move |request| {
        let (status, text) = match verifier.verify(&request) {
            Ok(message) => {
                print(&message, json);
                counter.fetch_add(1, Ordering::SeqCst);
                // A sender must not count as delivered what nobody saw.
                (if output::is_closed() { StatusCode::SERVICE_UNAVAILABLE } else { args.status }, String::new())
            }
            Err(rejection) => {
                output::note(format_args!("refused {} {}: {rejection}", request.method(), request.uri().path()));
                (rejection.status(), rejection.to_string())
            }
        };
        let mut response = Response::new(text.into_bytes());
        *response.status_mut() = status;
        response
    })?;
    stop.wait_unless(|| {
        output::is_closed() || args.count.is_some_and(|count| verified.load(Ordering::SeqCst) >= count)
    });
    Ok(server.shutdown(Duration::from_secs(2))?)
}

/// `Endpoint` has no getter for its secrets, so this reads the config file itself.
fn configured_secret(context: &Context, port: u16) -> Result<Option<Secret>> {
    let path = context.config_path();
    if !path.exists() && context.config.is_none() {
        return Ok(None);
    }
    let config: toml::Table = syntax::read(path)?;
    let secret =
        config.get("endpoints").and_then(toml::Value::as_table).into_iter().flat_map(|all| all.values()).find_map(
            |endpoint| {
                let url: Uri = endpoint.get("url")?.as_str()?.parse().ok()?;
                let secret = endpoint.get("secret").filter(|_| url.port_u16() == Some(port))?;
                secret.get(0).unwrap_or(secret).as_str()
            },
        );
    Ok(secret.map(|secret| Secret::from(secret).relative_to(path.parent().unwrap_or(path))))
}

fn new_secret(url: &str) -> Result<Secret> {
    let secret = Secret::generate()?;
    output::note(format_args!("to send here: sealpost endpoint add local {url} --secret {secret}"));
    Ok(secret.into())
}

fn print(message: &Message, json: bool) {
    let text = String::from_utf8_lossy(message.body());
    if json {
        #[derive(serde::Serialize)]
        struct JsonLine<'a> {
            id: &'a str,
            r#type: &'a str,
            body: &'a RawValue,
        }
        match serde_json::from_str(&text) {
            Ok(body) => output::json(&JsonLine { id: message.id(), r#type: message.event_type(), body }),
            Err(_) => output::json(&json!({ "id": message.id(), "type": message.event_type(), "text": text })),
        }
        return;
    }
    let aggregate = message.aggregate().map(|(kind, id)| format!("{kind}/{id} ")).unwrap_or_default();
    let sequence = message.sequence().map(|number| format!("#{number}  ")).unwrap_or_default();
    let data = message.data::<Box<RawValue>>();
    let data = data.as_ref().map_or(&*text, |data| data.get());
    say!("{}  {}  {aggregate}{sequence}{data}", message.event_type(), message.id());
}

use sealpost::ops::{CatalogueEntry, CatalogueField, Recipient, counted};
use serde_json::{Value, json};

use crate::context::{Context, ReasonFlag};
use crate::failure::{Failure, Result};
use crate::output::{self, or_dash};

/// List event types and their receivers, and check, draft or export their schemas
#[derive(clap::Subcommand)]
pub enum Args {
    /// List each type and version that is declared or was seen, with its owner, receivers and breaches
    List {
        /// Only this type, and with its fields
        #[arg(value_name = "TYPE")]
        event_type: Option<String>,
    },
    /// Compare the config's schemas with the stored ones. It exits with 1 if a change breaks a receiver
    Check,
    /// Draft a JSON Schema from the stored events of a type
    Infer {
        /// Such as order.paid
        #[arg(value_name = "TYPE")]
        event_type: String,
        /// The version to learn from [default: that of the newest event]
        #[arg(long = "version", value_name = "N")]
        of_version: Option<u32>,
    },
    /// Print the stored contracts as an AsyncAPI 3 document
    Export,
    /// Remove a type's contract from the file. `init` stores it anew if it is in the config
    Remove {
        /// Such as order.paid
        #[arg(value_name = "TYPE")]
        event_type: String,
        #[command(flatten)]
        reason: ReasonFlag,
    },
}

pub fn run(args: Args, context: &Context) -> Result {
    match args {
        Args::List { event_type } => return list(event_type.as_deref(), context),
        Args::Check => return check(context),
        Args::Infer { event_type, of_version } => {
            context.report(&context.store()?.infer_schema(&event_type, of_version)?, print_document);
        }
        Args::Export => context.report(&context.store()?.asyncapi()?, print_document),
        Args::Remove { event_type, reason } => {
            context.store()?.remove_contract(&event_type, &reason.actor())?;
            context.report(&json!({ "removed": event_type }), |_| say!("removed the contract of {event_type}"));
        }
    }
    Ok(())
}

fn print_document(document: &Value) {
    for line in format!("{document:#}").lines() {
        output::json_text(line);
    }
}

fn check(context: &Context) -> Result {
    let (config, store) = (context.config()?, context.store()?);
    let mut changes = Vec::new();
    for contract in config.contracts.values() {
        changes.extend(store.check_contract(contract)?);
    }
    let is_broken = changes.iter().any(|change| change.breaking);
    context.report(&json!({ "contracts": config.contracts.len(), "changes": changes }), |_| {
        changes.iter().for_each(|change| say!("{change}"));
        if is_broken {
            say!("next: put that version's schema back, and add the new shape as a new version");
        } else {
            say!("found no breaking change in {}", counted(config.contracts.len() as u64, "contract"));
        }
    });
    if is_broken { Err(Failure::findings()) } else { Ok(()) }
}

fn list(only: Option<&str>, context: &Context) -> Result {
    let mut entries = context.store()?.catalogue()?;
    entries.retain(|entry| only.is_none_or(|only| entry.event_type == only));
    if let Some(only) = only.filter(|_| entries.is_empty()) {
        let problem = format!("the type {only:?} has no contract, and was never seen");
        return Err(Failure::new(problem, "`sealpost contract list` shows the types"));
    }
    if context.json {
        entries.iter().for_each(output::json);
    } else if entries.is_empty() {
        say!("no type has been declared or emitted yet");
    } else {
        let heading = ["TYPE", "VERSION", "OWNER", "FIELDS", "LAST DAY", "BREACHES", "RECEIVERS"];
        output::table(heading, entries.iter().map(row));
        entries.iter().for_each(|entry| print_details(entry, only.is_some()));
    }
    Ok(())
}

fn row(entry: &CatalogueEntry) -> [String; 7] {
    let name = |to: &Recipient| format!("{}{}", to.endpoint, if to.personal_data { "" } else { " (no personal data)" });
    let recipients: Vec<_> = entry.recipients.iter().map(name).collect();
    [
        entry.event_type.clone(),
        or_dash(entry.version),
        or_dash(entry.owner.as_ref()),
        or_dash(entry.has_schema.then_some(entry.fields.len())),
        entry.events_last_day.to_string(),
        or_dash(entry.owner.as_ref().map(|_| entry.breaches)),
        or_dash((!recipients.is_empty()).then(|| recipients.join(", "))),
    ]
}

fn print_details(entry: &CatalogueEntry, with_fields: bool) {
    let name = format!("{} version {}", entry.event_type, or_dash(entry.version));
    if let Some((rule, at)) = entry.last_breach.as_ref().zip(entry.last_breach_at) {
        say!();
        say!("{name} was last breached at {at}: {rule}");
    }
    if with_fields && !entry.fields.is_empty() {
        let yes = |is: bool| or_dash(is.then_some("yes"));
        let row = |field: &CatalogueField| {
            [field.path.clone(), field.types.join(" or "), yes(field.required), yes(field.personal)]
        };
        say!();
        say!("{name}:");
        output::table(["FIELD", "TYPE", "REQUIRED", "PERSONAL"], entry.fields.iter().map(row));
    }
}

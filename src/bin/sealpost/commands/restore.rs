use std::path::PathBuf;

use sealpost::Store;
use sealpost::ops::{FileRole, Restored};

use crate::confirm::Confirm;
use crate::context::{Context, ReasonFlag};
use crate::failure::Result;

/// Put a backup in the database's place, and say what to ask providers to send again
///
/// No program may have the database open. The file that is replaced is kept beside it. Its endpoints, peers, skips,
/// cancels and erasures are taken over; to undo those too, move it away first.
#[derive(clap::Args)]
pub struct Args {
    /// A file made by `sealpost backup`
    path: PathBuf,
    #[command(flatten)]
    confirm: Confirm,
    #[command(flatten)]
    why: ReasonFlag,
}

pub fn run(args: Args, context: &Context) -> Result {
    let database = context.database()?;
    let plan = Store::plan_restore(&database, &args.path)?;
    let go_ahead = args.confirm.ask(format_args!("take {} back to {}", plan.database.display(), plan.resend_since))?;
    let restored = if go_ahead { Store::restore(&database, &args.path, &args.why.actor())? } else { plan };
    context.report(&restored, |restored| {
        if go_ahead {
            say!("restored {}", restored.database.display());
            restored.replaced.iter().for_each(|path| say!("the file that was there is now {}", path.display()));
        }
        say!("undelivered events in the backup: {}; any that are sent again keep their ids", restored.undelivered);
        decisions(restored);
        match restored.role {
            FileRole::Live => {}
            FileRole::Copy => say!(
                "next: the backup is from another place, so this is a copy, and sends nothing until `sealpost adopt`"
            ),
            _ => say!("next: this file is retired, and sends nothing until `sealpost adopt --retired`"),
        }
        let senders = if restored.sources.is_empty() { "providers".to_owned() } else { restored.sources.join(", ") };
        say!("next: ask {senders} to resend webhooks from {} to {}", restored.resend_since, restored.resend_until);
    });
    Ok(())
}

fn decisions(restored: &Restored) {
    /// `--json` has all.
    const NAMED: usize = 10;
    if !restored.peers.is_empty() {
        say!("peers that are let in: {}; they send again what the backup lacks", restored.peers.join(", "));
    }
    if !restored.keeps_decisions {
        say!(
            "skips, cancels and erasures since the backup are undone: the database is missing, damaged, older or another shop's"
        );
        say!(
            "messages that wait in the backup: {}; any that were handled since are handled again",
            restored.pending_messages
        );
        if !restored.peers.is_empty() {
            say!("it brings back peers that were removed since, keys that were replaced, and codes that were used");
            say!("next: check `sealpost peer list`, remove or rekey those again, and invite boxes that joined since");
        }
        return;
    }
    say!("endpoints, peers, skips, cancels and erasures stay as the replaced file has them");
    for (is_in_backup, when) in [(true, "at the next start"), (false, "when they are sent again")] {
        let messages = restored.handled_again.iter().filter(|message| message.is_in_backup == is_in_backup);
        let named = Vec::from_iter(messages.clone().take(NAMED).map(|it| format!("{}/{}", it.source, it.id)));
        let (count, more) = (messages.count(), ", and more that --json lists");
        if count > 0 {
            let more = if count > NAMED { more } else { "" };
            say!("messages handled since the backup, and handled again {when}: {count} ({}{more})", named.join(", "));
        }
    }
}

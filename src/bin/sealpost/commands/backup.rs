use std::path::PathBuf;

use sealpost::Store;

use crate::context::{Context, ReasonFlag};
use crate::failure::Result;

/// Copy the database while it is in use, and check the copy
#[derive(clap::Args)]
pub struct Args {
    /// A new file, or a folder in which the backup is named by the time. A folder that ends in / is created
    path: PathBuf,
    /// For a move to another machine: retire this file, so that the copy is the live one. No program may have it open
    #[arg(long = "move")]
    moves: bool,
    #[command(flatten)]
    why: ReasonFlag,
}

pub fn run(args: Args, context: &Context) -> Result {
    let database = context.database()?;
    let backup = match args.moves {
        true => Store::move_file(&database, args.path, &args.why.actor())?,
        false => Store::builder(&database).without_migrating().open()?.backup(args.path)?,
    };
    context.report(&backup, |backup| {
        say!("wrote and checked {} ({} bytes)", backup.path.display(), backup.bytes);
        if args.moves {
            say!("{} is retired; the new file is the live one wherever it is first served", database.display());
        }
    });
    Ok(())
}

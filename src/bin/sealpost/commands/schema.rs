use crate::context::Context;
use crate::failure::Result;
use crate::output;

/// Print the SQL that makes sealpost's tables, for a framework's migration or test database
///
/// Every statement can be run again. With --json they come as a list, for a tool that runs one at a time.
#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args, context: &Context) -> Result {
    context.report(&sealpost::ops::schema(), |statements| output::verbatim(&statements.join("\n\n")));
    Ok(())
}

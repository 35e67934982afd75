//! The `sealpost` command. It uses only the library's public API.

#[macro_use]
mod output;

mod commands;
mod config;
mod confirm;
mod context;
mod descriptors;
mod failure;
mod input;
mod logs;
mod names;
mod on_box;
mod repair;
mod search;
mod signals;

use std::process::ExitCode;

use clap::Parser;

use commands::Command;
use context::Context;
use failure::Failure;

/// Delivers the events in a SQLite file as signed webhooks, and receives webhooks into it, once each.
#[derive(Parser)]
#[command(version, after_help = "Exit codes: 0 fine, 1 findings or failure, 2 wrong usage or config.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

fn main() -> ExitCode {
    let Cli { command, context } = Cli::parse();
    logs::start(command.log_level());
    names::load_no_plug_ins();
    descriptors::raise_limit();
    signals::survive_file_size_limit();
    let outcome = command.run(&context);
    let incomplete =
        |error| Failure::new(format!("the output is incomplete: {error}"), "check where it is redirected to");
    match outcome.and(output::write_error().map(incomplete).map_or(Ok(()), Err)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn no_two_flags_of_any_command_clash() {
        super::Cli::command().debug_assert();
    }
}

#[cfg(test)]
#[path = "../../../tests/parsers/config.rs"]
mod config_property;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::context::Context;
use crate::failure::Result;
use crate::{Cli, output};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  sealpost completions bash > ~/.local/share/bash-completion/completions/sealpost")]
pub struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(args: Args, _: &Context) -> Result {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "sealpost", &mut script);
    output::verbatim(&String::from_utf8_lossy(&script));
    Ok(())
}

//! `--yes` and `--dry-run`, for commands that cannot be undone.

use std::fmt::Display;
use std::io::{self, IsTerminal};

use crate::failure::{Failure, Result};
use crate::output;

#[derive(clap::Args)]
pub struct Confirm {
    /// Go ahead without asking
    #[arg(long, short)]
    pub yes: bool,
    /// Say what would happen, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

impl Confirm {
    /// Whether to go ahead with `action`, such as "delete 12 events". False means a dry run; a refusal is an error.
    pub fn ask(&self, action: impl Display) -> Result<bool> {
        if self.dry_run {
            output::note(format_args!("dry run: this would {action}"));
            return Ok(false);
        }
        if self.yes {
            return Ok(true);
        }
        if !io::stdin().is_terminal() {
            return Err(Failure::usage(
                format!("this would {action}, and there is no terminal to ask"),
                "add --yes to go ahead, or --dry-run to look first",
            ));
        }
        output::note(format_args!("This will {action}. Go ahead? [y/N]"));
        match io::stdin().lines().next() {
            Some(Ok(answer)) if matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") => Ok(true),
            _ => Err(Failure::new("nothing was changed", "answer y, or add --yes, to go ahead")),
        }
    }
}

//! One file a command. Each has `Args`, whose doc comment is its help, and `run`.

mod completions;
mod emit;
mod inbox;
mod init;
mod listen;
mod man;

use crate::context::Context;
use crate::failure::Result;

macro_rules! commands {
    ($($name:ident => $module:ident,)+) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($name($module::Args),)+
        }

        impl Command {
            pub fn run(self, context: &Context) -> Result {
                match self {
                    $(Self::$name(args) => $module::run(args, context),)+
                }
            }
        }
    };
}

// In the order of `--help`.
commands! {
    Init => init,
    Emit => emit,
    Listen => listen,

    Inbox => inbox,

    Completions => completions,
    Man => man,
}

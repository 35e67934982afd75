//! One file a command. Each has `Args`, whose doc comment is its help, and `run`. With subcommands, `Args` is an enum.

mod adopt;
mod alerts;
mod audit;
mod backup;
mod cancel;
mod capture;
mod completions;
mod contract;
mod demo;
mod doctor;
mod emit;
mod endpoint;
mod erase;
mod events;
mod explain;
mod inbox;
mod init;
mod listen;
mod man;
mod new_origin;
mod pause;
mod peer;
mod prune;
mod quarantine;
mod reconcile;
mod replay;
mod restore;
mod resume;
mod schedule;
mod schema;
mod serve;
mod status;
mod tail;
mod uninstall;

use crate::context::Context;
use crate::failure::Result;

macro_rules! commands {
    ($($(#[$attribute:meta])? $name:ident => $module:ident,)+) => {
        #[derive(clap::Subcommand)]
        pub enum Command {
            $($(#[$attribute])? $name($module::Args),)+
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

impl Command {
    pub fn log_level(&self) -> &'static str {
        match self {
            Self::Serve(_) => "info",
            // The demo's deliveries fail on purpose.
            Self::Demo(_) => "error",
            _ => "warn",
        }
    }
}

// In the order of `--help`.
commands! {
    Demo => demo,
    Init => init,
    Serve => serve,
    Emit => emit,
    Cancel => cancel,
    #[command(subcommand)]
    Schedule => schedule,
    Listen => listen,

    Status => status,
    Explain => explain,
    Events => events,
    Tail => tail,
    Alerts => alerts,

    Pause => pause,
    Resume => resume,
    #[command(subcommand)]
    Endpoint => endpoint,
    #[command(subcommand)]
    Contract => contract,
    #[command(subcommand)]
    Peer => peer,
    #[command(subcommand)]
    Quarantine => quarantine,
    Replay => replay,
    #[command(subcommand)]
    Inbox => inbox,
    Reconcile => reconcile,
    Audit => audit,

    Doctor => doctor,
    Prune => prune,
    Erase => erase,
    Backup => backup,
    Restore => restore,
    Adopt => adopt,
    NewOrigin => new_origin,
    #[command(subcommand)]
    Capture => capture,
    Schema => schema,
    Uninstall => uninstall,

    Completions => completions,
    Man => man,
}

//! Delivery to a program's standard input.

mod pipes;
mod process;

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{env, process::Command};

use self::process::{Ending, Finished, Processes};
use super::built_in::BuiltInTransport;
use super::{Deferral, Delivery, Outcome, Stage, StageError};
use crate::duration::Period;
use crate::outbox::endpoint::Settings;
use crate::{Error, Result, limits};

/// All that a command gets of this process's environment, where the endpoints' secrets are.
const INHERITED: [&str; 6] = ["PATH", "HOME", "LANG", "LC_ALL", "TZ", "TMPDIR"];

pub(super) struct Runner {
    program: PathBuf,
    arguments: Vec<String>,
    folder: Option<PathBuf>,
    timeout: Duration,
    keeps_reply: bool,
    processes: Processes,
}

impl Runner {
    pub(super) fn new(line: &[String], folder: Option<&PathBuf>, settings: &Settings) -> Result<Self> {
        let Some((program, arguments)) = line.split_first().filter(|(program, _)| !program.is_empty()) else {
            return Err(Error::invalid("command names no program", "write it as [\"lp\", \"-d\", \"labels\"]"));
        };
        if line.iter().any(|word| word.contains('\0')) {
            return Err(Error::invalid("command holds a NUL character", "remove it"));
        }
        Ok(Self {
            // A bare name is looked up in PATH.
            program: folder.filter(|_| program.contains('/')).map_or_else(|| program.into(), |it| it.join(program)),
            arguments: arguments.to_vec(),
            folder: folder.cloned(),
            timeout: settings.timeout(),
            keeps_reply: settings.keeps_replies(),
            processes: Processes::new(settings.concurrency()),
        })
    }

    fn outcome(&self, Finished { ending, output, errors }: Finished) -> Outcome {
        match ending {
            Ending::Exited(0) if self.keeps_reply => {
                Outcome::Printed { output: output.kept, is_whole: !output.is_cut_short }
            }
            Ending::Exited(0) => Outcome::Delivered,
            Ending::Exited(code) => Outcome::Exited { code, errors: errors.kept },
            Ending::Signalled(signal) => Outcome::Unknown(format!("the command was ended by signal {signal}")),
            Ending::TimedOut => Outcome::Unknown(format!("the command did not end within {}", Period(self.timeout))),
            Ending::Lost(why) => Outcome::Unknown(why),
        }
    }
}

impl BuiltInTransport for Runner {
    fn try_send(&self, delivery: &Delivery) -> Result<Outcome, StageError> {
        let (aggregate_type, aggregate_id) = delivery.aggregate.clone().unwrap_or_default();
        let facts = [
            ("SEALPOST_ID", &delivery.id),
            ("SEALPOST_TYPE", &delivery.event_type),
            ("SEALPOST_AGGREGATE_TYPE", &aggregate_type),
            ("SEALPOST_AGGREGATE_ID", &aggregate_id),
        ];
        if let Some((name, _)) = facts.iter().find(|(_, value)| value.contains('\0')) {
            return Ok(Outcome::Rejected(format!("{name} would hold a NUL character")));
        }
        let mut command = Command::new(&self.program);
        command.args(&self.arguments).env_clear().envs(facts);
        command.envs(INHERITED.into_iter().filter_map(|name| Some((name, env::var_os(name)?))));
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        let output_bytes = if self.keeps_reply { limits::REPLY_BYTES } else { 0 };
        // The cause is stored, so it does not name the program.
        let finished = (self.processes.run(command, &delivery.body, output_bytes, Instant::now() + self.timeout))
            .map_err(|error| Stage::Command.failed_in("cannot start the program", &error))?;
        Ok(finished.map_or(Outcome::Deferred(Deferral::Busy), |finished| self.outcome(finished)))
    }

    fn close(&self) {
        self.processes.end_all();
    }
}

//! How a command ends badly: a message and an exit code.

use std::fmt::Display;
use std::process::ExitCode;

use crate::output;

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// A message names the thing and the cause. Its second line gives the way out.
#[derive(Debug)]
pub struct Failure {
    message: Option<String>,
    code: u8,
}

impl Failure {
    /// The work could not be done. Exit code 1.
    pub fn new(problem: impl Display, hint: impl Display) -> Self {
        Self { message: Some(format!("{problem}\n  {hint}")), code: 1 }
    }

    /// The arguments or the config are wrong. Exit code 2.
    pub fn usage(problem: impl Display, hint: impl Display) -> Self {
        Self { code: 2, ..Self::new(problem, hint) }
    }

    /// The command has printed what it found. Exit code 1.
    pub fn findings() -> Self {
        Self { message: None, code: 1 }
    }

    pub fn report(self) -> ExitCode {
        if let Some(message) = self.message {
            format!("error: {message}").lines().for_each(output::note);
        }
        self.code.into()
    }
}

impl From<sealpost::Error> for Failure {
    fn from(error: sealpost::Error) -> Self {
        let code = if matches!(error, sealpost::Error::Invalid { .. }) { 2 } else { 1 };
        Self { message: Some(error.to_string()), code }
    }
}

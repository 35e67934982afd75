//! Advice as the command that carries it out.

use std::fmt;

use crate::ops::words::{operand, shell_word};
use crate::tables::reports::delivery::Advice;

impl fmt::Display for Advice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let target = |endpoint, event| format!("--endpoint {} {}", shell_word(endpoint), operand(event));
        match self {
            Self::Retry { endpoint, event, outcome_unknown } => {
                let consent = if *outcome_unknown { " --outcome-unknown" } else { "" };
                write!(f, "sealpost quarantine retry{consent} {}", target(endpoint, event))
            }
            Self::Skip { endpoint, event } => write!(f, "sealpost quarantine skip {}", target(endpoint, event)),
            Self::Test { endpoint } => write!(f, "sealpost endpoint test {endpoint}"),
            Self::Resume { endpoint } => write!(f, "sealpost endpoint resume {endpoint}"),
            Self::ResumeAll => f.write_str("sealpost resume"),
            Self::Serve => f.write_str("sealpost serve"),
        }
    }
}

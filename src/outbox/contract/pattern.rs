//! The keyword `pattern`. Most take a few steps for each byte. A match that can take many more is paid for out of an
//! allowance for the whole payload.

use std::cell::Cell;

use jsonschema::error::ValidationErrorKind;
use jsonschema::{Keyword, PatternOptions, ValidationError, Validator};
use regex_syntax::hir::{Hir, HirKind};
use serde_json::{Value, json};

use crate::limits::{SCHEMA_BACKTRACKS, SCHEMA_FREE_WIDTH, SCHEMA_PATTERN_BYTES, SCHEMA_WORK};

thread_local! {
    /// `None` once it is overdrawn. Threads share a validator, which hands a keyword nothing but the value.
    static ALLOWANCE: Cell<Option<usize>> = const { Cell::new(None) };
}

/// Runs a validator. `None` if a match was left unfinished, since the verdict then means nothing.
pub(super) fn within_bound<T>(judge: impl FnOnce() -> T) -> Option<T> {
    ALLOWANCE.set(Some(SCHEMA_WORK));
    let verdict = judge();
    ALLOWANCE.get().map(|_| verdict)
}

/// How many places a pattern has once its counted repeats are written out. At worst, each byte is tried at all of them.
pub(super) fn width(pattern: &str) -> usize {
    fn of(part: &Hir) -> usize {
        let inside = part.kind().subs().iter().map(of).fold(0, usize::saturating_add);
        match part.kind() {
            HirKind::Literal(literal) => literal.0.len(),
            HirKind::Repetition(repeat) => inside.saturating_mul(repeat.max.unwrap_or(repeat.min).max(1) as usize),
            _ => inside.max(1),
        }
    }
    regex_syntax::parse(pattern).map_or(usize::MAX, |parsed| of(&parsed))
}

/// What matching a text of this length costs, beyond the steps that every pattern gets for free.
pub(super) fn linear_cost(width: usize, length: usize) -> usize {
    width.min(length).saturating_sub(SCHEMA_FREE_WIDTH).saturating_mul(length)
}

pub(super) struct Pattern {
    validator: Validator,
    /// `None` for one that looks around or refers back, and so needs an engine that backtracks.
    width: Option<usize>,
}

impl Pattern {
    pub(super) fn new(pattern: &Value) -> Result<Self, ValidationError<'static>> {
        let schema = json!({ "pattern": pattern });
        let linear = PatternOptions::regex().size_limit(SCHEMA_PATTERN_BYTES);
        let other = PatternOptions::fancy_regex().size_limit(SCHEMA_PATTERN_BYTES).backtrack_limit(SCHEMA_BACKTRACKS);
        Ok(match jsonschema::options().with_pattern_options(linear).build(&schema) {
            Ok(validator) => Self { validator, width: pattern.as_str().map(width) },
            Err(_) => {
                Self { validator: jsonschema::options().with_pattern_options(other).build(&schema)?, width: None }
            }
        })
    }
}

impl<'i> Keyword<'i> for Pattern {
    fn validate(&self, value: &'i Value) -> Result<(), ValidationError<'i>> {
        if self.is_valid(value) { Ok(()) } else { Err(ValidationError::custom("it does not match")) }
    }

    fn is_valid(&self, value: &'i Value) -> bool {
        let length = value.as_str().map_or(0, str::len);
        let cost = match self.width {
            Some(width) => linear_cost(width, length),
            // The whole text may be read again at each of its positions, and after each step back.
            None => (length + SCHEMA_BACKTRACKS).saturating_mul(length),
        };
        ALLOWANCE.set(ALLOWANCE.get().and_then(|left| left.checked_sub(cost)));
        ALLOWANCE.get().is_some()
            && (self.validator.validate(value))
                .inspect_err(|error| {
                    if !matches!(error.kind(), ValidationErrorKind::Pattern { .. }) {
                        ALLOWANCE.set(None);
                    }
                })
                .is_ok()
    }
}

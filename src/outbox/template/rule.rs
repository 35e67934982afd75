//! The rules by which an endpoint's answers are judged.

use std::sync::Arc;

use minijinja::machinery::{Token, tokenize};

use super::compile::{Condition, cached, without_braces};
use super::engine::ENGINE;
use super::program::Source;
use super::scope::Scope;
use crate::Result;
use crate::cache::Cache;

/// One of an endpoint's rules, with its text.
#[derive(Clone, Copy)]
pub(crate) enum Rule<'a> {
    Retry(&'a str),
    Quarantine(&'a str),
    Success(&'a str),
}

impl Rule<'_> {
    pub(crate) fn setting(self) -> &'static str {
        match self {
            Self::Retry(_) => "retry_when",
            Self::Quarantine(_) => "quarantine_when",
            Self::Success(_) => "success_when",
        }
    }

    /// The conditions of which any one makes it true.
    pub(crate) fn compile(self) -> Result<Arc<Vec<Condition>>> {
        static COMPILED: Cache<String, Arc<Vec<Condition>>> = Cache::new();
        let (Self::Retry(text) | Self::Quarantine(text) | Self::Success(text)) = self;
        let compile = |text| Condition::new(self.setting(), text, Source::on_answers());
        cached(&COMPILED, &format!("{} {text}", self.setting()), || match (compile(text)?, self) {
            (whole, Self::Success(_)) => Ok(vec![whole]),
            _ => alternatives(without_braces(text)).into_iter().map(compile).collect(),
        })
    }

    /// `None` if a field is missing, where that is no error. The error quotes nothing of the answer.
    pub(crate) fn holds(self, answer: &Scope) -> Result<Option<bool>, String> {
        let mut result = Ok(Some(false));
        for Condition(program) in self.compile().map_err(|error| error.one_line())?.iter() {
            match program.run(answer) {
                Ok(text) if text.is_empty() => {}
                Ok(_) => return Ok(Some(true)),
                Err(it) if it.is_missing_field && !matches!(self, Self::Success(_)) => result = result.and(Ok(None)),
                Err(failure) => result = Err(failure.reason),
            }
        }
        result
    }
}

/// Splits at each outermost `or`. An API's refusals differ in shape, and one shape's missing field must not hide another.
fn alternatives(expression: &str) -> Vec<&str> {
    let (mut parts, mut start, mut depth, mut is_field) = (Vec::new(), 0, 0, false);
    for (token, span) in tokenize(expression, true, ENGINE.syntax().clone()).map_while(Result::ok) {
        match token {
            Token::ParenOpen | Token::BracketOpen | Token::BraceOpen => depth += 1,
            Token::ParenClose | Token::BracketClose | Token::BraceClose => depth -= 1,
            Token::Ident("or") if depth == 0 && !is_field => {
                parts.push(&expression[start..span.start_offset as usize]);
                start = span.end_offset as usize;
            }
            _ => {}
        }
        is_field = matches!(token, Token::Dot);
    }
    parts.push(&expression[start..]);
    parts
}

//! An endpoint's `when` and `template`: Jinja over an event's envelope, pure and bounded.

mod answer;
mod arithmetic;
mod compare;
mod compile;
mod engine;
pub(crate) mod file;
mod number;
mod output;
mod program;
mod rewrite;
mod rule;
mod scope;
mod text;

pub(crate) use self::compile::{Condition, Renderer, Template};
pub(crate) use self::rule::Rule;
pub(crate) use self::scope::{Scope, VARIABLES};

//! Filters and templates: the language, what becomes of deliveries, and the commands.

#[cfg(feature = "cli")]
#[path = "../support/binary.rs"]
mod binary;
#[path = "../support/mod.rs"]
mod support;

#[cfg(feature = "cli")]
mod commands;
mod deliveries;
mod language;
mod many_filters;
mod numbers;
mod text;

//! Files of an older format, and programs that are still running when their file is migrated.
//!
//! `tests/release/run` tries the same with the release's own binary.

#[cfg(feature = "cli")]
#[path = "../support/binary.rs"]
mod binary;
#[path = "../support/mod.rs"]
mod support;

mod adyen;
mod captures;
mod client_statements;
#[cfg(feature = "cli")]
mod commands;
mod current_schema;
mod drift;
mod files;
mod forwarding;
mod kills;
mod migration;
mod newer_format;
mod old_rows;
mod refusals;
mod schema_output;
mod spellings;

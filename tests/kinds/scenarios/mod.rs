//! The rows of the table. Each is given a kind of endpoint, and demands the same of all.

pub mod apis;
pub mod backlog;
pub mod contracts;
pub mod forwarding;
pub mod repair;
pub mod sending;
pub mod shaping;
pub mod timers;
pub mod upkeep;

const NOTHING: [i64; 0] = [];

//! What the operating methods of [`Store`](crate::Store) take and report.
//!
//! Each report serializes to the JSON that its command prints with `--json`.

mod time;

pub use time::{Time, TimeRange};

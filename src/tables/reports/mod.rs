//! The read-only joins behind reports, one file for each subject.
//!
//! A report's `summary` and `next` are left empty here: wording them is for `ops`.

pub(crate) mod aggregate;
pub(crate) mod body;
pub(crate) mod delivery;
pub(crate) mod event;
pub(crate) mod health;
pub(crate) mod message;
pub(crate) mod reconcile;
pub(crate) mod search;
pub(crate) mod sources;
pub(crate) mod state;
pub(crate) mod status;

//! The forms and buttons that change something. A form that is refused comes back with the cause and what was typed.

mod confirm;
mod conflict;
pub(super) mod endpoint;
#[cfg(feature = "link")]
pub(super) mod invite;
pub(super) mod pause;
pub(super) mod peer;
pub(super) mod repair;
pub(super) mod replay;
mod scope;

//! The forms and buttons that change something. A form that is refused comes back with the cause and what was typed.

mod conflict;
pub(super) mod endpoint;
pub(super) mod pause;
pub(super) mod repair;
pub(super) mod replay;
mod scope;

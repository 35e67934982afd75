//! Events, the rules for them, and the endpoints that they go to.

mod cancel;
pub(crate) mod contract;
pub(crate) mod credentials;
mod emit;
pub(crate) mod endpoint;
pub(crate) mod event;
pub(crate) mod form;
mod insert;
pub(crate) mod rules;
pub(crate) mod template;

pub use self::cancel::cancel;
pub use self::emit::emit;
pub use self::event::{Event, EventType};

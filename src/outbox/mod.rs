//! Events, the rules for them, and the endpoints that they go to.

mod emit;
pub(crate) mod event;
pub(crate) mod rules;

pub use self::emit::emit;
pub use self::event::{Event, EventType};

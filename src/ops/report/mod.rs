//! What is known of one event or message, with what holds it and which command helps.

mod advice;
mod delivery;
mod event;
mod message;
mod reporter;
mod wait;

pub(crate) use self::reporter::{EndpointInfo, Reporter, Routing};
pub use crate::tables::reports::aggregate::Aggregate;
pub use crate::tables::reports::body::{Body, Reveal};
pub use crate::tables::reports::delivery::{Advice, DeliveryReport, FailedAttempts};
pub use crate::tables::reports::event::EventReport;
pub use crate::tables::reports::message::MessageReport;
pub use crate::tables::reports::state::EventState;

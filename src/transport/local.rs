//! Delivery into the file's own inbox. Nothing happens here: the relay stores the message as it settles the delivery.

use super::built_in::BuiltInTransport;
use super::{Delivery, Outcome, StageError};

pub(super) struct Local;

impl BuiltInTransport for Local {
    fn try_send(&self, delivery: &Delivery) -> Result<Outcome, StageError> {
        Ok(Outcome::Local(Box::new(delivery.clone())))
    }

    fn close(&self) {}
}

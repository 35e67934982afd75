//! Delivery into the file's own inbox. Nothing happens here: the relay stores the message as it settles the delivery.

use super::built_in::{BuiltInTransport, refuse_all_but};
use super::{Delivery, Outcome, StageError};
use crate::Result;
use crate::outbox::endpoint::Settings;

pub(super) struct Local;

impl Local {
    pub(super) fn new(settings: &Settings) -> Result<Self> {
        refuse_all_but("a local endpoint", settings, &["body", "template"]).map(|()| Self)
    }
}

impl BuiltInTransport for Local {
    fn try_send(&self, delivery: &Delivery) -> Result<Outcome, StageError> {
        Ok(Outcome::Local(Box::new(delivery.clone())))
    }

    fn close(&self) {}
}

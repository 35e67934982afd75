//! What the built-in transports have in common.

use super::{Delivery, Outcome, StageError};
use crate::outbox::endpoint::Message;
use crate::signing::standard::StandardKey;
use crate::{Error, Result};

/// A built-in transport, with its secrets and certificates read.
pub(super) trait BuiltInTransport: Send + Sync {
    fn try_send(&self, delivery: &Delivery) -> Result<Outcome, StageError>;

    /// Ends the attempts in flight. It is not used again.
    fn close(&self);
}

pub(super) fn signing_keys(message: &Message) -> Result<Vec<StandardKey>> {
    if message.unsigned && !message.secret.is_empty() {
        return Err(Error::invalid("it has a secret and is unsigned", "remove one of the two"));
    }
    message.secret.iter().map(|secret| StandardKey::new(&secret.0)).collect()
}

//! Pressing a button twice acts once.

use std::collections::VecDeque;
use std::sync::Arc;

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::reply::{Done, Reply};
use super::visit::Visit;
use crate::Result;
use crate::limits::dashboard::PRESSES;

type Outcome = Arc<Mutex<Option<Done>>>;

/// The latest forms that were sent, by their digest, oldest first.
#[derive(Default)]
pub(super) struct Presses(Mutex<VecDeque<([u8; 32], Outcome)>>);

impl Presses {
    /// A repeat of a form waits for the first press, and gets its answer. One that was refused may be sent again.
    pub(super) fn once(&self, visit: &Visit<'_>, act: impl FnOnce() -> Result<Reply>) -> Result<Reply> {
        if !visit.fields.has("once") {
            return act();
        }
        let outcome = self.outcome_of(visit);
        let mut outcome = outcome.lock();
        if let Some(done) = &*outcome {
            return Ok(Reply::Done(done.clone()));
        }
        let reply = act()?;
        if let Reply::Done(done) = &reply {
            *outcome = Some(done.clone());
        }
        Ok(reply)
    }

    fn outcome_of(&self, visit: &Visit<'_>) -> Outcome {
        let head = format!("{} {}\n", visit.person.holder.name, visit.asked.uri);
        let form: [u8; 32] = Sha256::new().chain_update(head).chain_update(visit.asked.body).finalize().into();
        let mut presses = self.0.lock();
        if let Some((_, outcome)) = presses.iter().find(|(earlier, _)| *earlier == form) {
            return Arc::clone(outcome);
        }
        if presses.len() == PRESSES {
            presses.pop_front();
        }
        let outcome = Outcome::default();
        presses.push_back((form, Arc::clone(&outcome)));
        outcome
    }
}

//! The report on one received message.

use super::reporter::{Reporter, is_long_past};
use crate::Result;
use crate::ops::words::{aside, count, operand, shell_word, span};
use crate::tables::messages::MessageState;
use crate::tables::reports::message::{self, MessageReport};

impl Reporter<'_> {
    pub(crate) fn messages(&self, positions: impl IntoIterator<Item = i64>) -> Result<Vec<MessageReport>> {
        positions.into_iter().map(|position| self.message(position)).collect()
    }

    fn message(&self, position: i64) -> Result<MessageReport> {
        let mut message = message::read(self.connection, position, self.reveal)?;
        (message.summary, message.next) = advice(&message, self.now);
        if let Some(holder) = message::holder(self.connection, position)? {
            let earlier = self.message(holder)?;
            message.summary = format!("waiting for {} {}, {}", earlier.event_type, earlier.id, earlier.summary);
            (message.next, message.held_by) = (earlier.next, Some(earlier.id));
        }
        Ok(message)
    }
}

/// The summary, and the command that helps.
fn advice(message: &MessageReport, now: i64) -> (String, Option<String>) {
    let why = aside(": ", &message.reason);
    let ago = span(message.handled_at.unwrap_or(message.received_at).0, now);
    let due_at = message.due_at.unwrap_or(message.received_at).0;
    let retry = format!("sealpost inbox retry --source {} {}", shell_word(&message.source), operand(&message.id));
    let retry = Some(retry).filter(|_| !message.body_is_gone);
    match message.state {
        MessageState::Done => (format!("handled {ago} ago"), None),
        MessageState::Pending | MessageState::Retrying if is_long_past(due_at, now) => {
            let wait = span(due_at, now);
            (format!("due for {wait}: the program that handles its source is not running, or is behind"), None)
        }
        MessageState::Pending => ("ready for its handler or a SQL consumer".to_owned(), None),
        MessageState::Retrying => {
            let times = count(message.attempts.into(), "time");
            (format!("failed {times}, last {ago} ago{why}; next try in {}", span(now, due_at)), retry)
        }
        MessageState::Held => {
            (format!("held for a gap in its aggregate's order{why}; waits {} more", span(now, due_at)), retry)
        }
        MessageState::Waiting => ("waiting for its turn".to_owned(), None),
        MessageState::Quarantined | MessageState::Unhandled => (format!("{} {ago} ago{why}", message.status), retry),
        MessageState::Stale | MessageState::Skipped => (format!("{}{why}", message.status), None),
    }
}

//! A transport that sends nothing and remembers everything.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::{Delivery, Outcome, Transport};

type Rule = Arc<dyn Fn(&Delivery) -> Outcome + Send + Sync>;

/// Records each attempt, and accepts it unless told otherwise. Clones share one record.
///
/// A [`Harness`](super::Harness) has one for each endpoint. It also fits a real relay's
/// [`transport`](crate::RelayBuilder::transport).
#[derive(Clone, Default)]
pub struct RecordingTransport(Arc<Mutex<Record>>);

#[derive(Default)]
struct Record {
    attempts: Vec<Delivery>,
    rule: Option<Rule>,
}

impl RecordingTransport {
    /// Decides the outcome of each attempt from now on.
    pub fn answer(&self, rule: impl Fn(&Delivery) -> Outcome + Send + Sync + 'static) {
        self.0.lock().rule = Some(Arc::new(rule));
    }

    /// Answers each attempt from now on with this HTTP status and body.
    pub fn respond(&self, status: http::StatusCode, body: impl Into<Vec<u8>>) {
        let mut response = http::Response::new(body.into());
        *response.status_mut() = status;
        self.answer(move |_| Outcome::Response(response.clone()));
    }

    /// Every attempt so far, failed ones included, oldest first.
    pub fn attempts(&self) -> Vec<Delivery> {
        self.0.lock().attempts.clone()
    }
}

impl Transport for RecordingTransport {
    fn send(&self, delivery: &Delivery) -> Outcome {
        // The rule runs unlocked, so that it may look at the record.
        let rule = {
            let mut record = self.0.lock();
            record.attempts.push(delivery.clone());
            record.rule.clone()
        };
        rule.map_or(Outcome::Delivered, |rule| rule(delivery))
    }
}

crate::secret::debug_fields!(RecordingTransport, |it| attempts = it.0.lock().attempts);

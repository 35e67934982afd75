//! A store with one endpoint, `erp`, whose relay runs only when time is made to pass.

use std::time::Duration;

use sealpost::http::Response;
use sealpost::testing::{Harness, RecordingTransport};
use sealpost::{Delivery, Endpoint, Event, Outcome, Store};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

pub struct Shop {
    pub harness: Harness,
    pub erp: RecordingTransport,
}

pub fn erp() -> Endpoint {
    Endpoint::custom("erp")
}

pub fn status(code: u16) -> Outcome {
    Outcome::Response(Response::builder().status(code).body(b"unknown\x1b SKU".to_vec()).unwrap())
}

pub fn unreachable() -> Outcome {
    Outcome::Unreachable("connection refused".to_owned())
}

pub fn timed_out() -> Outcome {
    Outcome::Unknown("timed out".to_owned())
}

pub fn order_of(delivery: &Delivery) -> &str {
    delivery.aggregate.as_ref().map_or("", |(_, id)| id)
}

impl Shop {
    pub fn with(endpoint: Endpoint) -> Self {
        let mut harness = Harness::new().unwrap();
        harness.store().add_endpoint(endpoint).unwrap();
        Self { erp: harness.transport("erp"), harness }
    }

    pub fn store(&self) -> &Store {
        self.harness.store()
    }

    /// Commits the events, and runs the relay with no time passing.
    pub fn commit(&mut self, events: impl IntoIterator<Item = Event>) -> Vec<String> {
        let ids = crate::commit(self.store(), events);
        self.pass(Duration::ZERO);
        ids
    }

    /// Orders whose id starts with "bad" get this outcome, and the others are accepted.
    pub fn bad_orders_get(&self, outcome: impl Fn() -> Outcome + Send + Sync + 'static) {
        self.erp.answer(move |delivery| if order_of(delivery).starts_with("bad") { outcome() } else { status(200) });
    }

    pub fn pass(&mut self, time: Duration) {
        self.harness.advance(time).unwrap();
    }

    pub fn pass_in_steps(&mut self, time: Duration, step: Duration) {
        (0..time.as_millis() / step.as_millis()).for_each(|_| self.pass(step));
    }

    /// Lets seconds pass until there is another request, and returns how many.
    pub fn seconds_to_next_request(&mut self) -> u32 {
        let before = self.requests();
        let next = (1..4000).find(|_| {
            self.pass(SECOND);
            self.requests() > before
        });
        next.expect("another request")
    }

    pub fn requests(&self) -> usize {
        self.erp.attempts().len()
    }

    /// The order and sequence of each request.
    pub fn sent(&self) -> Vec<String> {
        let name = |sent: &Delivery| format!("{}#{}", order_of(sent), sent.sequence.unwrap_or(0));
        self.erp.attempts().iter().map(name).collect()
    }

    pub fn count(&self, state: &str) -> i64 {
        crate::in_state(self.store(), state)
    }

    pub fn number(&self, sql: &str) -> i64 {
        crate::number(self.store(), sql)
    }

    pub fn text(&self, sql: &str) -> String {
        self.store().read(|db| Ok(db.query_row(sql, [], |row| row.get(0))?)).unwrap()
    }

    pub fn is_away(&self) -> bool {
        self.number("SELECT count(away_since) FROM sealpost_endpoints") > 0
    }
}

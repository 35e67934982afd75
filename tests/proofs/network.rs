//! The receivers, and the state of the network between them and the relay.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;
use sealpost::internals;
use sealpost::{Delivery, Outcome, Receiver, SampleRequest, Store, Transport};
use sha2::{Digest, Sha256};

use super::journal::{Answer, DeliveryId, Fact, Journal};
use super::{payload, shop, warehouse};

pub const ENDPOINTS: [&str; 3] = [warehouse::ENDPOINT, "erp", "mail"];

#[derive(Clone, Copy, Debug, Default)]
pub enum Condition {
    #[default]
    Healthy,
    Unreachable,
    /// Every request gets this status.
    Status(u16),
    /// The receiver acts, and its answer is lost.
    LosesAnswers,
    /// The connection is closed before the receiver acts.
    Closes,
    /// One request in five gets 503.
    Overloaded,
    /// Any of the others, anew for each request.
    Flaky,
}

pub struct Network {
    pub conditions: Mutex<BTreeMap<&'static str, Condition>>,
    /// What these orders meet while their endpoint is healthy, or only overloaded.
    pub bad_orders: Mutex<BTreeMap<u64, Condition>>,
    /// The warehouse's inbox and its store, while it runs.
    pub warehouse: Mutex<Option<(Receiver, Store)>>,
    journal: Journal,
    random: Mutex<Rng>,
}

/// The transport to one endpoint.
pub struct Link(pub &'static str, pub Arc<Network>);

impl Condition {
    pub fn bad(random: &mut Rng) -> Self {
        match random.u8(..4) {
            0 => Self::Unreachable,
            1 => Self::LosesAnswers,
            _ => Self::Status(random.choice([401, 410, 422, 429, 500, 500, 500, 502, 503, 503]).unwrap()),
        }
    }
}

impl Network {
    pub fn new(journal: &Journal, random: Rng) -> Arc<Self> {
        let (conditions, bad_orders, warehouse) = Default::default();
        Arc::new(Self { conditions, bad_orders, warehouse, journal: journal.clone(), random: random.into() })
    }

    fn condition_at(&self, endpoint: &str, order: u64) -> Condition {
        let mut random = self.random.lock();
        match self.conditions.lock().get(endpoint).copied().unwrap_or_default() {
            Condition::Flaky if random.u8(..3) == 0 => Condition::bad(&mut random),
            Condition::Overloaded if random.u8(..5) == 0 => Condition::Status(503),
            Condition::Healthy | Condition::Flaky | Condition::Overloaded => {
                self.bad_orders.lock().get(&order).copied().unwrap_or_default()
            }
            settled => settled,
        }
    }

    /// What becomes of one request.
    pub fn receive(&self, endpoint: &str, id: &str, sequence: Option<u64>, body: &[u8]) -> Outcome {
        internals::reach("AfterRouting");
        let leg = (shop::number_in(body), endpoint.to_owned());
        arrival(&leg, id, sequence, body).for_each(|fact| self.journal.note(fact));

        let (answer, outcome) = match self.condition_at(endpoint, leg.0) {
            Condition::Status(code @ (400 | 422 | 500 | 502)) => (Answer::Blamed, status(code)),
            Condition::Status(code) => (Answer::Outage, status(code)),
            Condition::Unreachable => (Answer::Outage, Outcome::Unreachable("connection refused".to_owned())),
            Condition::Closes => (Answer::Blamed, Outcome::Unknown("connection closed".to_owned())),
            _ if endpoint == warehouse::ENDPOINT && !self.deliver_to_warehouse(id, body) => {
                (Answer::Outage, status(503))
            }
            Condition::LosesAnswers => (Answer::Lost, Outcome::Unknown("timed out".to_owned())),
            _ => (Answer::Accepted, status(200)),
        };
        self.journal.note(Fact::Answered { leg, id: id.to_owned(), answer });
        if answer == Answer::Accepted {
            internals::reach("BeforeSettling");
        }
        outcome
    }

    pub fn deliver_to_warehouse(&self, id: &str, body: &[u8]) -> bool {
        let Some((inbox, store)) = self.warehouse.lock().clone() else { return false };
        let request = SampleRequest::new(&warehouse::source(), body).id(id);
        let status = inbox.route(&request.at(internals::now(&store)).sign().unwrap()).status();
        if status == 200 {
            internals::reach("BeforeThe200");
            self.journal.note(Fact::Stored(id.to_owned()));
        }
        status == 200
    }
}

impl Transport for Link {
    fn send(&self, delivery: &Delivery) -> Outcome {
        let Self(endpoint, network) = self;
        network.receive(endpoint, &delivery.id, delivery.sequence, &delivery.body)
    }
}

/// What the journal is to say of a body that has reached a receiver.
pub fn arrival(leg: &DeliveryId, id: &str, sequence: Option<u64>, body: &[u8]) -> impl Iterator<Item = Fact> + use<> {
    let digest = hex::encode(&Sha256::digest(body)[..8]);
    payload::marks_in(leg, body).into_iter().chain([Fact::Sent {
        leg: leg.clone(),
        id: id.to_owned(),
        sequence,
        digest,
    }])
}

fn status(code: u16) -> Outcome {
    let response = http::Response::builder().status(code);
    let response = if code == 429 { response.header("retry-after", "600") } else { response };
    Outcome::Response(response.body(Vec::new()).unwrap())
}

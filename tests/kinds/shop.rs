//! The sending side of every scenario: a real file and real transports, stepped by hand on a manual clock.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use sealpost::internals::{SteppedInbox, SteppedRelay};
use sealpost::ops::{Repair, Repaired, Selection};
use sealpost::testing::RecordingTransport;
use sealpost::{Endpoint, Event, InboxBuilder, Receiver, Transport};
use serde_json::{Value, json};

use crate::destinations::{Destination, Kind, NAME};
use crate::support::{FileShop, MINUTE, column, extends, operator, selecting, wait_until};

/// It has the endpoint [`NAME`], of the kind under test, which takes `order.*`.
pub struct Shop {
    relay: SteppedRelay,
    inbox: Option<SteppedInbox>,
    pub destination: Box<dyn Destination>,
    /// Serves the custom endpoint `erp`, if a scenario adds that to see what other endpoints get.
    pub erp: RecordingTransport,
    file: FileShop,
}

extends!(Shop, file: FileShop);

/// The tens of `n` are the order that it is about.
pub fn order(n: i64) -> Event {
    order_with(n, json!({}))
}

pub fn order_with(n: i64, mut fields: Value) -> Event {
    fields["n"] = n.into();
    Event::new("order.paid", fields).aggregate("order", n / 10)
}

impl Shop {
    pub fn with(kind: Kind) -> Self {
        Self::on(FileShop::at(SystemTime::now()), kind)
    }

    /// Adds the endpoint to a file that may have events already.
    pub fn on(file: FileShop, kind: Kind) -> Self {
        let (destination, erp) = (kind(&file.store), RecordingTransport::default());
        let own = destination.transport(&file.store).map(|transport| (NAME.to_owned(), transport));
        let transports = own.into_iter().chain([("erp".to_owned(), Arc::new(erp.clone()) as Arc<dyn Transport>)]);
        let shop =
            Self { relay: SteppedRelay::new(file.store.clone(), transports), inbox: None, destination, erp, file };
        shop.configure(|it| it);
        shop
    }

    /// Gives the endpoint its first settings again, with this change.
    pub fn configure(&self, change: impl FnOnce(Endpoint) -> Endpoint) {
        self.add(change(self.destination.endpoint()));
    }

    pub fn configure_with_template(&self, text: &str, change: impl FnOnce(Endpoint) -> Endpoint) {
        self.add(change(self.destination.with_template(text)));
    }

    pub fn add(&self, endpoint: Endpoint) {
        self.store.add_endpoint(endpoint.types(["order.*"])).unwrap();
    }

    pub fn use_inbox(&mut self, inbox: InboxBuilder) -> Receiver {
        let (receiver, worker) = SteppedInbox::new(inbox).unwrap();
        self.inbox = Some(worker);
        receiver
    }

    /// Does all that is due, on both sides, with no time passing.
    pub fn run(&mut self) {
        wait_until("the work has ended", || {
            let mut has_more = self.inbox.as_mut().is_some_and(|inbox| inbox.step().unwrap());
            has_more |= self.relay.step().unwrap();
            // Requests that are in flight together overtake each other, as they may on a network.
            for request in self.relay.start_requests().into_iter().rev() {
                self.relay.finish(self.relay.send(request));
                has_more = true;
            }
            !(has_more | self.relay.has_outcomes_to_write() | self.destination.step())
        });
    }

    pub fn send(&mut self, events: impl IntoIterator<Item = Event>) -> Vec<String> {
        let ids = self.emit(events);
        self.run();
        ids
    }

    pub fn pass(&mut self, time: Duration) {
        self.clock.advance(time);
        self.run();
    }

    /// Lets time pass until the deliveries have these [states](Self::states). After an outage, a broker's client takes
    /// real time to connect again.
    #[track_caller]
    pub fn pass_until(&mut self, states: &str) {
        wait_until(&format!("the deliveries are {states}"), || {
            self.pass(MINUTE);
            self.states() == states
        });
    }

    pub fn repair(&mut self, ids: &[String], repair: Repair) -> Repaired {
        let mut selection = selecting(ids.to_vec());
        selection.endpoint = Some(NAME.to_owned());
        let repaired = self.store.repair(&selection, &repair, &operator()).unwrap();
        self.run();
        repaired
    }

    /// Why a repair is refused.
    pub fn refusal(&self, ids: &[String], repair: Repair) -> String {
        let mut selection = selecting(ids.to_vec());
        selection.endpoint = Some(NAME.to_owned());
        self.store.repair(&selection, &repair, &operator()).unwrap_err().to_string()
    }

    pub fn cancel(&self, key: &str) -> bool {
        self.store.write(|tx| tx.cancel(key)).unwrap()
    }

    /// The `n` of each arrival: order by order, and within one as they came.
    pub fn numbers(&self) -> Vec<i64> {
        let mut numbers = Vec::from_iter(self.data().iter().map(|data| data["n"].as_i64().expect("a number")));
        numbers.sort_by_key(|n| n / 10);
        numbers
    }

    pub fn ids(&self) -> Vec<String> {
        self.destination.arrivals().into_iter().map(|arrival| arrival.id).collect()
    }

    pub fn bodies(&self) -> Vec<String> {
        self.destination.arrivals().into_iter().map(|arrival| arrival.body).collect()
    }

    /// The payload of each arrival, out of its envelope if it has one.
    pub fn data(&self) -> Vec<Value> {
        let parsed = self.bodies().into_iter().map(|body| serde_json::from_str::<Value>(&body).expect(&body));
        parsed.map(|body| body.get("data").unwrap_or(&body).clone()).collect()
    }

    /// Of the endpoint's deliveries, in the order of the log. A replay follows its original.
    pub fn states(&self) -> String {
        let sql = format!(
            "SELECT state FROM sealpost_deliveries
             WHERE endpoint = (SELECT number FROM sealpost_endpoints WHERE name = '{NAME}') ORDER BY event, replay"
        );
        column::<String>(&self.store, &sql).join(" ")
    }

    /// Why this event is in quarantine.
    #[track_caller]
    pub fn cause(&self, id: &str) -> String {
        let all = self.store.quarantined(&Selection::default(), 0, 100).unwrap();
        all.into_iter().find(|it| it.id == id).and_then(|it| it.cause).expect("it is not in quarantine")
    }
}

use std::collections::BTreeMap;

use sealpost::{Order, Source, Store};
use serde_json::Value;

use super::broker::Broker;
use super::{applied, applying, order, store};
use crate::binary::{Folder, SECRET};
use crate::support::wait_until;

const AGGREGATES: usize = 20;
const WAVE: usize = 300;

/// Event ids by aggregate, each in the order given.
type Lanes = BTreeMap<String, Vec<String>>;

fn lanes(events: impl IntoIterator<Item = (String, String)>) -> Lanes {
    let mut lanes = Lanes::new();
    events.into_iter().for_each(|(aggregate, id)| lanes.entry(aggregate).or_default().push(id));
    lanes
}

fn lanes_in(store: &Store, query: &str) -> Lanes {
    let rows =
        store.read(|db| Ok(db.prepare(query)?.query_map([], |row| row.try_into())?.collect::<Result<Vec<_>, _>>()?));
    lanes(rows.unwrap())
}

#[test]
fn each_event_is_in_the_stream_and_applied_once_and_in_order_after_the_broker_stops_and_the_relay_is_killed() {
    let mut broker = Broker::with_stream();
    // The rate limit keeps events in flight while the faults happen.
    let endpoint = format!("[endpoints.broker]\nurl = \"{}\"\nsecret = \"env:SECRET\"\n", broker.url());
    let folder = Folder::with(&format!("{endpoint}retry = []\nrate_limit = \"30/100ms\"\n"));
    let shop = Store::open(folder.path("shop.db")).unwrap();
    let emit_wave = || shop.write(|tx| (0..WAVE).try_for_each(|n| tx.emit(order(n % AGGREGATES)).map(drop))).unwrap();
    let consumers = [Order::Arrival, Order::Strict].map(|order| {
        let (folder, store) = store();
        (applying(&store, Source::nats("orders", broker.stream()).also_secret(SECRET).order(order)), store, folder)
    });

    let relay = folder.serve();
    emit_wave();
    wait_until("events flow", || broker.count() >= 30);
    broker.stop();
    emit_wave();
    wait_until("the relay has met the outage", || folder.query("SELECT count(*) > 0 FROM sealpost_attempts"));
    broker.start();
    let before = broker.count();
    wait_until("events flow again", || broker.count() >= before + 30);
    relay.stop("KILL");
    emit_wave();
    let _relay = folder.serve();
    wait_until("all have left", || {
        folder.query("SELECT count(*) = 0 FROM sealpost_outbox WHERE dispatched_at IS NULL")
    });

    let committed = lanes_in(&shop, "SELECT aggregate_id, id FROM sealpost_outbox ORDER BY sequence");
    assert_eq!(committed.values().flatten().count(), 3 * WAVE);
    let in_stream = broker.messages().into_iter().map(|message| {
        let envelope: Value = serde_json::from_slice(&message.payload).unwrap();
        (envelope["aggregate"]["id"].as_str().unwrap().to_owned(), envelope["id"].as_str().unwrap().to_owned())
    });
    assert_eq!(lanes(in_stream), committed);
    for (_inbox, store, _folder) in &consumers {
        wait_until("all are applied", || applied(store) >= 3 * WAVE);
        assert_eq!(lanes_in(store, "SELECT aggregate, id FROM applied ORDER BY rowid"), committed);
    }
}

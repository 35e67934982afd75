use std::time::{Duration, SystemTime};

use sealpost::{Endpoint, Event, Inbox, ManualClock, Source, Store};
use serde_json::json;

use super::broker::{Broker, STREAM};
use super::{PATIENCE, applied, applying, order, publish, store, value};
use crate::binary::{Folder, SECRET};
use crate::support::wait_until;

fn wait_for_redelivery(broker: &Broker) {
    wait_until("it is offered again", || broker.consumer("ours")["delivered"]["consumer_seq"].as_u64() >= Some(2));
}

#[test]
fn every_store_gets_every_message_of_its_subject_however_old() {
    let broker = Broker::with_stream();
    publish(broker.endpoint(), [Event::new("till.opened", json!({})), order(1), order(2)]);
    let next_week = ManualClock::new(SystemTime::now() + Duration::from_secs(7 * 86_400));
    for _ in 0..2 {
        let folder = Folder::empty();
        let store = Store::builder(folder.path("shop.db")).clock(&next_week).open().unwrap();
        let source = Source::nats("orders.eu", broker.stream().subject("outbox.*.order")).also_secret(SECRET);
        let inbox = Inbox::builder(&store).source(source).start().unwrap();
        wait_until("both are stored", || value(&store, "SELECT count(*) >= 2 FROM sealpost_inbox"));
        inbox.shutdown(PATIENCE).unwrap();
        assert_eq!(value::<String>(&store, "SELECT group_concat(DISTINCT type) FROM sealpost_inbox"), "order.changed");
    }
}

#[test]
fn a_message_that_cannot_be_stored_is_not_acknowledged() {
    let (broker, (folder, store)) = (Broker::with_stream(), store());
    let _inbox = applying(&store, Source::nats("orders", broker.stream().consumer("ours")));
    let fault = "CREATE TRIGGER fault BEFORE INSERT ON sealpost_messages BEGIN SELECT RAISE(ABORT, 'no room'); END";
    folder.connect().execute_batch(fault).unwrap();
    publish(Endpoint::unsigned("broker", broker.url()), [order(1), order(1)]);
    wait_for_redelivery(&broker);
    assert_eq!(broker.consumer("ours")["ack_floor"]["stream_seq"], 0);
    folder.connect().execute_batch("DROP TRIGGER fault").unwrap();
    wait_until("both are acknowledged", || broker.consumer("ours")["ack_floor"]["stream_seq"] == 2);
    wait_until("both are applied", || applied(&store) == 2);
    assert_eq!(value::<String>(&store, "SELECT group_concat(sequence) FROM applied"), "1,2");
}

#[test]
fn messages_wait_in_the_stream_while_the_secret_is_wrong() {
    let (broker, (_folder, store)) = (Broker::with_stream(), store());
    let source = Source::nats("orders", broker.stream().consumer("ours"));
    publish(broker.endpoint(), [order(1), order(1)]);
    let inbox = applying(&store, source.clone().also_secret("whsec_d3Jvbmc="));
    wait_for_redelivery(&broker);
    inbox.shutdown(PATIENCE).unwrap();
    assert_eq!(value::<usize>(&store, "SELECT count(*) FROM sealpost_inbox"), 0);
    let _inbox = applying(&store, source.also_secret(SECRET));
    wait_until("both are applied", || applied(&store) == 2);
    assert_eq!(value::<String>(&store, "SELECT group_concat(sequence) FROM applied"), "1,2");
}

#[test]
fn a_message_of_another_publisher_with_no_id_is_quarantined_and_holds_nothing() {
    let (broker, (_folder, store)) = (Broker::with_stream(), store());
    broker.ask(async |jetstream| jetstream.publish("outbox.other", "{}".into()).await.unwrap().await.unwrap());
    publish(broker.endpoint(), [order(1)]);
    let _inbox = applying(&store, Source::nats("orders", broker.stream()));
    wait_until("the order is applied", || applied(&store) == 1);
    assert_eq!(value::<usize>(&store, "SELECT count(*) FROM sealpost_inbox WHERE status = 'quarantined'"), 1);
}

#[test]
fn a_source_that_reads_a_stream_takes_no_webhooks() {
    let (broker, (_folder, store)) = (Broker::with_stream(), store());
    let inbox = applying(&store, Source::nats("orders", broker.stream()));
    let request = http::Request::post("/hooks/orders").header("webhook-id", "1").body("{}").unwrap();
    assert_eq!(inbox.receive("orders", &request).status(), 404);
}

#[test]
fn serve_consumes_a_stream_of_the_config_once_it_exists() {
    let broker = Broker::bare("");
    let stream = format!("{{ url = \"{}\", name = \"{STREAM}\" }}", broker.url());
    let folder = Folder::with(&format!("[sources.orders]\nprovider = \"nats\"\nstream = {stream}\n"));
    let mut serve = folder.serve();
    assert!(serve.wait_for_log("cannot consume the stream").contains("stream not found"));
    broker.create_stream(Default::default());
    publish(broker.endpoint(), [order(1), order(2)]);
    wait_until("both are stored", || folder.query("SELECT count(*) = 2 FROM sealpost_inbox WHERE status = 'pending'"));
    assert!(!serve.stop("TERM").stderr.contains("no [server]"));
}

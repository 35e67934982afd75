//! Messages that are passed on: a provider's webhooks, and the events of another sealpost in their envelopes.

use sealpost::internals::{SteppedCaller, SteppedHub, SteppedRelay, join_by};
use sealpost::ops::Repair;
use sealpost::{Endpoint, Event, Inbox, Invite, OnBreach, SampleRequest, Source};
use serde_json::json;

use super::NOTHING;
use super::contracts::{paid, with_personal_fields, without_them};
use crate::destinations::{Kind, NAME};
use crate::shop::{Shop, order, order_with};
use crate::support::{FileShop, SECRET, column, operator};

/// Receives these webhooks from a source that forwards in order. Returns the ids of all events in the log.
fn forward_webhooks(shop: &mut Shop, bodies: impl IntoIterator<Item = impl ToString>) -> Vec<String> {
    let source = Source::standard("web", SECRET).forward(NAME).forward_in_order(true);
    let inbox = shop.use_inbox(Inbox::builder(&shop.store).source(source.clone()));
    for (id, body) in bodies.into_iter().enumerate() {
        let request = SampleRequest::new(&source, body.to_string()).id(id.to_string()).at(shop.clock.now());
        assert_eq!(inbox.route(&request.sign().unwrap()).status(), 200);
    }
    shop.run();
    column(&shop.store, "SELECT id FROM sealpost_outbox")
}

/// Receives these events over a link, from a peer whose messages are forwarded.
fn forward_events(shop: &mut Shop, events: impl IntoIterator<Item = Event>) {
    let (kiosk, mut hub) = (FileShop::at(shop.clock.now()), SteppedHub::new(&shop.store));
    let invitation = shop.store.invite_peer(Endpoint::peer("kiosk"), &Invite::to("https://hq.example"), &operator());
    let hq = Endpoint::peer("hq").types(["*"]);
    join_by(&kiosk.store, &invitation.unwrap().code, &hq, |request| Some(hub.respond(request))).unwrap();
    shop.store.forward_peer("kiosk", Some(NAME), &operator()).unwrap();
    shop.use_inbox(Inbox::builder(&shop.store));

    kiosk.emit(events);
    SteppedRelay::new(kiosk.store.clone(), []).step().unwrap();
    let [mut sender, _] = SteppedCaller::pair(&kiosk.store, "hq").unwrap();
    while let Some(request) = sender.call().unwrap() {
        sender.finish(Some(hub.respond(&request))).unwrap();
    }
    shop.run();
}

/// A provider's body is the `data` of a filter and a template, and one that is stuck holds up its aggregate.
pub fn forwarded_in_order(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure_with_template(r#"{"n": {{ data.n }}, "by": "{{ data.by }}"}"#, |it| it.when("data.n != 13"));
    let bodies = [11, 12, 13, 14, 21].map(|n| {
        let mut body = json!({ "type": "parcel.moved", "aggregate": { "type": "parcel", "id": n / 10 }, "n": n });
        body[if n == 12 { "from" } else { "by" }] = "Ann".into();
        body
    });
    forward_webhooks(&mut shop, bodies);
    assert_eq!(shop.numbers(), [11, 21]);
    let stuck = column(&shop.store, "SELECT event_id FROM sealpost_outcomes WHERE state = 'quarantined'");
    shop.repair(&stuck, Repair::patch(r#"{"by":"Bo"}"#));
    assert_eq!(shop.numbers(), [11, 12, 14, 21]);
}

pub fn forwarded_bytes(kind: Kind) {
    let mut shop = Shop::with(kind);
    let body = "{ \"type\": \"parcel.moved\",\n  \"price\": 1.10, \"to\": \"Zo\\u00eb\" }";
    let ids = forward_webhooks(&mut shop, [body]);
    assert_eq!((shop.ids(), shop.bodies()), (ids, vec![body.to_owned()]));
}

/// As for an event that is emitted, nobody has said what is personal in it.
pub fn forwarded_version_with_no_schema(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure(|it| it.personal_data(false));
    shop.store.add_contract(&paid()).unwrap();
    let second = json!({ "type": "order.paid", "version": 2, "n": 21, "total": 1, "address": "secret" });
    let ids = forward_webhooks(&mut shop, [second]);
    assert_eq!(shop.numbers(), NOTHING);
    assert!(shop.cause(&ids[0]).contains("what version 2 holds"), "{}", shop.cause(&ids[0]));
}

pub fn forwarded_event_under_a_contract(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure(|it| it.personal_data(false));
    shop.store.add_contract(&paid().on_breach(OnBreach::Quarantine)).unwrap();
    forward_events(&mut shop, [with_personal_fields(11), order(21), with_personal_fields(31).version(2)]);
    assert_eq!(shop.data(), [without_them(11)]);
    assert_eq!(shop.states().matches("quarantined").count(), 2);
}

/// `data` is the inner event's, as it is to a contract.
pub fn forwarded_event_in_a_filter_and_a_template(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure_with_template("total {{ data.total }}", |it| it.when("data.total > 10"));
    shop.store.add_contract(&paid().on_breach(OnBreach::Quarantine)).unwrap();
    forward_events(&mut shop, [10, 11].map(|total| order_with(total, json!({ "total": total }))));
    assert_eq!((shop.bodies(), &*shop.states()), (vec!["total 11".to_owned()], "filtered delivered"));
}

pub fn forwarded_event_in_the_address(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.add(shop.destination.with_field_in_address());
    forward_events(&mut shop, [order_with(11, json!({ "branch": "north" }))]);
    assert_eq!(shop.states(), "delivered");
    assert_eq!(shop.destination.arrivals()[0].address, "north");
}

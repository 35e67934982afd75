//! Filters, templates and addresses.

use sealpost::Endpoint;
use sealpost::ops::{Repair, Replay, Reveal};
use serde_json::json;

use super::NOTHING;
use crate::destinations::{Kind, NAME};
use crate::shop::{Shop, order, order_with};
use crate::support::operator;

/// What it turns down is no backlog, holds up nothing, and is reported.
pub fn filter(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure_with_template("{{ aggregate.id }}#{{ sequence }}", |it| it.when("data.n >= 72"));
    let ids = shop.send([71, 72].map(order));
    assert_eq!(shop.bodies(), ["7#2"]);
    let figures = shop.store.status().unwrap().endpoints.remove(0).figures;
    assert_eq!((figures.filtered, figures.delivered, figures.backlog.pending), (1, 1, 0));
    let metrics = shop.store.metrics().unwrap();
    assert!(metrics.lines().any(|line| line.starts_with("sealpost_events_filtered_total{") && line.ends_with(" 1.0")));
    let explained = json!(shop.store.explain(&ids[0], Reveal::Nothing).unwrap()).to_string();
    assert!(explained.contains("\"filtered\"") && explained.contains("turned it down"), "{explained}");
}

/// A delivery keeps the one that it was routed with, tried or not.
pub fn template(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure_with_template("old {{ data.n }}", |it| it);
    shop.run();
    shop.destination.set_down(true);
    shop.send([order(11)]);
    shop.emit([order(12)]);
    shop.configure_with_template("new {{ data.n }}", |it| it);
    shop.destination.set_down(false);
    shop.emit([order(13)]);
    shop.pass_until("delivered delivered delivered");
    assert_eq!(shop.bodies(), ["old 11", "old 12", "new 13"]);
}

/// One that fails holds up only its own aggregate.
pub fn structured_template(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.send([order(11)]);
    shop.configure(|it| it.when("data.n != 13").template(json!({ "n": "{{ data.n }}", "to": "Dear {{ data.name }}" })));
    let named = |n| order_with(n, json!({ "name": "\"A\"" }));
    shop.send([named(12), named(13), order(14), named(15), named(21)]);
    assert_eq!(shop.numbers(), [11, 12, 21]);
    assert!(shop.bodies().contains(&r#"{"n":12,"to":"Dear \"A\""}"#.to_owned()));
    assert_eq!(shop.states(), "delivered delivered filtered quarantined pending delivered");
}

/// It quarantines that delivery alone, and a retry takes the corrected settings.
pub fn failing_filter_or_template(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure_with_template("{{ data.nam }}", |it| it.when("data.totl > 1"));
    shop.add(Endpoint::custom("erp"));
    let ids = shop.send([1, 2].map(|total| order_with(10 * total, json!({ "total": total, "name": "Ann" }))));
    assert_eq!((shop.bodies().len(), shop.erp.attempts().len()), (0, 2));
    assert_eq!(shop.cause(&ids[1]), "when: the event has no field data.totl");

    for (when, text, cause) in
        [("data.totl > 1", "{{ data.name }}", "data.totl"), ("data.total > 1", "{{ data.nam }}", "data.nam")]
    {
        shop.configure_with_template(text, |it| it.when(when));
        shop.repair(&ids, Repair::retry());
        assert!(shop.cause(&ids[1]).contains(cause), "{}", shop.cause(&ids[1]));
    }
    shop.configure_with_template("{{ data.name }}", |it| it.when("data.total > 1"));
    shop.repair(&ids, Repair::retry());
    assert_eq!((shop.bodies(), &*shop.states()), (vec!["Ann".to_owned()], "filtered delivered"));
}

pub fn replay_and_amendment_take_the_current_shape(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure_with_template("old {{ data.total }}", |it| it.when("data.total == 1"));
    shop.send([1, 2].map(|total| order_with(70, json!({ "total": total }))));
    let broken = shop.send([80, 90].map(order));
    shop.configure_with_template("new {{ data.total }}", |it| it.when("data.total >= 2"));
    let replay = Replay::to(NAME).aggregate("order", 7);
    assert_eq!(shop.store.plan_replay(&replay).unwrap().left_out.filtered, 1);
    shop.store.replay(&replay, &operator()).unwrap();
    shop.run();
    assert!(shop.refusal(&broken[..1], Repair::patch(r#"{"total":0}"#)).contains("filtered"));
    shop.repair(&broken[1..], Repair::patch(r#"{"total":3}"#));
    assert_eq!(shop.bodies(), ["old 1", "new 2", "new 3"]);
    assert_eq!(shop.states(), "delivered filtered delivered quarantined amended delivered");
}

pub fn field_in_the_address(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.add(shop.destination.with_field_in_address());
    let ids = shop.send([order_with(11, json!({ "branch": "north" })), order(21)]);
    assert_eq!((&*shop.destination.arrivals()[0].address, &*shop.states()), ("north", "delivered quarantined"));
    assert!(shop.cause(&ids[1]).contains("data.branch"), "{}", shop.cause(&ids[1]));
}

/// It filters and renders, and sends nothing.
pub fn shadow(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure_with_template("{{ data.name }}", |it| it.shadow(true).when("data.n > 11"));
    shop.send([order(11), order(12), order_with(13, json!({ "name": "Ann" }))]);
    assert_eq!(shop.states(), "filtered quarantined shadowed");
    assert_eq!(shop.numbers(), NOTHING);
}

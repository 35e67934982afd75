//! Erasure and pruning, beside a backlog.

use std::fs;

use sealpost::ops::{Erasure, Replay, Retention};
use serde_json::json;

use crate::destinations::{Kind, NAME};
use crate::shop::{Shop, order, order_with};
use crate::support::{DAY, operator};

/// It reaches what was delivered and what has been tried, and leaves none of their bytes in the file.
pub fn erasure(kind: Kind) {
    const EMAIL: &str = "ann@example.com";
    let is_in_file = |shop: &Shop| {
        let mut files = ["shop.db", "shop.db-wal"].into_iter().map(|name| fs::read(shop.path(name)).unwrap());
        files.any(|bytes| String::from_utf8_lossy(&bytes).contains(EMAIL))
    };
    let mut shop = Shop::with(kind);
    shop.send([order_with(11, json!({ "email": EMAIL }))]);
    shop.destination.set_down(true);
    shop.send([order_with(12, json!({ "email": EMAIL })), order(21)]);
    let erasure = Erasure::new().aggregate("order", 1);
    assert!(shop.store.erase(&erasure, &operator()).is_err() && is_in_file(&shop));

    let erased = shop.store.erase(&erasure.cancel_backlog(true), &operator()).unwrap();
    assert_eq!((erased.events, erased.cancelled_events, is_in_file(&shop)), (2, 1, false));
    assert_eq!(shop.store.plan_replay(&Replay::to(NAME).aggregate("order", 1)).unwrap().events, 0);
    shop.destination.set_down(false);
    shop.emit([order(13)]);
    shop.pass_until("delivered cancelled delivered delivered");
    assert_eq!(shop.numbers(), [11, 13, 21]);
}

/// It takes only what is finished, and sequences go on after it.
pub fn pruning(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure_with_template("{{ data.n }}#{{ sequence | default('none') }}", |it| it);
    shop.send([order(11), order(12), order(14).delay(100 * DAY)]);
    shop.destination.set_down(true);
    shop.send([order(13)]);
    shop.pass(60 * DAY);
    let prune = |shop: &Shop| shop.store.prune(&Retention::default().trust_clock()).unwrap().events;
    assert_eq!((prune(&shop), &*shop.states()), (2, "pending pending"));

    shop.destination.set_down(false);
    shop.pass_until("pending delivered");
    shop.pass(40 * DAY);
    shop.pass(60 * DAY);
    assert_eq!((prune(&shop), &*shop.states()), (2, ""));
    shop.send([order(15)]);
    assert_eq!(shop.bodies(), ["11#1", "12#2", "13#3", "14#none", "15#4"]);
}

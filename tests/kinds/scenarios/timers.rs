//! Delays, cancels, and clocks that step.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sealpost::internals::SteppedChores;
use sealpost::ops::{Repair, Replay};
use sealpost::{Chores, Endpoint, Event, Schedule};

use super::NOTHING;
use crate::destinations::{Kind, NAME};
use crate::shop::{Shop, order};
use crate::support::{DAY, FileShop, HOUR, MINUTE, SECOND, column, operator};

/// Its key is `n`.
fn delayed(n: i64, delay: Duration) -> Event {
    order(n).key(n.to_string()).delay(delay)
}

/// It holds up nothing, and takes no sequence.
pub fn timer(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure_with_template("{{ data.n }}#{{ sequence | default('none') }}", |it| it);
    shop.send([order(11), order(12).delay(HOUR), order(13)]);
    shop.pass(HOUR - SECOND);
    assert_eq!(shop.bodies(), ["11#1", "13#2"]);
    shop.pass(SECOND);
    assert_eq!(shop.bodies(), ["11#1", "13#2", "12#none"]);
}

/// One that has passed goes at once, and can be cancelled until then.
pub fn exact_time(kind: Kind) {
    let mut shop = Shop::with(kind);
    let now = shop.clock.now();
    shop.emit([order(11).at(now + HOUR), order(21).at(now - DAY), order(31).key("31").at(now)]);
    assert!(shop.cancel("31"));
    shop.pass(HOUR - SECOND);
    assert_eq!(shop.numbers(), [21]);
    shop.pass(SECOND);
    assert_eq!(shop.numbers(), [11, 21]);
}

pub fn schedule(kind: Kind) {
    let mut shop = Shop::with(kind);
    let hourly = Schedule::new("count", "0 * * * *", "UTC", "order.counted").query("SELECT 7 AS n");
    let mut chores = SteppedChores::new(Chores::builder(&shop.store).schedules([hourly])).unwrap();
    for _ in 0..3 {
        (0..3).for_each(|_| chores.step());
        shop.pass(HOUR);
    }
    assert_eq!(Vec::from_iter(shop.data().iter().map(|data| data["rows"][0]["n"].as_i64())), [Some(7); 2]);
}

/// It wins at every endpoint, whether or not the event was routed, and frees the key.
pub fn cancel(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.add(Endpoint::custom("erp"));
    let mut ids = shop.send([delayed(11, HOUR)]);
    shop.pass(50 * MINUTE);
    ids.extend(shop.emit([delayed(21, HOUR)]));
    assert!(shop.cancel("11") && shop.cancel("21"));
    let outcomes = |shop: &Shop| column::<String>(&shop.store, "SELECT state FROM sealpost_outcomes");
    assert!(outcomes(&shop).iter().all(|state| state == "cancelled"));
    shop.run();
    assert_eq!(outcomes(&shop), ["cancelled"; 4]);
    assert_eq!(column::<String>(&shop.store, "SELECT event_id FROM sealpost_cancel ORDER BY key"), ids);

    let again = shop.send([delayed(11, HOUR)]);
    shop.pass(50 * MINUTE);
    assert_eq!(shop.numbers(), NOTHING);
    shop.pass(10 * MINUTE);
    assert_eq!(shop.ids(), again);
    shop.pass(DAY);
    assert_eq!((shop.ids(), shop.erp.attempts().len()), (again, 1));
    assert_eq!(shop.store.plan_replay(&Replay::to(NAME).ids(ids)).unwrap().left_out.cancelled, 2);
}

pub fn cancel_too_late(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.send([delayed(11, HOUR), delayed(21, HOUR)]);
    assert!(shop.cancel("11"));
    shop.pass(HOUR);
    assert!(!shop.cancel("21"));
    assert_eq!((shop.numbers(), &*shop.states()), (vec![21], "cancelled delivered"));
}

/// It still waits, and can still be cancelled.
pub fn timer_retried_early(kind: Kind) {
    let mut shop = Shop::with(kind);
    shop.configure(|it| it.when("data.typo"));
    let ids = shop.send([delayed(11, HOUR), delayed(21, HOUR)]);
    assert_eq!(shop.states(), "quarantined quarantined");
    shop.configure(|it| it);
    shop.repair(&ids, Repair::retry());
    shop.pass(59 * MINUTE);
    assert!(shop.ids().is_empty() && shop.cancel("11"));
    shop.pass(MINUTE);
    assert_eq!(shop.ids(), ids[1..]);
}

/// A timer from a clock that was years ahead waits its delay from the step on: no less, and not for years.
pub fn clock_steps_back(kind: Kind) {
    let mut shop = Shop::with(kind);
    let today = shop.clock.now();
    shop.clock.set(today + 3652 * DAY);
    shop.send([order(11), delayed(21, 2 * HOUR)]);
    shop.clock.set(today);
    shop.send([order(12)]);
    shop.pass(2 * HOUR - SECOND);
    assert_eq!(shop.numbers(), [11, 12]);
    shop.pass(SECOND);
    assert_eq!(shop.numbers(), [11, 12, 21]);
}

/// Orders go on meanwhile. Once the date is right again, a timer goes at its time, and can be cancelled until then.
pub fn clock_spends_a_while_in_1970(kind: Kind) {
    let mut shop = Shop::with(kind);
    let today = shop.clock.now();
    shop.send([delayed(21, 7 * DAY), delayed(31, 7 * DAY)]);
    shop.clock.set(UNIX_EPOCH);
    shop.send([order(11)]);
    assert_eq!(shop.numbers(), [11]);

    shop.clock.set(today + HOUR);
    (0..6).for_each(|_| shop.pass(DAY));
    assert_eq!(shop.numbers(), [11]);
    assert!(shop.cancel("31"));
    shop.pass(DAY);
    assert_eq!(shop.numbers(), [11, 21]);
}

/// So does a timer that is amended, or that a replay brings to a new endpoint.
pub fn amended_or_replayed_timer(kind: Kind) {
    let file = FileShop::at(SystemTime::now());
    let (today, earlier) = (file.clock.now(), file.emit([delayed(11, 7 * DAY)]));
    let mut shop = Shop::on(file, kind);
    let ids = shop.send([delayed(21, 7 * DAY)]);
    shop.pass(DAY);
    shop.store.replay(&Replay::to(NAME).ids(earlier), &operator()).unwrap();
    shop.repair(&ids, Repair::patch(r#"{"n":22}"#));
    let backlog = shop.store.status().unwrap().endpoints.remove(0).figures.backlog;
    assert_eq!((backlog.pending, backlog.delayed, backlog.replaying), (1, 1, 1));
    for time in [UNIX_EPOCH, today + DAY, today + 7 * DAY - SECOND] {
        shop.clock.set(time);
        shop.run();
        assert_eq!(shop.numbers(), NOTHING);
    }
    shop.pass(SECOND);
    assert_eq!(shop.numbers(), [11, 22]);
}

/// If the date stays wrong, the timer still comes due.
pub fn clock_falls_back_twice(kind: Kind) {
    let mut shop = Shop::with(kind);
    let today = shop.clock.now();
    shop.send([delayed(11, HOUR)]);
    for time in [UNIX_EPOCH, today, UNIX_EPOCH] {
        shop.clock.set(time);
        shop.run();
    }
    shop.pass(HOUR - SECOND);
    assert_eq!(shop.numbers(), NOTHING);
    shop.pass(SECOND);
    assert_eq!(shop.numbers(), [11]);
}

//! Delays, and clocks that step.

use std::time::UNIX_EPOCH;

use crate::about;
use crate::helpers::{RelayShop, erp, order_of, status, unreachable};
use crate::support::{DAY, HOUR, MINUTE, SECOND};

#[test]
fn retries_probes_and_delays_survive_a_step_back_of_ten_years() {
    let mut shop = RelayShop::with(erp().retry([HOUR]));
    let today = shop.harness.clock().now();
    shop.harness.clock().set(today + 3652 * DAY);
    shop.bad_orders_get(|| status(500));
    shop.send([about("bad"), about("good"), about("later").delay(2 * HOUR)]);
    shop.erp.answer(|_| unreachable());
    shop.send((0..10).map(about));
    shop.pass_in_steps(5 * MINUTE, MINUTE);

    shop.harness.clock().set(today);
    shop.erp.answer(|_| status(200));
    for (wait, delivered) in [(2 * MINUTE, 11), (HOUR, 12), (HOUR, 13)] {
        shop.pass_in_steps(wait, MINUTE / 2);
        assert_eq!(shop.count("delivered"), delivered);
    }
}

#[test]
fn a_spell_in_1970_delivers_orders_and_sends_no_delayed_event_early() {
    let mut shop = RelayShop::with(erp());
    let today = shop.harness.clock().now();
    shop.send([about("later").delay(7 * DAY)]);
    shop.harness.clock().set(UNIX_EPOCH);
    shop.erp.answer(|_| unreachable());
    shop.send([about(1)]);
    shop.erp.answer(|_| status(200));
    shop.pass(SECOND);
    assert_eq!(shop.count("delivered"), 1);

    shop.harness.clock().set(today + HOUR);
    shop.pass_in_steps(6 * DAY, DAY);
    assert_eq!(shop.count("delivered"), 1);
    shop.pass(DAY);
    assert_eq!(shop.count("delivered"), 2);
}

#[test]
fn a_step_back_between_an_answer_and_its_settling_does_not_put_off_the_retry() {
    let mut shop = RelayShop::with(erp().concurrency(1).retry([HOUR]));
    let clock = shop.harness.clock().clone();
    shop.erp.answer(move |delivery| {
        if order_of(delivery) == "bad" {
            return status(500);
        }
        clock.set(UNIX_EPOCH);
        status(200)
    });
    shop.send([about("bad"), about("good")]);
    shop.pass(2 * HOUR);
    assert_eq!(shop.sent(), ["bad#1", "good#1", "bad#1"]);
}

//! A timer for a peer keeps its time, and can be cancelled until then.

use crate::helpers::{Hq, numbers, sale, start};
use crate::support::{DAY, HOUR, MINUTE};

#[test]
fn a_clock_that_steps_back_and_is_corrected_fires_none_early() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    till.emit([sale(1).delay(HOUR), sale(2).delay(HOUR).key("cart-2")]);
    for time in [start(), start() - DAY, start() + MINUTE] {
        till.clock.set(time);
        till.sync(&mut hq);
    }
    assert_eq!(numbers(&hq.store, "till-1"), [0; 0]);
    assert!(till.store.write(|tx| tx.cancel("cart-2")).unwrap());
    till.clock.advance(HOUR);
    till.sync(&mut hq);
    assert_eq!(numbers(&hq.store, "till-1"), [1]);
}

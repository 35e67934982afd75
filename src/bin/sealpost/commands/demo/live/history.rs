//! The shop's last day, played in a moment on a manual clock.

use std::f64::consts::TAU;
use std::ops::Range;
use std::path::Path;
use std::time::{Duration, SystemTime};

use sealpost::testing::Harness;
use sealpost::{Outcome, Result};

use super::partners;
use super::shop::{self, Sku};
use crate::commands::demo::till;

/// All three are in minutes before the present.
const DAY: u64 = 24 * 60;
const OUTAGE: Range<u64> = 27..38;
const MISTYPED: u64 = 6;

/// Leaves the shop's file at `path`, and returns the number of its last order.
pub fn simulate(path: &Path, secret: &str) -> Result<u32> {
    let mut harness = Harness::with_store(|store| store.migrations([shop::SCHEMA, till::SALES_TABLE]))?;
    let (present, store) = (SystemTime::now(), harness.store().clone());
    harness.clock().set(present - Duration::from_mins(DAY));
    shop::add_endpoints(&store, "http://127.0.0.1:1", secret)?;
    store.add_contract(&shop::contract())?;
    harness.use_inbox(shop::inbox(&store, secret))?;
    harness.use_chores(shop::chores(&store))?;

    let (mut order, mut random) = (1000, fastrand::Rng::with_seed(1));
    for ago in (1..=DAY).rev().filter(|ago| *ago <= 60 || ago.is_multiple_of(15)) {
        for name in partners::NAMES {
            let answer = move |body: &[u8]| partners::answer(name, body, OUTAGE.contains(&ago));
            harness.transport(name).answer(move |delivery| Outcome::Response(answer(&delivery.body)));
        }
        harness
            .advance((present - Duration::from_mins(ago)).duration_since(harness.clock().now()).unwrap_or_default())?;
        for customer in 0..customers(ago) + random.u32(0..3) {
            order += 1;
            let spelling = if (ago, customer) == (MISTYPED, 0) { Sku::Mistyped } else { Sku::Valid };
            shop::checkout(&store, order, spelling, harness.clock().now())?;
            harness.clock().advance(Duration::from_millis(1));
            harness.receive(shop::payment(order, secret))?;
        }
        harness.advance(Duration::from_millis(random.u64(15..60)))?;
    }
    store.backup(path)?;
    Ok(order)
}

/// For each minute of the last hour, and for each quarter before it: busy by day and quiet by night.
fn customers(minutes_ago: u64) -> u32 {
    if minutes_ago <= 60 { 1 } else { (7.0 + 6.5 * (TAU * minutes_ago as f64 / DAY as f64).cos()) as u32 }
}

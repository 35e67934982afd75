//! Schedules: on a manual clock, and through the commands.

#[cfg(all(unix, feature = "cli"))]
#[path = "../support/binary.rs"]
mod binary;
#[path = "../support/mod.rs"]
mod support;

mod clocks;
#[cfg(all(unix, feature = "cli"))]
mod commands;
mod queries;

use std::time::{Duration, SystemTime};

use sealpost::testing::Harness;
use sealpost::{Chores, Schedule};
use support::{Shop, column};

fn at(time: &str) -> SystemTime {
    format!("{time}Z").parse::<jiff::Timestamp>().unwrap().try_into().unwrap()
}

fn london(cron: &str) -> Schedule {
    Schedule::new("summary", cron, "Europe/London", "day.closed")
}

fn shop_at(time: &str, schedule: &Schedule) -> Shop {
    let mut shop = Shop::on(Harness::new().unwrap());
    shop.clock().set(at(time));
    restart(&mut shop, schedule);
    shop
}

fn restart(shop: &mut Shop, schedule: &Schedule) {
    let chores = Chores::builder(&shop.store).schedules([schedule.clone()]);
    shop.use_chores(chores).unwrap();
    shop.run();
}

fn pass_in_steps(shop: &mut Shop, time: Duration, step: Duration) {
    (0..time.as_secs() / step.as_secs()).for_each(|_| shop.pass(step));
}

/// Each event's `since` and `due_at`, as the day of the month and the time in UTC.
fn windows(shop: &Shop) -> Vec<String> {
    let sql = "SELECT strftime('%d %H:%M', payload ->> 'since') || ' to ' || strftime('%d %H:%M', payload ->> 'due_at')
               FROM sealpost_events WHERE type = 'day.closed' ORDER BY position";
    column(&shop.store, sql)
}

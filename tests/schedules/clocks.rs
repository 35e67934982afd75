//! Each time fires once and no hour is left out, whatever the clock does.

use std::time::UNIX_EPOCH;

use sealpost::Schedule;

use crate::support::{DAY, HOUR, MINUTE, SECOND, Shop};
use crate::{at, london, pass_in_steps, restart, shop_at, windows};

fn jump(shop: &mut Shop, time: &str) {
    shop.clock().set(at(time));
    shop.pass(5 * SECOND);
}

#[test]
fn a_time_fires_once_and_not_before_it_has_come() {
    let nightly = london("30 23 * * *");
    let mut shop = shop_at("2027-01-04T23:29:00", &nightly);
    shop.pass(59 * SECOND);
    assert_eq!(windows(&shop), [""; 0]);
    shop.pass(SECOND);
    restart(&mut shop, &nightly);
    shop.pass(DAY);
    assert_eq!(windows(&shop), ["03 23:30 to 04 23:30", "04 23:30 to 05 23:30"]);
    let status = shop.store.schedule_status(&nightly).unwrap();
    assert_eq!([status.last, status.next], ["2027-01-05T23:30", "2027-01-06T23:30"].map(|time| Some(at(time).into())));
}

#[test]
fn summer_time_neither_skips_nor_repeats_a_time_of_day() {
    for (cron, start, expected) in [
        ("30 1 * * *", "2027-03-27T12:00", &["27 01:30 to 28 01:00", "28 01:00 to 29 00:30"][..]),
        ("30 1 * * *", "2027-10-30T12:00", &["30 00:30 to 31 00:30", "31 00:30 to 01 01:30"]),
        ("0,30 1 28 * *", "2027-03-27T12:00", &["28 01:30 to 28 01:00"]),
        ("30 1,2 31 * *", "2027-10-30T12:00", &["31 01:30 to 31 00:30", "31 00:30 to 31 02:30"]),
    ] {
        let mut shop = shop_at(start, &london(cron));
        pass_in_steps(&mut shop, 2 * DAY, 10 * MINUTE);
        assert_eq!(windows(&shop), expected, "{cron} from {start}");
    }
    for start in ["2027-03-27T22:05", "2027-10-30T22:05"] {
        let mut shop = shop_at(start, &london("0 * * * *"));
        pass_in_steps(&mut shop, 6 * HOUR, 10 * MINUTE);
        assert_eq!(windows(&shop).len(), 6, "{start}");
    }
}

#[test]
fn a_week_switched_off_becomes_one_event() {
    let nightly = london("30 23 * * *");
    let mut shop = shop_at("2027-01-04T12:00", &nightly);
    shop.pass(DAY);
    shop.pass_without_running(7 * DAY);
    assert_eq!(shop.store.schedule_status(&nightly).unwrap().next, Some(at("2027-01-11T23:30").into()));
    restart(&mut shop, &nightly);
    shop.pass(DAY);
    assert_eq!(windows(&shop), ["03 23:30 to 04 23:30", "04 23:30 to 11 23:30", "11 23:30 to 12 23:30"]);
}

#[test]
fn a_clock_that_was_years_ahead_does_not_silence_it() {
    let mut shop = shop_at("2027-01-04T23:00", &london("30 23 * * *"));
    shop.pass(HOUR);
    jump(&mut shop, "2037-01-20T00:00");
    pass_in_steps(&mut shop, 200 * DAY, DAY);
    jump(&mut shop, "2027-01-05T12:00");
    shop.pass(DAY);
    assert_eq!(windows(&shop).pop().unwrap(), "04 23:30 to 05 23:30");

    let mut shop = shop_at("2037-01-20T00:00", &london("30 23 * * *"));
    jump(&mut shop, "2027-01-05T12:00");
    shop.pass(DAY);
    assert_eq!(windows(&shop), ["04 23:30 to 05 23:30"]);
}

#[test]
fn a_clock_that_steps_back_repeats_nothing() {
    let hourly = london("0 * * * *");
    let mut shop = shop_at("2027-01-04T09:30", &hourly);
    pass_in_steps(&mut shop, 3 * HOUR, HOUR);
    jump(&mut shop, "2027-01-04T09:45");
    assert_eq!(shop.store.schedule_status(&hourly).unwrap().next, Some(at("2027-01-04T13:00").into()));
    pass_in_steps(&mut shop, 3 * HOUR, HOUR);
    shop.clock().set(UNIX_EPOCH);
    shop.pass(MINUTE);
    jump(&mut shop, "2027-01-04T13:10");
    assert_eq!(windows(&shop)[2..], ["04 11:00 to 04 12:00", "04 12:00 to 04 13:00"]);
}

#[test]
fn the_hours_of_a_time_that_fired_early_go_with_the_next() {
    let mut shop = shop_at("2027-01-04T12:00", &london("0 0 * * *"));
    jump(&mut shop, "2027-01-07T12:00");
    jump(&mut shop, "2027-01-04T12:00");
    pass_in_steps(&mut shop, 5 * DAY, DAY);
    let rest = ["04 00:00 to 05 00:00", "05 00:00 to 06 00:00", "06 00:00 to 08 00:00", "08 00:00 to 09 00:00"];
    assert_eq!(windows(&shop)[1..], rest);
}

#[test]
fn a_changed_cron_starts_with_its_next_time_and_leaves_no_gap() {
    let mut shop = shop_at("2027-01-04T12:00", &london("30 23 * * *"));
    shop.pass(DAY);
    restart(&mut shop, &london("0 9 * * *"));
    restart(&mut shop, &london("0 9 * * *"));
    shop.pass(DAY);
    assert_eq!(windows(&shop), ["03 23:30 to 04 23:30", "04 23:30 to 06 09:00"]);
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    for (cron, zone, event_type, cause) in [
        ("61 * * * *", "UTC", "a", "cron \"61 * * * *\" cannot be read at its minute"),
        ("0 0 0 1 1 FRIDAY?", "UTC", "a", "cannot be read at its weekday"),
        ("* * * *", "UTC", "a", "cannot be read"),
        ("0 0 0 1 1 * 2030", "UTC", "a", "cannot be read"),
        ("é", "UTC", "a", "cannot be read"),
        ("", "UTC", "a", "cannot be read"),
        ("0 0 30 2 *", "Europe/London", "a", "never fires"),
        ("0 0 * * *", "London", "a", "timezone \"London\" is unknown"),
        ("0 0 * * *", "UTC", "", "type is empty"),
    ] {
        let error = Schedule::new("nightly", cron, zone, event_type).check().unwrap_err().to_string();
        assert!(error.starts_with("schedule \"nightly\": ") && error.contains(cause), "{error}");
    }
    for cron in ["0 0 29 2 *", " 0  9 * * mon-FRI ", "@daily", "*/5 * * * * *"] {
        Schedule::new("nightly", cron, "europe/london", "a").check().unwrap();
    }
}

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use sealpost::ops::{Check, Repair, Replay, Retention};
use sealpost::{Delivery, Endpoint, Error, Event, Outcome, Relay, Store, Transport};
use serde_json::json;

use crate::binary::Folder;
use crate::support::{DAY, HOUR, MINUTE, Shop, column, commit, number, operator, selecting, wait_until};

fn timer(key: &str, delay: Duration) -> Event {
    Event::new("cart.expired", json!({})).aggregate("cart", 7).key(key).delay(delay)
}

fn shop() -> Shop {
    Shop::with_endpoints([Endpoint::custom("erp"), Endpoint::custom("crm")])
}

fn cancel(shop: &Shop, key: &str) -> bool {
    shop.store.write(|tx| tx.cancel(key)).unwrap()
}

fn states(shop: &Shop) -> Vec<String> {
    column(&shop.store, "SELECT state FROM sealpost_outcomes")
}

#[test]
fn a_cancel_that_is_late_unknown_undelayed_or_rolled_back_changes_nothing() {
    let mut shop = shop();
    shop.transport("crm").answer(|_| Outcome::Unreachable("down".into()));
    shop.store.pause_endpoint("erp", &operator()).unwrap();
    let ids = shop.send([timer("late", MINUTE), timer("kept", DAY)]);
    shop.pass(MINUTE);
    shop.emit([timer("undelayed", Duration::ZERO)]);
    assert_eq!(["late", "unknown", "undelayed"].map(|key| cancel(&shop, key)), [false; 3]);
    let failed = shop.store.write(|tx| tx.cancel("kept").and(tx.execute_batch("no SQL").map_err(Error::from)));
    assert!(failed.is_err());

    assert!(states(&shop).iter().all(|state| state == "pending"));
    assert_eq!(shop.emit([timer("late", MINUTE), timer("kept", DAY)]), ids);
}

#[test]
fn a_cancel_during_the_first_request_is_too_late() {
    let mut shop = Shop::with_endpoints([Endpoint::custom("erp")]);
    let (store, won) = (shop.store.clone(), Arc::new(Mutex::new(None)));
    let seen = Arc::clone(&won);
    shop.transport("erp").answer(move |_| {
        *seen.lock() = store.write(|tx| tx.cancel("cart-7")).ok();
        Outcome::Delivered
    });
    shop.send([timer("cart-7", MINUTE)]);
    shop.pass(MINUTE);
    assert_eq!((*won.lock(), states(&shop)), (Some(false), vec!["delivered".to_owned()]));
}

#[test]
fn a_waiting_event_keeps_its_key_past_retention() {
    let mut shop = shop();
    let ids = shop.send([timer("renewal", 365 * DAY), timer("sent", MINUTE)]);
    shop.pass(MINUTE);
    shop.emit([timer("unrouted", 365 * DAY)]);
    shop.pass_without_running(200 * DAY);
    let pruned = shop.store.prune(&Retention::default().trust_clock()).unwrap();
    assert_eq!((pruned.keys, pruned.events), (1, 1));
    assert_eq!(shop.number("SELECT count(*) FROM sealpost_timers"), 0);
    assert_eq!(shop.emit([timer("renewal", DAY)]), ids[..1]);
    assert!(cancel(&shop, "renewal") && cancel(&shop, "unrouted"));
}

#[test]
fn a_timer_from_a_clock_that_was_years_ahead_waits_only_its_delay_when_it_is_retried() {
    let mut shop = Shop::with_endpoints([Endpoint::custom("erp").when("data.typo")]);
    let (erp, clock) = (shop.transport("erp"), shop.harness.clock().clone());
    let today = clock.now();
    clock.set(today + 3650 * DAY);
    let ids = shop.send([timer("paid", HOUR)]);
    shop.store.add_endpoint(Endpoint::custom("erp")).unwrap();
    shop.store.repair(&selecting(ids.clone()), &Repair::retry(), &operator()).unwrap();
    // The wait starts again at the step back, and the timer is skipped before it is over.
    clock.set(today);
    shop.run();
    for repair in [Repair::skip(), Repair::retry()] {
        shop.store.repair(&selecting(ids.clone()), &repair, &operator()).unwrap();
    }
    shop.pass(59 * MINUTE);
    assert!(erp.attempts().is_empty());
    shop.pass(MINUTE);
    assert_eq!(erp.attempts().len(), 1);
}

#[test]
fn a_correction_is_cancelled_with_its_original_until_it_is_released() {
    let mut shop = Shop::with_endpoints([Endpoint::custom("erp")]);
    let (store, won) = (shop.store.clone(), Arc::new(Mutex::new(Vec::new())));
    let seen = Arc::clone(&won);
    shop.transport("erp").answer(move |_| {
        seen.lock().push(store.write(|tx| tx.cancel("overdue")).unwrap());
        Outcome::Delivered
    });
    let ids = shop.send([timer("renewal", 365 * DAY), timer("overdue", MINUTE)]);
    shop.pass_without_running(HOUR);
    shop.store.repair(&selecting(ids.clone()), &Repair::patch(r#"{"n":1}"#), &operator()).unwrap();
    shop.run();
    shop.pass_without_running(200 * DAY);
    shop.store.prune(&Retention::default().trust_clock()).unwrap();
    assert!(cancel(&shop, "renewal"));
    shop.pass(200 * DAY);
    assert_eq!(*won.lock(), [false]);
    assert_eq!(states(&shop), ["amended", "cancelled"]);
    assert_eq!(shop.store.plan_replay(&Replay::to("erp").aggregate("cart", 7)).unwrap().left_out.cancelled, 1);
}

#[test]
fn reconciliation_expects_nothing_of_a_cancelled_event() {
    let mut shop = shop();
    shop.send([timer("paid", MINUTE), timer("left", MINUTE)]);
    shop.emit([timer("unrouted", MINUTE)]);
    assert!(cancel(&shop, "paid") && cancel(&shop, "unrouted"));
    shop.pass_without_running(DAY);
    let released = Check::missing_row("released", "cart.expired", HOUR, "SELECT 0 WHERE 0");
    for check in [released, Check::late_delivery("late", HOUR)] {
        assert_eq!(shop.store.run_check(&check).unwrap().findings.len(), 1);
    }
}

#[derive(Clone, Default)]
struct Sent(Arc<Mutex<BTreeSet<String>>>);

impl Transport for Sent {
    fn send(&self, delivery: &Delivery) -> Outcome {
        self.0.lock().insert(delivery.id.clone());
        Outcome::Delivered
    }
}

/// The cancels come from another connection, from well before each due time to well after it.
#[test]
fn a_cancel_that_races_the_due_time_wins_or_loses_and_the_outcome_says_which() {
    const TIMERS: u32 = 120;
    let folder = Folder::empty();
    let store = Store::builder(folder.path("shop.db")).relaxed_durability().open().unwrap();
    store.add_endpoint(Endpoint::custom("erp")).unwrap();
    let sent = Sent::default();
    let _relay = Relay::builder(&store).transport("erp", sent.clone()).start().unwrap();
    let program = folder.connect();
    program.pragma_update(None, "synchronous", "NORMAL").unwrap();
    for round in 0..TIMERS {
        let (key, is_first, is_last) = (format!("cart-{round}"), round == 0, round == TIMERS - 1);
        let id = commit(&store, [timer(&key, if is_first { HOUR } else { Duration::from_millis(5) })]).remove(0);
        let cancel_at = SystemTime::now() + Duration::from_micros(150) * round;
        wait_until("it is time to cancel", || {
            if is_last { sent.0.lock().contains(&id) } else { SystemTime::now() >= cancel_at }
        });
        program.execute("INSERT INTO sealpost_cancel (key) VALUES (?1)", [key]).unwrap();
    }
    wait_until("all have ended", || {
        number(&store, "SELECT count(*) FROM sealpost_outcomes WHERE state = 'pending'") == 0
    });

    let ids = |sql: &str| BTreeSet::from_iter(column::<String>(&store, sql));
    let (won, sent) = (ids("SELECT event_id FROM sealpost_cancel"), sent.0.lock().clone());
    assert_eq!(won, ids("SELECT event_id FROM sealpost_outcomes WHERE state = 'cancelled'"));
    assert_eq!(sent, ids("SELECT event_id FROM sealpost_outcomes WHERE state = 'delivered'"));
    assert!(!won.is_empty() && !sent.is_empty() && won.is_disjoint(&sent));
    assert_eq!(won.len() + sent.len(), TIMERS as usize);
}

#[test]
fn the_command_and_a_programs_own_connection_cancel_too() {
    let folder = Folder::with("");
    let [id, _] = ["a", "b"].map(|key| folder.run(&["emit", "cart.expired", "{}", "--key", key, "--delay", "1h"]).ok());
    assert_eq!(
        folder.run(&["cancel", "a", "--json"]).json(),
        json!({ "key": "a", "cancelled": true, "too_late": false })
    );
    assert!(folder.run(&["cancel", "a"]).ok().contains("nothing changed"));
    assert!(folder.run(&["explain", id.trim()]).ok().contains("called off by its key"));

    let mut connection = folder.connect();
    let tx = connection.transaction().unwrap();
    assert!(sealpost::cancel(&tx, "b").unwrap());
    tx.commit().unwrap();
    assert_eq!(folder.query::<i64>("SELECT count(*) FROM sealpost_cancel"), 2);
}

#[test]
fn restart_adds_a_timer_whatever_became_of_the_last() {
    let by_sql = "INSERT INTO sealpost_outbox (type, payload, key, delay_seconds, restart)
                  VALUES ('cart.expired', '{}', 'cart-7', 3600, 1)";
    let by_command = ["emit", "cart.expired", "{}", "--key", "cart-7", "--delay", "1h", "--restart"];
    for is_sql in [true, false] {
        let folder = Folder::with("[endpoints.timers]\nlocal = true");
        let restart = || match is_sql {
            true => folder.connect().execute_batch(by_sql).unwrap(),
            false => drop(folder.run(&by_command).ok()),
        };
        let _serve = folder.serve();
        let fired = folder.run(&["emit", "cart.expired", "{}", "--key", "cart-7", "--delay", "1ms"]).ok();
        wait_until("it has fired", || folder.query("SELECT count(*) = 1 FROM sealpost_inbox"));

        assert!(folder.run(&["cancel", "cart-7"]).ok().contains("too late"));
        let repeat = folder.run(&by_command[..7]);
        assert!(repeat.stderr.contains("nothing was added") && repeat.stdout == fired, "{repeat:?}");
        restart();
        restart();
        let states = "SELECT group_concat(state) FROM sealpost_outcomes";
        assert_eq!(folder.query::<String>(states), "delivered,cancelled,pending");
        assert!(folder.run(&["cancel", "cart-7"]).ok().starts_with("cancelled"));
        assert_eq!(folder.query::<String>(states), "delivered,cancelled,cancelled");
    }
}

#[test]
fn a_restart_that_is_unclear_or_has_no_key_is_refused() {
    let folder = Folder::with("");
    let emit = |key: &str, restart: &str| {
        let columns = "INSERT INTO sealpost_outbox (type, payload, key, restart)";
        folder.connect().execute_batch(&format!("{columns} VALUES ('a', '{{}}', {key}, {restart})"))
    };
    for (key, restart) in [("NULL", "1"), ("'k'", "'yes'"), ("'k'", "2")] {
        assert!(emit(key, restart).unwrap_err().to_string().contains("sealpost: restart"), "{key}, {restart}");
    }
    // As drivers bind false, and then true.
    for restart in ["NULL", "0", "0.0", "'0'", "''", "1", "1.0", "'1'"] {
        emit("'k'", restart).unwrap();
    }
    assert_eq!(folder.query::<i64>("SELECT count(*) FROM sealpost_outbox"), 4);
    folder.run(&["emit", "a", "{}", "--restart"]).fails(2, "--key");
}

#[test]
fn a_delay_that_has_passed_means_now_and_is_still_a_timer() {
    let folder = Folder::with("[endpoints.timers]\nlocal = true");
    let emit = |key: &str, delay: &str| {
        let columns = "INSERT INTO sealpost_outbox (type, payload, aggregate_type, aggregate_id, key, delay_seconds)";
        folder.connect().execute_batch(&format!("{columns} VALUES ('a', '{{}}', 'cart', 7, '{key}', {delay})"))
    };
    for (key, delay) in [("a", "-0.001"), ("b", "-4e12"), ("c", "'-1.0E-5'"), ("d", "0.0001")] {
        emit(key, delay).unwrap();
    }
    assert!(emit("e", "'-soon'").is_err());
    folder.run(&["emit", "a", "{}", "--aggregate", "cart/7", "--delay", "-1ms"]).ok();
    assert!(folder.run(&["cancel", "a"]).ok().starts_with("cancelled"));
    let _serve = folder.serve();
    wait_until("the others have fired", || folder.query("SELECT count(*) = 4 FROM sealpost_inbox"));
    assert_eq!(folder.query::<i64>("SELECT count(sequence) FROM sealpost_outbox"), 0);
}

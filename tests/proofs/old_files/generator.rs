//! Writes a fixture that has events and messages in every state, each brought about as in real use.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use sealpost::internals::SteppedRelay;
use sealpost::ops::{EventState, MessageReport, MessageSelection, Repair, Retention};
use sealpost::testing::RecordingTransport;
use sealpost::{BodyFormat, Endpoint, Event, Result};
use serde_json::{Value, json};

use super::{CONTENTS, JOURNAL, SEED, contents};
use crate::journal::{Fact, Journal};
use crate::network::Condition;
use crate::shop::{self, Ending, Order};
use crate::sim::{self, RepairKind, Sim};
use crate::upkeep::{self, operator};
use crate::warehouse;

/// The key of one emitted event, and of one call of `once`.
pub const KEY: &str = "checkout-7";
const ALL: &[&str] = &["warehouse", "erp", "mail"];

pub fn write(fixture: &Path) {
    let folder = crate::scratch();
    let journal = Journal::appending_to(&folder.path().join(JOURNAL));
    let mut sim = Sim::open(folder.path(), SEED, &journal, sim::start_time()).unwrap();
    finished_events(&mut sim).unwrap();
    open_events(&mut sim).unwrap();
    messages(&mut sim).unwrap();
    journal.note(Fact::Upset("the program stops, and is upgraded".to_owned()));

    sim.clock.set(super::opening_time());
    let contents = contents::of(&sim);
    assert_has_all(&contents["events"], "state", EventState::ALL.iter().map(|state| state.as_str()));
    assert_has_all(&contents["messages"], "status", MessageReport::STATUSES.iter().copied());
    fs::write(fixture.join(CONTENTS), format!("{contents}\n")).unwrap();
    [&sim.shop, sim.warehouse()].into_iter().for_each(|store| sealpost::internals::empty_wal(store).unwrap());
    drop(sim);
    for name in [shop::FILE, warehouse::FILE, JOURNAL] {
        fs::copy(folder.path().join(name), fixture.join(name)).unwrap();
    }
}

fn assert_has_all<'a>(reports: &Value, field: &str, states: impl Iterator<Item = &'a str>) {
    for state in states {
        assert!(reports.to_string().contains(&format!(r#""{field}":"{state}""#)), "nothing is {state}");
    }
}

pub fn order(number: u64, aggregate: u64, endpoints: &[&str]) -> Order {
    let endpoints = endpoints.iter().map(|name| name.to_string()).collect();
    Order { number, event_type: "order.created".to_owned(), aggregate: Some(aggregate), is_delayed: false, endpoints }
}

/// Places an order, lets the relay do what it can, and returns the event's id.
fn send(sim: &mut Sim, order: &Order) -> Result<String> {
    order.place(&sim.shop, Ending::Commit, &sim.journal)?;
    sim.wait(Duration::from_millis(100));
    let sql = "SELECT event FROM orders WHERE number = ?1";
    sim.shop.read(|file| Ok(file.query_row(sql, [order.number], |row| row.get(0))?))
}

fn endpoint(name: &str) -> Endpoint {
    Endpoint::custom(name).types(["order.*"])
}

fn set_condition(sim: &Sim, endpoint: &'static str, conditions: Condition) {
    sim.network.conditions.lock().insert(endpoint, conditions);
}

fn finished_events(sim: &mut Sim) -> Result<()> {
    shop::add_capture(&sim.shop)?;
    sim.shop.set_retention(&Retention::default().payloads(Duration::from_secs(7 * 86_400)))?;
    sim.start_relay()?;
    // Pruned, so that only its aggregate's counter is left.
    sim.configure("warehouse", endpoint("warehouse"))?;
    send(sim, &order(1, 1, &["warehouse"]))?;
    upkeep::prune(&sim.shop, Duration::ZERO, false, &sim.journal)?;

    // Unwanted, filtered, shadowed, and cancelled with its endpoint.
    send(sim, &Order { event_type: "cart.left".to_owned(), ..order(2, 2, &[]) })?;
    sim.configure("erp", endpoint("erp").shadow(true).when("version > 1"))?;
    send(sim, &order(41, 41, &["warehouse"]))?;
    sim.configure("erp", endpoint("erp").shadow(true))?;
    send(sim, &order(4, 8, &["warehouse"]))?;
    sim.configure("mail", endpoint("mail"))?;
    set_condition(sim, "mail", Condition::Unreachable);
    send(sim, &order(5, 1, &["warehouse", "mail"]))?;
    sim.remove_endpoint()?;
    set_condition(sim, "mail", Condition::Healthy);

    // Superseded, and expired.
    let display = Endpoint::custom("display").types(["reading.*"]).latest_only(["*"]);
    sim.shop.add_endpoint(display.expire_after("*", Duration::from_secs(1)))?;
    for number in [51, 52] {
        send(sim, &Order { event_type: "reading.taken".to_owned(), ..order(number, 51, &[]) })?;
    }
    sim.wait(Duration::from_secs(1));
    let mut late =
        SteppedRelay::new(sim.shop.clone(), [("display".to_owned(), Arc::new(RecordingTransport::default()) as _)]);
    while late.step()? {}

    // Delivered, in each format: one that spans several pages, one that is then erased, one captured, one with a key.
    sim.configure("erp", endpoint("erp").body(BodyFormat::Payload).retry([Duration::from_secs(300)]))?;
    sim.configure("mail", endpoint("mail").body(BodyFormat::Form).concurrency(2))?;
    send(sim, &order(3, 1, ALL))?;
    send(sim, &order(6, 1, ALL))?;
    upkeep::erase(&sim.shop, 4, &sim.journal)?;
    order(7, 1, ALL).place_by_capture(&mut shop::other_program(shop::folder(&sim.shop))?, &sim.journal)?;
    sim.journal.note(Fact::Offered(order(8, 1, ALL)));
    sim.shop.write(|tx| {
        let event = Event::from_json("order.created", shop::payload(8)).aggregate("order", 1);
        let id = tx.emit(event.key(KEY).version(2).correlation_id("request-1"))?;
        Ok(tx.execute(shop::INSERT, (8, id))?)
    })?;
    sim.wait(Duration::from_secs(1));

    // Skipped, and amended with a correction that arrives.
    set_condition(sim, "erp", Condition::Status(422));
    let (skipped, amended) = (send(sim, &order(9, 3, ALL))?, send(sim, &order(11, 4, ALL))?);
    set_condition(sim, "erp", Condition::Healthy);
    sim.repair(&skipped, (9, "erp".to_owned()), RepairKind::Skip)?;
    sim.repair(&amended, (11, "erp".to_owned()), RepairKind::Amend)?;
    sim.wait(Duration::from_secs(1));
    Ok(())
}

/// The relay is left holding its leases, as after a crash.
fn open_events(sim: &mut Sim) -> Result<()> {
    // Quarantined, and held behind that.
    set_condition(sim, "erp", Condition::Status(422));
    send(sim, &order(12, 5, ALL))?;
    send(sim, &order(13, 5, ALL))?;
    // Waiting for a retry, and acted on with the answer lost.
    set_condition(sim, "erp", Condition::Status(500));
    set_condition(sim, "warehouse", Condition::LosesAnswers);
    send(sim, &order(14, 6, ALL))?;
    // Delayed, and for an endpoint that is paused.
    send(sim, &Order { is_delayed: true, ..order(15, 6, ALL) })?;
    sim.shop.pause_endpoint("mail", &operator())?;
    send(sim, &order(16, 7, ALL))?;
    // One replay that is queued, and one that is not yet.
    upkeep::start_replay(&sim.shop, "mail", |_| true, &sim.journal)?;
    upkeep::continue_replays(&sim.shop)?;
    upkeep::start_replay(&sim.shop, "erp", |_| true, &sim.journal)?;
    // Not routed.
    order(18, 7, ALL).place(&sim.shop, Ending::Commit, &sim.journal)?;
    order(19, 7, ALL).place_by_sql(&mut shop::other_program(shop::folder(&sim.shop))?, &sim.journal)
}

/// Gives the warehouse a message from another sender. Its aggregate is also the number of its order.
pub fn receive(sim: &Sim, id: &str, event_type: &str, aggregate: u64, sequence: u64) {
    let body = json!({
        "id": id, "type": event_type, "origin": "branch", "sequence": sequence,
        "aggregate": { "type": "order", "id": aggregate.to_string() }, "data": format!("no_{aggregate}_"),
    });
    assert!(sim.network.deliver_to_warehouse(id, body.to_string().as_bytes()));
}

fn messages(sim: &mut Sim) -> Result<()> {
    sim.warehouse().write(|tx| tx.once("import", KEY))?;
    for (id, event_type, aggregate, sequence) in [
        ("first", "order.paid", 100, 1),
        ("second", "order.paid", 100, 2),
        ("stale", "order.paid", 100, 1),
        ("held", "order.paid", 100, 4),
        ("unhandled", "refund.made", 101, 1),
        ("quarantined", "order.paid", warehouse::POISON, 1),
        ("waiting", "order.paid", warehouse::POISON, 2),
    ] {
        receive(sim, id, event_type, aggregate, sequence);
        // Long enough for the retry, when the handler has failed.
        for _ in 0..2 {
            while sim.step_worker() {}
            sim.clock.advance(Duration::from_secs(1));
        }
    }
    // The handler fails on some of its calls.
    for aggregate in 200..216 {
        receive(sim, &format!("maybe-retrying-{aggregate}"), "order.paid", aggregate, 1);
        while sim.step_worker() {}
    }
    receive(sim, "pending", "order.paid", 102, 1);
    receive(sim, "skipped", "order.paid", 103, 1);
    let mut skipped = MessageSelection::default();
    skipped.ids = vec!["skipped".to_owned()];
    sim.warehouse().repair_inbox(&skipped, &Repair::skip(), &operator()).map(drop)
}

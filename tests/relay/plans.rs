//! The queries that every event and message goes through, as SQLite really ran them, triggers included.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use sealpost::ops::{EventSearch, Repair};
use sealpost::rusqlite::StatementStatus::{AutoIndex, FullscanStep, RePrepare};
use sealpost::rusqlite::trace::{TraceEvent, TraceEventCodes};
use sealpost::testing::Harness;
use sealpost::{Inbox, Order, SampleRequest, Source};
use serde_json::json;

use crate::about;
use crate::helpers::{RelayShop, erp, order_of, status};
use crate::support::{HOUR, Shop, operator, selecting};

/// A connection's set-up, and a table's first row, each cause a new plan.
const FIRST_PLANS: i32 = 4;

/// Each statement that has run, with its waste: the rows of a table scan or of a throwaway index, and new plans.
#[derive(Clone, Default)]
struct Scans(Arc<Mutex<BTreeMap<String, i32>>>);

impl Scans {
    fn harness(&self) -> Harness {
        let scans = self.clone();
        let watch = move |connection: &mut sealpost::rusqlite::Connection| {
            let scans = scans.clone();
            let note = move |event: TraceEvent<'_>| {
                if let TraceEvent::Profile(statement, _) = event {
                    let [scanned, indexed, plans] =
                        [FullscanStep, AutoIndex, RePrepare].map(|of| statement.get_status(of));
                    let rows = scanned + indexed + (plans - FIRST_PLANS).max(0);
                    let mut scans = scans.0.lock().unwrap();
                    let most = scans.entry(statement.sql().into_owned()).or_default();
                    *most = rows.max(*most);
                }
            };
            connection.trace_v2(TraceEventCodes::SQLITE_TRACE_PROFILE, Some(note))
        };
        let harness = Harness::with_store(|store| store.on_connect(watch)).unwrap();
        self.0.lock().unwrap().clear();
        harness
    }

    fn have_run(&self, text: &str) -> bool {
        self.0.lock().unwrap().keys().any(|sql| sql.contains(text))
    }

    fn scanning(&self) -> Vec<String> {
        self.0.lock().unwrap().iter().filter(|(_, rows)| **rows > 0).map(|(sql, _)| sql.clone()).collect()
    }
}

#[test]
fn emitting_routing_and_settling_scan_no_table() {
    let scans = Scans::default();
    let mut harness = scans.harness();
    harness.store().add_endpoint(erp()).unwrap();
    let mut shop = RelayShop { erp: harness.transport("erp"), shop: Shop::on(harness) };

    shop.erp.respond(503.try_into().unwrap(), "");
    shop.send((0..60).map(|n| about(n % 20).key(n.to_string())).chain([about(1).delay(HOUR)]));
    let from_sql = "INSERT INTO sealpost_outbox (id, key, type, payload) VALUES ('a', 'b', 'order.changed', '{}')";
    shop.store().write(|tx| Ok(tx.execute(from_sql, [])?)).unwrap();
    shop.pass(HOUR);
    shop.erp.answer(|delivery| status(if order_of(delivery) == "7" { 422 } else { 200 }));
    shop.pass_in_steps(2 * HOUR, HOUR);

    assert!(scans.have_run("SET state = 'delivered'"));
    assert_eq!(scans.scanning(), [""; 0]);

    // These two counts do scan, so they are also the control.
    assert_eq!((shop.count("delivered"), shop.count("quarantined")), (59, 1));
    assert_eq!(scans.scanning().len(), 2);
}

#[test]
fn a_repair_or_a_page_plans_no_statement_anew_for_each_delivery() {
    let scans = Scans::default();
    let shop = Shop::on(scans.harness());
    shop.store.add_endpoint(erp()).unwrap();
    let selection = selecting(shop.emit((0..40).map(about)));
    for repair in [Repair::skip(), Repair::retry()] {
        assert_eq!(shop.store.repair(&selection, &repair, &operator()).unwrap().count, 40);
    }
    assert_eq!(shop.store.events(&EventSearch::default()).unwrap().items.len(), 40);

    let is_for_each =
        |sql: &String| !sql.contains(":flows") && (sql.contains("event = ") || sql.contains("position = "));
    assert!(scans.have_run("d.event = +?1"));
    assert_eq!(Vec::from_iter(scans.scanning().into_iter().filter(is_for_each)), [""; 0]);
}

#[test]
fn receiving_and_handling_scan_no_table() {
    for order in [Order::Arrival, Order::Latest, Order::Strict] {
        let scans = Scans::default();
        let mut harness = scans.harness();
        let source = Source::standard("shop", "whsec_c2VhbHBvc3QtdGVzdC1zZWNyZXQtMzItYnl0ZXMhIQ==").order(order);
        let inbox = Inbox::builder(harness.store()).source(source.clone()).on("shop", "*", |tx, message| {
            tx.once("stock", message.id())?;
            if message.id() == "7" { Err("no stock".into()) } else { Ok(()) }
        });
        harness.use_inbox(inbox).unwrap();

        for n in (0..40).rev().chain(0..5) {
            let aggregate = json!({ "type": "order", "id": (n % 10).to_string() });
            let body = json!({ "type": "order.changed", "aggregate": aggregate, "sequence": n / 10 + 1 });
            harness.receive(SampleRequest::new(&source, body.to_string()).id(n.to_string())).unwrap();
        }
        harness.run_until_idle().unwrap();
        harness.advance(HOUR).unwrap();

        assert!(scans.have_run("INSERT INTO sealpost_keys"));
        assert_eq!(scans.scanning(), [""; 0], "{order:?}");
    }
}

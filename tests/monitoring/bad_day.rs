//! Everything goes wrong in one day. The application only writes SQL, and the operator only runs commands.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::thread;

use parking_lot::Mutex;
use sealpost::rusqlite::Connection;
use serde_json::{Value, json};

use crate::binary::{Folder, Ran, erp};
use crate::support::{Answer, Receiver, wait_for, wait_until};

const SETTINGS: &str = r#"
types = ["order.*"]
impact = "{count} order events have not reached the ERP"

[alerts]
endpoint = "chat"

[checks.orders]
kind = "missing_event"
rows = "SELECT id, created_at FROM orders"
aggregate = "order"
event = "order.created"
"#;

struct Day {
    shop: Folder,
    erp: Receiver,
    chat: Receiver,
    /// What the ERP has acted on, as it came: each event's id, order and type. It drops repeats by id.
    books: Arc<Mutex<Vec<(String, u32, String)>>>,
}

#[test]
fn a_bad_day_is_put_right_with_the_commands_alone() {
    let day = Day::begin();
    let serve = day.shop.serve();
    day.the_erp_goes_away();
    day.a_poison_order_is_amended();
    day.the_erp_loses_an_hour();
    day.an_order_is_written_with_no_event();
    let in_backup = day.a_backup_is_taken_under_load();

    serve.stop("KILL");
    day.shop.write("shop.db", "the disk went bad");
    std::fs::remove_file(day.shop.path("shop.db-wal")).unwrap();
    day.run("status").fails(1, "shop.db");
    let restored = day.run("restore noon.db --yes --reason bad-disk").ok();
    assert!(restored.contains("to resend webhooks from"), "{restored}");
    let _serve = day.shop.serve();
    checkout(&day.shop.connect(), 100, "MUG");
    day.wait_until_all_is_sent();

    let orders: String = day.shop.query("SELECT json_group_array(id) FROM orders");
    let orders: Vec<u32> = serde_json::from_str(&orders).unwrap();
    assert!((1..=12).chain([100]).chain(1000..in_backup).all(|order| orders.contains(&order)));
    let books = day.books_by_order();
    for order in orders {
        assert_eq!(books[&order], ["order.created", "order.paid"], "order {order}");
    }
    day.run("reconcile").ok();
    day.run("doctor").ok();
    wait_until("no alert is open", || day.run("status --json").json()["alerts"] == json!([]));

    let audit = day.run("audit --json").json();
    let story: Vec<_> = (audit.as_array().unwrap().iter())
        .filter(|entry| entry["actor"] == "tester" && entry["action"] != "add" && entry["action"] != "change")
        .map(|entry| json!([entry["action"], entry["reason"]]))
        .collect();
    assert_eq!(json!(story), json!([["amend", "wrong-sku"], ["replay", "erp-restored"], ["restore", "bad-disk"]]));
}

fn checkout(app: &Connection, order: u32, sku: &str) {
    app.execute_batch(&format!(
        "BEGIN IMMEDIATE;
         INSERT INTO orders (id) VALUES ({order});
         INSERT INTO sealpost_outbox (type, aggregate_type, aggregate_id, payload)
         VALUES ('order.created', 'order', {order}, json_object('sku', '{sku}')), ('order.paid', 'order', {order}, '{{}}');
         COMMIT"
    ))
    .unwrap();
}

impl Day {
    fn begin() -> Self {
        let books = Arc::new(Mutex::new(Vec::<(String, u32, String)>::new()));
        let kept = Arc::clone(&books);
        let receiver = Receiver::start(move |request| {
            let (event, mut books) = (request.json(), kept.lock());
            if event["data"]["sku"] == "NOPE" {
                return Answer::status(422).body("unknown SKU");
            }
            if books.iter().all(|(id, ..)| id != request.id()) {
                let order = event["aggregate"]["id"].as_str().unwrap().parse().unwrap();
                books.push((request.id().to_owned(), order, event["type"].as_str().unwrap().to_owned()));
            }
            Answer::status(200)
        });
        let chat = Receiver::ok();
        let to_chat =
            format!("[endpoints.chat]\nurl = \"{}\"\nunsigned = true\ntypes = [\"sealpost.*\"]\n", chat.url("/"));
        let shop = Folder::with(&format!("{to_chat}{}{SETTINGS}", erp(&receiver.url("/"))));
        shop.connect()
            .execute_batch("CREATE TABLE orders (id INTEGER PRIMARY KEY, created_at DEFAULT CURRENT_TIMESTAMP)")
            .unwrap();
        Self { shop, erp: receiver, chat, books }
    }

    fn the_erp_goes_away(&self) {
        self.erp.go_down();
        (1..=6).for_each(|order| checkout(&self.shop.connect(), order, "MUG"));
        let alert = self.alert("fired", "endpoint_away");
        assert!(alert["text"].as_str().unwrap().contains("order events have not reached the ERP"), "{alert}");
        assert!(self.run("status").ok().contains("12 order events have not reached the ERP"));
        assert_eq!(self.run("endpoint test erp").code, Some(1));
        self.erp.come_up();
        self.wait_until_all_is_sent();
        self.alert("resolved", "endpoint_away");
    }

    fn a_poison_order_is_amended(&self) {
        checkout(&self.shop.connect(), 7, "NOPE");
        checkout(&self.shop.connect(), 8, "MUG");
        self.alert("fired", "quarantine");
        wait_until("order 8 has passed it", || self.books_by_order().get(&8).is_some_and(|types| types.len() == 2));
        assert!(!self.books_by_order().contains_key(&7));

        let explained = self.run("explain order/7").ok();
        assert!(explained.contains("waiting for order.created") && explained.contains("unknown SKU"), "{explained}");
        let id = self.run("quarantine list --json").json()[0]["id"].as_str().unwrap().to_owned();
        self.shop.write("order.json", r#"{"sku": "MUG"}"#);
        self.run(&format!("quarantine amend {id} --file order.json --reason wrong-sku --yes")).ok();
        self.wait_until_all_is_sent();
        self.alert("resolved", "quarantine");
    }

    fn the_erp_loses_an_hour(&self) {
        (9..=11).for_each(|order| checkout(&self.shop.connect(), order, "MUG"));
        self.wait_until_all_is_sent();
        let time =
            |order: u32| self.run(&format!("explain order/{order} --json")).json()["events"][0]["created_at"].take();
        let since = time(7);
        self.books.lock().retain(|(_, order, _)| *order < 7);

        let before = self.erp.count();
        self.run("replay --endpoint erp --reason erp-restored --yes").fails(2, "bound");
        let empty = self.run("replay --endpoint erp --since 3h --until 2h --reason a-slip").ok();
        assert!(empty.contains("nothing to replay"), "{empty}");
        let replay =
            format!("replay --endpoint erp --since {} --until now --reason erp-restored", since.as_str().unwrap());
        assert_eq!(self.run(&format!("{replay} --dry-run --json")).json()["events"], 10);
        self.run(&format!("{replay} --yes --wait")).ok();
        assert_eq!(self.erp.count(), before + 10);
    }

    fn an_order_is_written_with_no_event(&self) {
        self.shop.connect().execute_batch("INSERT INTO orders (id) VALUES (12)").unwrap();
        let found = self.run("reconcile");
        assert!(found.code == Some(1) && found.stdout.contains("order/12"), "{found:?}");
        self.alert("fired", "reconciliation");
        self.run("emit order.created {} --aggregate order/12").ok();
        self.run("emit order.paid {} --aggregate order/12").ok();
        self.run("reconcile").ok();
        self.alert("resolved", "reconciliation");
    }

    /// Returns the first order that had not been committed when the backup began.
    fn a_backup_is_taken_under_load(&self) -> u32 {
        let next = AtomicU32::new(1000);
        thread::scope(|scope| {
            let backup = scope.spawn(|| {
                let committed = wait_for("trade is under way", || Some(next.load(SeqCst)).filter(|next| *next > 1020));
                self.run("backup noon.db").ok();
                committed
            });
            let app = self.shop.connect();
            while !backup.is_finished() {
                checkout(&app, next.load(SeqCst), "MUG");
                next.fetch_add(1, SeqCst);
            }
            backup.join().unwrap()
        })
    }

    fn run(&self, line: &str) -> Ran {
        self.shop.run(&line.split(' ').collect::<Vec<_>>())
    }

    fn wait_until_all_is_sent(&self) {
        wait_until("nothing is pending or quarantined", || {
            let outbox = &self.run("status --json").json()["outbox"];
            outbox["pending"] == 0 && outbox["quarantined"] == 0
        });
    }

    /// The one alert of this kind that has reached the chat.
    fn alert(&self, change: &str, kind: &str) -> Value {
        let mut alerts = wait_for(&format!("the {kind} alert has {change}"), || {
            let events = self.chat.requests().into_iter().map(|request| request.json());
            let is_it =
                |event: &Value| event["type"] == format!("sealpost.alert.{change}") && event["data"]["kind"] == kind;
            Some(events.filter(is_it).collect::<Vec<_>>()).filter(|alerts| !alerts.is_empty())
        });
        assert_eq!(alerts.len(), 1, "{alerts:?}");
        alerts[0]["data"].take()
    }

    fn books_by_order(&self) -> BTreeMap<u32, Vec<String>> {
        let mut orders = BTreeMap::<_, Vec<_>>::new();
        self.books
            .lock()
            .iter()
            .for_each(|(_, order, event_type)| orders.entry(*order).or_default().push(event_type.clone()));
        orders
    }
}

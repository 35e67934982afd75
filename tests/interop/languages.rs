//! The same shop in plain Python, Django, FastAPI, Node and PHP, each beside a real `sealpost serve`.

use std::collections::BTreeMap;
use std::process::Command;
use std::{fs, iter};

use sealpost::{SampleRequest, Source};
use serde_json::json;

use crate::binary::{Folder, Running, SECRET, STRIPE, erp};
use crate::support::{Receiver, wait_until};
use crate::tools::{installed, node_in, python, repository};

struct Shop {
    program: fn(&Folder) -> Command,
    serve: Running,
    erp: Receiver,
    folder: Folder,
}

impl Shop {
    /// `first` runs before sealpost has touched the file.
    fn open(program: fn(&Folder) -> Command, first: Option<&str>) -> Self {
        let (folder, receiver) = (Folder::empty(), Receiver::ok());
        if let Some(command) = first {
            start(program(&folder), &folder, [command]).wait().ok();
        }
        folder.configure(&format!("{}{STRIPE}retry = [\"1h\"]", erp(&receiver.url("/hooks"))));
        Self { program, serve: folder.serve(), erp: receiver, folder }
    }

    fn start<'a>(&self, args: impl IntoIterator<Item = &'a str>) -> Running {
        start((self.program)(&self.folder), &self.folder, args)
    }

    fn hear_from_stripe(&mut self, id: &str, event_type: &str, order: u128) {
        let object = json!({ "id": format!("pi_{id}"), "metadata": { "order_id": order.to_string() } });
        let event = json!({ "id": id, "type": event_type, "data": { "object": object } });
        let mut request = SampleRequest::new(&Source::stripe("stripe", SECRET), event.to_string()).sign().unwrap();
        *request.uri_mut() = (self.serve.url("receiving webhooks") + "/hooks/stripe").parse().unwrap();
        ureq::Agent::config_builder().proxy(None).build().new_agent().run(request).unwrap();
    }

    /// The types that the endpoint got for each order, once the outbox is empty.
    fn delivered(&self) -> BTreeMap<u64, Vec<String>> {
        let backlog = "SELECT count(*) FROM sealpost_outbox WHERE dispatched_at IS NULL";
        wait_until("the outbox is empty", || self.folder.query::<i64>(backlog) == 0);
        let mut orders = BTreeMap::<_, Vec<_>>::new();
        for event in self.erp.requests().iter().map(|request| request.json()) {
            orders
                .entry(event["data"]["id"].as_u64().unwrap())
                .or_default()
                .push(event["type"].as_str().unwrap().into());
        }
        orders
    }
}

fn start<'a>(mut program: Command, folder: &Folder, args: impl IntoIterator<Item = &'a str>) -> Running {
    Running::start(program.args(args).current_dir(folder.path("")))
}

fn emits_and_consumes(mut shop: Shop) {
    assert_eq!(shop.start(["checkout", "4200"]).wait().ok(), "1\n");
    shop.hear_from_stripe("a", "payment_intent.succeeded", 1);
    shop.hear_from_stripe("a", "payment_intent.succeeded", 1);
    shop.hear_from_stripe("b", "payment_intent.succeeded", 7);
    shop.hear_from_stripe("c", "customer.created", 1);
    for consumer in [shop.start(["consume"]), shop.start(["consume"])] {
        consumer.wait().ok();
    }
    let inbox: String = shop
        .folder
        .query("SELECT group_concat(concat_ws(' ', id, status, reason), '\n' ORDER BY id) FROM sealpost_inbox");
    assert_eq!(inbox, "a done\nb retrying there is no order 7\nc unhandled no handler takes this type");

    shop.folder.connect().execute("UPDATE sealpost_state SET denied_fields = ',total,'", []).unwrap();
    let refused = shop.start(["checkout", "1"]).wait();
    assert!(refused.code != Some(0) && (refused.stdout + &refused.stderr).contains("deny-list"));

    assert_eq!(
        shop.folder.query::<String>("SELECT group_concat(concat_ws(' ', id, total, paid)) FROM orders"),
        "1 4200 1"
    );
    assert_eq!(shop.delivered(), [(1, vec!["order.created".into(), "order.paid".into()])].into());
}

/// An id that a double cannot hold pays its own order, and one that no integer holds pays none.
fn keeps_long_ids(mut shop: Shop) {
    const LONG: u128 = 731_982_911_946_154_509;
    shop.start(["checkout", "4200"]).wait().ok();
    let orders = format!("INSERT INTO orders (id, total) VALUES ({LONG}, 1), ({}, 1)", i64::MAX);
    shop.folder.connect().execute_batch(&orders).unwrap();
    shop.hear_from_stripe("a", "payment_intent.succeeded", LONG);
    shop.hear_from_stripe("b", "payment_intent.succeeded", 1 << 70);
    shop.start(["consume"]).wait().ok();
    assert_eq!(shop.folder.query::<String>("SELECT group_concat(id) FROM orders WHERE paid"), LONG.to_string());
    assert_eq!(shop.delivered()[&(LONG as u64)], ["order.paid"]);
}

fn django(_: &Folder) -> Command {
    python("examples/django/manage.py")
}

fn plain_python_shop() -> Shop {
    Shop::open(|_| python("examples/python/shop.py"), None)
}

fn node_shop() -> Shop {
    let shop = Shop::open(|folder| node_in(&folder.path(""), "shop.mjs"), None);
    fs::copy(repository("examples/node/shop.mjs"), shop.folder.path("shop.mjs")).unwrap();
    shop
}

fn php_shop() -> Shop {
    let php = |_: &Folder| {
        let mut php = Command::new("php");
        php.arg(repository("examples/php/main.php"));
        php
    };
    Shop::open(php, None)
}

#[test]
fn plain_python_emits_and_consumes() {
    emits_and_consumes(plain_python_shop());
    keeps_long_ids(plain_python_shop());
}

#[test]
fn node_emits_and_consumes() {
    emits_and_consumes(node_shop());
    keeps_long_ids(node_shop());
}

#[test]
fn php_emits_and_consumes() {
    emits_and_consumes(php_shop());
    keeps_long_ids(php_shop());
}

#[test]
fn django_emits_and_consumes_with_the_tables_from_its_own_migration() {
    let shop = Shop::open(django, Some("migrate"));
    shop.start(["makemigrations", "--check", "--dry-run"]).wait().ok();
    emits_and_consumes(shop);
}

#[test]
fn six_django_processes_under_load_never_find_the_database_locked() {
    let mut shop = Shop::open(django, Some("migrate"));
    let checkouts = |count| iter::once("checkout").chain(iter::repeat_n("100", count));
    shop.start(checkouts(200)).wait().ok();
    for order in 1..=200 {
        shop.hear_from_stripe(&order.to_string(), "payment_intent.succeeded", order);
    }

    // The consumers read and then write, which is what fails without IMMEDIATE.
    let mut processes = vec![shop.start(["consume"]), shop.start(["consume"])];
    processes.extend([(); 4].map(|()| shop.start(checkouts(250))));
    for process in processes {
        let ran = process.wait();
        assert_eq!((ran.code, ran.stderr.as_str()), (Some(0), ""));
    }

    let delivered = shop.delivered();
    assert_eq!(delivered.len(), 1200);
    for (order, types) in delivered {
        assert_eq!(types, ["order.created", "order.paid"][..if order <= 200 { 2 } else { 1 }], "order {order}");
    }
}

fn fastapi(_: &Folder) -> Command {
    let mut python = Command::new(installed("python/bin/python"));
    python.env("PYTHONPATH", std::env::join_paths(["clients/python", "examples/fastapi"].map(repository)).unwrap());
    python
}

#[test]
fn fastapis_own_tests_pass_with_no_binary() {
    let (folder, tests) = (Folder::empty(), repository("examples/fastapi/tests"));
    let mut python = fastapi(&folder);
    python.env("PATH", "");
    let ran = start(python, &folder, ["-m", "unittest", "discover", tests.to_str().unwrap()]).wait();
    assert!(ran.code == Some(0) && ran.stderr.contains("Ran 2 tests"), "{ran:#?}");
}

#[test]
fn two_fastapi_workers_race_and_one_is_killed() {
    const ORDERS: u128 = 120;
    let mut shop = Shop::open(fastapi, None);
    let [mut killed, mut survivor] = [(); 2].map(|()| shop.start(["-m", "uvicorn", "shop:app", "--port", "0"]));
    let urls = [&mut killed, &mut survivor].map(|worker| worker.url("Uvicorn running"));
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    for order in 0..ORDERS {
        agent.post(format!("{}/checkout?total=1", urls[order as usize % 2])).send_empty().unwrap();
    }
    let mut killed = Some(killed);
    for order in 1..=ORDERS {
        shop.hear_from_stripe(&order.to_string(), "payment_intent.succeeded", order);
        killed.take_if(|_| order == ORDERS / 2).into_iter().for_each(drop);
    }
    let unfinished = "SELECT count(*) FROM sealpost_inbox WHERE status <> 'done'";
    wait_until("every payment is applied", || shop.folder.query::<i64>(unfinished) == 0);
    assert_eq!(shop.folder.query::<i64>("SELECT count(*) FROM orders WHERE paid = 1"), ORDERS as i64);
    let delivered = shop.delivered();
    assert!(delivered.len() == ORDERS as usize && delivered.values().all(|it| it == &["order.created", "order.paid"]));
    assert!(survivor.stop("INT").stderr.contains("Application shutdown complete"));
}

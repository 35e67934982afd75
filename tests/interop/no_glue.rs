//! `examples/no_glue`, with its own config and SQL, against servers on loopback.

use std::fs;

use sealpost::rusqlite::fallible_iterator::FallibleIterator;
use sealpost::rusqlite::{Batch, ToSql, named_params};
use serde_json::json;

use crate::binary::{Folder, Running};
use crate::mail_server::MailServer;
use crate::support::{Receiver, wait_for, wait_until};
use crate::tools::repository;

pub fn copy_of(example: &str) -> Folder {
    let folder = Folder::empty();
    for file in fs::read_dir(repository(example)).unwrap().map(Result::unwrap) {
        folder.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    folder
}

/// Runs one of the example's files, giving each statement the parameters that it names.
pub fn run(folder: &Folder, file: &str, parameters: &[(&str, &dyn ToSql)]) {
    let (connection, sql) = (folder.connect(), fs::read_to_string(folder.path(file)).unwrap());
    let mut statements = Batch::new(&connection, &sql);
    while let Some(mut statement) = statements.next().unwrap() {
        for (name, value) in parameters {
            if let Some(index) = statement.parameter_index(name).unwrap() {
                statement.raw_bind_parameter(index, value).unwrap();
            }
        }
        statement.raw_execute().unwrap();
    }
}

#[test]
fn a_shop_gets_through_its_day_with_the_mail_server_down_for_a_while() {
    let (folder, mail, chat, accounting) =
        (copy_of("examples/no_glue"), MailServer::start(&[]), Receiver::ok(), Receiver::ok());
    let urls = [("CHAT_URL", chat.url("/")), ("ACCOUNTING_URL", accounting.url("/")), ("SMTP_URL", mail.url("smtp"))];
    let mut serve = Running::start(folder.command(&["serve"]).envs(urls));
    serve.wait_for_log("ready");
    run(&folder, "schema.sql", &[]);
    let add = |cart: i64, item: &str, count: i64, price: i64, seconds: f64| {
        let line =
            named_params! { ":cart": cart, ":item": item, ":count": count, ":price": price, ":seconds": seconds };
        run(&folder, "add_to_cart.sql", line);
    };
    let check_out = |cart: i64, name: &str, email: &str| {
        let customer = named_params! { ":cart": cart, ":name": name, ":email": email, ":address": "Rosebank" };
        run(&folder, "checkout.sql", customer);
    };
    let outcomes = |of: &str| -> String {
        folder.query(&format!("SELECT coalesce(group_concat(state, ' '), '') FROM sealpost_outcomes WHERE {of}"))
    };

    mail.go_down();
    add(1, "Teapot", 2, 6000, 3600.0);
    add(1, "Cup \"Rose\"", 1, 450, 3600.0);
    add(2, "Spoon", 1, 200, 3600.0);
    add(3, "Saucer", 1, 300, 0.05);
    check_out(1, "Doe, Ann", "ann@a.test");
    check_out(2, "Bo", "bo@b.test");

    wait_until("the labels are printed", || outcomes("endpoint = 'printer'") == "delivered delivered");
    let labels = fs::read_to_string(folder.path("labels.txt")).unwrap();
    assert!(labels.contains("Order 1: Doe, Ann, Rosebank\n") && labels.contains("Order 2: Bo, Rosebank\n"), "{labels}");
    assert_eq!(chat.wait_for(1)[0].json(), json!({ "text": "Order 1 from Doe, Ann" }));
    let invoice = json!({
        "reference": "order-1",
        "contact": { "name": "Doe, Ann" },
        "line_items": [
            { "description": "Teapot", "quantity": 2, "unit_cents": 6000 },
            { "description": "Cup \"Rose\"", "quantity": 1, "unit_cents": 450 },
        ],
    });
    assert!(accounting.wait_for(2).iter().any(|request| request.json() == invoice));

    wait_until("only the idle cart's timer fires", || outcomes("endpoint = 'timers'").ends_with("delivered"));
    assert_eq!(outcomes("endpoint = 'timers'"), "cancelled cancelled cancelled delivered");
    // Its timer has fired, and is not handled yet, when the customer comes back.
    add(5, "Cup", 1, 450, 0.001);
    wait_until("it fires too", || outcomes("aggregate_id = '5'") == "delivered");
    add(5, "Cup", 1, 450, 3600.0);
    assert_eq!(outcomes("aggregate_id = '5'"), "delivered pending");
    run(&folder, "expire.sql", &[]);
    check_out(3, "Late", "late@l.test");
    assert_eq!(folder.query::<String>("SELECT group_concat(state, ' ') FROM carts"), "paid paid expired open");

    wait_until("both receipts have been tried", || outcomes("endpoint = 'receipts' AND attempts") == "pending pending");
    mail.come_up();
    wait_until("the receipts are sent", || outcomes("endpoint = 'receipts'") == "delivered delivered");
    let mails = mail.wait_for(2);
    let receipt = mails.iter().find(|mail| mail["recipients"] == json!(["ann@a.test"])).unwrap();
    let text = receipt["plain"].as_str().unwrap();
    assert!(text.contains("\n  2 x Teapot\n  1 x Cup \"Rose\"\n") && text.contains("Total: 124.50 EUR"), "{text}");

    add(4, "Spoon", 1, 200, 3600.0);
    check_out(4, "Nobody", "rcpt-550-5.1.1@n.test");
    let to_owner = || mail.mails().into_iter().find(|mail| mail["recipients"] == json!(["owner@example.com"]));
    let alert = wait_for("the owner is told of the refused receipt", to_owner);
    assert_eq!(alert["headers"]["subject"], "Shop: endpoint receipts");
    assert!(alert["plain"].as_str().unwrap().contains("quarantine"), "{alert}");
    assert_eq!((chat.count(), mail.mails().len()), (1, 3));
}

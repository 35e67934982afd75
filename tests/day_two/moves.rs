//! `backup --move`.

use std::collections::BTreeSet;
use std::fs;

use crate::binary::{Folder, STRIPE, erp};
use crate::helpers::{at_every_step, beside, count, emit, origin, role, serve_hub, served};
use crate::support::{Receiver, wait_until};

const DONE: &str = "UPDATE sealpost_inbox SET status = 'done' WHERE status = 'pending'";

fn send_webhook(shop: &Folder, id: &str) -> u64 {
    shop.write("event.json", format!(r#"{{"id":"{id}","type":"charge.succeeded"}}"#));
    let sent = shop.run(&["inbox", "send", "stripe", "event.json", "--json"]);
    serde_json::from_str::<serde_json::Value>(&sent.stdout).unwrap()["http_status"].as_u64().unwrap()
}

#[test]
fn the_old_file_does_nothing_more_and_the_new_one_goes_on() {
    let receiver = Receiver::ok();
    let old = Folder::with(&format!("{STRIPE}{}[endpoints.jobs]\nlocal = true\n", erp(&receiver.url("/"))));
    let (serve, _) = serve_hub(&old);
    assert_eq!(send_webhook(&old, "evt_1"), 200);
    old.run(&["backup", "--move", "new.db"]).fails(1, "is in use");
    serve.stop("TERM").ok();
    let id = emit(&old, "order.paid", "1");
    old.run(&["emit", "cart.left", "{}", "--key", "cart-7", "--delay", "1h"]).ok();
    old.run(&["backup", "--move", "new.db"]).ok();

    let serve = old.serve();
    assert_eq!((send_webhook(&old, "evt_2"), send_webhook(&old, "evt_1")), (503, 503));
    old.run(&["emit", "order.paid", "{}"]).fails(1, "retired");
    old.run(&["cancel", "cart-7"]).fails(1, "retired");
    for sql in ["INSERT INTO sealpost_outbox (type, payload) VALUES ('x', '{}')", DONE] {
        assert!(old.connect().execute(sql, []).unwrap_err().to_string().contains("retired"), "{sql}");
    }
    old.run(&["adopt"]).fails(1, "new.db");
    wait_until("it is routed", || count(&old, "sealpost_routed") == 2);
    serve.stop("TERM").ok();
    old.run(&["backup", "--move", "again.db"]).fails(1, "retired");
    assert_eq!((role(&old).as_str(), receiver.count(), count(&old, "sealpost_inbox")), ("retired", 0, 1));

    let new = beside(&old);
    fs::copy(old.path("new.db"), new.path("shop.db")).unwrap();
    let _serve = new.serve();
    assert_eq!(receiver.wait_for(1)[0].id(), id);
    assert_eq!((role(&new).as_str(), origin(&new)), ("live", origin(&old)));
    new.connect().execute(DONE, []).unwrap();

    old.run(&["adopt", "--retired"]).ok();
    emit(&old, "order.paid", "2");
    assert!(role(&old) == "live" && origin(&old) != origin(&new));
}

#[test]
fn a_restore_does_not_revive_a_retired_file() {
    let shop = served("");
    shop.run(&["backup", "backup.db"]).ok();
    shop.run(&["backup", "--move", "new.db"]).ok();
    assert!(shop.run(&["restore", "backup.db", "--yes"]).ok().contains("is retired"));
    shop.run(&["emit", "order.paid", "{}"]).fails(1, "retired");
}

#[test]
fn a_killed_move_leaves_at_most_one_live_file_and_loses_nothing() {
    let shop = || {
        let shop = Folder::with(&erp("http://127.0.0.1:9/never-called"));
        emit(&shop, "order.paid", "1");
        shop
    };
    let mut outcomes = BTreeSet::new();
    at_every_step(shop, "Move", &["backup", "--move", "new.db"], |shop| {
        let status =
            |file: &str| shop.path(file).exists().then(|| shop.run(&["status", "--json", "--db", file]).json());
        let files = [status("shop.db"), status("new.db")];
        assert!(files.iter().flatten().all(|status| status["outbox"]["pending"] == 1));
        outcomes.insert(
            files.map(|status| status.map_or("none".into(), |it| it["role"].as_str().unwrap().to_owned())).join(" "),
        );
        shop.run(&["adopt", "--retired"]).ok();
        emit(shop, "order.paid", "2");
    });
    assert_eq!(Vec::from_iter(outcomes), ["live none", "live retired", "retired retired"]);
}

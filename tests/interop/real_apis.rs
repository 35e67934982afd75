//! `examples/real_apis`, with its own config and SQL, against stand-ins, and killed in the middle of its work.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use parking_lot::Mutex;
use sealpost::rusqlite::named_params;
use serde_json::{Value, json};

use crate::binary::{Running, SECRET};
use crate::mail_server::MailServer;
use crate::no_glue::{copy_of, run};
use crate::support::{Answer, Provider, Receiver, wait_until};

const UNKNOWN_ITEM: i64 = 4;

/// It throttles its first five requests, and then every third, inside a 200.
fn shopify(counts: Arc<Mutex<BTreeMap<String, Value>>>) -> Receiver {
    let requests = AtomicUsize::new(0);
    Receiver::start(move |request| {
        let (number, change) =
            (requests.fetch_add(1, Ordering::SeqCst), &request.json()["variables"]["input"]["quantities"][0]);
        let item = change["inventoryItemId"].as_str().unwrap().replace("gid://shopify/InventoryItem/", "");
        let answer = if number < 5 || number % 3 == 0 {
            json!({ "errors": [{ "message": "Throttled", "extensions": { "code": "THROTTLED" } }] })
        } else if item == UNKNOWN_ITEM.to_string() {
            json!({ "data": { "set": { "userErrors": [{ "message": "not stocked at the location" }] } } })
        } else {
            counts.lock().insert(item, change["quantity"].clone());
            json!({ "data": { "set": { "userErrors": [] } } })
        };
        Answer::status(200).body(answer.to_string())
    })
}

#[test]
fn a_shop_gets_through_its_day_though_it_is_killed() {
    let (folder, mail, provider) = (copy_of("examples/real_apis"), MailServer::start(&[]), Provider::with_grace());
    let (counts, xero, analytics) = (Arc::default(), Receiver::ok(), Receiver::script([Answer::Stall]));
    let shopify = shopify(Arc::clone(&counts));
    let slack = Receiver::script([Answer::status(200).body(r#"{"ok":false,"error":"ratelimited"}"#)]);
    // A day is two seconds here.
    let config = fs::read_to_string(folder.path("sealpost.toml")).unwrap();
    folder.write(
        "sealpost.toml",
        config
            .replace("30 23 * * *", "*/2 * * * * *")
            .replace(":8787", ":0")
            .replace("\"1d\"", "\"2ms\"")
            .replace("\"2s\"", "\"1ms\""),
    );
    let servers = [
        ("SHOPIFY_URL", &shopify),
        ("XERO_URL", &xero),
        ("XERO_TOKEN_URL", &provider.server),
        ("ANALYTICS_URL", &analytics),
        ("SLACK_URL", &slack),
    ];
    let secrets = ["SHOPIFY_TOKEN", "XERO_TENANT", "XERO_CLIENT_ID", "SLACK_TOKEN", "GITHUB_SECRET"];
    let command = |args: &[&str]| {
        let mut command = folder.command(args);
        command.envs(servers.map(|(name, server)| (name, server.url("/")))).envs(secrets.map(|name| (name, SECRET)));
        Running::start(command.env("SMTP_URL", mail.url("smtp")).env("XERO_FIRST_TOKEN", "r0"))
    };
    run(&folder, "schema.sql", &[]);
    let mut serve = command(&["serve"]);
    serve.wait_for_log("ready");
    wait_until("the schedule has begun", || folder.query::<i64>("SELECT count(*) FROM sealpost_schedules") == 1);
    serve.stop("TERM").ok();

    let events = "INSERT INTO stock VALUES (1, 3), (2, 9), (4, 9);
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1300)
        INSERT INTO sealpost_outbox (type, payload) SELECT iif(i <= 100, 'reading.taken', 'page.seen'), i FROM n;
        INSERT INTO sealpost_outbox (type, payload) VALUES ('alarm.raised', 0)";
    folder.connect().execute_batch(events).unwrap();
    let remind: String = folder.query("SELECT datetime('now', '+5 seconds')");
    for (order, item) in [1, 1, 2, 1, UNKNOWN_ITEM].into_iter().enumerate() {
        let email = format!("customer{order}@a.test");
        let values = named_params! { ":order": order, ":item": item, ":name": "Ann", ":email": email, ":pdf": "JVBERg==", ":remind": remind };
        run(&folder, "checkout.sql", values);
    }
    for requests in [1, 3] {
        let _killed = command(&["serve"]);
        xero.wait_for(requests);
        analytics.wait_for(1);
    }
    let mut serve = command(&["serve"]);
    let hooks = serve.url("receiving webhooks") + "/hooks/github";
    for (branch, commit) in [("draft", "bad"), ("main", "c0ffee")] {
        folder.write("push.json", json!({ "ref": format!("refs/heads/{branch}"), "after": commit }).to_string());
        command(&["inbox", "send", "github", "push.json", "--type", "push", "--to", &hooks]).wait().ok();
    }
    let count = |of: &str| folder.query::<usize>(&format!("SELECT count(*) FROM sealpost_outcomes WHERE {of}"));
    wait_until("all has gone", || {
        count("state = 'pending' AND type <> 'day.closed'") == 0 && count("endpoint = 'deploy'") == 2
    });

    assert_eq!(json!(*counts.lock()), json!({ "1": 0, "2": 8 }));
    assert_eq!(["superseded", "quarantined"].map(|state| count(&format!("state = '{state}'"))), [2, 1]);
    // The readings themselves may be pruned already.
    assert_eq!(folder.query::<i64>("SELECT sum(expired) FROM sealpost_flows"), 100);

    let invoices = BTreeSet::from_iter(xero.requests().iter().map(|request| request.json()["Invoices"][0].to_string()));
    assert!(invoices.len() == 5 && invoices.iter().all(|it| it.contains("\"UnitAmount\":12.5")), "{invoices:?}");
    assert!(provider.used().len() >= 3 && provider.used().is_sorted(), "{:?}", provider.used());

    // The batch that stalled went again under its key, so a receiver that goes by keys has each event once.
    let batches =
        BTreeMap::from_iter(analytics.requests().into_iter().map(|request| (request.id().to_owned(), request.json())));
    let mut seen = Vec::from_iter(
        batches.values().flat_map(|it| it["batch"].as_array().unwrap()).map(|it| it["data"].as_i64().unwrap()),
    );
    seen.sort_unstable();
    assert!(
        seen.iter().copied().eq([0].into_iter().chain(101..=1300))
            && analytics.count() > batches.len()
            && batches.len() < 8
    );

    let mails = mail.mails();
    for order in 0..5 {
        let own = || mails.iter().filter(|it| it["recipients"] == json!([format!("customer{order}@a.test")]));
        assert!(
            own().any(|it| it["files"][0] == json!([format!("invoice-{order}.pdf"), "application/pdf", "25504446"])
                && it["files"][1][0] == "terms.txt")
        );
        assert!(own().any(|it| it["headers"]["list-unsubscribe"] == format!("<https://shop.example/stop/{order}>")));
    }
    assert_eq!(count(&format!("type = 'pickup.soon' AND datetime(finished_at) >= '{remind}'")), 5);

    let summed = "SELECT coalesce(sum(payload ->> '$.rows[0].orders'), 0) FROM sealpost_outbox
                  WHERE type = 'day.closed' AND dispatched_at IS NOT NULL";
    wait_until("the summaries have every order, once", || folder.query::<i64>(summed) == 5);
    assert!(
        slack
            .requests()
            .iter()
            .any(|it| it.json()["text"].as_str().unwrap().trim_start_matches("Orders today: ") != "0")
    );
    assert_eq!(fs::read_to_string(folder.path("deployed.txt")).unwrap(), "c0ffee\n");
}

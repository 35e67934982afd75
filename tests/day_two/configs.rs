//! What `init` and `serve` change, and what no other command may.

use std::fs;

use serde_json::json;

use crate::binary::{Folder, SECRET, erp};
use crate::helpers::count;

#[test]
fn init_and_serve_say_and_audit_what_they_changed_and_no_value() {
    let shop = Folder::with(&erp("http://127.0.0.1:9/old"));
    assert_eq!(shop.run(&["init", "--json"]).json()["changes"], json!([]));
    let crm = format!("[endpoints.crm]\nurl = \"http://127.0.0.1:9/\"\nsecret = \"{SECRET}\"\n");
    shop.configure(&format!("{}rate_limit = \"2/s\"\n{crm}", erp("http://127.0.0.1:9/new")));
    let said = shop.run(&["init"]).ok();
    assert!(said.contains("changed endpoint erp: rate_limit, url") && said.contains("added endpoint crm"), "{said}");
    shop.configure(&format!("[alerts]\nbacklog = 5\n{}{crm}", erp("http://127.0.0.1:9/new")));
    let log = shop.serve().stop("TERM").stderr;
    assert!(log.contains("changed endpoint erp: rate_limit") && log.contains("changed alerts"), "{log}");
    let audit = shop.run(&["audit"]).ok();
    assert!(audit.contains("sealpost.toml") && !audit.contains("whsec_") && !audit.contains("127.0.0.1"), "{audit}");
    assert_eq!(count(&shop, "sealpost_audit WHERE actor = 'tester' AND action IN ('add', 'change')"), 5);
}

#[test]
fn only_init_serve_and_restore_migrate_a_file() {
    for format in [1, 2] {
        let shop = Folder::empty();
        shop.configure("");
        let fixture = format!("tests/proofs/old_files/format-{format}/shop.db");
        fs::copy(&fixture, shop.path("shop.db")).unwrap();
        for command in [
            "status",
            "events",
            "explain order/1",
            "alerts",
            "audit",
            "endpoint list",
            "peer list",
            "inbox list",
            "emit order.paid {}",
            "pause",
            "prune --yes",
            "peer invite till --url http://127.0.0.1:9",
            "peer join CODE",
            "backup --move new.db",
        ] {
            let said = shop.run(&Vec::from_iter(command.split(' '))).fails(1, &format!("is in format {format}"));
            assert!(said.contains("sealpost init"), "{command}: {said}");
        }
        assert!(fs::read(shop.path("shop.db")).unwrap() == fs::read(&fixture).unwrap());
        shop.run(&["backup", "backup.db"]).ok();
        assert!(shop.run(&["doctor"]).stdout.contains("SQLite finds no damage"));
        assert_eq!(shop.query::<i64>("SELECT format FROM sealpost_version"), format);
        assert!(shop.run(&["init"]).stderr.contains(&format!("from format {format} to format 3")));
        shop.run(&["status"]).ok();
    }
}

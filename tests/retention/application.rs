//! Every command, run beside an awkward application whose data none of them may change.

use std::collections::BTreeSet;

use sealpost::rusqlite::Connection;
use sealpost::rusqlite::types::Value;

use crate::binary::{Folder, STRIPE, erp};
use crate::support::{Receiver, wait_until};

const APPLICATION: &str = r#"
    PRAGMA page_size = 1024; PRAGMA auto_vacuum = INCREMENTAL; PRAGMA user_version = 7; PRAGMA application_id = 99;

    CREATE TABLE notes (body);
    INSERT INTO notes VALUES ('apple'), ('pear'), ('plum');
    DELETE FROM notes WHERE body = 'apple';
    CREATE VIRTUAL TABLE search USING fts5 (body, content = notes);
    INSERT INTO search (search) VALUES ('rebuild');

    CREATE TABLE "it's ""odd""" (rowid, oid, twice AS (oid * 2) STORED);
    INSERT INTO "it's ""odd""" (_rowid_, rowid, oid) VALUES (-5, x'00ff', 0.1), (90, 'a' || char(0) || 'b', 1e300);
    CREATE TABLE backwards (id INTEGER PRIMARY KEY DESC, name);
    INSERT INTO backwards (_rowid_, id) VALUES (40, 1);
    CREATE TABLE pairs (a TEXT, b ANY, PRIMARY KEY (a, b)) WITHOUT ROWID, STRICT;
    INSERT INTO pairs VALUES ('1', '1'), ('1', 1);
    CREATE VIRTUAL TABLE places USING rtree (id, x0, x1);
    INSERT INTO places VALUES (12, 0, 1);

    CREATE TABLE orders (id INTEGER PRIMARY KEY AUTOINCREMENT, code UNIQUE);
    INSERT INTO orders VALUES (3, 'a'), (50, 'b');
    DELETE FROM orders WHERE id = 50;
    PRAGMA foreign_keys = OFF;
    CREATE TABLE lines (of REFERENCES orders ON DELETE CASCADE);
    INSERT INTO lines (rowid, of) VALUES (8, 3), (9, 'no such order');
    CREATE TRIGGER touched AFTER UPDATE ON orders BEGIN INSERT INTO notes VALUES ('touched'); END;
    CREATE VIEW codes AS SELECT code FROM orders;

    CREATE TABLE sealpost_webhook_log (line);
    INSERT INTO sealpost_webhook_log (rowid, line) VALUES (4, 'the application chose this name');
"#;

const CHECK: &str = r#"
    [checks.orders]
    kind = "query"
    rows = "SELECT id FROM orders WHERE 0"
    [contracts."order.paid"]
    owner = "checkout"
    schemas = { 1 = "schema.json" }
    [schedules.summary]
    cron = "30 23 29 2 *"
    timezone = "UTC"
    type = "day.closed"
    query = "SELECT count(*) AS orders FROM orders"
"#;

/// In order, beside `serve`. `ID` is a quarantined event.
const WHILE_SERVING: &str = r#"
    emit cart.expired {} --key cart-7 --delay 1h
    cancel cart-7
    status
    explain ID
    events
    alerts
    pause
    resume
    endpoint list
    endpoint secret
    endpoint add crm URL --unsigned --types order.*
    endpoint preview erp ID
    endpoint test crm
    endpoint pause crm
    endpoint resume crm
    contract list
    contract check
    contract infer order.paid
    contract export
    contract remove order.paid
    peer invite till --url https://hq.example
    peer set till --send price.*
    peer rekey till --url https://hq.example
    peer list
    peer remove till
    quarantine list
    quarantine skip ID --yes
    endpoint pause erp
    quarantine retry ID --skipped --yes
    quarantine amend ID --pending --patch {"n":2} --yes
    replay --endpoint crm --since 1h --reason test --yes
    replay list
    replay resume 1
    replay cancel 1
    endpoint rename crm sales
    endpoint remove sales --cancel-backlog --yes
    inbox send stripe paid.json --to HOOK
    inbox list
    inbox show evt_1
    inbox skip evt_1 --yes
    inbox retry evt_1 --yes
    schedule list
    peer close north
    schedule preview summary
    reconcile
    audit
    capture add orders --columns code
    capture add notes --columns body --key body
    capture backfill orders --to erp --yes
    capture suspend orders
    capture resume orders
    capture list
    capture remove notes --yes
    doctor
    prune --older-than 0s --trust-clock --yes
    erase order/1 --cancel-backlog --yes
    new-origin
    backup copy.db
    schema
    completions bash
    man manual
"#;

const AFTERWARDS: &str = "
    restore copy.db --yes
    backup --move moved.db
    adopt --retired
    init
    uninstall --cancel-backlog --yes
";

/// The application's schema, settings and rows, with their rowids.
fn contents(file: &Connection, names: &BTreeSet<String>) -> Vec<Vec<Value>> {
    let select = |sql: &str| -> Vec<Vec<Value>> {
        let mut query = file.prepare(sql).unwrap();
        let columns = query.column_count();
        query.query_map([], |row| (0..columns).map(|at| row.get(at)).collect()).unwrap().map(Result::unwrap).collect()
    };
    let mut all =
        select("SELECT * FROM pragma_user_version, pragma_application_id, pragma_page_size, pragma_auto_vacuum");
    all.extend(select("SELECT body FROM search ('pear')"));
    all.extend(select("SELECT * FROM sqlite_sequence"));
    for name in names {
        let literal = name.replace('\'', "''");
        all.extend(select(&format!(
            "SELECT name, sql FROM sqlite_master WHERE tbl_name = '{literal}' AND name NOT GLOB 'sealpost_capture_*'
             ORDER BY name"
        )));
        let has_rowid =
            select(&format!("SELECT 1 FROM pragma_table_list('{literal}') WHERE wr OR type = 'view'")).is_empty();
        all.extend(select(&format!("SELECT {}, * FROM '{literal}'", if has_rowid { "_rowid_" } else { "0" })));
    }
    all
}

/// Each command that `--help` lists, with its subcommands.
fn commands(folder: &Folder, above: &[&str]) -> Vec<String> {
    let help = folder.run(&[above, &["--help"]].concat()).ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names: Vec<_> =
        listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help").collect();
    if names.is_empty() {
        return vec![above.join(" ")];
    }
    names.into_iter().flat_map(|name| commands(folder, &[above, &[name]].concat())).collect()
}

#[test]
fn no_command_changes_the_applications_tables_rows_or_rowids() {
    let (folder, hub, fine) = (Folder::empty(), Folder::with("[server]\nlisten = \"127.0.0.1:0\""), Receiver::ok());
    let picky = Receiver::start(|_| 422);
    folder.configure(&format!("{}types = [\"order.paid\"]\n{CHECK}\n[groups.north]\n{STRIPE}", erp(&picky.url("/"))));
    folder.write("schema.json", "{}");
    folder.write("paid.json", r#"{"id":"evt_1","type":"paid"}"#);
    folder.connect().execute_batch(APPLICATION).unwrap();
    let tables: String =
        folder.query("SELECT json_group_array(tbl_name) FROM sqlite_master WHERE name NOT GLOB 'sqlite_*'");
    let names = serde_json::from_str(&tables).unwrap();
    let before = contents(&folder.connect(), &names);
    let mut ran = Vec::new();
    let mut compare = |command: &str| {
        assert_eq!(contents(&folder.connect(), &names), before, "after `{command}`");
        ran.push(command.to_owned());
    };

    let (mut serve, mut hub_serve) = (folder.serve(), hub.serve());
    let (mut tail, mut listen) = (folder.start(&["tail"]), folder.start(&["listen", "127.0.0.1:0"]));
    let id = folder.run(&["emit", "order.paid", r#"{"n":1}"#, "--aggregate", "order/1"]).ok();
    wait_until("it is quarantined", || folder.query("SELECT state = 'quarantined' FROM sealpost_outcomes"));
    tail.wait_for_output(id.trim());
    listen.url("http://");
    let code = hub.run(&["peer", "invite", "shop", "--url", &hub_serve.url("receiving webhooks")]).ok();
    folder.run(&["peer", "join", &code]).ok();
    drop((tail, listen));
    ["serve", "tail", "listen", "peer join"].into_iter().for_each(&mut compare);

    let values = [("ID", id.trim()), ("URL", &fine.url("/")), ("HOOK", &(serve.url("receiving") + "/hooks/stripe"))];
    let mut run = |lines: &str| {
        for line in lines.trim().lines().map(str::trim) {
            let fill = |word| values.iter().find(|(name, _)| *name == word).map_or(word, |(_, value)| *value);
            let outcome = folder.run(&Vec::from_iter(line.split(' ').map(fill)));
            assert!(outcome.code == Some(0), "{line}: {outcome:#?}");
            compare(line);
        }
    };
    run(WHILE_SERVING);
    serve.stop("TERM").ok();
    run(AFTERWARDS);

    // The demo has files of its own.
    let mut missed = commands(&folder, &[]);
    missed.retain(|command| command != "demo" && !ran.iter().any(|line| line.starts_with(command)));
    assert!(missed.is_empty(), "add these to the test: {missed:?}");
}

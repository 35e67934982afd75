use sealpost::ops::{Repair, Reveal, Selection, Severity};
use sealpost::{Actor, Error, Event, Store};

use crate::files::{CURRENT, File, current_shape};
use crate::support::value;

const EVENTS: &str = "SELECT count(*) FROM sealpost_outbox";

#[test]
fn an_old_file_gets_the_shape_of_a_new_one_and_keeps_its_events() {
    let file = File::format_1();
    let events = file.number(EVENTS);
    Store::open(&file.path).unwrap();
    assert_eq!((file.format(), file.number(EVENTS)), (CURRENT, events));
    assert_eq!(file.shape(), current_shape());
}

#[test]
fn the_applications_views_and_triggers_neither_stop_it_nor_get_lost() {
    let file = File::format_1();
    file.run(
        "CREATE VIEW broken AS SELECT gone FROM dropped_long_ago;
         CREATE VIEW custom AS SELECT only_the_app_has_this(type) FROM sealpost_events;
         CREATE VIEW paid AS SELECT id FROM sealpost_outbox WHERE type = 'order.paid';
         CREATE TABLE seen (type TEXT);
         CREATE TRIGGER broken_too AFTER DELETE ON seen BEGIN DELETE FROM dropped_long_ago; END;
         CREATE TRIGGER watch INSTEAD OF INSERT ON sealpost_outbox BEGIN INSERT INTO seen VALUES (NEW.type); END;",
    );
    let paid = file.number("SELECT count(*) FROM paid");
    Store::open(&file.path).unwrap();
    file.emit_by_sql();
    assert_eq!((file.number("SELECT count(*) FROM paid"), file.number("SELECT count(*) FROM seen")), (paid + 1, 1));
    assert_eq!(file.shape(), current_shape());
}

#[test]
fn a_command_that_was_stored_with_a_webhooks_defaults_gets_its_own() {
    let file = File::format_1();
    file.run(
        r#"INSERT INTO sealpost_endpoints (name, settings, created_at) VALUES
           ('deploy', '{"command":[],"timeout":"15s","concurrency":8}', 0),
           ('printer', '{"command":[],"timeout":"1m","concurrency":2}', 0),
           ('hook', '{"command":null,"timeout":"15s","concurrency":8}', 0),
           ('damaged', '{"command"', 0)"#,
    );
    Store::open(&file.path).unwrap();
    for (name, timeout, concurrency) in [("deploy", "10m", 1), ("printer", "1m", 2), ("hook", "15s", 8)] {
        let pace = format!(r#""timeout":"{timeout}","concurrency":{concurrency}"#);
        let sql =
            format!("SELECT count(*) FROM sealpost_endpoints WHERE name = '{name}' AND instr(settings, '{pace}')");
        assert_eq!(file.number(&sql), 1, "{name}");
    }
}

#[test]
fn a_failure_after_the_last_step_leaves_the_old_format_whole() {
    let file = File::format_1();
    let shape = file.shape();
    let applied = file.number("SELECT count(*) FROM sealpost_migrations");
    let migrations = (0..=applied).map(|_| "SELECT * FROM no_such_table");
    assert!(matches!(Store::builder(&file.path).migrations(migrations).open(), Err(Error::Invalid { .. })));
    assert_eq!((file.format(), file.shape()), (1, shape));
}

#[test]
fn doctor_reads_an_old_file_as_it_is_and_writes_are_refused() {
    let file = File::format_1();
    let (shape, store) = (file.shape(), Store::builder(&file.path).without_migrating().open().unwrap());
    let findings = store.doctor([]);
    assert!(findings.iter().all(|finding| !finding.detail.contains("no such")), "{findings:#?}");
    let objects: Vec<_> = findings.iter().filter(|finding| finding.check == "triggers").collect();
    assert!(matches!(objects[..], [note] if note.severity == Severity::Note && note.detail.contains("format 1")));
    assert!(matches!(store.write(|tx| tx.emit(Event::new("a.b", ()))), Err(Error::File { .. })));
    assert_eq!((file.format(), file.shape()), (1, shape));

    file.run("DROP VIEW sealpost_once");
    assert!(store.doctor([]).iter().any(|finding| finding.detail == "view sealpost_once is missing"));
}

#[test]
fn a_backup_keeps_the_old_format_and_is_migrated_when_restored() {
    let (file, backup, restored) = (File::format_1(), File::empty(), File::empty());
    Store::builder(&file.path).without_migrating().open().unwrap().backup(&backup.path).unwrap();
    assert!(Store::restore(&restored.path, &backup.path, &Actor::new("test")).unwrap().undelivered > 0);
    assert_eq!([file.format(), backup.format(), restored.format()], [1, 1, CURRENT]);
    assert_eq!(restored.number(EVENTS), file.number(EVENTS));
}

/// The positions of the skipped event and the quarantined one in the file of format 2.
const SKIPPED: i64 = 10;
const QUARANTINED: i64 = 13;

fn id_of(store: &Store, position: i64) -> String {
    value(store, &format!("SELECT id FROM sealpost_events WHERE position = {position}"))
}

#[test]
fn an_unknown_outcome_of_format_2_still_needs_consent() {
    for (position, prefix) in [(QUARANTINED, "outcome unknown: "), (SKIPPED, "outcome unknown; "), (QUARANTINED, "")] {
        let file = File::format_2();
        file.run(&format!("UPDATE sealpost_deliveries SET reason = '{prefix}' || reason WHERE event = {position}"));
        let (store, mut selection) = (Store::open(&file.path).unwrap(), Selection::default());
        (selection.ids, selection.endpoint) = (vec![id_of(&store, position)], Some("erp".into()));
        store.add_endpoint(sealpost::Endpoint::custom("erp")).unwrap();

        assert_eq!(store.plan_repair(&selection, &Repair::retry()).is_ok(), prefix.is_empty(), "{prefix}");
        assert_eq!(store.plan_repair(&selection, &Repair::retry().even_if_outcome_unknown(true)).unwrap().count, 1);
    }
}

#[test]
fn a_no_inside_a_200_of_format_2_is_told_as_one() {
    let file = File::format_2();
    file.run(&format!(
        "UPDATE sealpost_attempts SET outcome = 'likely-event', status = 200, excerpt = 'no' WHERE event = {QUARANTINED};
         UPDATE sealpost_deliveries SET reason = 'out of retries: it said no, with status 200'
         WHERE event = {QUARANTINED} AND state = 'quarantined'"
    ));
    let store = Store::open(&file.path).unwrap();
    let event = store.explain(&id_of(&store, QUARANTINED), Reveal::Answers).unwrap().events.remove(0);
    let at_erp = event.deliveries.iter().find(|delivery| delivery.endpoint == "erp").unwrap();
    assert_eq!(at_erp.failures[0].answer(), "it said no, with status 200 \"no\"");
    assert!(at_erp.summary.contains("with status 200 \"no\""), "{}", at_erp.summary);
}

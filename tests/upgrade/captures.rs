//! The triggers that an earlier release put on a captured table. The fixtures capture `parcels`.

use sealpost::Store;

use crate::files::File;

const TRIGGERS: &str = "SELECT group_concat(sql) FROM sqlite_master WHERE name GLOB 'sealpost_capture_[0-9]*'";
const ALERTS: &str = "SELECT count(mended_at) FROM sealpost_captures";

fn each_format() -> [File; 2] {
    [File::format_1(), File::format_2()]
}

/// Changes every row in each way, and checks that each change is an event.
#[track_caller]
fn assert_is_captured(file: &File, table: &str) {
    let events = || file.number("SELECT count(*) FROM sealpost_outbox WHERE aggregate_id IS NOT NULL");
    let (before, rows) = (events(), file.number(&format!("SELECT count(*) FROM {table}")));
    file.run(&format!(
        "CREATE TEMP TABLE copy AS SELECT * FROM {table}; UPDATE {table} SET label = 'new'; DELETE FROM {table};
         INSERT INTO {table} SELECT * FROM copy"
    ));
    assert!(rows > 0);
    assert_eq!(events() - before, 3 * rows);
}

#[test]
fn the_migration_gives_them_todays_text_with_no_alert() {
    for file in each_format() {
        let store = Store::open(&file.path).unwrap();
        let triggers = || file.connect().query_row(TRIGGERS, [], |row| row.get::<_, String>(0)).unwrap();
        let migrated = triggers();
        assert_eq!((store.capture("parcels").unwrap().problem, file.number(ALERTS)), (None, 0));
        assert_is_captured(&file, "parcels");
        store.suspend_capture("parcels", &crate::support::operator()).unwrap();
        store.resume_capture("parcels", &crate::support::operator()).unwrap();
        assert_eq!(migrated, triggers());
    }
}

#[test]
fn those_that_followed_a_rename_go_on_working() {
    for (rename, table) in [("TO boxes", "boxes"), ("COLUMN aggregate TO id", "parcels")] {
        for file in each_format() {
            file.run(&format!("ALTER TABLE parcels RENAME {rename}"));
            Store::open(&file.path).unwrap();
            assert_is_captured(&file, table);
            // SQLite refuses this while any trigger names something that is gone.
            file.run(&format!("ALTER TABLE {table} RENAME TO crates"));
        }
    }
}

#[test]
fn one_that_was_lost_before_the_upgrade_is_put_back_with_an_alert() {
    for file in each_format() {
        file.run("DROP TRIGGER sealpost_capture_1_update");
        Store::open(&file.path).unwrap();
        assert_eq!(file.number(ALERTS), 1);
        assert_is_captured(&file, "parcels");
    }
}

#[test]
fn a_suspended_capture_stays_without_them() {
    for file in each_format() {
        file.run("UPDATE sealpost_captures SET suspended_at = 1");
        ["insert", "update", "delete"].iter().for_each(|it| file.run(&format!("DROP TRIGGER sealpost_capture_1_{it}")));
        Store::open(&file.path).unwrap();
        assert_eq!((file.number(&TRIGGERS.replace("group_concat", "count")), file.number(ALERTS)), (0, 0));
    }
}

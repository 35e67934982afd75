use std::fs;

use sealpost::rusqlite::Connection;

use crate::binary::{Folder, Running};

#[test]
fn the_demo_reports_what_its_files_hold() {
    let folder = Folder::empty();
    let counts = folder.run(&["demo", "--checkouts", "45", "--keep", "kept", "--json"]).json();
    let count = |name: &str| counts[name].as_u64().unwrap();
    let rows = |file: &str, table: &str| -> u64 {
        let connection = Connection::open(folder.path(file)).unwrap();
        connection.query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
    };
    assert_eq!([count("orders"), rows("kept/shop.db", "orders"), rows("kept/shop.db", "sealpost_outbox")], [40; 3]);
    assert_eq!([count("reservations"), rows("kept/warehouse.db", "reservations")], [40; 2]);
    assert!(count("duplicates") > 0 && count("attempts") > count("orders") + count("duplicates"), "{counts}");
    assert_eq!([count("chat_messages"), rows("kept/shop.db", "orders WHERE total >= 9000")], [4; 2]);
    assert_eq!(count("reminders"), rows("kept/warehouse.db", "reminders"));
    assert_eq!(count("timers_cancelled"), rows("kept/warehouse.db", "sealpost_cancel"));
    assert!(count("reminders") > 0 && count("reminders") + count("timers_cancelled") == 10, "{counts}");
    assert_eq!([count("sales_booked"), rows("kept/warehouse.db", "sales WHERE email IS NULL")], [20; 2]);
    assert_eq!([count("emails_received"), rows("kept/till.db", "sealpost_outbox WHERE payload LIKE '%@%'")], [0, 21]);
    assert_eq!(counts["breaches"].as_array().unwrap().len(), 1, "{counts}");
    assert!(counts["breaches"][0].as_str().unwrap().contains("data.total is required"), "{counts}");
    folder.run(&["demo", "--keep", "kept"]).fails(2, "kept is not empty");
}

#[test]
fn the_demo_fails_when_orders_and_reservations_differ() {
    let folder = Folder::empty();
    let mut demo = folder.start(&["demo", "--checkouts", "100000", "--keep", "kept"]);
    demo.wait_for_log("flaky warehouse");
    let warehouse = Connection::open(folder.path("kept/warehouse.db")).unwrap();
    warehouse.execute("INSERT INTO reservations VALUES (0)", []).unwrap();
    let ran = demo.stop("INT");
    assert!(ran.code == Some(1) && ran.stdout.contains("Orders and reservations differ."), "{ran:?}");
}

#[test]
fn the_demo_leaves_nothing_behind() {
    let folder = Folder::empty();
    let demo = Running::start(folder.command(&["demo", "--checkouts", "3"]).env("TMPDIR", folder.path("")));
    assert!(demo.wait().ok().contains("Every order has exactly one reservation."));
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 0);
}

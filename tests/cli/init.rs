use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::binary::Folder;

#[test]
fn init_makes_files_for_their_owner_alone_and_can_run_again() {
    let folder = Folder::empty();
    assert!(folder.run(&["init"]).ok().contains("BEGIN IMMEDIATE"));
    for name in ["sealpost.toml", "sealpost.db"] {
        assert_eq!(fs::metadata(folder.path(name)).unwrap().permissions().mode() & 0o777, 0o600, "{name}");
    }
    folder.configure("# mine");
    assert_eq!(folder.run(&["init", "--json"]).json()["wrote_config"], false);
    assert!(fs::read_to_string(folder.path("sealpost.toml")).unwrap().ends_with("# mine"));
}

#[test]
fn init_joins_an_applications_own_file_and_remembers_it() {
    let folder = Folder::empty();
    folder.connect().execute_batch("CREATE TABLE orders (id); INSERT INTO orders VALUES (7)").unwrap();
    fs::create_dir(folder.path("etc")).unwrap();
    folder.run(&["init", "--db", "shop.db", "--config", "etc/shop.toml"]).ok();
    folder.run(&["emit", "order.created", "{}", "--config", "etc/shop.toml"]).ok();
    assert_eq!(folder.query::<i64>("SELECT id + (SELECT count(*) FROM sealpost_outbox) FROM orders"), 8);
}

#[test]
fn a_file_that_is_not_a_database_is_left_as_it_was() {
    let folder = Folder::empty();
    folder.configure("");
    let notes = "id,total\n".repeat(100);
    folder.write("shop.db", &notes);
    folder.run(&["init"]).fails(1, "shop.db: is not a SQLite database");
    assert_eq!(fs::read_to_string(folder.path("shop.db")).unwrap(), notes);
}

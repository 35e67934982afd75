//! Files to try upgrades on.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sealpost::rusqlite::Connection;
use sealpost::testing::Harness;
use tempfile::TempDir;

pub const CURRENT: i64 = 3;

pub struct File {
    pub path: PathBuf,
    _folder: TempDir,
}

impl File {
    pub fn empty() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { path: folder.path().join("shop.db"), _folder: folder }
    }

    /// A copy of a shop's file that the release wrote.
    pub fn format_1() -> Self {
        Self::copy_of("tests/proofs/old_files/format-1/shop.db")
    }

    pub fn format_2() -> Self {
        Self::copy_of("tests/proofs/old_files/format-2/shop.db")
    }

    /// A file of format 1 after `write`, and a file in which format 2 has found the same rows.
    pub fn with_rows_of_format_1(write: impl Fn(&Self)) -> [Self; 2] {
        let files = [Self::format_1(), Self::format_2()];
        files.iter().for_each(write);
        let migration = include_str!("../../schema/2/outbox.sql");
        files[1].run(&migration[migration.find("INSERT").unwrap()..migration.find("CREATE VIEW").unwrap()]);
        files
    }

    /// Migrates it, a minute after the fixture was written. The leases that the fixture's relay held are over.
    pub fn harness(&self) -> Harness {
        self.run("UPDATE sealpost_endpoints SET lease_token = NULL");
        let harness = Harness::with_store(|_| sealpost::Store::builder(&self.path).relaxed_durability()).unwrap();
        harness.clock().set(SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_060));
        harness
    }

    fn copy_of(fixture: &str) -> Self {
        let file = Self::empty();
        let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join(fixture);
        fs::copy(fixture, &file.path).unwrap();
        file
    }

    pub fn connect(&self) -> Connection {
        Connection::open(&self.path).unwrap()
    }

    pub fn run(&self, sql: &str) {
        self.connect().execute_batch(sql).unwrap();
    }

    pub fn number(&self, sql: &str) -> i64 {
        self.connect().query_row(sql, [], |row| row.get(0)).unwrap()
    }

    pub fn format(&self) -> i64 {
        self.number("SELECT format FROM sealpost_version")
    }

    /// sealpost's objects, with the columns of each table and view. Captures are left out.
    pub fn shape(&self) -> BTreeSet<String> {
        let connection = self.connect();
        let mut query = connection
            .prepare(
                "SELECT printf('%s %s (%s)', type, name, (SELECT group_concat(name) FROM pragma_table_xinfo(m.name)))
                 FROM sqlite_master AS m WHERE name GLOB 'sealpost_*' AND name NOT GLOB 'sealpost_capture_[0-9]*'",
            )
            .unwrap();
        query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    }

    pub fn emit_by_sql(&self) {
        self.run("INSERT INTO sealpost_outbox (type, payload) VALUES ('order.paid', '{}')");
    }
}

pub fn current_shape() -> BTreeSet<String> {
    let file = File::empty();
    sealpost::Store::open(&file.path).unwrap();
    file.shape()
}

//! Opens the files that each release wrote, checks all of them, and finishes their deliveries.
//!
//! A fixture is a folder with the shop's and the warehouse's files, the journal of how they came about, and what the
//! release that wrote them reported of their contents.

mod contents;
mod generator;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use sealpost::internals::NEWEST_FORMAT;
use sealpost::ops::{EventSearch, EventState, Repair, Selection};
use sealpost::{Event, Store};
use serde_json::Value;

use super::check::{Stage, assert_holds};
use super::journal::Journal;
use super::shop::{self, Ending};
use super::sim::{self, Sim};
use super::upkeep::operator;
use super::warehouse;

/// How many formats have a fixture. Raise it after `freeze`.
const FROZEN_FORMATS: usize = 3;
const JOURNAL: &str = "journal";
const CONTENTS: &str = "contents.json";
/// This seed gives the warehouse the strict order, which has the most states.
const SEED: u64 = 1;

fn fixture(format: usize) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/proofs/old_files/format-{format}"))
}

/// When a fixture is opened. It is later than anything that the generator wrote.
fn opening_time() -> SystemTime {
    sim::start_time() + Duration::from_secs(60)
}

/// Works on a copy.
fn open_and_finish(fixture: &Path) {
    let (folder, case) = (super::scratch(), fixture.display());
    super::copy_files(fixture, folder.path());
    let journal = Journal::with(Journal::read(&fixture.join(JOURNAL)));
    let mut sim = Sim::open(folder.path(), SEED, &journal, opening_time()).unwrap();
    assert_schema_is_current(&sim.shop);
    let reported: Value = serde_json::from_slice(&fs::read(fixture.join(CONTENTS)).unwrap()).unwrap();
    assert_eq!(contents::differences(&reported, &contents::of(&sim), ""), [""; 0], "in {case}");
    assert_holds(sim.check(Stage::Midway), &case);

    write_more(&mut sim, &reported);
    assert_holds(sim.finish(), &case);
    sim.shop.repair(&Selection::default(), &Repair::retry(), &operator()).unwrap();
    assert_holds(sim.finish(), &case);
    for state in [EventState::Pending, EventState::Quarantined] {
        let mut search = EventSearch::default();
        search.state = Some(state);
        let open = sim.shop.events(&search).unwrap().items;
        assert!(open.is_empty(), "in {case}: {open:#?}");
    }
}

/// Keys, dedup, sequences and captures go on from where they were. The checker sees to most of that.
fn write_more(sim: &mut Sim, reported: &Value) {
    let repeat = sim.shop.write(|tx| tx.emit(Event::new("order.paid", ()).key(generator::KEY))).unwrap();
    assert!(reported["events"].as_array().unwrap().iter().any(|event| event["id"] == repeat), "the key is forgotten");
    assert!(!sim.warehouse().write(|tx| tx.once("import", generator::KEY)).unwrap(), "the mark is forgotten");
    generator::receive(sim, "first", "order.paid", 100, 1);

    let order = generator::order(1000, 1, &["warehouse", "erp", "mail"]);
    order.place(&sim.shop, Ending::Commit, &sim.journal).unwrap();
    let order = generator::order(1001, 1, &["warehouse", "erp", "mail"]);
    order.place_by_capture(&mut shop::other_program(shop::folder(&sim.shop)).unwrap(), &sim.journal).unwrap();
}

/// A change to a format that is released would never reach the files that have it.
fn assert_schema_is_current(old: &Store) {
    let folder = super::scratch();
    let new = shop::builder(folder.path()).open().unwrap();
    shop::add_capture(&new).unwrap();
    let (old, new) = (contents::schema(old), contents::schema(&new));
    let changed: Vec<_> = old.symmetric_difference(&new).collect();
    assert!(
        changed.is_empty(),
        "an old file ends up with another schema than a new one: add a migration, or if this format is not released \
         yet, run `cargo test --test proofs old_files::freeze -- --ignored`\n{changed:#?}"
    );
}

#[test]
fn a_file_written_now_is_read_in_full_and_finished() {
    let folder = super::scratch();
    generator::write(folder.path());
    open_and_finish(folder.path());
}

#[test]
fn the_frozen_file_of_each_format_is_read_in_full_and_finished() {
    (1..=FROZEN_FORMATS).for_each(|format| open_and_finish(&fixture(format)));
}

#[test]
#[should_panic = "/sequence was 1, and is 2"]
fn a_file_that_reads_differently_is_caught() {
    let folder = super::scratch();
    generator::write(folder.path());
    let warehouse = rusqlite::Connection::open(folder.path().join(warehouse::FILE)).unwrap();
    warehouse.execute("UPDATE sealpost_messages SET sequence = 2 WHERE id = 'first'", []).unwrap();
    drop(warehouse);
    open_and_finish(folder.path());
}

#[test]
#[ignore = "writes the newest format's fixture"]
fn freeze() {
    let fixture = fixture(NEWEST_FORMAT);
    fs::create_dir_all(&fixture).unwrap();
    generator::write(&fixture);
    open_and_finish(&fixture);
}

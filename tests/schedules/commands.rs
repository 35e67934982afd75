//! Schedules in `serve`, with rivals, kills and restores.

use sealpost::{Chores, ManualClock, Store};

use crate::binary::{Folder, Running};
use crate::support::{HOUR, column, operator, wait_until};
use crate::{at, london};

const TICK: &str = "[schedules.tick]\ncron = '* * * * * *'\ntimezone = 'UTC'\ntype = 'tick'\n";

#[test]
fn rivals_and_kills_neither_repeat_a_time_nor_leave_a_gap() {
    let shop = Folder::with(TICK);
    let killed = Running::start(shop.command(&["serve"]).env("SEALPOST_KILL_AT", "Schedule:2")).wait();
    let count = || shop.query::<i64>("SELECT count(*) FROM sealpost_outbox");
    assert_eq!((killed.code, count()), (None, 1));
    let rivals = [shop.serve(), shop.serve(), shop.serve()];
    wait_until("it has fired a few times", || count() >= 4);
    drop(rivals);
    let breaks = "SELECT count(*) FROM (
        SELECT payload ->> 'since' AS since, lag(payload ->> 'due_at') OVER (ORDER BY position) AS last FROM sealpost_events
    ) WHERE since <> last";
    assert_eq!(shop.query::<i64>(breaks), 0);
    let last: String = shop.query("SELECT max(payload ->> 'due_at') FROM sealpost_events");
    assert_eq!(shop.run(&["schedule", "list", "--json"]).json()[0]["last"], last);
    assert!(shop.run(&["schedule", "list"]).ok().contains(&last));
    assert_eq!(shop.run(&["schedule", "preview", "tick"]).json()["data"]["since"], last);
}

#[test]
fn a_restored_file_gives_a_time_the_same_id_and_another_file_does_not() {
    let folder = Folder::empty();
    let (path, backup) = (folder.path("shop.db"), folder.path("backup.db"));
    let run_at = |path: &std::path::Path, hours, table| {
        let store =
            Store::builder(path).clock(&ManualClock::new(at("2027-01-04T23:00") + hours * HOUR)).open().unwrap();
        let chores = Chores::builder(&store).schedules([london("30 23 * * *")]).start().unwrap();
        let found = || column::<String>(&store, &format!("SELECT {table}"));
        wait_until("the schedule has run", || !found().is_empty());
        chores.shutdown(HOUR).unwrap();
        (found(), store)
    };
    let (started, fired) = ("name FROM sealpost_schedules", "id FROM sealpost_outbox");
    run_at(&path, 0, started).1.backup(&backup).unwrap();
    let ids = run_at(&path, 1, fired).0;
    Store::restore(&path, &backup, &operator()).unwrap();
    assert_eq!(run_at(&path, 2, fired).0, ids);
    run_at(&folder.path("other.db"), 0, started);
    assert_ne!(run_at(&folder.path("other.db"), 1, fired).0, ids);
}

#[test]
fn a_mistake_shows_when_the_config_is_applied() {
    let shop = Folder::with(TICK);
    shop.run(&["schedule", "preview", "tock"]).fails(2, "no schedule \"tock\"");
    shop.configure(&format!("{TICK}query = 'SELECT * FROM odrers'"));
    assert!(shop.run(&["init"]).stderr.contains("schedule \"tick\": its SQL fails: no such table: odrers"));
    shop.configure(&TICK.replace("* * * * * *", "0 0 31 4 *"));
    shop.run(&["init"]).fails(2, "schedule \"tick\": cron \"0 0 31 4 *\" never fires");
    shop.configure(&TICK.replace("timezone = 'UTC'\n", ""));
    shop.run(&["init"]).fails(2, "timezone");
}

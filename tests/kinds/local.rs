use sealpost::{Endpoint, Inbox, Source};

use crate::binary::{Folder, Running};
use crate::support::{SECRET, Shop, wait_until};

#[test]
fn its_name_cannot_be_an_endpoints_or_a_sources() {
    let mut shop = Shop::with_endpoints([Endpoint::local("timers"), Endpoint::custom("erp")]);
    let inbox = |name: &str| Inbox::builder(&shop.store).source(Source::stripe(name, SECRET));
    let (stripe, timers) = (inbox("stripe"), inbox("timers"));
    shop.use_inbox(stripe).unwrap();
    let refusal = |endpoint| shop.store.add_endpoint(endpoint).unwrap_err().to_string();
    assert!(refusal(Endpoint::local("stripe")).contains("a source has this name"));
    assert!(refusal(Endpoint::local("erp")).contains("an endpoint that is not local"));
    assert!(refusal(Endpoint::local("timers").secrets([SECRET])).contains("secret has no effect on a local endpoint"));
    assert!(shop.use_inbox(timers).unwrap_err().to_string().contains("has the name of a local endpoint"));
}

#[test]
fn it_can_be_added_listed_and_tested_from_the_command_line() {
    let folder = Folder::with("");
    assert_eq!(folder.run(&["endpoint", "add", "timers", "--local"]).ok(), "added timers\n");
    assert!(folder.run(&["endpoint", "list"]).ok().contains("this file's inbox"));
    folder.run(&["endpoint", "test", "timers"]).ok();
    folder.configure("[endpoints.both]\nlocal = true\ncommand = [\"true\"]");
    assert!(folder.run(&["init"]).stderr.contains("more than one of url, command, local and peer"));
}

/// A repeat would be counted as a duplicate, so this shows that there is none for the inbox to catch.
#[test]
fn kills_never_make_a_timer_fire_twice() {
    const TIMERS: i64 = 600;
    let folder = Folder::with("[endpoints.timers]\nlocal = true");
    let add_timers = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?1)
        INSERT INTO sealpost_outbox (type, payload, key, delay_seconds) SELECT 'due', '{}', ?2 || i, 0.001 FROM n";
    let fired = || folder.query::<i64>("SELECT count(*) FROM sealpost_inbox");
    let delivered = || folder.query::<i64>("SELECT count(*) FROM sealpost_outcomes WHERE state = 'delivered'");

    for (round, point) in ["Released", "StoringLocally", "StoringLocally:400", "Released"].into_iter().enumerate() {
        // New timers each time, so that the point is reached however far the last relay got.
        folder.connect().execute(add_timers, (TIMERS / 4, format!("{round}-"))).unwrap();
        let killed = Running::start(folder.command(&["serve"]).env("SEALPOST_KILL_AT", point)).wait();
        assert_eq!(killed.code, None, "{point}: {killed:#?}");
        assert_eq!(fired(), delivered(), "{point}");
        // Spares the test the wait for the dead relay's lease.
        folder.connect().execute("UPDATE sealpost_endpoints SET lease_token = NULL", []).unwrap();
    }
    assert!((1..TIMERS).contains(&fired()), "the kills came in the middle of the work");
    let _serve = folder.serve();
    wait_until("every timer has fired", || delivered() == TIMERS);
    assert_eq!((fired(), folder.query::<i64>("SELECT sum(duplicates) FROM sealpost_inbox")), (TIMERS, 0));
}

//! Handlers: one effect, retries and quarantine.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use sealpost::{Endpoint, Error, Event, EventType, Inbox, InboxBuilder, Permanent, SampleRequest, Store};
use serde::Deserialize;
use serde_json::json;

use crate::helpers::{EFFECTS, InboxShop, erp, note};
use crate::support::{HOUR, SECOND, column, wait_until};

#[test]
fn rows_events_and_the_done_mark_commit_together() {
    let tries = AtomicU32::new(0);
    let mut shop = InboxShop::with(|inbox| {
        inbox.source(erp()).on("erp", "*", move |tx, message| {
            note(tx, message)?;
            tx.emit(Event::new("order.paid", json!({})))?;
            if tries.fetch_add(1, SeqCst) == 0 { Err("not yet".into()) } else { Ok(()) }
        })
    });
    shop.deliver("a1");
    assert_eq!((shop.effects(), shop.statuses()), (String::new(), "retrying".into()));
    shop.assert_emitted("*", 0);
    shop.pass(SECOND);
    assert_eq!((shop.effects(), shop.statuses()), ("a1".into(), "done".into()));
    shop.assert_emitted_once("order.paid");
    assert_eq!(shop.get::<Option<String>>("reason", "a1"), None);
}

#[test]
fn failures_follow_the_schedule_and_end_in_quarantine() {
    let mut shop = InboxShop::new(erp().retry([SECOND, HOUR]));
    shop.fail("a1");
    shop.deliver("a1");
    let millisecond = Duration::from_millis(1);
    for (wait, attempts) in
        [(SECOND - millisecond, 1), (millisecond, 2), (HOUR - millisecond, 2), (millisecond, 3), (HOUR, 3)]
    {
        shop.pass(wait);
        assert_eq!(shop.get::<u32>("attempts", "a1"), attempts);
    }
    assert_eq!(shop.get::<String>("status || ': ' || reason", "a1"), "quarantined: out of stock");
    shop.stop_failing();
    shop.set_status("a1", "pending");
    assert_eq!((shop.effects(), shop.get("attempts", "a1")), ("a1".into(), 1));
}

#[test]
fn a_retry_happens_after_the_clock_steps_back() {
    let mut shop = InboxShop::new(erp());
    shop.fail("a1");
    shop.deliver("a1");
    shop.stop_failing();
    shop.clock().set(shop.clock().now() - 24 * 3650 * HOUR);
    shop.run();
    assert_eq!(shop.effects(), "a1");
}

#[test]
fn each_way_of_failing_spares_the_rest_of_the_batch() {
    let mut shop = InboxShop::with(|inbox| {
        inbox.source(erp()).on("erp", "*", |tx, message| {
            note(tx, message)?;
            match message.id() {
                "b1" => panic!("no such bin"),
                "c1" => return Err(Permanent::new("unknown SKU").into()),
                "d1" => drop(tx.emit(Event::new("", 1))),
                "a2" => drop(tx.execute("INSERT OR ROLLBACK INTO effects VALUES (NULL)", [])),
                _ => {}
            }
            Ok(())
        })
    });
    shop.deliver("a1 b1 c1 d1 a2 e1");
    assert_eq!(
        (shop.effects(), shop.statuses()),
        ("a1 e1".into(), "done retrying quarantined retrying retrying done".into())
    );
    for (id, reason) in
        [("b1", "panicked: no such bin"), ("c1", "unknown SKU"), ("d1", "event refused"), ("a2", "NOT NULL")]
    {
        assert!(shop.get::<String>("reason", id).contains(reason), "{}", shop.get::<String>("reason", id));
        assert_eq!(shop.get::<u32>("attempts", id), 1);
    }
    (0..5).for_each(|_| shop.pass(HOUR));
    assert_eq!(shop.statuses(), "done quarantined quarantined quarantined quarantined done");
}

#[test]
fn a_full_disk_costs_a_message_no_attempt() {
    let mut shop = InboxShop::with(|inbox| {
        inbox
            .source(erp().retry([]))
            .on("erp", "*", |tx, _| Ok(tx.execute_batch("INSERT INTO effects VALUES (hex(zeroblob(99999)))")?))
    });
    let limit_pages =
        |store: &Store, pages: u32| store.write(|tx| Ok(tx.pragma_update(None, "max_page_count", pages)?)).unwrap();
    shop.arrive("a1");
    limit_pages(shop.store(), 1);
    for _ in 0..3 {
        assert!(matches!(shop.run_until_idle(), Err(Error::DiskFull)));
    }
    limit_pages(shop.store(), 1 << 30);
    shop.run();
    assert_eq!((shop.statuses(), shop.get("attempts", "a1")), ("done".into(), 1));
}

#[derive(Deserialize)]
struct Paid {
    cents: u32,
}

impl EventType for Paid {
    const TYPE: &str = "order.paid";
    const VERSION: u32 = 2;
}

#[test]
fn handlers_are_chosen_by_type_and_version() {
    let mut shop = InboxShop::with(|inbox| {
        inbox
            .source(erp())
            .on_event("erp", |tx, paid: Paid, _| {
                Ok(tx.execute("INSERT INTO effects VALUES (?1)", [paid.cents]).map(drop)?)
            })
            .on_version("erp", "order.*", 1, note)
    });
    shop.post("old", &json!({ "type": "order.paid" }));
    shop.post("new", &json!({ "type": "order.paid", "version": 2, "data": { "cents": 4200 } }));
    shop.post("unfit", &json!({ "type": "order.paid", "version": 2, "data": {} }));
    shop.post("newer", &json!({ "type": "order.paid", "version": 3 }));
    shop.run();
    assert_eq!((shop.effects(), shop.statuses()), ("old 4200".into(), "done done quarantined unhandled".into()));
    assert!(shop.get::<String>("reason", "unfit").contains("missing field `cents`"));

    shop.restart(erp());
    shop.set_status("newer", "pending");
    assert_eq!(shop.effects(), "old 4200 newer");
}

#[test]
fn a_handler_sees_what_was_received() {
    let mut shop = InboxShop::with(|inbox| {
        inbox.source(erp().keep_headers(["X-Till"])).on("erp", "*", |_, message| {
            assert_eq!((message.source(), message.id(), message.event_type()), ("erp", "a7", "order.updated"));
            assert_eq!(
                (message.origin(), message.aggregate(), message.sequence()),
                (Some("o1"), Some(("order", "a")), Some(7))
            );
            assert_eq!((message.header("x-till"), message.header("x-other")), (Some("3"), None));
            assert_eq!(message.json::<serde_json::Value>()?, crate::helpers::envelope("a", 7));
            Ok(())
        })
    });
    let request = SampleRequest::new(&erp(), crate::helpers::envelope("a", 7).to_string());
    shop.receive(request.id("a7").header("x-till", "3").header("x-other", "4")).unwrap();
    shop.run();
    assert_eq!(shop.statuses(), "done");
}

#[test]
fn one_sources_backlog_does_not_delay_another() {
    let till = erp().named("till");
    let mut shop =
        InboxShop::with(|inbox| inbox.source(erp()).source(till.clone()).on("erp", "*", note).on("till", "*", note));
    shop.arrive("a1 b1 c1");
    shop.receive(SampleRequest::new(&till, "{}").id("t")).unwrap();
    shop.run();
    assert_eq!(shop.effects(), "a1 t b1 c1");
}

#[test]
fn an_idle_inbox_writes_nothing() {
    let mut shop = InboxShop::new(erp().retry([HOUR]));
    shop.fail("a1");
    shop.deliver("a1 a2 b1");
    let observer = shop.connect();
    // Were the worker to ask for the lock, it would fail.
    observer.execute_batch("BEGIN IMMEDIATE").unwrap();
    shop.pass(HOUR / 2);
    assert_eq!(shop.statuses(), "retrying waiting done");
}

#[test]
fn once_is_undone_with_its_write_and_kept_per_scope() {
    let shop = InboxShop::new(erp());
    let once = |scope, id: &str| shop.store().write(|tx| tx.once(scope, id));
    let undone = shop.store().write(|tx| tx.once("mqtt", 1).and_then(|_| tx.once("mqtt", "")));
    assert!(undone.unwrap_err().to_string().contains("1 to 255 bytes"));
    assert_eq!([once("mqtt", "1"), once("mqtt", "1"), once("csv", "1")].map(Result::unwrap), [true, false, true]);
}

#[test]
fn shutdown_waits_for_the_handler_under_way_and_two_inboxes_share_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Store::builder(folder.path().join("shop.db")).migrations([EFFECTS]).open().unwrap();
    let (store, started) = (open(), Arc::new(AtomicU32::new(0)));
    let (release, released) = crossbeam_channel::bounded::<()>(0);
    let start = |store: &Store| {
        let (started, released) = (Arc::clone(&started), released.clone());
        let inbox = Inbox::builder(store).source(erp()).on("erp", "*", move |tx, message| {
            started.fetch_add(1, SeqCst);
            released.recv().unwrap_err();
            note(tx, message)
        });
        inbox.start().unwrap()
    };
    let (first, second) = (start(&store), start(&open()));
    let receiver = first.receiver();
    let send = |id: usize| receiver.route(&SampleRequest::new(&erp(), "{}").id(id.to_string()).sign().unwrap());
    send(0);
    wait_until("a handler runs", || started.load(SeqCst) == 1);
    let timeouts =
        [first, second].map(|inbox| inbox.shutdown(SECOND / 10)).map(|end| matches!(end, Err(Error::Timeout { .. })));
    assert!(timeouts.contains(&true));
    drop(release);

    let inboxes = [start(&store), start(&open())];
    (1..200).for_each(|id| assert_eq!(send(id).status(), 200));
    wait_until("all are done", || {
        column::<u32>(&store, "SELECT count(*) FROM sealpost_inbox WHERE status = 'done'") == [200]
    });
    inboxes.into_iter().for_each(|inbox| inbox.shutdown(60 * SECOND).unwrap());
    assert_eq!(column::<u32>(&store, "SELECT count(*) FROM effects"), [200]);
}

#[test]
fn a_shutdown_costs_no_message_an_attempt() {
    let shop = InboxShop::with(|inbox| inbox.source(erp()));
    shop.arrive("a1 b1 c1");
    // The handler owns `entered`, so that channel closes when the inbox's thread ends.
    let ((entered, runs), (release, released)) = (crossbeam_channel::unbounded(), crossbeam_channel::bounded::<()>(0));
    let inbox = Inbox::builder(shop.store()).source(erp()).on("erp", "*", move |_, _| {
        entered.send(())?;
        released.recv().unwrap_err();
        Ok(())
    });
    let inbox = inbox.start().unwrap();
    runs.recv().unwrap();
    drop(inbox);
    drop(release);
    let runs = 1 + runs.iter().count();
    assert_eq!(shop.one::<usize>("SELECT sum(attempts) FROM sealpost_inbox"), runs);
    assert_eq!(shop.statuses(), "done done pending");
}

#[test]
fn forwarding_that_would_go_round_by_way_of_replies_is_refused() {
    let shop = InboxShop::with(|inbox| inbox);
    for (name, reply) in [("erp", true), ("bank", true), ("app", false)] {
        shop.store().add_endpoint(Endpoint::custom(name).types([""; 0]).reply(reply)).unwrap();
    }
    let start = |routes: &[(&str, &str)]| {
        let sources = routes.iter().map(|(from, to)| erp().named(*from).forward(*to));
        sources.fold(Inbox::builder(shop.store()), InboxBuilder::source).start().map(drop)
    };
    for circle in [&[("erp", "erp")][..], &[("mail", "erp"), ("erp", "bank"), ("bank", "erp")]] {
        assert!(start(circle).unwrap_err().to_string().contains("source \"erp\": forward would go round"));
    }
    start(&[("mail", "erp"), ("erp", "app"), ("app", "app")]).unwrap();
}

#[test]
fn a_handlers_events_inherit_the_trace_and_correlation_id_that_they_lack() {
    const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
    let mut shop = InboxShop::with(|inbox| {
        inbox.source(erp()).on("erp", "*", |tx, _| {
            tx.emit(Event::new("order.paid", 1))?;
            Ok(tx.emit(Event::new("order.paid", 2).correlation_id("own")).map(drop)?)
        })
    });
    for correlation_id in ["cart-7", "a line\nbreak"] {
        let body = json!({ "type": "paid", "correlation_id": correlation_id }).to_string();
        shop.receive(SampleRequest::new(&erp(), body).header("traceparent", TRACE)).unwrap();
        shop.run_until_idle().unwrap();
    }
    shop.store().write(|tx| tx.emit(Event::new("order.created", 3))).unwrap();
    let sql = "SELECT concat_ws(' ', correlation_id, substr(traceparent, 4, 4)) FROM sealpost_outbox";
    assert_eq!(column::<String>(shop.store(), sql), ["cart-7 0af7", "own 0af7", "0af7", "own 0af7", ""]);
}

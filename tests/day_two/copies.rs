//! A copy sends nothing, and a live shop is never taken for one.

use std::fs;
use std::time::Duration;

use sealpost::ops::FileRole;
use sealpost::{Endpoint, Error, Event, Relay, Store};

use crate::binary::{Folder, erp};
use crate::helpers::{SERVER, at_every_step, beside, copy_of, count, emit, join, origin, role, serve_hub, served};
use crate::support::{PATIENCE, Receiver, SECRET, commit, operator, wait_until};

const NOWHERE: &str = "http://127.0.0.1:9/never-called";

#[cfg(feature = "nats")]
mod every_kind {
    use std::io::{self, BufRead, BufReader, Write};
    use std::net::{TcpListener, TcpStream};
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};
    use std::thread;

    use super::*;
    use crate::broker::Broker;

    /// Listens on a free port, and counts its connections.
    fn counted(
        seen: &Arc<AtomicUsize>,
        serve: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static,
    ) -> String {
        let (listener, seen) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::clone(seen));
        let address = listener.local_addr().unwrap().to_string();
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                seen.fetch_add(1, Ordering::SeqCst);
                let serve = serve.clone();
                thread::spawn(move || serve(socket));
            }
        });
        address
    }

    fn proxy(seen: &Arc<AtomicUsize>, url: &str) -> String {
        let target = url.split('/').nth(2).unwrap().to_owned();
        counted(seen, move |mut client| {
            let mut server = TcpStream::connect(&target)?;
            let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
            thread::spawn(move || io::copy(&mut from, &mut to));
            io::copy(&mut server, &mut client).map(drop)
        })
    }

    fn take_mail(mut socket: TcpStream) -> io::Result<()> {
        let mut lines = BufReader::new(socket.try_clone()?).lines().map_while(Result::ok);
        socket.write_all(b"220 ready\r\n")?;
        while let Some(line) = lines.next() {
            if line == "DATA" {
                socket.write_all(b"354 go on\r\n")?;
                lines.by_ref().find(|line| line == ".");
            }
            socket.write_all(b"250 ok\r\n")?;
        }
        Ok(())
    }

    #[test]
    fn no_connection_leaves_a_copy_and_after_adopt_everything_goes() {
        let (webhook, pager, broker, hub) =
            (Receiver::ok(), Receiver::ok(), Broker::with_stream(), Folder::with(SERVER));
        let (_hub_serve, hub_url) = serve_hub(&hub);
        let seen = Arc::new(AtomicUsize::new(0));
        let [erp_at, pager_at, nats_at, hub_at] =
            [webhook.url("/"), pager.url("/"), broker.url(), hub_url].map(|url| proxy(&seen, &url));
        let mail_at = counted(&seen, take_mail);
        let shop = Folder::with(&format!(
            r#"
            [admin]
            listen = "127.0.0.1:0"
            token = "env:SECRET"
            [alerts]
            endpoint = "pager"
            [endpoints]
            erp = {{ url = "http://{erp_at}/", secret = "env:SECRET", types = ["sale.*"] }}
            pager = {{ url = "http://{pager_at}/", unsigned = true, types = [] }}
            broker = {{ url = "nats://{nats_at}", types = ["sale.*"] }}
            script = {{ command = ["touch", "ran"], types = ["sale.*"] }}
            jobs = {{ local = true, types = ["sale.*"] }}
            [endpoints.receipts]
            url = "smtp://{mail_at}"
            types = ["sale.*"]
            mail = {{ from = "shop@example.com", to = "ann@example.com", subject = "Thanks", text = "Thanks" }}
            [sources.bus]
            provider = "nats"
            stream = {{ url = "nats://{nats_at}", name = "EVENTS" }}
            "#
        ));
        join(&hub, &format!("http://{hub_at}"), "till", &shop);
        let live = shop.serve();
        emit(&shop, "sale.made", "1");
        let delivered =
            |shop: &Folder| count(shop, "sealpost_outcomes WHERE state = 'delivered' AND type = 'sale.made'");
        wait_until("the live shop sends", || {
            delivered(&shop) == 6 && count(&shop, "sealpost_inbox WHERE source = 'bus'") == 1
        });
        live.stop("TERM").ok();
        emit(&shop, "sale.made", "2");
        // It is quarantined, which raises an alert.
        shop.connect()
            .execute("INSERT INTO sealpost_outbox (type, payload, only_to) VALUES ('x', '{}', 'gone')", [])
            .unwrap();

        let (copy, before) = (copy_of(&shop), seen.load(Ordering::SeqCst));
        let mut serve = copy.serve();
        assert!(serve.wait_for_log("is a copy").contains("ERROR"));
        emit(&copy, "sale.made", "3");
        wait_until("the local endpoint has both", || count(&copy, "sealpost_inbox WHERE source = 'jobs'") == 3);
        let dashboard = serve.url("the dashboard is at");
        let get = |page: &str| {
            let mut socket = TcpStream::connect(&dashboard["http://".len()..]).unwrap();
            write!(
                socket,
                "GET /{page} HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {SECRET}\r\nconnection: close\r\n\r\n"
            )
            .unwrap();
            io::read_to_string(socket).unwrap()
        };
        assert!(get("healthz").starts_with("HTTP/1.1 503"));
        for page in ["", "events", "quarantine", "endpoints", "audit"] {
            assert!(get(page).contains("This file is a copy"), "{page}");
        }
        copy.run(&["endpoint", "test", "erp"]).fails(1, "is a copy");
        copy.run(&["endpoint", "test", "hq"]).fails(1, "is a copy");
        assert_eq!((seen.load(Ordering::SeqCst), delivered(&copy)), (before, 8));
        assert!(!copy.path("ran").exists());

        copy.run(&["adopt"]).ok();
        wait_until("everything goes", || {
            delivered(&copy) == 18 && count(&copy, "sealpost_inbox WHERE source = 'bus'") == 3
        });
        wait_until("the alert goes", || pager.requests().iter().any(|request| request.text().contains("quarantine")));
        assert!(get("healthz").starts_with("HTTP/1.1 200") && copy.path("ran").exists());
        assert_eq!((webhook.count(), count(&hub, "sealpost_inbox")), (3, 3));
    }
}

#[test]
fn a_copy_says_what_it_is_before_it_is_ever_served() {
    let copy = copy_of(&served(&erp(NOWHERE)));
    let status = copy.run(&["status"]).ok();
    assert!(status.contains("this file is a copy") && status.contains("sealpost adopt"), "{status}");
    let doctor = copy.run(&["doctor"]);
    assert!(doctor.code == Some(1) && doctor.stdout.contains("is a copy"), "{doctor:?}");
    let id = emit(&copy, "order.paid", "1");
    copy.serve().stop("TERM").ok();
    assert!(copy.run(&["explain", &id]).ok().contains("this file is a copy"));
    assert_eq!(role(&copy), "copy");
    copy.run(&["backup", "--move", "new.db"]).fails(1, "is a copy");
}

#[test]
fn a_copy_of_a_hub_takes_nothing_from_a_box() {
    let (hub, till) = (Folder::with(SERVER), Folder::with(""));
    let (serve, url) = serve_hub(&hub);
    join(&hub, &url, "till", &till);
    serve.stop("TERM").ok();
    let copy = copy_of(&hub);
    let (_copy_serve, _till_serve) = (copy.serve(), till.serve());
    emit(&till, "sale.made", "1");
    wait_until("the till is turned away", || till.run(&["peer", "list"]).ok().contains("cannot use its file"));
    assert_eq!(count(&copy, "sealpost_inbox"), 0);
    copy.run(&["adopt"]).ok();
    wait_until("the sale arrives", || count(&copy, "sealpost_inbox") == 1);
}

#[test]
fn a_live_shop_is_never_taken_for_a_copy() {
    let edit = |shop: &Folder, changes: &str| {
        let sql = format!("UPDATE sealpost_state SET place = json_set(place, {changes})");
        assert_eq!(shop.connect().execute(&sql, []).unwrap(), 1);
    };
    let shop = served("");
    // The note is made to differ from the present as each of these would leave it.
    for (what, changes) in [
        ("a new container on the same volume", "'$.host', 'a1b2c3', '$.machine', ''"),
        ("a bind mount", "'$.path', '/data/shop.db', '$.host', 'a1b2c3'"),
        ("a disk image", "'$.host', 'master', '$.machine', 'other'"),
        ("a new mount of a file system that keeps no inodes", "'$.inode', 1, '$.host', 'a1b2c3'"),
        ("a file that was put back", "'$.inode', 1, '$.born', 1"),
    ] {
        edit(&shop, changes);
        assert_eq!(role(&shop), "live", "{what}");
        // Without a new note, this change and the next would add up.
        shop.serve().stop("TERM").ok();
    }
    let renamed = beside(&shop);
    fs::rename(shop.path("shop.db"), renamed.path("shop.db")).unwrap();
    assert_eq!(role(&renamed), "live");
    edit(&renamed, "'$.born', 1");
    assert_eq!(role(&renamed), "copy");
}

#[test]
fn a_restore_in_place_stays_live_in_a_new_container() {
    let shop = served("");
    shop.run(&["backup", "backup.db"]).ok();
    let in_new_container = || {
        shop.connect().execute("UPDATE sealpost_state SET place = json_set(place, '$.host', 'a1b2c3')", []).unwrap();
    };
    in_new_container();
    assert_eq!(shop.run(&["restore", "backup.db", "--yes", "--json"]).json()["role"], "live");
    in_new_container();
    assert_eq!(role(&shop), "live");
}

#[test]
fn a_restore_elsewhere_is_a_copy_whatever_it_replaces() {
    let shop = served("");
    shop.run(&["backup", "backup.db"]).ok();
    for laptop in [beside(&shop), served(""), copy_of(&shop)] {
        let said = laptop.run(&["restore", shop.path("backup.db").to_str().unwrap(), "--yes"]).ok();
        assert!(said.contains("this is a copy"), "{said}");
        assert_eq!(role(&laptop), "copy");
    }
}

#[test]
fn a_file_of_an_older_release_has_no_note_and_is_live() {
    let shop = Folder::empty();
    shop.configure("");
    fs::copy("tests/proofs/old_files/format-2/shop.db", shop.path("shop.db")).unwrap();
    assert!(shop.run(&["adopt"]).ok().contains("is no copy"));
    shop.run(&["init"]).ok();
    assert_eq!(role(&shop), "live");
}

#[test]
fn adopt_changes_only_a_copy_and_leaves_its_pause() {
    let shop = served("");
    shop.run(&["pause"]).ok();
    let (first, copy) = (origin(&shop), copy_of(&shop));
    for untouched in [&shop, &beside(&shop)] {
        assert_eq!(untouched.run(&["adopt", "--json"]).json()["adopted"], false);
    }
    assert_eq!(copy.run(&["adopt", "--json"]).json()["adopted"], true);
    assert!(origin(&shop) == first && origin(&copy) != first);
    assert_eq!((count(&copy, "sealpost_audit WHERE action = 'adopt'"), count(&copy, "sealpost_pause")), (1, 1));
}

#[test]
fn a_killed_adopt_leaves_a_copy() {
    let shop = served(&erp(NOWHERE));
    emit(&shop, "order.paid", "1");
    at_every_step(
        || copy_of(&shop),
        "Adopt",
        &["adopt"],
        |copy| {
            assert_eq!((role(copy).as_str(), origin(copy)), ("copy", origin(&shop)));
            copy.run(&["adopt"]).ok();
            assert_eq!((role(copy).as_str(), count(copy, "sealpost_outcomes WHERE state = 'pending'")), ("live", 1));
        },
    );
}

#[test]
fn in_rust_drain_fails_at_once_and_only_the_originals_events_may_have_been_sent() {
    let (folder, receiver) = (Folder::empty(), Receiver::ok());
    let live = Store::open(folder.path("shop.db")).unwrap();
    live.add_endpoint(Endpoint::new("pay", receiver.url("/"), SECRET).idempotency_window(Duration::ZERO)).unwrap();
    Relay::start(&live).unwrap().shutdown(PATIENCE).unwrap();
    commit(&live, [Event::new("refund.asked", 1)]);
    let copy = Store::open(live.backup(folder.path("copy.db")).unwrap().path).unwrap();
    let relay = Relay::start(&copy).unwrap();
    let own = commit(&copy, [Event::new("refund.asked", 2)]);
    assert!(
        matches!(relay.drain(PATIENCE), Err(error @ Error::File { .. }) if error.to_string().contains("is a copy"))
    );
    assert!(copy.check_health().is_err() && copy.role().unwrap() == FileRole::Copy);

    assert!(copy.adopt(&operator()).unwrap());
    relay.drain(PATIENCE).unwrap();
    assert_eq!(Vec::from_iter(receiver.requests().iter().map(|request| request.id().to_owned())), own);
    assert_eq!(copy.status().unwrap().outbox.backlog.quarantined, 1);
}

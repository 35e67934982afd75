//! Real links, servers and threads, from Rust.

use std::time::Duration;

use sealpost::{Endpoint, Inbox, Invite, Link, Relay, SampleRequest, Server, Source, Stage, Store, Tls};
use tempfile::TempDir;

use crate::helpers::{numbers, price, sale};
use crate::support::{PATIENCE, Receiver, SECRET, column, commit, operator, wait_until};

struct Site {
    store: Store,
    link: Link,
    _relay: Relay,
    _folder: TempDir,
}

impl Site {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let builder = Store::builder(folder.path().join("shop.db")).relaxed_durability();
        let store = builder.migrations(["CREATE TABLE seen (source TEXT, n INTEGER)"]).open().unwrap();
        Self { link: Link::start(&store).unwrap(), _relay: Relay::start(&store).unwrap(), store, _folder: folder }
    }

    fn serve(&self, inbox: &Inbox) -> (Server, Invite) {
        let server = Server::bind("127.0.0.1:0").unwrap().max_connections(2);
        let server = server.start_hub(inbox.receiver(), self.link.hub()).unwrap();
        let invite = Invite::to(format!("http://{}/", server.address()));
        (server, invite)
    }

    fn add_till(&self, name: &str, invite: &Invite) -> Self {
        let code = self.store.invite_peer(Endpoint::peer(name).types(["price.*"]), invite, &operator()).unwrap().code;
        let till = Self::start();
        till.store.join_hub(&code, Endpoint::peer("hq").types(["sale.*"]), &operator()).unwrap();
        till
    }
}

/// A poll is held for 55 s, so what arrives much sooner did not wait for one to end.
#[track_caller]
fn arrives_at_once(what: &str, condition: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    wait_until(what, condition);
    assert!(started.elapsed() < Duration::from_secs(40), "{what} only after a poll had ended");
}

#[test]
fn running_links_take_up_new_tills_and_one_handler_takes_them_all() {
    let hq = Site::start();
    let inbox =
        Inbox::builder(&hq.store).source(Source::standard("web", SECRET)).on("till-*", "sale.*", |tx, message| {
            tx.execute(
                "INSERT INTO seen VALUES (?1, ?2)",
                (message.source(), message.data::<serde_json::Value>()?["n"].as_i64()),
            )?;
            Ok(())
        });
    let inbox = inbox.start().unwrap();
    let (server, invite) = hq.serve(&inbox);
    let tills = ["till-1", "till-2", "till-3", "kiosk"].map(|name| hq.add_till(name, &invite));
    for step in 1..=3 {
        commit(&hq.store, [price(step)]);
        for till in &tills {
            arrives_at_once("a price arrives", || numbers(&till.store, "hq") == Vec::from_iter(1..=step));
            commit(&till.store, [sale(step)]);
        }
        let seen = || column::<i64>(&hq.store, "SELECT n FROM seen").len();
        arrives_at_once("the sales are handled", || seen() == 3 * step as usize);
    }
    assert_eq!(column::<i64>(&hq.store, "SELECT n FROM seen WHERE source = 'till-2'"), [1, 2, 3]);
    wait_until("the kiosk's sales wait for a consumer", || numbers(&hq.store, "kiosk") == [1, 2, 3]);

    // The held polls are more than the server's own limit on connections.
    let webhook = Endpoint::new("web", format!("http://{}/hooks/web", server.address()), SECRET).test();
    assert_eq!(webhook.failed, None, "{webhook}");
    assert_eq!([tills[0].store.test_peer("hq"), hq.store.test_peer("till-1")].map(|it| it.unwrap().failed), [None; 2]);

    hq.store.rekey_peer("till-1", &invite, &operator()).unwrap();
    arrives_at_once("the till is told", || tills[0].store.peer("hq").unwrap().cause.is_some());
    assert_eq!(tills[0].store.test_peer("hq").unwrap().failed, Some(Stage::Status));
    let [_, second, ..] = tills;
    second.link.shutdown(PATIENCE / 4).unwrap();
    hq.link.shutdown(PATIENCE / 4).unwrap();
    server.shutdown(PATIENCE / 4).unwrap();
}

#[test]
fn a_providers_webhook_reaches_the_application_of_a_box_that_was_off() {
    let (hq, app) = (Site::start(), Receiver::ok());
    let (server, invite) = hq.serve(&Inbox::builder(&hq.store).start().unwrap());
    let laptop = hq.add_till("laptop", &invite);
    laptop.link.shutdown(PATIENCE).unwrap();
    laptop.store.add_endpoint(Endpoint::unsigned("app", app.url("/stripe")).types(["none"])).unwrap();
    let _handling = Inbox::builder(&laptop.store).start().unwrap();
    laptop.store.forward_peer("hq", Some("app"), &operator()).unwrap();

    let stripe = Source::stripe("stripe", "whsec_test").forward("laptop");
    let inbox = Inbox::builder(&hq.store).source(stripe.clone()).start().unwrap();
    let body = "{ \"id\": \"evt_1\",\n  \"type\": \"charge.refunded\" }";
    assert_eq!(inbox.receive("stripe", &SampleRequest::new(&stripe, body).sign().unwrap()).status(), 200);
    wait_until("it waits for the laptop", || hq.store.peer("laptop").unwrap().outgoing.pending == 1);

    let _link = Link::start(&laptop.store).unwrap();
    let request = app.wait_for(1).remove(0);
    let labels = ["sealpost-source", "sealpost-message-id"].map(|name| request.header(name));
    assert_eq!((request.text(), labels), (body, [Some("stripe"), Some("evt_1")]));
    drop(server);
}

#[test]
fn a_pinned_link_works_in_1970_and_a_wrong_pin_says_what_to_do() {
    let hq = Site::start();
    let (tls, inbox) = (Tls::self_signed(), Inbox::builder(&hq.store).start().unwrap());
    let pin = tls.pin(&hq.store).unwrap().unwrap();
    let server = Server::bind("127.0.0.1:0").unwrap().tls(&hq.store, tls).unwrap();
    let server = server.start_hub(inbox.receiver(), hq.link.hub()).unwrap();
    let code = |pin: &str| {
        let invite = Invite::to(format!("https://{}", server.address())).pin(pin);
        hq.store.invite_peer(Endpoint::peer("till-1"), &invite, &operator()).unwrap().code
    };
    let till = crate::support::FileShop::at(std::time::UNIX_EPOCH);
    let join = |code: String| till.store.join_hub(&code, Endpoint::peer("hq").types(["*"]), &operator());
    let error = join(code(&"0".repeat(64))).unwrap_err().to_string();
    assert!(error.contains("not the key of the pin") && error.contains("peer rekey"), "{error}");

    join(code(&pin)).unwrap();
    till.emit([sale(1)]);
    crate::helpers::route(&till.store);
    let _link = Link::start(&till.store).unwrap();
    wait_until("the sale arrives", || numbers(&hq.store, "till-1") == [1]);
    assert!(hq.store.peer("till-1").unwrap().clock_error_seconds.unwrap() < -1e9);
}

#[test]
fn twenty_boxes_that_join_at_once_get_twenty_names_and_one_that_floods_is_slowed_and_loses_nothing() {
    let hq = Site::start();
    let inbox = Inbox::builder(&hq.store).start().unwrap();
    let server = Server::bind("127.0.0.1:0").unwrap().start_hub(inbox.receiver(), hq.link.hub()).unwrap();
    hq.store.add_group(Endpoint::peer("north").accept(["sale.*"])).unwrap();
    let invite = Invite::to(format!("http://{}", server.address()));
    let code = hq.store.invite_group("north", 20, &invite, &operator()).unwrap().code;
    let tills = Vec::from_iter((0..21).map(|_| Site::start()));
    let join = |till: &Site| till.store.join_hub(&code, Endpoint::peer("hq"), &operator()).ok()?.known_as;
    let names: Vec<_> = std::thread::scope(|scope| {
        Vec::from_iter(tills.iter().map(|till| scope.spawn(|| join(till))))
            .into_iter()
            .map(|it| it.join().unwrap())
            .collect()
    });
    assert_eq!(std::collections::BTreeSet::from_iter(names.iter().flatten()).len(), 20, "{names:?}");

    let (till, started) = (&tills[names.iter().position(Option::is_some).unwrap()], std::time::Instant::now());
    commit(&till.store, (0..40).map(|_| sealpost::Event::new("sale.made", "x".repeat(1_000_000))));
    wait_until("all arrive", || column::<i64>(&hq.store, "SELECT position FROM sealpost_messages").len() == 40);
    // The last waits for the 39 before it, of which 30 MiB are free.
    assert!(started.elapsed() > Duration::from_secs(7));
    hq.link.shutdown(PATIENCE).unwrap();
}

//! Mail endpoints against aiosmtpd.

use std::time::{Duration, SystemTime};

use sealpost::{Endpoint, Event, Mail, Relay, Stage, Store};
use serde_json::{Value, json};

use crate::binary::Folder;
use crate::mail_server::MailServer;
use crate::support::{
    Authority, FileShop, HOUR, MINUTE, PATIENCE, Provider, Receiver, SECOND, commit, number, value, wait_until,
};

pub fn receipt() -> Mail {
    Mail::new("Shop <shop@shop.test>", "Order for {{ data.name }}", "Dear {{ data.name }}\n")
}

fn endpoint(url: &str) -> Endpoint {
    Endpoint::mail("receipts", url, receipt().to("{{ data.email }}")).timeout(PATIENCE)
}

/// Sends one event. Gives its id and, after the first attempt, its state, the attempts spent, and the failure.
pub fn send(endpoint: Endpoint, payload: Value) -> (String, String) {
    let folder = Folder::empty();
    let store = Store::builder(folder.path("shop.db")).relaxed_durability().open().unwrap();
    store.add_endpoint(endpoint.retry([HOUR])).unwrap();
    let id = commit(&store, [Event::new("order.paid", payload)]).remove(0);
    let _relay = Relay::start(&store).unwrap();
    wait_until("an attempt", || number(&store, "SELECT count(*) FROM sealpost_deliveries WHERE attempts") > 0);
    let sql = "SELECT concat_ws(' ', state, spent, outcome, a.status, '/', reason)
               FROM sealpost_deliveries LEFT JOIN sealpost_attempts AS a USING (event)";
    (id, value(&store, sql))
}

#[test]
fn a_customers_text_stays_text_in_headers_addresses_and_html() {
    let server = MailServer::start(&[]);
    let mail = receipt().to("{{ data.name }} <{{ data.email }}>").to("desk@shop.test").html("<p>{{ data.name }}</p>");
    let mail = mail.cc("{{ data.cc | default('') }}").bcc("books@shop.test").reply_to("help@shop.test");
    let names = [
        "Zoë Müller",
        "Doe, \"Ann\" <eve@x.test>,",
        "<script>&",
        "A\r\nBcc: eve@x.test\r\n.\r\nMAIL FROM:<eve@x.test>\r.\r..",
    ];
    for (index, name) in names.into_iter().enumerate() {
        let endpoint = Endpoint::mail("receipts", server.url("smtp"), mail.clone());
        let (id, result) = send(endpoint, json!({ "name": name, "email": "ann@a.test" }));
        assert_eq!(result, "delivered 0 /", "{name}");

        let (mail, line) = (&server.mails()[index], name.replace(char::is_control, " "));
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(mail["recipients"], json!(["ann@a.test", "desk@shop.test", "books@shop.test"]));
        assert_eq!(words(mail["to"][0][0].as_str().unwrap()), words(&line));
        assert_eq!((&mail["to"][0][1], mail["to"].as_array().unwrap().len()), (&json!("ann@a.test"), 2));
        assert_eq!(mail["headers"]["subject"], format!("Order for {}", words(&line)));
        assert_eq!(mail["headers"]["message-id"].as_str().unwrap().trim(), format!("<{id}.receipts@shop.test>"));
        assert_eq!(mail["headers"]["reply-to"], "help@shop.test");
        assert!(mail["headers"].get("bcc").is_none() && mail["headers"].get("cc").is_none());
        let text = name.replace("\r\n", "\n").replace('\r', "\n");
        assert_eq!(mail["plain"].as_str().unwrap().trim_end(), format!("Dear {text}"));
        assert_eq!(mail["html"].as_str().unwrap().matches('<').count(), 2, "{mail}");
    }
}

#[test]
fn each_refusal_is_put_down_to_the_right_side() {
    let server = MailServer::start(&[]);
    let not_one = "quarantined 0 event / mail.to does not give one address, such as ann@example.com";
    for (email, expected) in [
        ("rcpt-550-5.1.1@a.test", "quarantined 0 event 550 / refused: it answered 550"),
        ("rcpt-501@a.test", "quarantined 0 event 501 / refused: it answered 501"),
        ("data-552-5.3.4@a.test", "quarantined 0 event 552 / refused: it answered 552"),
        ("data-552@a.test", "quarantined 0 event 552 / refused: it answered 552"),
        ("rcpt-550@a.test", "pending 1 likely-event 550 /"),
        ("rcpt-550-5.4.5@a.test", "pending 1 likely-event 550 /"),
        ("rcpt-554-5.7.1@a.test", "pending 1 likely-event 554 /"),
        ("data-552-5.2.2@a.test", "pending 1 likely-event 552 /"),
        ("data-554@a.test", "pending 1 likely-event 554 /"),
        ("rcpt-450-4.1.1@a.test", "pending 1 likely-event 450 /"),
        ("rcpt-553-5.1.8@a.test", "pending 0 endpoint 553 /"),
        ("rcpt-450@a.test", "pending 1 likely-event 450 /"),
        ("data-451@a.test", "pending 1 likely-event 451 /"),
        ("rcpt-421@a.test", "pending 0 endpoint 421 /"),
        ("data-421@a.test", "pending 0 endpoint 421 /"),
        ("ann@a.test, eve@x.test", not_one),
        ("ann@a.test\r\nRCPT TO:<eve@x.test", not_one),
    ] {
        // Nobody gets a mail that any recipient was refused for.
        let mail = receipt().to("desk@shop.test").to("{{ data.email }}");
        let endpoint = Endpoint::mail("receipts", server.url("smtp"), mail);
        assert_eq!(send(endpoint, json!({ "name": "Ann", "email": email })).1, expected, "{email}");
    }
    let refused_sender = Mail::new("mail-550@shop.test", "Hi", "Hello").to("ann@a.test");
    assert_eq!(send(Endpoint::mail("m", server.url("smtp"), refused_sender), json!({})).1, "pending 0 endpoint /");
    assert_eq!(server.mails(), [] as [Value; 0]);
}

#[test]
fn only_the_part_before_the_at_sign_needs_smtputf8() {
    let server = MailServer::start(&[]);
    let from = |from: &str| Endpoint::mail("m", server.url("smtp"), Mail::new(from, "Hi", "Hello").to("{{ data }}"));
    assert_eq!(send(from("shop@müller.example"), json!("Ann <ann@Bäckerei.example>")).1, "delivered 0 /");
    let mail = &server.mails()[0];
    assert_eq!(mail["recipients"], json!(["ann@xn--bckerei-5wa.example"]));
    assert_eq!(mail["headers"]["from"], "shop@xn--mller-kva.example");
    assert!(send(from("shop@shop.test"), json!("zoë@a.test")).1.starts_with("quarantined 0 event"));
    assert_eq!(send(from("bücher@shop.test"), json!("ann@a.test")).1, "pending 0 endpoint /");

    let server = MailServer::start(&["--smtputf8"]);
    send(endpoint(&server.url("smtp")), json!({ "name": "Zoë", "email": "zoë@a.test" }));
    assert_eq!(server.mails()[0]["recipients"], json!(["zoë@a.test"]));
}

#[test]
fn the_words_of_a_subject_stay_apart() {
    let server = MailServer::start(&[]);
    let long = "Jürgen Müller ".repeat(9);
    for name in ["Jürgen  Müller", "Jürgen \t Müller", "Jürgen\r\nMüller und  Söhne", &long] {
        send(endpoint(&server.url("smtp")), json!({ "name": name, "email": "ann@a.test" }));
        let words = name.split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(server.mails().last().unwrap()["headers"]["subject"], format!("Order for {words}"));
    }
}

#[test]
fn the_last_reply_may_take_longer_than_the_time_out() {
    let server = MailServer::start(&[]);
    let hasty = endpoint(&server.url("smtp")).timeout(2 * SECOND);
    assert_eq!(send(hasty, json!({ "name": "Ann", "email": "data-slow@a.test" })).1, "delivered 0 /");
    assert_eq!(server.mails().len(), 1);
}

/// A shop on a manual clock, with this many receipts to one address.
fn shop_with(endpoint: Endpoint, count: usize, email: &str) -> FileShop {
    let shop = FileShop::at(SystemTime::now());
    shop.store.add_endpoint(endpoint).unwrap();
    shop.emit((0..count).map(|_| Event::new("order.paid", json!({ "name": "Ann", "email": email }))));
    shop
}

fn count(shop: &FileShop, condition: &str) -> i64 {
    number(&shop.store, &format!("SELECT count(*) FROM sealpost_deliveries WHERE {condition}"))
}

fn pass_time_until(shop: &FileShop, expected: i64, condition: &str) {
    wait_until(condition, || {
        shop.clock.advance(SECOND);
        count(shop, condition) == expected
    });
}

#[test]
fn mails_wait_while_the_account_is_over_its_quota() {
    let server = MailServer::start(&[]);
    server.set_over_quota(true);
    let shop = shop_with(endpoint(&server.url("smtp")).retry([MINUTE]), 30, "ann@a.test");
    let _relay = Relay::start(&shop.store).unwrap();
    wait_until("each has been tried", || count(&shop, "attempts") == 30);
    assert_eq!(count(&shop, "state = 'pending'"), 30);
    server.set_over_quota(false);
    pass_time_until(&shop, 30, "state = 'delivered'");
}

#[test]
fn a_mail_whose_answer_is_lost_spends_an_attempt_or_with_no_window_waits_for_a_person() {
    for (window, copies, reason) in [(None, 2, "out of retries"), (Some(Duration::ZERO), 1, "outcome unknown")] {
        let server = MailServer::start(&[]);
        let receipts = window.into_iter().fold(endpoint(&server.url("smtp")), Endpoint::idempotency_window);
        let shop = shop_with(receipts.retry([SECOND]), 6, "data-lost@a.test");
        let _relay = Relay::start(&shop.store).unwrap();
        pass_time_until(&shop, 6, &format!("reason LIKE '{reason}%'"));
        assert_eq!(server.mails().len(), 6 * copies);
    }
}

#[test]
fn with_no_window_a_refusal_is_still_retried() {
    let server = MailServer::start(&[]);
    let receipts = endpoint(&server.url("smtp")).idempotency_window(Duration::ZERO);
    let shop = shop_with(receipts.retry([SECOND]), 1, "data-554@a.test");
    let _relay = Relay::start(&shop.store).unwrap();
    pass_time_until(&shop, 1, "attempts = 2 AND reason LIKE 'out of retries%'");
}

#[test]
fn a_relay_does_not_wait_out_the_last_reply_and_the_attempt_counts() {
    let server = MailServer::start(&[]);
    let shop = shop_with(endpoint(&server.url("smtp")), 1, "data-silent@a.test");
    let relay = Relay::start(&shop.store).unwrap();
    server.wait_for(1);
    assert!(relay.drain(Duration::ZERO).is_err() && relay.shutdown(Duration::ZERO).is_err());
    let _relay = Relay::start(&shop.store).unwrap();
    wait_until("it has spent an attempt, or gone again", || count(&shop, "spent") == 1 || server.mails().len() > 1);
    assert_eq!(server.mails().len(), 1);
}

#[test]
fn a_stop_while_the_server_has_yet_to_greet_leaves_no_outcome_unknown() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let receipts = endpoint(&format!("smtp://{}", silent.local_addr().unwrap())).idempotency_window(Duration::ZERO);
    let shop = shop_with(receipts, 1, "ann@a.test");
    let relay = Relay::start(&shop.store).unwrap();
    let _connection = silent.accept().unwrap();
    assert!(relay.shutdown(Duration::from_millis(200)).is_err());
    assert_eq!(count(&shop, "state = 'pending' AND spent = 0 AND first_sent_at IS NULL"), 1);
}

#[test]
fn starttls_and_sign_in_work_and_a_test_names_the_step_that_failed() {
    let (ca, other) = (Authority::new("ours"), Authority::new("other"));
    let identity = ca.issue("127.0.0.1");
    let [certificate, key] = [&identity.certificate, &identity.key].map(|path| path.to_str().unwrap());
    for mechanism in ["PLAIN", "LOGIN"] {
        let server = MailServer::start(&["--starttls", certificate, key, "--sign-in", mechanism]);
        let trusting = endpoint(&server.url("smtp")).ca(ca.path());
        assert_eq!(trusting.test().failed, Some(Stage::SignIn));
        let wrong = trusting.clone().basic_auth("shop", "wrong-password").test();
        assert!(wrong.failed == Some(Stage::SignIn) && wrong.detail.starts_with("535"), "{wrong}");
        let untrusted = trusting.clone().ca(other.path()).test();
        assert!(untrusted.failed == Some(Stage::Tls) && untrusted.detail.contains("tls.ca"), "{untrusted}");

        assert_eq!(trusting.basic_auth("shop", "hunter2").test().failed, None);
        let mail = &server.mails()[0];
        assert_eq!((&mail["encrypted"], &mail["recipients"]), (&json!(true), &json!(["shop@shop.test"])));
    }

    let server = MailServer::start(&["--smtps", certificate, key, "--clients", ca.path().to_str().unwrap()]);
    let (client, smtps) = (ca.issue("shop.test"), endpoint(&server.url("smtps")).ca(ca.path()));
    assert!(smtps.test().failed.is_some());
    assert_eq!(smtps.client_certificate(client.certificate, client.key).test().failed, None);

    let plain = MailServer::start(&[]);
    let downgraded = endpoint(&plain.url("smtp")).ca(ca.path()).basic_auth("shop", "hunter2").test();
    assert!(downgraded.failed == Some(Stage::Tls) && downgraded.detail.contains("does not offer STARTTLS"));
    for (from, to, stage) in
        [("mail-550@a.test", "a@a.test", Stage::Sender), ("a@a.test", "rcpt-550@a.test", Stage::Recipient)]
    {
        let mail = Mail::new(from, "Hi", "Hello").to(to);
        assert_eq!(Endpoint::mail("m", plain.url("smtp"), mail).test().failed, Some(stage));
    }
    let closed = Receiver::ok();
    closed.go_down();
    assert_eq!(endpoint(&format!("smtp://{}", closed.address())).test().failed, Some(Stage::Connection));
}

#[test]
fn the_time_out_bounds_all_that_comes_before_the_data() {
    let server = MailServer::start(&["--slow"]);
    let diagnosis = endpoint(&server.url("smtp")).timeout(Duration::from_millis(500)).test();
    assert_eq!((diagnosis.failed, &*diagnosis.detail), (Some(Stage::Greeting), "timed out"));
}

#[test]
fn settings_that_cannot_work_are_refused() {
    let url = MailServer::start(&[]).url("smtp");
    for (endpoint, cause) in [
        (Endpoint::unsigned("m", &url), "needs the setting mail"),
        (endpoint(&url.replace("smtp", "http")), "is no mail server"),
        (endpoint(&url).public_only(true), "is not a public address"),
        (endpoint(&url).bearer_auth("token"), "takes a user and a password"),
        (endpoint(&url).reply(true), "reply has no effect"),
        (endpoint(&url).idempotency_window(HOUR), "a mail server remembers no keys"),
        (Endpoint::mail("m", &url, receipt()), "names no recipient"),
        (Endpoint::mail("m", &url, receipt().to("a@a.test, b@a.test")), "mail.to does not give one address"),
        (Endpoint::mail("m", &url, receipt().to("{{ data.email")), "to"),
    ] {
        let error = endpoint.check().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn it_can_be_added_and_previewed_from_the_command_line() {
    let (server, folder) = (MailServer::start(&[]), Folder::with(""));
    folder.write("receipt.txt", "Thank you, {{ data.name }}");
    let mail =
        r#"mail={ from = "shop@shop.test", to = "{{ data.email }}", subject = "Hi", text = "file:receipt.txt" }"#;
    assert_eq!(
        folder.run(&["endpoint", "add", "receipts", &server.url("smtp"), "--set", mail]).ok(),
        "added receipts\n"
    );
    let id = folder.run(&["emit", "order.paid", r#"{"name":"Ann","email":"ann@a.test"}"#]).ok();
    let _serve = folder.serve();
    assert_eq!(server.wait_for(1)[0]["plain"], "Thank you, Ann\n");
    let preview = folder.run(&["endpoint", "preview", "receipts", id.trim()]).ok();
    assert!(preview.ends_with("subject: Hi\nto: ann@a.test\n\nThank you, Ann\n"), "{preview}");
    folder.write("bad.json", r#"{"name":"Ann","email":"ann"}"#);
    assert!(folder.run(&["endpoint", "preview", "receipts", "bad.json"]).stdout.contains("would be quarantined"));
}

#[test]
fn a_token_signs_in_and_one_that_is_refused_is_replaced() {
    let (server, provider) = (MailServer::start(&["--sign-in", "XOAUTH2"]), Provider::start());
    let shop = FileShop::at(SystemTime::now());
    let mail = endpoint(&server.url("smtp")).oauth2(provider.client());
    shop.store.add_endpoint(mail.clone()).unwrap();
    shop.emit([Event::new("order.paid", json!({ "name": "Ann", "email": "ann@a.test" }))]);
    let _relay = Relay::start(&shop.store).unwrap();
    wait_until("the mail has come", || {
        shop.clock.advance(SECOND);
        !server.mails().is_empty()
    });
    let refusal: String = value(&shop.store, "SELECT outcome || ' ' || excerpt FROM sealpost_attempts");
    assert!(refusal.starts_with("endpoint sign-in: 535"), "{refusal}");
    assert_eq!(shop.store.test_endpoint(&mail).failed, None);
    assert_eq!(
        shop.store.test_endpoint(&mail.oauth2(provider.client().user("eve@shop.test"))).failed,
        Some(Stage::SignIn)
    );
    assert_eq!(provider.used(), ["r0", "r1", "r2", "r3"]);
}

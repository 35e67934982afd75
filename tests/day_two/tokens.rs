//! A refresh token that rotates outlives restarts, rivals, restores and copies.

use std::fs;

use sealpost::{Endpoint, Stage};

use crate::binary::Folder;
use crate::support::{Answer, Provider, Receiver, wait_until};

fn config(names: &[&str], api: &Receiver, provider: &Provider) -> String {
    let (url, token_url) = (api.url("/"), provider.server.url("/token"));
    let section = |name| {
        format!(
            "[endpoints.{name}]\nurl = '{url}'\nunsigned = true\n\
             auth.oauth2 = {{ token_url = '{token_url}', client_id = 'shop', refresh_token = 'file:first' }}\n"
        )
    };
    names.iter().map(section).collect()
}

fn shop(names: &[&str], api: &Receiver, provider: &Provider) -> Folder {
    let shop = Folder::empty();
    shop.write("first", "r0\n");
    shop.configure(&config(names, api, provider));
    shop.run(&["init"]).ok();
    shop
}

fn in_turn(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("r{number}")).collect()
}

#[test]
fn rival_relays_endpoints_and_tests_each_use_the_latest() {
    let (api, provider) = (Receiver::ok(), Provider::start());
    let shop = shop(&["books", "payroll"], &api, &provider);
    let relays = [shop.serve(), shop.serve()];
    let tests = ["books", "payroll", "books", "payroll"].map(|name| shop.start(&["endpoint", "test", name]));
    shop.run(&["emit", "a", "{}"]).ok();
    let mut said = String::from_iter(tests.map(|test| test.wait().ok()));
    api.wait_for(6);
    said.extend(relays.map(|relay| relay.stop("TERM").stderr));
    assert_eq!(provider.used(), in_turn(6));
    assert_eq!(provider.server.requests()[0].text(), "grant_type=refresh_token&client_id=shop&refresh_token=r0");
    for command in [&["status"][..], &["endpoint", "list"], &["audit"], &["doctor"], &["endpoint", "preview", "books"]]
    {
        said += &shop.run(&[command, &["--json"]].concat()).stdout;
    }
    assert!(!said.split(|c: char| !c.is_alphanumeric()).any(|word| word == "r6"), "{said}");
}

#[test]
fn it_is_on_disk_before_its_access_token_is_used() {
    let (api, provider) = (Receiver::start(|_| Answer::Stall), Provider::start());
    let shop = shop(&["books"], &api, &provider);
    shop.run(&["emit", "a", "{}"]).ok();
    let serve = shop.serve();
    api.wait_for(1);
    serve.stop("KILL");
    api.answer(|_| 200);
    shop.run(&["endpoint", "test", "books"]).ok();
    assert_eq!(provider.used(), in_turn(2));
}

#[test]
fn one_that_the_file_does_not_take_is_held_until_it_does() {
    let (api, provider) = (Receiver::ok(), Provider::start());
    let shop = shop(&["books"], &api, &provider);
    let mut serve = shop.serve();
    let full = "CREATE TRIGGER full BEFORE INSERT ON sealpost_grants BEGIN SELECT RAISE(ABORT, 'no room'); END";
    shop.connect().execute_batch(full).unwrap();
    shop.run(&["emit", "a", "{}"]).ok();
    serve.wait_for_log("no room");
    assert_eq!(api.count(), 0);
    shop.connect().execute_batch("DROP TRIGGER full").unwrap();
    api.wait_for(1);
    assert_eq!(provider.used(), in_turn(2));
}

#[test]
fn after_a_lost_answer_the_old_one_is_tried_again() {
    let (api, provider) = (Receiver::ok(), Provider::with_grace());
    let shop = shop(&["books"], &api, &provider);
    provider.lose_answers(true);
    assert_eq!(shop.run(&["endpoint", "test", "books"]).code, Some(1));
    provider.lose_answers(false);
    (0..2).for_each(|_| drop(shop.run(&["endpoint", "test", "books"]).ok()));
    assert_eq!(provider.used(), ["r0", "r0", "r2"]);
}

#[test]
fn a_refusal_asks_for_a_new_sign_in_which_takes_its_place() {
    let (api, provider) = (Receiver::ok(), Provider::start());
    let shop = shop(&["books"], &api, &provider);
    shop.write("first", "revoked");
    let mut serve = shop.serve();
    shop.run(&["emit", "a", "{}"]).ok();
    assert!(serve.wait_for_log("sign_in_needed").contains("sign in again"));
    assert_eq!(shop.query::<String>("SELECT state || spent FROM sealpost_deliveries"), "pending0");
    shop.write("first", "r0");
    serve.wait_for_log("alert resolved: books's refresh token");
    wait_until("it is delivered", || shop.query::<String>("SELECT state FROM sealpost_outcomes") == "delivered");
}

#[test]
fn a_restore_keeps_the_newer_and_a_copy_never_refreshes() {
    let (api, provider) = (Receiver::ok(), Provider::start());
    let shop = shop(&["books"], &api, &provider);
    shop.serve().stop("TERM");
    let test = || drop(shop.run(&["endpoint", "test", "books"]).ok());
    test();
    shop.run(&["backup", "old.db"]).ok();
    test();
    shop.run(&["restore", "old.db", "--yes"]).ok();
    test();

    let laptop = Folder::empty();
    fs::copy(shop.path("old.db"), laptop.path("shop.db")).unwrap();
    let endpoint = Endpoint::unsigned("books", api.url("/")).oauth2(provider.client());
    let on_copy = sealpost::Store::open(laptop.path("shop.db")).unwrap().test_endpoint(&endpoint);
    assert!(on_copy.failed == Some(Stage::Token) && on_copy.detail.contains("copy"), "{on_copy}");
    assert!(endpoint.test().detail.contains("Store::test_endpoint"));
    assert_eq!(provider.used(), in_turn(3));
}

#[test]
fn a_token_or_key_that_the_api_quotes_is_not_kept() {
    let refusal = b"sk_live_0123456789 is n\xf6t for /subscriptions/bot0123456789, nor the-header-key";
    let api = Receiver::start(move |_| Answer::status(422).body(refusal));
    let shop = Folder::empty();
    shop.configure(&format!(
        "[endpoints.books]\nurl = '{}'\nunsigned = true\nauth.bearer = 'file:token'\nretry_when = 'false'\n\
         headers.x-key = 'the-header-key'\n",
        api.url("/subscriptions/bot0123456789")
    ));
    shop.write("token", "sk_live_0123456789");
    let _serve = shop.serve();
    shop.run(&["emit", "a", "{}"]).ok();
    wait_until("it is refused", || shop.query("SELECT count(*) FROM sealpost_attempts"));
    let kept = shop.query::<String>("SELECT excerpt FROM sealpost_attempts");
    assert_eq!(kept, "******** is n\u{fffd}t for /subscriptions/********, nor ********");
    assert!(shop.run(&["endpoint", "test", "books"]).stdout.ends_with("\n  retry_when: false\n"));
}

#[test]
fn a_refresh_token_that_comes_with_no_access_token_is_kept() {
    let (api, provider) = (Receiver::ok(), Provider::start());
    provider.server.answer(|_| Answer::status(200).body(r#"{"refresh_token":"r1"}"#));
    let shop = shop(&["books"], &api, &provider);
    (0..2).for_each(|_| assert_eq!(shop.run(&["endpoint", "test", "books"]).code, Some(1)));
    assert_eq!(provider.used(), in_turn(2));
}

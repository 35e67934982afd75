//! The dashboard of `serve`, in Chromium.

use crate::binary::{Folder, Running, SECRET, erp};
use crate::browser::{Browser, ENTER, TAB};
use crate::support::{Answer, Receiver, wait_until};

struct Shop {
    erp: Receiver,
    url: String,
    _serve: Running,
    folder: Folder,
}

impl Shop {
    /// Order 42 is stuck, and its payment waits behind it.
    fn with_a_stuck_order() -> Self {
        let receiver = Receiver::start(|request| match request.json()["data"]["sku"].as_str() {
            Some("MUG-BLEU") => Answer::status(422).body("<i>unknown SKU</i>"),
            _ => Answer::status(200),
        });
        let admin = "[admin]\nlisten = \"127.0.0.1:0\"\ntoken = \"env:SECRET\"\nprefix = \"/ops\"\n";
        let folder = Folder::with(&format!("{admin}{}", erp(&receiver.url("/hooks"))));
        let mut serve = folder.serve();
        let url = format!("{}/ops", serve.url("the dashboard is at"));
        for (event_type, payload) in [("order.created", r#"{"sku":"MUG-BLEU"}"#), ("order.paid", "{}")] {
            folder.run(&["emit", event_type, payload, "--aggregate", "order/42"]).ok();
        }
        wait_until("the order is stuck", || folder.run(&["status", "--json"]).json()["outbox"]["quarantined"] == 1);
        Self { erp: receiver, url, _serve: serve, folder }
    }

    fn sign_in(&self, browser: &Browser) {
        browser.open(&self.url);
        browser.fill("token", &format!("{SECRET}{ENTER}"));
        browser.wait_for_text("1 event is stuck.");
    }

    fn amend(&self, browser: &Browser) {
        browser.fill("q", &format!("42{ENTER}"));
        browser.wait_for_text("<i>unknown SKU</i>");
        browser.press("Amend");
        browser.fill("payload", "{\"sku\": MUG-BLUE}");
        browser.press("Amend 1 event");
        browser.wait_for_text("the payload is not JSON");
        assert_eq!(browser.value("document.querySelector('textarea').value"), "{\"sku\": MUG-BLUE}");
        browser.fill("payload", &format!("{{\"sku\": \"MUG-BLUE\"}}{TAB}a typo{ENTER}"));
        browser.wait_for_text("1 event corrected.");

        let sent = self.erp.wait_for(3);
        assert_eq!([&sent[1].json()["data"]["sku"], &sent[2].json()["type"]], ["MUG-BLUE", "order.paid"]);
    }
}

#[test]
fn the_owner_signs_in_finds_a_stuck_order_amends_it_and_sees_it_delivered() {
    let (shop, browser) = (Shop::with_a_stuck_order(), Browser::with_scripts());
    shop.sign_in(&browser);
    assert_eq!(browser.value("getComputedStyle(document.querySelector('main')).display"), "grid");
    shop.amend(&browser);
    browser.wait_for_text("To erp delivered");
    browser.press("Audit log");
    browser.wait_for_text("a typo");

    // The page changes by itself, around what is being typed.
    browser.press("Overview");
    browser.wait_for_text("All is well.");
    browser.fill("q", "half a thou");
    shop.folder.run(&["endpoint", "pause", "erp"]).ok();
    browser.wait_for_text("“erp” is paused.");
    assert_eq!(browser.value("document.activeElement.value"), "half a thou");
    assert_eq!(browser.complaints(), [] as [serde_json::Value; 0]);

    drop(shop);
    browser.find("//*[@id = 'stale' and not(@hidden)]");
}

#[test]
fn the_same_works_without_javascript() {
    let (shop, browser) = (Shop::with_a_stuck_order(), Browser::without_scripts());
    shop.sign_in(&browser);
    browser.find("//noscript/meta[@http-equiv = 'refresh']");
    shop.amend(&browser);
}

//! The dashboard of `serve`, in Chromium.

#[allow(dead_code, reason = "the dashboard's own tests use the rest")]
#[path = "../../dashboard/client.rs"]
mod client;
#[allow(dead_code, reason = "the dashboard's own tests use the rest")]
#[path = "../../dashboard/helpers.rs"]
mod helpers;
mod mounted;
mod shown;

use std::net::{TcpListener, TcpStream};

use serde_json::json;

use crate::binary::{Folder, Running, SECRET, erp};
use crate::browser::{Browser, ENTER, TAB};
use crate::support::{Answer, Authority, Receiver, wait_until};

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

#[test]
fn the_same_works_behind_a_proxy_that_ends_tls() {
    let (mut shop, authority) = (Shop::with_a_stuck_order(), Authority::new("the test"));
    let (identity, address) =
        (authority.issue("127.0.0.1"), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let temporary =
        ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map(|kind| format!("{kind}_temp_path {kind};"));
    let config = format!(
        "daemon off; master_process off; pid nginx.pid; events {{}}
         http {{
             access_log off; {}
             server {{
                 listen {address} ssl; ssl_certificate {:?}; ssl_certificate_key {:?};
                 location /ops {{
                     proxy_pass {};
                     proxy_set_header Host $http_host;
                     proxy_set_header X-Forwarded-Proto $scheme;
                 }}
             }}
         }}",
        temporary.concat(),
        identity.certificate,
        identity.key,
        shop.url.trim_end_matches("/ops"),
    );
    shop.folder.write("nginx.conf", config);
    let mut nginx = shop.folder.program("/usr/sbin/nginx");
    let _proxy = Running::start(nginx.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(shop.folder.path("")));
    wait_until("nginx listens", || TcpStream::connect(address).is_ok());
    shop.url = format!("https://{address}/ops");

    let browser = Browser::with_scripts();
    shop.sign_in(&browser);
    shop.amend(&browser);
    browser.wait_for_text("To erp delivered");
    assert_eq!(browser.value("location.origin"), format!("https://{address}"));
    assert_eq!(browser.devtools("Network.getCookies", json!({}))["cookies"][0]["secure"], true);
    assert_eq!(browser.complaints(), [] as [serde_json::Value; 0]);
}

#[test]
fn the_storefront_fits_a_phone_and_does_not_call_a_skipped_event_delivered() {
    let folder = Folder::empty();
    let example = std::env::current_exe().unwrap().parent().unwrap().with_file_name("examples/storefront");
    assert!(example.exists(), "run `cargo build --all-features --examples` first, or all of `cargo test`");
    let mut storefront = Running::start(folder.program(example).arg("127.0.0.1:0").env_remove("STRIPE_SECRET"));
    let url = storefront.wait_for_output("open at").rsplit(' ').next().unwrap().to_owned();
    let browser = Browser::with_scripts();
    let run = |line: &str| folder.run(&format!("--db storefront.db {line}").split(' ').collect::<Vec<_>>()).ok();
    run("endpoint pause warehouse");
    browser.open(&url);
    browser.press("Buy Mug, €12.50");
    browser.press("Pay");
    browser.wait_for_text("order.paid");
    run("quarantine skip --all --pending --yes");
    browser.open(&url);
    browser.wait_for_text("skipped");
    browser.lacks("delivered");
    browser.fits("storefront");
}

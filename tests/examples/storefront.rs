use sealpost::rusqlite::Connection;
use serde_json::json;

use crate::binary::{Folder, Running, SECRET};
use crate::example;
use crate::support::wait_until;

fn open(folder: &Folder, stripe_secret: Option<&str>) -> (Running, String) {
    let mut command = folder.program(example("storefront"));
    command.arg("127.0.0.1:0").env_remove("STRIPE_SECRET").envs(stripe_secret.map(|secret| ("STRIPE_SECRET", secret)));
    let mut shop = Running::start(&mut command);
    let url = shop.wait_for_output("open at").rsplit(' ').next().unwrap().to_owned();
    (shop, url)
}

/// Presses a button, and returns the page that follows.
fn press(url: &str, action: &str) -> String {
    let browser = ureq::Agent::config_builder().proxy(None).build().new_agent();
    browser.post(format!("{url}{action}")).send_empty().unwrap().body_mut().read_to_string().unwrap()
}

fn column(folder: &Folder, sql: &str) -> Vec<String> {
    let connection = Connection::open(folder.path("storefront.db")).unwrap();
    connection.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

#[test]
fn a_double_click_on_buy_makes_one_order() {
    let folder = Folder::empty();
    let (_shop, url) = open(&folder, None);
    let buy =
        |page: &str| format!("/checkout/Mug{}", page.split("/checkout/Mug").nth(1).unwrap().split('"').next().unwrap());
    let first = buy(&press(&url, "/checkout/Teapot"));
    let pages = [press(&url, &first), press(&url, &first)];
    press(&url, &buy(&pages[1]));
    assert_eq!(column(&folder, "SELECT product FROM orders"), ["Teapot", "Mug", "Mug"]);
}

#[test]
fn an_order_is_bought_and_paid_once_from_the_page() {
    let folder = Folder::empty();
    let (mut shop, url) = open(&folder, None);
    assert!(press(&url, "/checkout/Teapot").contains(r#"action="/pay/1""#));
    press(&url, "/pay/1");
    shop.wait_for_output("the warehouse got order.paid for order 1");
    assert!(press(&url, "/pay/1").contains("<td>done<td>3"));
    assert_eq!(column(&folder, "SELECT type FROM sealpost_outbox"), ["order.created", "order.paid"]);
}

#[test]
fn stripes_events_pay_an_order_once_and_a_wrong_payment_is_quarantined() {
    let folder = Folder::empty();
    let (_shop, url) = open(&folder, Some(SECRET));
    assert!(!press(&url, "/checkout/Mug").contains("/pay/"));
    let to = format!("{url}/hooks/stripe");
    for (event, payment, amount) in [("a", "pi_1", 1), ("b", "pi_2", 1250), ("c", "pi_2", 1250), ("d", "pi_3", 1250)] {
        let object =
            json!({ "id": payment, "amount_received": amount, "currency": "eur", "metadata": { "order_id": "1" } });
        let event = json!({ "id": event, "type": "payment_intent.succeeded", "data": { "object": object } });
        folder
            .pipe(event.to_string().as_bytes(), &["inbox", "send", "stripe", "-", "--secret", SECRET, "--to", &to])
            .ok();
    }
    let statuses = || column(&folder, "SELECT status FROM sealpost_inbox ORDER BY id");
    wait_until("all are handled", || !statuses().contains(&"pending".to_owned()));
    assert_eq!(statuses(), ["quarantined", "done", "done", "quarantined"]);
    assert_eq!(column(&folder, "SELECT type FROM sealpost_outbox"), ["order.created", "order.paid"]);
}

#[test]
fn the_printed_link_signs_in_to_the_dashboard_under_its_prefix() {
    let folder = Folder::empty();
    let (mut shop, url) = open(&folder, None);
    press(&url, "/checkout/Teapot");
    let link = shop.wait_for_output("its dashboard is at").rsplit(' ').next().unwrap().to_owned();
    let browser = ureq::Agent::config_builder().proxy(None).max_redirects(0).build().new_agent();
    let signed_in = browser.get(link).call().unwrap();
    let cookie = signed_in.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let events = || browser.get(format!("{url}/ops/events"));
    assert_eq!(events().call().unwrap().status(), 303);
    assert!(events().header("cookie", cookie).call().unwrap().body_mut().read_to_string().unwrap().contains("order/1"));
}

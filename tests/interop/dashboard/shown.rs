//! What the owner is shown on a bad day. `mounted.rs` runs these.

use sealpost::ops::{Repair, Replay};
use sealpost::{Contract, Endpoint, Event, Invite, Mail};
use serde_json::json;

use super::helpers::BAD;
use super::mounted::{Visit, ann};
use crate::support::{HOUR, SECOND, response, selecting};

pub(super) fn a_fleets_troubles_are_on_every_page(mut visit: Visit<'_>) {
    let now = visit.harness.clock().now().duration_since(std::time::UNIX_EPOCH).unwrap().as_millis();
    for (name, changes) in [
        ("high-street", "release = '0.1.0'"),
        ("station-kiosk", "contact_at = contact_at - 600000"),
        ("new-till", "key = NULL, contact_at = NULL"),
        (
            "market-stall",
            r#"report = '{"backlog": 1200, "oldest_seconds": 900, "quarantined": 1}', clock_error = 90000"#,
        ),
        ("harbour", "release = '0.2.0'"),
    ] {
        visit.store.invite_peer(Endpoint::peer(name), &Invite::to("http://127.0.0.1:9"), &ann()).unwrap();
        let this = "WHERE endpoint = (SELECT max(number) FROM sealpost_endpoints)";
        visit.execute(&format!("UPDATE sealpost_peers SET key = randomblob(32), contact_at = {now} {this}"));
        visit.execute(&format!("UPDATE sealpost_peers SET {changes} {this}"));
    }
    visit.execute(&format!(
        "INSERT INTO sealpost_messages (source, id, type, status, reason, received_at)
         VALUES ('harbour', 's1', 'sale.made', 'quarantined', 'unknown product', {now})"
    ));
    visit.order(1, "MUG");
    for page in ["", "endpoints", "peers"] {
        visit.see(page, "market-stall stuck");
        ["harbour stuck", "station-kiosk silent", "invited"]
            .into_iter()
            .for_each(|badge| visit.browser.wait_for_text(badge));
        visit.browser.fits(&format!("fleet-{page}"));
    }
    visit.browser.find("//tr[@id = 'peer-harbour']//a[@href = 'quarantine']");
    visit.see("", "2 endpoints are well");
    visit.browser.lacks("high-street");
    visit.press("Review and fix", "1 message from harbour");
    visit.browser.fits("quarantine");
}

pub(super) fn a_breach_leads_to_its_event_and_the_catalogue_follows_the_types(mut visit: Visit<'_>) {
    let schema = json!({ "properties": { "total": { "maximum": 1 } } });
    visit.store.add_contract(&Contract::new("order.created", "checkout").schema(1, schema)).unwrap();
    for number in [1, 2] {
        visit.order(number, "MUG");
    }
    for page in ["", "contracts"] {
        visit.see(page, "See the events");
        visit.press("See the events", "order/2");
        visit.browser.lacks("order/1");
    }
    visit.browser.fits("breaches");
    visit.press("order/2", "It breaks its contract");
    visit.see("contracts", "Received by");
    visit.browser.find("//dt[. = 'Received by']/../dd[. = 'erp']");
    visit.browser.fits("contracts");
    visit.store.add_endpoint(visit.store.endpoint("erp").unwrap().types(["refund.*"])).unwrap();
    visit.update();
    visit.browser.find("//dt[. = 'Received by']/../dd[. = 'nobody']");
}

pub(super) fn a_group_does_not_get_one_customers_address(mut visit: Visit<'_>) {
    let contract = Contract::new("order.created", "checkout").schema(1, json!({ "properties": { "email": {} } }));
    visit.store.add_contract(&contract.personal(["data.email"])).unwrap();
    for email in ["ann@example", "bob@example"] {
        visit.send_one(Event::new("order.created", json!({ "sku": BAD, "email": email })));
    }
    visit.see("quarantine", "Amend all");
    visit.press("Amend all", "Fields to change");
    let patch = r#"{"email": "ann@example.com"}"#;
    visit.browser.fill("patch", patch);
    visit.press("Amend 2 events", "one customer could get");
    assert_eq!(
        (visit.browser.value("document.querySelector('textarea').value"), visit.sent().len()),
        (json!(patch), 2)
    );
    visit.browser.fits("group-refused");
}

pub(super) fn what_was_typed_outlasts_a_colleagues_skip_and_the_session(mut visit: Visit<'_>) {
    for is_signed_out in [false, true] {
        let id = visit.send_one(Event::new("order.created", json!({ "sku": BAD })));
        visit.see(&format!("amend?id={id}"), "Payload");
        visit.browser.fill("payload", r#"{"sku": "MUG"}"#);
        if is_signed_out {
            visit.browser.devtools("Network.clearBrowserCookies", json!({}));
            visit.update();
            visit.browser.find("//*[@id = 'signed-out' and not(@hidden)]");
        } else {
            visit.ann_skips(&id);
        }
        visit.press("Amend 1 event", "Nothing was saved.");
        assert_eq!(visit.browser.value("document.querySelector('#typed textarea').value"), r#"{"sku": "MUG"}"#);
        visit.browser.fits(&format!("typed-{is_signed_out}"));
    }
    assert_eq!(visit.audit(), ["ann skip"]);
}

pub(super) fn a_button_acts_on_its_own_row_as_it_was_shown(mut visit: Visit<'_>) {
    let id = visit.order(1, "MUG");
    visit.harness.transport("erp").answer(|_| response(422, "x".repeat(1500) + " the period is closed"));
    for key in ["first", "second"] {
        visit.store.replay(&Replay::to("erp").ids([&id]).key(key), &ann()).unwrap();
        visit.run();
    }
    visit.see(&format!("event?id={id}"), "the period is closed");
    visit.browser.fits("long-answer");
    let follow = |visit: &Visit<'_>, replay: u8| {
        visit.see(&format!("event?id={id}"), "in replay 2");
        visit.browser.value(&format!("document.querySelector('a[href^=skip][href*=\"replay={replay}\"]').click()"));
        visit.browser.wait_for_text("Skip 1 event?");
    };
    follow(&visit, 2);
    visit.press("Skip 1 event", "1 event skipped");
    follow(&visit, 1);
    visit.store.repair(&selecting(vec![id.clone()]), &Repair::retry(), &ann()).unwrap();
    visit.pass(SECOND);
    visit.press("Skip 1 event", "Nothing was changed");
    let states = "SELECT group_concat(state ORDER BY replay) FROM sealpost_deliveries";
    assert_eq!(visit.text(states), "delivered,quarantined,skipped");
}

pub(super) fn every_page_and_its_notices_follow_the_file(visit: Visit<'_>) {
    visit.see("pause-all", "Pause all sending?");
    visit.press("Pause all sending", "Paused. Requests");
    for page in [None, Some("contracts"), Some("find?q=nothing"), Some("replay?endpoint=erp")] {
        visit.store.pause_all(&ann()).unwrap();
        page.into_iter().for_each(|page| visit.see(page, "All sending is paused."));
        visit.store.resume_all(&ann()).unwrap();
        visit.update();
        visit.browser.find("//main[not(.//*[@id = 'all-paused'])]");
        visit.browser.lacks("Paused. Requests");
    }
    visit.see("contracts", "Contracts");
    visit.browser.devtools("Network.clearBrowserCookies", json!({}));
    visit.update();
    visit.browser.find("//body[not(main)]");
}

pub(super) fn forms_say_only_what_is_so(mut visit: Visit<'_>) {
    let timer = visit.send_one(Event::new("cart.left", json!({ "sku": "MUG" })).delay(HOUR));
    visit.see(&format!("skip?id={timer}"), "Skip 1 event?");
    visit.browser.lacks("in flight");

    visit.see("pause?endpoint=erp", "Pause erp?");
    visit.browser.fill("reason", "  ");
    visit.press("Pause erp", "only spaces");
    visit.browser.fill("reason", "stocktaking");
    visit.press("Pause erp", "erp is paused.");

    let mail = Mail::new("shop@example.com", "Thanks", "Thanks").to("ann@example.com");
    visit.store.add_endpoint(Endpoint::mail("receipts", "smtp://127.0.0.1:9", mail)).unwrap();
    let id = visit.order(1, "MUG");
    visit.see(&format!("replay?endpoint=receipts&id={id}"), "customers who have had it get it again");
}

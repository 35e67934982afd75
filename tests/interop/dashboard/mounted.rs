//! The dashboard in an application's own server, in Chromium: a page says only what is true, and a button does what it
//! counted. The cases share one browser and one server, and each has a shop of its own on a manual clock.

use std::sync::{Arc, Mutex};

use sealpost::http::{Response, StatusCode};
use sealpost::ops::{Check, Repair, Replay};
use sealpost::{Actor, Chores, Dashboard, Endpoint, Event, Inbox, Role, Server};
use serde_json::{Value, json};

use super::helpers::{BAD, DashboardShop, payments, token};
use super::shown;
use crate::browser::{Browser, ENTER};
use crate::support::{MINUTE, SECOND, extends, selecting};

pub(super) struct Visit<'a> {
    pub(super) browser: &'a Browser,
    url: &'a str,
    shop: DashboardShop,
}

extends!(Visit<'_>, shop: DashboardShop);

impl Visit<'_> {
    #[track_caller]
    pub(super) fn see(&self, page: &str, text: &str) {
        self.browser.open(&format!("{}/{page}", self.url));
        self.browser.wait_for_text(text);
    }

    #[track_caller]
    pub(super) fn press(&self, button: &str, then: &str) {
        self.browser.press(button);
        self.browser.wait_for_text(then);
    }

    /// Has the page update now, as it does when its tab comes to the front.
    pub(super) fn update(&self) {
        self.browser.value("document.dispatchEvent(new Event('visibilitychange'))");
    }

    pub(super) fn ann_skips(&self, id: &str) {
        self.store.repair(&selecting(vec![id.to_owned()]), &Repair::skip(), &ann()).unwrap();
    }
}

pub(super) fn ann() -> Actor {
    Actor::new("ann").because("a test order")
}

#[test]
fn pages_say_what_is_true_and_buttons_do_what_they_counted() {
    let mounted = Arc::new(Mutex::new(None::<Dashboard>));
    let dashboard = Arc::clone(&mounted);
    let server = Server::bind("127.0.0.1:0").unwrap();
    let server = server.start(move |request| match dashboard.lock().unwrap().clone() {
        Some(dashboard) if request.uri().path().starts_with("/ops") => dashboard.respond(&request),
        _ => Response::new(b"the shop's own page".to_vec()),
    });
    let (server, browser) = (server.unwrap(), Browser::with_scripts());
    let url = format!("http://{}/ops", server.address());
    for case in [
        a_group_that_has_grown_is_changed_as_counted_or_counted_again,
        a_replay_counts_again_after_an_edit_or_when_events_have_joined,
        an_old_page_does_not_undo_a_colleagues_change,
        a_pending_event_may_arrive_all_the_same,
        a_change_of_nothing_and_a_blank_reason_are_refused,
        the_chart_shows_a_short_backlogs_peak,
        what_nobody_takes_is_named_until_it_is_put_right,
        updates_go_on_or_say_that_they_are_paused,
        a_search_finds_what_people_type,
        a_held_event_names_its_cause_and_a_finding_has_a_page,
        a_message_groups_link_holds_no_error_text,
        small_things_are_right,
        shown::a_fleets_troubles_are_on_every_page,
        shown::a_breach_leads_to_its_event_and_the_catalogue_follows_the_types,
        shown::a_group_does_not_get_one_customers_address,
        shown::what_was_typed_outlasts_a_colleagues_skip_and_the_session,
        shown::a_button_acts_on_its_own_row_as_it_was_shown,
        shown::every_page_and_its_notices_follow_the_file,
        shown::forms_say_only_what_is_so,
        a_sign_out_clears_the_other_tabs,
    ] {
        let visit = Visit { browser: &browser, url: &url, shop: DashboardShop::new() };
        *mounted.lock().unwrap() = Some(visit.stranger.dashboard.clone());
        // The token has a `+`, and goes into the link as it is.
        visit.see(&format!("sign-in?token={}", token(Role::Admin)), "Sign out");
        case(visit);
        assert_eq!(browser.complaints(), [] as [Value; 0]);
    }
}

fn a_group_that_has_grown_is_changed_as_counted_or_counted_again(mut visit: Visit<'_>) {
    let first = visit.order(1, BAD);
    for number in [1, 1, 2, 3] {
        visit.order(number, BAD);
    }
    visit.see("quarantine", "3 events for erp");
    visit.press("Skip all", "Skip 3 events?");
    // An event that was committed before the count takes the place of a counted one.
    visit.ann_skips(&first);
    visit.run();
    visit.press("Skip 3 events", "What was counted has changed");
    visit.browser.fits("counted-again");
    assert_eq!(visit.audit(), ["ann skip"]);
    visit.order(4, BAD);
    visit.press("Skip 3 events", "3 events skipped.");

    visit.run();
    visit.see("amend?endpoint=erp", "Amend 2 events");
    visit.order(5, BAD);
    visit.browser.fill("patch", r#"{"sku": "MUG"}"#);
    visit.press("Amend 2 events", "2 events corrected.");
    assert_eq!(visit.sent().iter().filter(|data| data["sku"] == "MUG").count(), 2);
}

fn a_replay_counts_again_after_an_edit_or_when_events_have_joined(mut visit: Visit<'_>) {
    (1..=3).for_each(|number| drop(visit.order(number, "MUG")));
    visit.emit([Event::new("order.late", 4)]);
    visit.see("replay?endpoint=erp", "Replay to erp");
    visit.browser.fill("since", &format!("1h{ENTER}"));
    visit.browser.wait_for_text("3 events would be sent");
    visit.order(5, "MUG");
    visit.browser.fill("reason", "lost");
    visit.press("Replay 3 events", "4 events would be sent");
    visit.browser.fits("replay");

    visit.browser.fill("aggregate", "order/2");
    visit.press("Replay 4 events", "The filters were edited");
    assert!(visit.audit().is_empty());
    visit.order(2, "MUG");
    visit.press("Replay 1 event", "Replay 1 has started, with 1 event");
}

fn an_old_page_does_not_undo_a_colleagues_change(mut visit: Visit<'_>) {
    // The button is that of the form, and then that of the list that leads to the form.
    for (number, is_form, button) in [(1, true, "Retry 1 event"), (2, false, "Retry")] {
        let id = visit.order(number, BAD);
        let page = if is_form { format!("retry?id={id}") } else { "quarantine".into() };
        visit.see(&page, "Retry");
        visit.browser.value("delete document.body.dataset.updates");
        visit.ann_skips(&id);
        visit.press(button, "ann skipped it: a test order");
        visit.browser.wait_for_text("Nothing was changed");
    }
    visit.browser.fits("conflict");
    assert_eq!(visit.audit(), ["ann skip"; 2]);

    visit.store.pause_endpoint("erp", &ann()).unwrap();
    visit.see("endpoints", "Resume");
    visit.browser.value("delete document.body.dataset.updates");
    visit.store.resume_endpoint("erp", &ann()).unwrap();
    visit.pass(SECOND);
    visit.store.pause_endpoint("erp", &ann()).unwrap();
    visit.press("Resume", "paused again");
    visit.press("Resume", "erp is no longer paused.");
    visit.browser.lacks("now sent");
}

fn a_pending_event_may_arrive_all_the_same(visit: Visit<'_>) {
    let id = visit.emit([Event::new("order.created", 1)]).remove(0);
    visit.see(&format!("amend?id={id}"), "may be in flight");
    visit.see(&format!("skip?id={id}"), "may be in flight");
    visit.press("Skip 1 event", "1 event skipped. 1 event may be in flight");
}

fn a_change_of_nothing_and_a_blank_reason_are_refused(mut visit: Visit<'_>) {
    let id = visit.order(1, BAD);
    visit.see(&format!("amend?id={id}"), "Amend");
    visit.press("Amend 1 event", "the amendment changes nothing");
    visit.see(&format!("skip?id={id}"), "Skip");
    visit.browser.fill("reason", &format!("   {ENTER}"));
    visit.browser.wait_for_text("The reason is only spaces");
    assert!(visit.audit().is_empty());
}

fn the_chart_shows_a_short_backlogs_peak(mut visit: Visit<'_>) {
    let chores = Chores::builder(&visit.store);
    visit.shop.harness.use_chores(chores).unwrap();
    visit.store.pause_endpoint("erp", &ann()).unwrap();
    for count in [1, 299] {
        visit.send((0..count).map(|number| Event::new("order.created", number)));
        visit.pass(3 * SECOND);
    }
    visit.store.resume_endpoint("erp", &ann()).unwrap();
    visit.pass(3 * SECOND);
    visit.pass(2 * MINUTE);
    visit.see("", "Events waiting: 300");
}

fn what_nobody_takes_is_named_until_it_is_put_right(mut visit: Visit<'_>) {
    visit.store.add_endpoint(Endpoint::custom("erp").types(["ordr.*"])).unwrap();
    visit.order(1, "MUG");
    visit.see("", "Some events go to no endpoint.");
    visit.browser.wait_for_text("erp asks for “ordr.*”");
    visit.browser.fits("untaken");
    visit.store.add_endpoint(Endpoint::custom("erp").types(["order.*"])).unwrap();
    visit.store.replay(&Replay::to("erp").aggregate("order", 1), &ann()).unwrap();
    visit.run();
    visit.see("", "All is well.");
    visit.browser.lacks("No endpoint t");

    let without_handlers = Inbox::builder(&visit.store).source(payments());
    visit.shop.harness.use_inbox(without_handlers).unwrap();
    visit.payment("p1", "paid", "1", "cash");
    visit.pass(MINUTE);
    visit.see("", "Received messages are not being handled.");
    visit.execute("UPDATE sealpost_inbox SET status = 'done' WHERE id = 'p1'");
    visit.see("", "All is well.");
}

fn updates_go_on_or_say_that_they_are_paused(mut visit: Visit<'_>) {
    let id = visit.order(1, BAD);
    visit.see("", "1 order has no stock");
    visit.browser.value("getSelection().selectAllChildren(document.querySelector('h1'))");
    visit.update();
    visit.browser.find("//*[@id = 'paused' and not(@hidden)]");
    visit.browser.fits("paused");
    visit.browser.value("[getSelection().empty(), document.querySelector('#summary li a').focus()]");
    visit.ann_skips(&id);
    visit.update();
    visit.browser.wait_for_text("All is well.");
    visit.browser.lacks("no stock");
    visit.browser.lacks("Updates are paused");
}

fn a_search_finds_what_people_type(mut visit: Visit<'_>) {
    let id = visit.order(42, BAD);
    visit.send([
        Event::new("sale.made", 1).aggregate("sale", "#1001"),
        Event::new("cart.seen", 1).correlation_id("request-7"),
    ]);
    let body = json!({ "type": "paid", "aggregate": { "type": "invoice", "id": "in_9" }, "data": "cash" });
    visit.harness.receive(sealpost::SampleRequest::new(&payments(), body.to_string())).unwrap();
    for (typed, found) in [
        ("order 42", "order/42"),
        ("Order #42", "order/42"),
        ("#1001", "sale/#1001"),
        ("1001", "sale/#1001"),
        ("request-7", "cart.seen"),
        ("in_9", "invoice/in_9"),
    ] {
        visit.see("find", "Find");
        visit.browser.fill("q", &format!("{typed}{ENTER}"));
        visit.browser.wait_for_text(found);
    }
    visit.ann_skips(&id);
    visit.see("audit?text=Skip", "a test order");
    visit.browser.fits("audit");
}

fn a_held_event_names_its_cause_and_a_finding_has_a_page(mut visit: Visit<'_>) {
    visit.order(1, BAD);
    let held = visit.order(1, "MUG");
    visit.see(&format!("event?id={held}"), "unknown BAD-SKU");
    visit.browser.fits("held");
    visit.see("aggregate?type=order&id=1", "Waiting for order.created");
    visit.browser.fits("aggregate");

    visit.store.reconcile(&[Check::query("gaps", "SELECT 'row 77'")]).unwrap();
    visit.see("reconciliation", "gaps");
    visit.press("row 77", "The check “gaps” found row 77, and sealpost has no event");
}

fn a_message_groups_link_holds_no_error_text(mut visit: Visit<'_>) {
    for (id, account) in [("p1", "Smith"), ("p2", "Smith"), ("p3", "Zola")] {
        visit.payment(id, "paid", id, account);
    }
    visit.see("quarantine", "2 messages from pay");
    visit.press("Skip all", "Skip 2 messages?");
    visit.browser.wait_for_text("cannot book Smith");
    let addresses = visit.browser.value("location.href + document.querySelector('main form').getAttribute('action')");
    assert!(!addresses.as_str().unwrap().contains("Smith"), "{addresses}");
    visit.payment("p4", "paid", "4", "Smith");
    visit.press("Skip 2 messages", "2 messages skipped.");
}

fn small_things_are_right(mut visit: Visit<'_>) {
    visit.see("", "sealpost emit order.created");
    visit.browser.fits("first-steps");
    visit.shop.harness.transport("erp").respond(StatusCode::SERVICE_UNAVAILABLE, "");
    visit.send((0..120).map(|number| Event::new("order.created", 0).aggregate("order", number)));
    visit.see("", "“erp” is away.");
    visit.browser.lacks("sealpost emit");
    visit.browser.fits("away");
    visit.see("events", "order/119");
    visit.press("Older", "order/69");
    visit.press("Older", "order/19");
    visit.press("Newer", "order/69");
    visit.browser.lacks("order/70");
    visit.browser.fits("events");
}

fn a_sign_out_clears_the_other_tabs(mut visit: Visit<'_>) {
    let id = visit.order(1, BAD);
    let form = visit.browser.new_tab();
    visit.see(&format!("amend?id={id}"), BAD);
    visit.browser.new_tab();
    visit.see("", "Sign out");
    visit.press("Sign out", "Access token");
    visit.browser.turn_to(&form);
    visit.browser.find("//*[@id = 'signed-out' and not(@hidden)]");
    visit.browser.lacks(BAD);

    // A session that has ended by itself shows at the next update.
    visit.see(&format!("sign-in?token={}", token(Role::Admin)), "Sign out");
    visit.see(&format!("event?id={id}"), BAD);
    visit.pass_without_running(13 * 60 * MINUTE);
    visit.update();
    visit.browser.find("//*[@id = 'signed-out' and not(@hidden)]");
    visit.browser.lacks(BAD);
    visit.browser.fits("signed-out");
}

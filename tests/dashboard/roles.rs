use std::collections::BTreeSet;

use sealpost::Actor;
use sealpost::Role::{self, Admin, Operator, Viewer};
use sealpost::ops::Replay;

use crate::client::Client;
use crate::helpers::{BAD, DashboardShop, ROLES, token};

/// Each route, the least role that may use it, and what the audit log then has. `ID` is a stuck event's id.
const ROUTES: &[(&str, &str, Role, Option<&str>)] = &[
    ("GET", "", Viewer, None),
    ("GET", "events", Viewer, None),
    ("GET", "event?id=ID", Viewer, None),
    ("GET", "aggregate?type=order&id=1", Viewer, None),
    ("GET", "find", Viewer, None),
    ("GET", "inbox", Viewer, None),
    ("GET", "message?source=pay&id=p1", Viewer, None),
    ("GET", "quarantine", Viewer, None),
    ("GET", "endpoints", Viewer, None),
    ("GET", "contracts", Viewer, None),
    ("GET", "peers", Viewer, None),
    ("GET", "reconciliation", Viewer, None),
    ("GET", "audit", Viewer, None),
    ("GET", "notices", Viewer, None),
    ("GET", "metrics", Viewer, None),
    ("GET", "refresh.js", Viewer, None),
    ("GET", "retry?id=ID", Operator, None),
    ("GET", "skip?id=ID", Operator, None),
    ("GET", "pause?endpoint=erp", Operator, None),
    ("GET", "pause-all", Operator, None),
    ("GET", "amend?id=ID", Admin, None),
    ("GET", "replay?endpoint=erp&since=1h", Admin, None),
    ("POST", "retry?id=ID", Operator, Some("retry")),
    ("POST", "skip?id=ID", Operator, Some("skip")),
    ("POST", "amend?id=ID&payload=1", Admin, Some("amend")),
    ("POST", "retry?source=pay&id=p1", Operator, Some("inbox retry")),
    ("POST", "skip?source=pay&id=p1", Operator, Some("inbox skip")),
    ("POST", "pause?endpoint=erp", Operator, Some("pause")),
    ("POST", "resume?endpoint=erp", Operator, Some("resume")),
    ("POST", "pause-all", Operator, Some("pause")),
    ("POST", "resume-all", Operator, Some("resume")),
    ("POST", "test?endpoint=erp", Operator, None),
    ("POST", "cancel-replay?replay=1", Admin, Some("cancel")),
    ("POST", "replay?endpoint=erp&since=1h&reason=lost", Admin, Some("replay")),
    ("POST", "sign-out", Viewer, None),
];

fn troubled_shop() -> (DashboardShop, impl Iterator<Item = (&'static str, String, Role, Option<&'static str>)>) {
    let mut shop = DashboardShop::new();
    let stuck = shop.order(1, BAD);
    shop.order(2, "MUG");
    shop.payment("p1", "paid", "1", "cash");
    shop.store.replay(&Replay::to("erp").aggregate("order", 2), &Actor::new("setup").because("lost")).unwrap();
    (shop, ROUTES.iter().map(move |&(method, page, role, entry)| (method, page.replace("ID", &stuck), role, entry)))
}

#[test]
fn these_tests_know_every_route() {
    let table = include_str!("../../src/dashboard/routes.rs").split("static ROUTES").nth(1).unwrap();
    let rows = table.lines().skip(1).take_while(|line| *line != "];");
    let served: BTreeSet<_> =
        rows.filter(|row| !row.contains("#[cfg")).map(|row| row.split('"').nth(1).unwrap()).collect();
    // These need a box, so `tests/link` tries their roles.
    let of_peers = ["invite", "remove-peer", "peer-retry", "peer-skip"];
    assert_eq!(served, ROUTES.iter().map(|(_, page, ..)| page.split('?').next().unwrap()).chain(of_peers).collect());
}

#[test]
fn every_route_takes_its_role_by_session_or_by_bearer_token() {
    for (role, name) in ROLES.into_iter().zip(["vic", "olga", "ada"]) {
        for by_session in [true, false] {
            let (shop, routes) = troubled_shop();
            let client = if by_session { shop.browser(role) } else { shop.stranger.bearing(&token(role)) };
            let csrf = client.get("").field("csrf");
            for (method, page, least, entry) in routes {
                let (before, answer) = (shop.audit(), client.send(method, &page, &[("csrf", &csrf)]));
                let moves_on = method == "POST" && (by_session || page == "sign-out");
                let allowed = if moves_on { 303 } else { 200 };
                assert_eq!(answer.status, if role < least { 403 } else { allowed }, "{role} {page}: {}", answer.text());
                let logged = entry.filter(|_| role >= least).map(|action| format!("{name} {action}"));
                assert_eq!(shop.audit()[before.len()..], *logged.as_slice(), "{role} {page}");
            }
            assert_eq!(shop.erp.count(), usize::from(role >= Operator));
        }
    }
}

#[test]
fn with_no_token_pages_lead_to_sign_in_and_all_else_gets_401() {
    let (shop, routes) = troubled_shop();
    let before = shop.audit();
    let session = shop.browser(Admin);
    session.press(&session.get(""), "Sign out", &[]).says(200, "Access token");
    let unknown = [("GET", "nothing".to_owned(), Viewer, None), ("POST", "healthz".to_owned(), Viewer, None)];
    for (method, page, ..) in routes.chain(unknown) {
        for client in [&shop.stranger, &session] {
            let answer = client.send(method, &page, &[]);
            if method == "GET" && !["metrics", "refresh.js", "nothing"].contains(&page.as_str()) {
                assert!(answer.status == 303 && answer.header("location").starts_with("/ops/sign-in"), "{page}");
            } else {
                answer.says(401, "not signed in");
            }
        }
    }
    assert_eq!((shop.audit(), shop.erp.count()), (before, 0));
    assert_eq!(shop.stranger.get("healthz").says(200, "ok").html, "ok\n");
}

#[test]
fn a_change_must_be_a_post_from_one_of_our_own_pages() {
    let (shop, routes) = troubled_shop();
    let (admin, before) = (shop.browser(Admin), shop.audit());
    let (own, anothers) = (admin.get("").field("csrf"), shop.browser(Viewer).get("").field("csrf"));
    let elsewhere: [Client; 3] = [
        admin.with("sec-fetch-site", "cross-site"),
        admin.with("sec-fetch-site", "same-site"),
        admin.with("host", "shop.test:8788").with("origin", "http://shop.test:8080"),
    ];
    for (_, page, ..) in routes.filter(|(method, ..)| *method == "POST") {
        admin.post(&page, &[]).says(403, "nothing was changed");
        admin.post(&page, &[("csrf", &anothers)]).says(403, "nothing was changed");
        for client in &elsewhere {
            client.post(&page, &[("csrf", &own)]).says(403, "another site");
        }
        assert!([200, 405].contains(&admin.get(&page).status), "{page}");
        assert_eq!(admin.send("PUT", &page, &[("csrf", &own)]).status, 405);
    }
    assert_eq!((shop.audit(), shop.erp.count()), (before, 0));
    let here = admin.with("host", "shop.test:8788").with("origin", "http://shop.test:8788");
    assert_eq!(here.post("pause?endpoint=erp", &[("csrf", &own)]).status, 303);
}

#[test]
fn every_answer_forbids_foreign_code_frames_and_caches() {
    let (shop, routes) = troubled_shop();
    let admin = shop.browser(Admin);
    for page in routes.map(|(_, page, ..)| page).chain(["sign-in".into(), "nothing".into()]) {
        for answer in [admin.get(&page), shop.stranger.get(&page)] {
            let policy = answer.header("content-security-policy");
            assert!(policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'"));
            assert!(!policy.contains("unsafe") && !policy.contains('*'));
            assert_eq!(
                [answer.header("cache-control"), answer.header("x-content-type-options")],
                ["no-store", "nosniff"]
            );
        }
    }
}

#[test]
fn a_pause_of_all_sending_shows_on_every_page_and_only_its_own_button_ends_it() {
    let mut shop = DashboardShop::new();
    let (viewer, operator) = (shop.browser(Viewer), shop.browser(Operator));
    let form = operator.click(&operator.get("endpoints"), "Pause all sending");
    let stale = operator.press(&form, "Pause all sending", &[("reason", "<b>wrong prices")]);
    for page in ["", "events", "inbox", "quarantine", "endpoints", "audit"] {
        let shown = viewer.get(page);
        assert!(!shown.says(200, "All sending is paused.").html.contains("<b>wrong"), "{page}");
        assert!(shown.html.contains("wrong prices") && !shown.html.contains("Resume all sending"), "{page}");
    }
    shop.store.resume_all(&Actor::new("ada")).unwrap();
    shop.pass(crate::support::MINUTE);
    shop.store.pause_all(&Actor::new("ada")).unwrap();
    let fresh = operator.press(&stale, "Resume all sending", &[]);
    fresh.says(200, "paused again");
    operator.press(&fresh, "Resume all sending", &[]).says(200, "Sending has resumed");
    assert!(shop.store.status().unwrap().paused.is_none());
}

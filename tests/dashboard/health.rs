//! One account of health: the commands, the metrics and the pages agree.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{SystemTime, UNIX_EPOCH};

use sealpost::ops::AlertRules;
use sealpost::{Dashboard, Endpoint, Event, Invite, Role, Store};
use serde_json::{Value, json};

use crate::binary::Folder;
use crate::client::Client;
use crate::helpers::{DashboardShop, token};
use crate::support::{HOUR, MINUTE, SECRET, Shop, operator, response};

/// Gives a shop two endpoints and three tills, most of them well, and returns the state that each should show.
fn generate(shop: &mut Shop, random: &mut fastrand::Rng) -> BTreeMap<String, &'static str> {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_millis();
    let mut expected = BTreeMap::new();
    let mut pick =
        |faults: &[&'static str]| if random.u8(..3) == 0 { faults[random.usize(..faults.len())] } else { "ok" };
    for name in ["crm", "erp"] {
        let state = pick(&["stuck", "paused", "away"]);
        shop.store.add_endpoint(Endpoint::new(name, "http://127.0.0.1:9/", SECRET).types([name])).unwrap();
        let status =
            [("stuck", 422), ("away", 503)].into_iter().find(|(fault, _)| *fault == state).map_or(200, |it| it.1);
        shop.harness.transport(name).answer(move |_| response(status, ""));
        shop.send((0..8).map(|number| Event::new(name, number)));
        if state == "paused" {
            shop.store.pause_endpoint(name, &operator()).unwrap();
        }
        expected.insert(name.to_owned(), state);
    }
    for name in ["till-1", "till-2", "till-3"] {
        let fault = pick(&["invited", "silent", "paused", "in our inbox", "on the till", "cloned", "behind"]);
        shop.store.invite_peer(Endpoint::peer(name), &Invite::to("http://127.0.0.1:9"), &operator()).unwrap();
        let this = format!("WHERE endpoint = (SELECT number FROM sealpost_endpoints WHERE name = '{name}')");
        shop.execute(&format!("UPDATE sealpost_peers SET key = randomblob(32), contact_at = {now} {this}"));
        match fault {
            "invited" => shop.execute(&format!("UPDATE sealpost_peers SET key = NULL, contact_at = NULL {this}")),
            "silent" => shop.execute(&format!("UPDATE sealpost_peers SET contact_at = contact_at - 600000 {this}")),
            "cloned" => shop.execute(&format!("UPDATE sealpost_peers SET cloned_at = {now} {this}")),
            "on the till" => shop.execute(&format!("UPDATE sealpost_peers SET report = '{{\"quarantined\":1}}' {this}")),
            "behind" => shop.execute(&format!(
                r#"UPDATE sealpost_peers SET report = '{{"backlog":1,"oldest_seconds":1000}}' {this}"#
            )),
            "in our inbox" => shop.execute(&format!(
                "INSERT INTO sealpost_messages (source, id, type, status, received_at) VALUES ('{name}', '1', 'sale', 'quarantined', {now})"
            )),
            "paused" => assert!(shop.store.pause_endpoint(name, &operator()).unwrap()),
            _ => {}
        }
        expected.insert(name.to_owned(), if fault.contains(' ') { "stuck" } else { fault });
    }
    expected
}

#[test]
fn status_peer_list_the_metrics_and_the_pages_never_disagree() {
    let (folder, mut seen) = (Folder::empty(), BTreeSet::new());
    for seed in 0..40 {
        let mut shop = Shop::with_endpoints([]);
        shop.harness.clock().set(SystemTime::now() - 2 * HOUR);
        let expected = generate(&mut shop, &mut fastrand::Rng::with_seed(seed));
        let is_well = expected.values().all(|state| *state == "ok");
        seen.extend(expected.values().copied().chain(is_well.then_some("all is well")));

        let run = |args: &[&str]| folder.run(&[args, &["--db", shop.store.path().to_str().unwrap()]].concat());
        let (status, peers) = (run(&["status", "--json"]).json(), run(&["peer", "list", "--json"]).json());
        let (text, metrics) = (run(&["status"]).ok(), run(&["status", "--metrics"]).ok());
        let dashboard = Dashboard::builder().token("vic", Role::Viewer, token(Role::Viewer)).prefix("/ops");
        let client = Client::stranger(&dashboard.build(&Store::open(shop.store.path()).unwrap()).unwrap());
        let [overview, endpoints, peers_page] =
            ["", "endpoints", "peers"].map(|page| client.bearing(&token(Role::Viewer)).get(page).text());

        let troubles = status["troubles"].as_array().unwrap();
        let verdicts = [troubles.is_empty(), text.starts_with("all is well"), overview.contains("All is well.")];
        assert_eq!(verdicts, [is_well; 3], "seed {seed}: {text}");
        let gauges = Vec::from_iter(metrics.lines().filter(|line| line.starts_with("sealpost_trouble{")));
        assert_eq!((gauges.len(), BTreeSet::from_iter(&gauges).len()), (troubles.len(), troubles.len()), "seed {seed}");
        for (name, state) in &expected {
            let said = |list: &Value| {
                list.as_array().unwrap().iter().find(|it| it["name"] == *name).map(|it| it["state"].clone())
            };
            let lists = [&status["endpoints"], &status["sources"], &status["peers"], &peers];
            let (is_peer, badge) = (name.starts_with("till"), format!("{name} {state}"));
            assert_eq!(
                Vec::from_iter(lists.into_iter().filter_map(said)),
                vec![json!(state); if is_peer { 4 } else { 1 }]
            );
            assert!(
                metrics.contains(&format!("endpoint_info{{endpoint=\"{name}\",state=\"{state}\"}}")),
                "seed {seed}"
            );
            assert!(endpoints.contains(&badge), "seed {seed}: {endpoints}");
            let has_trouble = troubles.iter().any(|it| it["subject"].as_str().unwrap().ends_with(name));
            assert_eq!(
                [has_trouble, overview.contains(&badge)],
                [*state != "ok"; 2],
                "seed {seed}, {badge}: {overview}"
            );
            let row = peers_page.split(name.as_str()).nth(1).and_then(|rest| rest.split("till-").next());
            assert!(!is_peer || row.unwrap().contains(&format!(" {state} ")), "seed {seed}: {peers_page}");
        }
        let order = Vec::from_iter(peers.as_array().unwrap().iter().map(|peer| peer["state"] == "ok"));
        assert!(order.is_sorted(), "seed {seed}: {peers}");
    }
    assert_eq!(
        Vec::from_iter(seen),
        ["all is well", "away", "behind", "cloned", "invited", "ok", "paused", "silent", "stuck"]
    );
}

fn troubles(shop: &DashboardShop) -> Vec<String> {
    shop.store.status().unwrap().troubles.iter().map(|it| format!("{} {}", it.kind, it.subject)).collect()
}

#[test]
fn a_burst_is_no_alert_and_unrouted_events_count_at_no_filter() {
    let mut shop = DashboardShop::with(|erp| erp.when("data.total < 6"));
    shop.store.add_endpoint(Endpoint::custom("all")).unwrap();
    shop.store.set_alert_rules(&AlertRules::default().backlog(100)).unwrap();
    shop.emit((0..180).map(|total| Event::new("order.created", json!({ "total": total }))));
    assert_eq!(troubles(&shop), [] as [&str; 0]);
    shop.pass_without_running(2 * MINUTE);
    assert_eq!(troubles(&shop), ["no_relay file", "backlog endpoint all", "backlog outbox"]);
    shop.store.pause_endpoint("erp", &operator()).unwrap();
    shop.run();
    assert_eq!(shop.store.status().unwrap().troubles[0].message, "erp is paused (a test), with 6 events waiting");
}

#[test]
fn only_a_pattern_that_is_near_an_untaken_type_is_taken_for_a_typo() {
    let mut shop = DashboardShop::with(|erp| erp.types(["order.shipped", "refund.*"]));
    shop.store.add_endpoint(Endpoint::custom("pager").types(["sealpost.alert.*"])).unwrap();
    shop.send([Event::new("order.viewed", 1), Event::new("review.posted", 2)]);
    assert_eq!(troubles(&shop), [] as [&str; 0]);
    for typo in ["orders.*", "Order.Viewed", "order.veiwed", "order", "*.veiwed"] {
        shop.store.add_endpoint(Endpoint::custom("crm").types([typo])).unwrap();
        assert_eq!(troubles(&shop), ["untaken outbox"], "{typo}");
    }
}

#[test]
fn the_lists_show_types_filters_and_when_a_timer_is_due() {
    let folder = Folder::with("[endpoints.jobs]\nlocal = true\ntypes = [\"cart.*\"]\n");
    folder.run(&["peer", "invite", "till", "--url", "http://127.0.0.1:9", "--send", "cart.*"]).ok();
    folder.run(&["emit", "cart.left", r#"{"total":9}"#, "--delay", "1h"]).ok();
    let due_at = folder.run(&["events", "--json"]).json()["items"][0]["delayed_until"].clone();
    assert_eq!(folder.run(&["endpoint", "list", "--json"]).json()[0]["next_due_at"], due_at);
    folder.run(&["endpoint", "add", "till", "--peer", "--when", "data.total > 5"]).ok();
    let (endpoint, peer) =
        (&folder.run(&["endpoint", "list", "--json"]).json()[1], &folder.run(&["peer", "list", "--json"]).json()[0]);
    for (listed, first_due) in [(endpoint, &endpoint["next_due_at"]), (peer, &peer["outgoing"]["next_due_at"])] {
        assert_eq!(
            [&listed["types"], &listed["when"], first_due],
            [&json!(["cart.*"]), &json!("data.total > 5"), &due_at]
        );
    }
    let line =
        format!("till takes cart.*, when data.total > 5; 1 timer, the first due at {}", due_at.as_str().unwrap());
    assert!(["endpoint", "peer"].iter().all(|noun| folder.run(&[noun, "list"]).ok().contains(&line)));
}

//! A hub's view of its tills: in `status`, the metrics, the dashboard and the alerts.

use std::time::Duration;

use sealpost::ops::AlertRules;
use sealpost::{Role, Store};

use crate::binary::Folder;
use crate::helpers::{Hq, Till, peer_alerts, price, route, sale, visit};
use crate::support::{DAY, HOUR, MINUTE, operator};

/// `a-well` is up to date, `b-behind` has a wrong clock and holds two sales, `c-off` has not called for two hours,
/// and `d-new` has not joined.
fn fleet() -> Hq {
    let mut hq = Hq::new();
    hq.till("c-off").sync(&mut hq);
    hq.clock.advance(2 * HOUR);
    let (mut well, mut behind) = (hq.till("a-well"), hq.till("b-behind"));
    hq.code("d-new");
    hq.emit([price(1)]);
    well.sync(&mut hq);
    behind.clock.advance(3 * HOUR + 30 * MINUTE);
    behind.store.pause_endpoint("hq", &operator()).unwrap();
    behind.emit([sale(1), sale(2)]);
    behind.sync(&mut hq);
    hq
}

fn page(store: &Store, path: &str) -> String {
    let (status, text) = visit(store, Role::Viewer, "GET", path, "");
    assert_eq!(status, 200);
    text
}

#[test]
fn status_and_the_metrics_have_each_till_the_worst_first() {
    let hq = fleet();
    let peers = hq.store.status().unwrap().peers;
    let states: Vec<_> = peers.iter().map(|peer| format!("{} {}", peer.name, peer.state)).collect();
    assert_eq!(states, ["c-off silent", "d-new invited", "b-behind ok", "a-well ok"]);

    let text = hq.store.metrics().unwrap();
    let value = |series: &str| {
        let found = text.lines().find_map(|line| line.strip_prefix("sealpost_peer_")?.strip_prefix(series));
        found.unwrap_or_else(|| panic!("no {series} in\n{text}")).trim().parse::<f64>().unwrap()
    };
    let release = env!("CARGO_PKG_VERSION");
    assert_eq!(value(&format!(r#"info{{peer="c-off",state="silent",release="{release}"}}"#)), 1.0);
    assert_eq!(value(r#"outgoing_pending{peer="c-off"}"#), 1.0);
    assert_eq!(value(r#"outgoing_pending{peer="a-well"}"#), 0.0);
    assert_eq!(value(r#"reported_pending{peer="b-behind"}"#), 2.0);
    assert_eq!(value(r#"last_contact_timestamp_seconds{peer="d-new"}"#), 0.0);
    assert_eq!((value(r#"clock_error_seconds{peer="b-behind"}"#) / 60.0).round(), 210.0);
}

#[test]
fn the_dashboard_has_a_page_once_there_are_peers() {
    let alone = Hq::new();
    assert!(!page(&alone.store, "/endpoints").contains(">Peers</a>"));
    assert!(page(&alone.store, "/peers").contains("sealpost peer invite"));

    let hq = fleet();
    let overview = page(&hq.store, "/");
    assert!(page(&hq.store, "/endpoints").contains(">Peers</a>"));
    for words in ["“c-off” is silent", "peers#peer-c-off"] {
        assert!(overview.contains(words), "no {words} in {overview}");
    }
    let html = page(&hq.store, "/peers");
    let rows: Vec<_> = html.split("<tr id=\"peer-").skip(1).collect();
    assert_eq!(rows.len(), 4);
    for (row, words) in [(0, "2 h ago"), (1, "Its code expires in 23 h"), (2, "3 h ahead"), (2, ">2 ("), (3, "a-well")]
    {
        assert!(rows[row].contains(words), "no {words} in {}", rows[row]);
    }
}

#[test]
fn what_a_box_calls_its_release_stays_text_and_makes_no_label() {
    let hq = fleet();
    let sql = "UPDATE sealpost_peers SET release = '<b>1</b>'";
    hq.store.write(|tx| Ok(tx.execute(sql, [])?)).unwrap();
    assert!(!page(&hq.store, "/peers").contains("<b>"));
    assert!(hq.store.metrics().unwrap().contains(r#"{peer="a-well",state="ok",release="(other)"}"#));
}

#[test]
fn a_box_that_stays_silent_raises_an_alert_until_it_calls_or_is_paused() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    hq.code("never-joins");
    till.sync(&mut hq);
    hq.clock.advance(59 * MINUTE);
    assert!(peer_alerts(&hq.store).is_empty());
    hq.clock.advance(2 * MINUTE);
    assert_eq!(peer_alerts(&hq.store), ["peer_silent"]);

    // A till that was off must not blame its hub before it has tried to call.
    let mut till = Till::on(till.shop.switch_off_for(DAY));
    route(&till.store);
    assert!(peer_alerts(&till.store).is_empty());
    till.sync(&mut hq);
    assert!(peer_alerts(&hq.store).is_empty());

    hq.clock.advance(DAY);
    for (longest, alerts) in [(2 * DAY, 0), (Duration::ZERO, 0), (3 * MINUTE, 1)] {
        hq.store.set_alert_rules(&AlertRules::default().peer_silence(longest)).unwrap();
        assert_eq!(peer_alerts(&hq.store).len(), alerts, "{longest:?}");
    }
    hq.store.pause_endpoint("till-1", &operator()).unwrap();
    assert!(peer_alerts(&hq.store).is_empty());
}

#[test]
fn the_command_shows_the_worst_of_a_large_fleet_and_the_config_sets_the_alert() {
    let hub = Folder::with("[alerts]\npeer_silence = \"0s\"\n");
    let store = Store::builder(hub.path("shop.db")).relaxed_durability().open().unwrap();
    for number in 10..33 {
        let till = sealpost::Endpoint::peer(format!("till-{number}"));
        store.invite_peer(till, &crate::helpers::invite(), &operator()).unwrap();
    }
    crate::support::commit(&store, [price(1).only_to("till-32")]);
    let words = hub.run(&["status"]).ok();
    assert!(words.contains("LAST CONTACT") && words.contains("and 3 more, which `sealpost peer list`"), "{words}");
    assert!(words.contains("and 18 more of the kind `invited`"), "{words}");
    assert_eq!(words.matches("till-20").count(), 1, "{words}");
    assert!(words.contains("till-32"), "{words}");
    assert_eq!(hub.run(&["status", "--json"]).json()["peers"].as_array().unwrap().len(), 23);

    hub.configure("[alerts]\npeer_silence = \"1m\"\n");
    hub.run(&["init"]).fails(2, "peer_silence");
}

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use sealpost::ops::{AlertRules, Check, MessageSelection, Repair};
use sealpost::rusqlite::Connection;
use sealpost::{Chores, ChoresBuilder, Endpoint};
use serde_json::Value;

use crate::helpers::{created, erp, poison};
use crate::support::{HOUR, MINUTE, SECOND, Shop, operator};

/// A shop whose alerts go to a callback and to the endpoint `chat`.
struct Watched {
    shop: Shop,
    called: Arc<Mutex<Vec<String>>>,
}

impl Watched {
    fn new(rules: AlertRules) -> Self {
        Self::with(erp(), rules)
    }

    fn with(erp: Endpoint, rules: AlertRules) -> Self {
        let shop = Shop::with([erp, Endpoint::custom("chat").types(["none"])]);
        shop.store.set_alert_rules(&rules.endpoint("chat")).unwrap();
        let mut watched = Self { shop, called: Arc::default() };
        watched.restart(|chores| chores);
        watched
    }

    fn restart(&mut self, options: impl FnOnce(ChoresBuilder) -> ChoresBuilder) {
        let called = Arc::clone(&self.called);
        let chores = Chores::builder(&self.shop.store).on_alert(move |alert| {
            let change = if alert.resolved_at.is_some() { "resolved" } else { "fired" };
            called.lock().push(format!("{change} {} {}", alert.kind, alert.subject));
        });
        self.shop.harness.use_chores(options(chores)).unwrap();
    }

    /// Gives every chore several looks at the file, in 40 s.
    fn look(&mut self) {
        (0..4).for_each(|_| self.shop.pass(10 * SECOND));
    }

    fn sent(&mut self) -> Vec<Value> {
        let attempts = self.shop.harness.transport("chat").attempts();
        attempts.iter().map(|delivery| serde_json::from_slice(&delivery.body).unwrap()).collect()
    }

    /// Asserts all that the callback and the endpoint have been told so far.
    #[track_caller]
    fn has_told(&mut self, expected: &[impl AsRef<str>]) {
        self.look();
        let told = |event: &Value| {
            let [event_type, kind, subject] =
                [&event["type"], &event["data"]["kind"], &event["data"]["subject"]].map(|text| text.as_str().unwrap());
            format!("{} {kind} {subject}", event_type.strip_prefix("sealpost.alert.").unwrap())
        };
        let expected: Vec<_> = expected.iter().map(AsRef::as_ref).collect();
        assert_eq!(self.sent().iter().map(told).collect::<Vec<_>>(), expected);
        assert_eq!(*self.called.lock(), expected);
    }

    /// Asserts that the alert fires once, a restart notwithstanding, and resolves once after `cure`.
    #[track_caller]
    fn fires_once_until(&mut self, alert: &str, cure: impl FnOnce(&mut Shop)) {
        let changes = [format!("fired {alert}"), format!("resolved {alert}")];
        self.has_told(&changes[..1]);
        self.restart(|chores| chores);
        self.has_told(&changes[..1]);
        assert_eq!(self.shop.status().alerts.len(), 1);
        cure(&mut self.shop);
        self.has_told(&changes);
        assert!(self.shop.status().alerts.is_empty());
    }

    #[track_caller]
    fn is_quiet(&mut self) {
        self.has_told(&[""; 0]);
    }
}

fn resume(shop: &mut Shop) {
    shop.store.resume_endpoint("erp", &operator()).unwrap();
}

fn paused(erp: Endpoint, rules: AlertRules) -> Watched {
    let watched = Watched::with(erp, rules);
    watched.shop.store.pause_endpoint("erp", &operator()).unwrap();
    watched
}

#[test]
fn oldest_age_counts_from_the_due_time() {
    let mut watched = paused(erp(), AlertRules::default());
    watched.shop.send([created(1).delay(HOUR)]);
    watched.shop.pass(HOUR + 14 * MINUTE);
    watched.is_quiet();
    watched.fires_once_until("oldest_age endpoint erp", resume);
}

#[test]
fn backlog_depth() {
    let mut watched = paused(erp(), AlertRules::default().backlog(10));
    watched.shop.send((0..9).map(created));
    watched.is_quiet();
    watched.shop.send([created(9)]);
    watched.fires_once_until("backlog endpoint erp", resume);
}

#[test]
fn a_backlog_that_hovers_at_its_limit_fires_once() {
    let mut watched = paused(erp(), AlertRules::default().backlog(10));
    watched.shop.send((0..9).map(created));
    watched.shop.pass(MINUTE);
    for _ in 0..3 {
        let id = watched.shop.send([created(9)]).remove(0);
        watched.look();
        watched.shop.repair(&id, &Repair::skip());
        watched.has_told(&["fired backlog endpoint erp"]);
    }
}

#[test]
fn a_quarantined_event_and_the_next_one_after_its_repair() {
    let mut watched = Watched::new(AlertRules::default());
    watched.shop.refuse_poison("erp");
    let ids = watched.shop.send([poison(1), poison(2)]);
    watched.fires_once_until("quarantine endpoint erp", |shop| {
        ids.iter().for_each(|id| shop.repair(id, &Repair::skip()));
    });
    watched.shop.send([poison(3)]);
    watched.has_told(&["fired", "resolved", "fired"].map(|change| format!("{change} quarantine endpoint erp")));
}

#[test]
fn a_quarantined_message() {
    let mut watched = Watched::new(AlertRules::default());
    watched.shop.receive("a", "bad", 1);
    watched.fires_once_until("quarantine source pay", |shop| {
        shop.store.repair_inbox(&MessageSelection::default(), &Repair::skip(), &operator()).unwrap();
    });
}

#[test]
fn a_message_that_waits_too_long() {
    let mut watched = Watched::new(AlertRules::default().oldest_age(20 * SECOND));
    watched.shop.receive("a", "flaky", 1);
    watched.fires_once_until("oldest_age source pay", |shop| {
        let mut selection = MessageSelection::default();
        selection.ids = vec!["a".into()];
        shop.store.repair_inbox(&selection, &Repair::skip(), &operator()).unwrap();
    });
}

#[test]
fn an_endpoint_away() {
    let mut watched = Watched::new(AlertRules::default());
    watched.shop.answer("erp", 503);
    watched.shop.send((0..6).map(created));
    watched.fires_once_until("endpoint_away endpoint erp", |shop| {
        shop.answer("erp", 200);
        shop.pass(MINUTE);
    });
}

#[test]
fn a_source_gone_silent() {
    let mut watched = Watched::new(AlertRules::default().silence("pay", 6 * HOUR));
    watched.shop.receive("a", "paid", 1);
    watched.shop.pass(6 * HOUR - MINUTE);
    watched.is_quiet();
    watched.fires_once_until("source_silent source pay", |shop| shop.receive("b", "paid", 1));
}

#[test]
fn a_source_that_never_spoke_is_silent_from_the_installation() {
    let mut watched = Watched::new(AlertRules::default().silence("pay", 6 * HOUR));
    watched.is_quiet();
    watched.shop.pass(6 * HOUR);
    watched.has_told(&["fired source_silent source pay"]);
}

#[test]
fn a_failed_reconciliation() {
    let mut watched = Watched::new(AlertRules::default());
    let execute = |shop: &Shop, sql| shop.store.write(|tx| Ok(tx.execute_batch(sql)?)).unwrap();
    execute(&watched.shop, "CREATE TABLE orders (id); INSERT INTO orders VALUES (1)");
    let check = Check::missing_event("orders", "SELECT id, NULL FROM orders", "order", "order.created").every(SECOND);
    watched.restart(|chores| chores.checks([check]));
    watched.has_told(&["fired reconciliation check orders"]);
    watched.shop.send([created(1)]);
    watched.has_told(&["fired reconciliation check orders", "resolved reconciliation check orders"]);
}

#[test]
fn a_long_reader_that_pins_the_wal_is_warned_of_and_the_wal_shrinks_once_it_ends() {
    const LIMIT: u64 = 1 << 20;
    let mut watched = Watched::new(AlertRules::default().wal_bytes(LIMIT));
    let grow = |shop: &Shop| {
        let sql = "CREATE TABLE IF NOT EXISTS photos (bytes); INSERT INTO photos VALUES (zeroblob(2 << 20))";
        shop.store.write(|tx| Ok(tx.execute_batch(sql)?)).unwrap();
        assert!(shop.status().wal_bytes > LIMIT);
    };
    grow(&watched.shop);
    watched.is_quiet();

    let reader = Connection::open(watched.shop.store.path()).unwrap();
    reader.execute_batch("BEGIN").unwrap();
    reader.query_row("SELECT count(*) FROM photos", [], |_| Ok(())).unwrap();
    grow(&watched.shop);
    watched.fires_once_until("wal file", |_| drop(reader));
    assert!(watched.shop.status().wal_bytes < LIMIT);
}

#[test]
fn impact_words_the_alert_and_the_status_keeps_its_figures_fresh() {
    let erp = erp().impact("{count} confirmed orders have no stock reservation");
    let mut watched = paused(erp, AlertRules::default().oldest_age(40 * MINUTE));
    watched.shop.send((0..12).map(created));
    watched.shop.pass(40 * MINUTE);
    let words = "12 confirmed orders have no stock reservation, the oldest for 40 min";
    assert_eq!(watched.sent()[0]["data"]["text"], words);
    assert_eq!(watched.sent()[0]["data"]["next"], "sealpost endpoint resume erp");

    watched.shop.send([created(12)]);
    watched.shop.pass(3 * HOUR);
    assert_eq!(watched.shop.status().alerts[0].message, words.replace("12", "13").replace("40 min", "3 h"));
    resume(&mut watched.shop);
    watched.look();
    assert_eq!(watched.sent()[1]["data"]["text"], format!("Resolved: {words}"));
}

#[test]
fn trouble_at_the_alerts_own_endpoint_is_told_to_the_callback_and_makes_no_more_events() {
    for (status, kinds) in [(503, &["oldest_age", "backlog"][..]), (422, &["quarantine"])] {
        let mut watched = Watched::new(AlertRules::default().backlog(1));
        watched.shop.answer("chat", status);
        watched.shop.receive("a", "bad", 1);
        for _ in 0..10 {
            watched.look();
            watched.shop.pass(HOUR);
        }
        watched.shop.harness.assert_emitted_once("sealpost.alert.*");
        let about_chat = kinds.iter().map(|kind| format!("fired {kind} endpoint chat"));
        let expected: Vec<_> = ["fired quarantine source pay".to_owned()].into_iter().chain(about_chat).collect();
        assert_eq!(*watched.called.lock(), expected);
    }
}

#[test]
fn neither_a_refused_alert_nor_the_reply_to_one_leads_to_another() {
    for status in [422, 200] {
        let mut watched = Watched::new(AlertRules::default());
        watched.shop.store.add_endpoint(Endpoint::custom("chat").types(["none"]).reply(true)).unwrap();
        watched.shop.answer("chat", status);
        watched.restart(|chores| chores.checks([Check::late_delivery("late", MINUTE)]));
        watched.shop.receive("a", "bad", 1);
        for _ in 0..3 {
            watched.look();
            watched.shop.pass(HOUR);
        }
        assert!(watched.called.lock().iter().any(|call| call.ends_with(" chat")), "{:?}", watched.called);
        watched.shop.harness.assert_emitted_once("sealpost.alert.*");
    }
}

#[test]
fn an_alert_goes_to_its_endpoint_alone_and_is_not_lost_when_the_payload_rules_refuse_it() {
    let mut watched = Watched::with(Endpoint::custom("erp"), AlertRules::default());
    watched.shop.receive("a", "bad", 1);
    watched.has_told(&["fired quarantine source pay"]);
    assert!(watched.shop.harness.transport("erp").attempts().is_empty());

    watched.shop.store.set_denied_fields(["text"]).unwrap();
    watched.shop.refuse_poison("erp");
    watched.shop.send([poison(1)]);
    watched.look();
    assert_eq!((watched.sent().len(), watched.called.lock().len()), (1, 2));
}

#[test]
fn a_callback_that_panics_raises_no_alert_of_its_own() {
    let mut watched = Watched::new(AlertRules::default());
    watched.restart(|chores| chores.on_alert(|_| panic!("on purpose")));
    watched.shop.receive("a", "bad", 1);
    watched.look();
    assert_eq!((watched.shop.store.alerts().unwrap().len(), watched.sent().len()), (1, 1));
}

#[test]
fn rules_that_cannot_work_are_refused_by_name() {
    let (shop, rules) = (Shop::new(), AlertRules::default);
    for (rules, cause) in [
        (rules().endpoint("pager"), "pager"),
        (rules().silence("paypal", HOUR), "\"paypal\", which is not a source"),
        (rules().backlog(0), "backlog is zero"),
        (rules().oldest_age(Duration::ZERO), "oldest_age is zero"),
    ] {
        let error = shop.store.set_alert_rules(&rules).unwrap_err().to_string();
        assert!(error.starts_with("alerts: ") && error.contains(cause), "{error}");
    }
}

#[test]
fn the_file_keeps_500_resolved_alerts() {
    let shop = Shop::new();
    let check =
        |ids: &'static [&str]| Check::custom("c", move |_, _| Ok(ids.iter().map(|id| id.to_string()).collect()));
    for _ in 0..510 {
        shop.store.reconcile(&[check(&["1"])]).unwrap();
        shop.store.reconcile(&[check(&[])]).unwrap();
    }
    shop.store.reconcile(&[check(&["1"])]).unwrap();
    assert_eq!(shop.store.alerts().unwrap().iter().filter(|alert| alert.resolved_at.is_some()).count(), 500);
}

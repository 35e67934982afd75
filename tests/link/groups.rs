//! Groups: one code for many boxes, a box that joins by itself, and what a hub accepts.

use std::collections::BTreeSet;
use std::time::Duration;

use sealpost::internals::{join_by, join_by_itself};
use sealpost::ops::{MessageSelection, Repair, Retention};
use sealpost::{Endpoint, Event, Role, Store};

use crate::helpers::{Hq, Till, boot, image, invite, numbers, peer_alerts, price, route, sale, start, visit};
use crate::support::{DAY, FileShop, column, number, operator, value};

fn north() -> Endpoint {
    Endpoint::peer("north").types(["price.*"])
}

fn waiting(code: &str) -> FileShop {
    let shop = FileShop::at(start());
    shop.store.join_hub_later(code, Endpoint::peer("hq")).unwrap();
    shop
}

fn try_to_join(shop: &FileShop, hq: &mut Hq) -> bool {
    join_by_itself(&shop.store, "hq", |request| Some(hq.hub.respond(request))).unwrap()
}

fn names(store: &Store) -> Vec<String> {
    BTreeSet::from_iter(store.peers().unwrap().into_iter().map(|peer| peer.name)).into_iter().collect()
}

#[test]
fn a_groups_settings_bind_its_boxes_from_their_first_event_and_change_for_all() {
    let mut hq = Hq::new();
    let code = hq.group(north().when("data.n > 1"), 2);
    let mut tills = [hq.member(&code), hq.member(&code)];
    hq.emit([price(1), price(2)]);
    hq.store.add_group(north().when("data.n > 3")).unwrap();
    hq.emit([price(3), price(4)]);
    for till in &mut tills {
        till.emit([sale(7)]);
        till.sync(&mut hq);
        assert_eq!(numbers(&till.store, "hq"), [2, 4]);
    }
    assert_eq!((numbers(&hq.store, "north-1"), numbers(&hq.store, "north-2")), (vec![7], vec![7]));
    let peer = hq.store.peer("north-2").unwrap();
    assert!(peer.group.as_deref() == Some("north") && peer.host.is_some() && peer.managed, "{peer:?}");

    let own = || hq.store.add_endpoint(hq.store.endpoint("north-1").unwrap().types(["*"]));
    assert!(own().unwrap_err().to_string().contains("has the settings of group north"));
    hq.store.set_peer_group("north-1", None, &operator()).unwrap();
    own().unwrap();
    assert_eq!(hq.store.peer("north-1").unwrap().accept.unwrap(), ["sale.*"]);
}

#[test]
fn the_hub_gives_no_name_that_is_or_was_in_use() {
    let mut hq = Hq::new();
    let code = hq.group(north(), 5);
    hq.store.add_endpoint(Endpoint::custom("north-2")).unwrap();
    hq.member(&code);
    hq.store.remove_peer("north-1", true, &operator()).unwrap();
    hq.member(&code);
    assert_eq!(names(&hq.store), ["north-3"]);
}

#[test]
fn a_join_whose_answer_is_lost_uses_the_code_once_and_an_image_from_then_gets_a_name_of_its_own() {
    let mut hq = Hq::new();
    let code = hq.group(north(), 2);
    let first = waiting(&code);
    assert!(!join_by_itself(&first.store, "hq", |request| Some(hq.hub.respond(request)).and(None)).unwrap());
    let bytes = image(&first);
    assert!(try_to_join(&first, &mut hq));
    assert_eq!((names(&hq.store).len(), hq.store.group_codes().unwrap()[0].uses_left), (1, 1));
    let mut first = Till::on(first);
    first.sync(&mut hq);

    let copy = boot(start(), |path| std::fs::write(path, &bytes).unwrap());
    assert!(!try_to_join(&copy, &mut hq) && try_to_join(&copy, &mut hq));
    assert_eq!(copy.store.peer("hq").unwrap().known_as.unwrap(), "north-2");
    let origin = |store| value::<String>(store, "SELECT id FROM sealpost_origin_ids ORDER BY number DESC");
    assert_ne!(origin(&first.store), origin(&copy.store));
}

#[test]
fn a_code_that_will_not_do_says_so_and_the_sales_wait_for_one_that_does() {
    let mut hq = Hq::new();
    let used = hq.group(north(), 1);
    hq.member(&used);
    let closed = hq.store.invite_group("north", 7, &invite(), &operator()).unwrap().code;
    let seven = hq.store.group_codes().unwrap().into_iter().find(|code| code.uses_left == 7).unwrap();
    hq.store.close_code(&seven, &operator()).unwrap();
    let expired = hq.group(north(), 3);
    hq.clock.advance(2 * DAY);

    let shop = FileShop::at(start());
    shop.store.add_endpoint(Endpoint::local("printer").types(["*"])).unwrap();
    shop.emit([sale(1)]);
    let file = shop.path("join.code");
    for (code, cause) in
        [(used, "used up"), (closed, "closed"), (expired, "expired"), ("sealpost1_".into(), "cut short")]
    {
        std::fs::write(&file, format!("\u{feff}{code}\r\n")).unwrap();
        if cause == "used up" {
            shop.store.join_hub_later(format!("file:{}", file.display()), Endpoint::peer("hq")).unwrap();
        }
        assert!(!try_to_join(&shop, &mut hq));
        let troubles = shop.store.status().unwrap().troubles;
        assert!(
            troubles.iter().any(|it| it.message.contains(cause) && it.message.contains("not joined")),
            "{troubles:?}"
        );
    }
    shop.emit([sale(2)]);
    route(&shop.store);
    shop.clock.advance(400 * DAY);
    assert_eq!(shop.store.prune(&Retention::default().trust_clock()).unwrap().events, 0);

    std::fs::write(&file, hq.group(north(), 1)).unwrap();
    assert!(try_to_join(&shop, &mut hq));
    shop.emit([sale(3)]);
    Till::on(shop).sync(&mut hq);
    assert_eq!(numbers(&hq.store, "north-2"), [1, 2, 3]);
}

#[test]
fn what_another_endpoint_had_before_the_box_was_to_join_is_not_sent_again() {
    let mut hq = Hq::new();
    let shop = FileShop::at(start());
    shop.emit([sale(1)]);
    shop.store.add_endpoint(Endpoint::custom("old-webhook")).unwrap();
    shop.emit([sale(2)]);
    route(&shop.store);
    shop.store.join_hub_later(hq.group(north(), 1), Endpoint::peer("hq")).unwrap();
    shop.emit([sale(3)]);
    assert!(try_to_join(&shop, &mut hq));
    Till::on(shop).sync(&mut hq);
    assert_eq!(numbers(&hq.store, "north-1"), [1, 3]);
}

#[test]
fn a_box_joins_once_though_either_side_removes_the_other() {
    let mut hq = Hq::new();
    let code = hq.group(north(), 9);
    let shop = waiting(&code);
    assert!(try_to_join(&shop, &mut hq));
    hq.store.remove_peer("north-1", true, &operator()).unwrap();
    shop.store.join_hub_later("file:deleted-since", Endpoint::peer("hq")).unwrap();
    assert!(try_to_join(&shop, &mut hq));
    let kept = shop.store.peer("hq").unwrap();
    assert!(kept.managed && kept.types == ["sale.*"], "{kept:?}");

    shop.store.remove_peer("hq", true, &operator()).unwrap();
    shop.store.join_hub_later(&code, Endpoint::peer("hq")).unwrap();
    assert!(names(&shop.store).is_empty() && names(&hq.store).is_empty());
}

#[test]
fn a_type_that_is_not_accepted_is_quarantined_and_no_retry_lets_it_through() {
    let mut hq = Hq::new();
    let (code, shop) = (hq.group(north(), 1), FileShop::at(start()));
    let hub = Endpoint::peer("hq").types(["*"]).body(sealpost::BodyFormat::Payload);
    join_by(&shop.store, &code, &hub, |request| Some(hq.hub.respond(request))).unwrap();
    let posing = [r#"{"type":"refund.made","data":1}"#, r#"{"type":"sale.made","data":1,"type":"refund.made"}"#];
    shop.emit([Event::new("refund.made", 1), Event::from_json("sale.made", r#"{"type":"cash"}"#)]);
    shop.emit(posing.map(|body| Event::from_json("sale.made", body)));
    Till::on(shop).sync(&mut hq);
    let statuses = || column::<String>(&hq.store, "SELECT status FROM sealpost_inbox ORDER BY position");
    assert_eq!(statuses(), ["quarantined", "pending", "quarantined", "quarantined"]);

    let mut refund = MessageSelection::default();
    refund.event_type = Some("refund.*".into());
    let retry = || hq.store.repair_inbox(&refund, &Repair::retry(), &operator());
    assert!(retry().unwrap_err().to_string().contains("north-1 may not send refund.made"));
    hq.store.add_group(north().accept(["*"])).unwrap();
    assert_eq!(retry().unwrap().count, 1);
}

#[test]
fn a_box_with_sales_and_nowhere_to_send_them_says_so_on_both_sides_and_sends_them_once_it_may() {
    let mut hq = Hq::new();
    hq.store.add_group(north()).unwrap();
    let code = hq.store.invite_group("north", 1, &invite(), &operator()).unwrap().code;
    let mut till = hq.member(&code);
    till.sync(&mut hq);
    till.emit([sale(1)]);
    till.sync(&mut hq);
    for (store, peer) in [(&hq.store, "north-1"), (&till.store, "hq")] {
        assert_eq!(
            (peer_alerts(store), store.peer(peer).unwrap().state.to_string()),
            (vec!["peer_untaken".into()], "untaken".into())
        );
        assert!(store.status().unwrap().troubles[0].message.contains("sale.made"));
    }
    hq.store.add_group(north().accept(["sale.*"])).unwrap();
    till.emit([sale(2)]);
    till.sync(&mut hq);
    assert_eq!(numbers(&hq.store, "north-1"), [1, 2]);
    assert!(peer_alerts(&hq.store).is_empty() && peer_alerts(&till.store).is_empty());
}

#[test]
fn a_hub_cannot_make_a_box_send_or_obey_what_its_code_did_not_say() {
    let mut hq = Hq::new();
    let (_, code) = (hq.group(north(), 1), hq.code("laptop"));
    let mut laptop = hq.member(&code);
    hq.store.set_peer_group("laptop", Some("north"), &operator()).unwrap();
    laptop.emit([sale(1)]);
    laptop.sync(&mut hq);
    let peer = hq.store.peer("laptop").unwrap();
    assert!(numbers(&hq.store, "laptop").is_empty() && !peer.managed && peer.state.to_string() == "untaken");

    laptop.clock.advance(400 * DAY);
    laptop.store.prune(&Retention::default().trust_clock()).unwrap();
    laptop.sync(&mut hq);
    assert!(peer_alerts(&hq.store).is_empty());
}

#[test]
fn a_restore_keeps_groups_members_and_closed_codes() {
    let mut hq = Hq::new();
    let code = hq.group(north(), 9);
    let (backup, file) = (hq.path("backup.db"), hq.store.path().to_owned());
    hq.store.backup(&backup).unwrap();
    let (_, mut kept) = (hq.member(&code), hq.member(&code));
    let later = hq.group(Endpoint::peer("south"), 9);
    hq.store.set_peer_group("north-2", Some("south"), &operator()).unwrap();
    hq.store.close_code(&hq.store.code_of_peer("north-1").unwrap().unwrap(), &operator()).unwrap();
    hq.store.remove_peer("north-1", true, &operator()).unwrap();
    let Hq { shop: FileShop { store, folder: _folder, .. }, hub } = hq;
    drop((store, hub));
    Store::restore(&file, &backup, &operator()).unwrap();

    let mut hq = Hq::on(boot(start(), |path| drop(std::fs::copy(&file, path))));
    assert!(hq.join(&FileShop::at(start()).store, &code).unwrap_err().to_string().contains("closed"));
    hq.member(&later);
    let again = hq.group(north(), 1);
    hq.member(&again);
    assert_eq!(names(&hq.store), ["north-2", "north-3", "south-1"]);
    kept.emit([sale(1)]);
    kept.sync(&mut hq);
    assert_eq!(
        (hq.store.peer("north-2").unwrap().group.unwrap(), numbers(&hq.store, "north-2")),
        ("south".into(), vec![1])
    );
}

#[test]
fn only_an_admin_invites_and_removes_in_the_dashboard() {
    let mut hq = Hq::new();
    hq.store.add_group(north()).unwrap();
    let post = |hq: &Hq, role, path: &str, form: &str| visit(&hq.store, role, "POST", path, form);
    assert_eq!(post(&hq, Role::Operator, "/invite?group=north", "").0, 403);
    let (status, again) = post(&hq, Role::Admin, "/invite?group=north", "uses=twenty");
    assert!(status == 400 && again.contains("value=\"twenty\""), "{again}");
    let (_, page) = post(&hq, Role::Admin, "/invite?group=north", "uses=3&expires=30d");
    let code = page.split_once("id=\"code\">").unwrap().1.split('<').next().unwrap();
    hq.clock.advance(Duration::from_secs(29 * 86_400));
    (0..2).for_each(|_| drop(hq.member(code)));
    assert_eq!(post(&hq, Role::Admin, "/invite", "name=lone&send=price.*,+menu.*&accept=sale.*").0, 200);
    assert_eq!(hq.store.peer("lone").unwrap().types, ["price.*", "menu.*"]);

    assert!(!visit(&hq.store, Role::Operator, "GET", "/peers", "").1.contains("remove-peer"));
    assert!(visit(&hq.store, Role::Admin, "GET", "/remove-peer?peer=north-1", "").1.contains("lets 1 more box join"));
    assert_eq!(post(&hq, Role::Operator, "/remove-peer?peer=north-1", "stolen=1").0, 403);
    assert!(post(&hq, Role::Admin, "/remove-peer?peer=north-1", "stolen=1").1.contains("north-2"));
    assert!(
        !hq.store.group_codes().unwrap()[0].is_open && number(&hq.store, "SELECT count(*) FROM sealpost_peers") == 2
    );
}

#[test]
fn a_box_that_joins_under_a_new_name_sends_again_only_what_the_hub_has_lost() {
    let mut hq = Hq::new();
    let code = hq.group(Endpoint::peer("north"), 9);
    let before = image(&hq);
    let [first, second] = [1, 2].map(|number| {
        let mut till = hq.member(&code);
        till.emit([sale(number)]);
        till.sync(&mut hq);
        till
    });
    let mut hq = Hq::on(boot(hq.clock.now(), |path| std::fs::write(path, &before).unwrap()));
    let mut rejoin = |till: Till| {
        hq.join(&till.store, &code).unwrap();
        let mut till = Till::on(till.shop);
        till.sync(&mut hq);
        till
    };
    let [second, _] = [second, first].map(&mut rejoin);
    let second = rejoin(second);
    assert_eq!(["north-1", "north-2", "north-3"].map(|name| numbers(&hq.store, name)), [vec![2], vec![1], vec![]]);

    let error = join_by(&second.store, &code, &Endpoint::peer("hub"), |_| None).unwrap_err().to_string();
    assert!(error.contains("--as hq"), "{error}");
}

//! Codes, keys and names.

use sealpost::internals::join_by;
use sealpost::ops::PeerState;
use sealpost::{Endpoint, Inbox, Invite, Source};

use crate::helpers::{Hq, Till, invite, numbers, price, sale, start};
use crate::support::{DAY, FileShop, SECRET, operator};

#[track_caller]
fn assert_refused<T>(result: sealpost::Result<T>, words: &str) {
    let error = result.err().expect("it is refused").to_string();
    assert!(error.contains(words) && error.lines().count() == 2, "{error}");
}

#[test]
fn a_code_works_once_and_not_when_it_is_old_replaced_or_mistyped() {
    let mut hq = Hq::new();
    let [first, second] = [(); 2].map(|()| FileShop::at(start()));
    let (replaced, code, late) = (hq.code("till-1"), hq.code("till-1"), hq.code("till-2"));
    assert_refused(hq.join(&first.store, &replaced), "a newer one has replaced it");
    assert_refused(hq.join(&first.store, &code[..code.len() - 1]), "mistyped");
    assert_refused(hq.join(&first.store, &code.replace("sealpost1_", "sealpost2_")), "newer release");
    assert_refused(hq.join(&hq.store.clone(), &code), "this same file");
    hq.join(&first.store, &code).unwrap();
    assert_refused(hq.join(&second.store, &code), "has been used");
    hq.clock.advance(2 * DAY);
    assert_refused(hq.join(&second.store, &late), "has expired");
    assert!(second.store.peers().unwrap().is_empty() && second.store.endpoints().unwrap().is_empty());
}

#[test]
fn a_join_whose_answer_is_lost_works_again_from_that_box_alone() {
    let mut hq = Hq::new();
    let (shop, code) = (FileShop::at(start()), hq.code("till-1"));
    let lost =
        join_by(&shop.store, &code, &Endpoint::peer("hq"), |request| Some(hq.hub.respond(request)).filter(|_| false));
    assert_refused(lost, "broke");
    assert_refused(hq.join(&FileShop::at(start()).store, &code), "has been used");
    hq.join(&shop.store, &code).unwrap();
    shop.emit([sale(1)]);
    Till::on(shop).sync(&mut hq);
    assert_eq!(numbers(&hq.store, "till-1"), [1]);
}

#[test]
fn a_new_key_shuts_out_the_old_and_keeps_both_backlogs() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    till.emit([sale(1)]);
    till.sync(&mut hq);
    let code = hq.store.rekey_peer("till-1", &invite(), &operator()).unwrap().code;
    till.emit([sale(2)]);
    hq.emit([price(1)]);
    till.sync(&mut hq);
    assert_eq!((numbers(&hq.store, "till-1"), numbers(&till.store, "hq")), (vec![1], vec![]));
    let hub = till.store.peer("hq").unwrap();
    assert!(hub.state == PeerState::Failing && hub.cause.unwrap().contains("join again under the same name"));

    hq.join(&till.store, &code).unwrap();
    let mut till = Till::on(till.shop);
    till.sync(&mut hq);
    assert_eq!((numbers(&hq.store, "till-1"), numbers(&till.store, "hq")), (vec![1, 2], vec![1]));
    for store in [&hq.store, &till.store] {
        store
            .write(|tx| Ok(tx.execute("UPDATE sealpost_inbox SET status = 'done' WHERE status = 'pending'", [])?))
            .unwrap();
    }
    assert_eq!([hq.store.peer("till-1").unwrap().state, till.store.peer("hq").unwrap().state], [PeerState::Ok; 2]);
}

#[test]
fn a_removed_box_keeps_its_sales_and_raises_an_alert() {
    let mut hq = Hq::new();
    let mut till = hq.till("till-1");
    hq.emit([price(1)]);
    assert_refused(hq.store.remove_peer("till-1", false, &operator()), "--cancel-backlog");
    assert_eq!(hq.store.remove_peer("till-1", true, &operator()).unwrap(), 1);
    till.emit([sale(1)]);
    till.sync(&mut hq);
    let status = till.store.status().unwrap();
    assert!(status.alerts.iter().any(|alert| alert.message.contains("the peer was removed")), "{:?}", status.alerts);

    let code = hq.code("till-1");
    hq.join(&till.store, &code).unwrap();
    Till::on(till.shop).sync(&mut hq);
    assert_eq!(numbers(&hq.store, "till-1"), [1]);
}

#[test]
fn a_name_has_one_use() {
    let mut hq = Hq::new();
    let till = hq.till("till-1");
    let (store, actor) = (&hq.store, operator());
    store.add_endpoint(Endpoint::custom("erp")).unwrap();
    drop(Inbox::builder(store).source(Source::standard("shop", SECRET)).start().unwrap());
    let invited = |name| store.invite_peer(Endpoint::peer(name), &invite(), &actor);
    assert_refused(invited("erp"), "an endpoint has the name");
    assert_refused(invited("shop"), "a source has the name");
    assert_refused(invited("till-1"), "peer rekey till-1");
    assert_refused(invited("till 1"), "cannot be used");
    assert_refused(store.add_endpoint(Endpoint::custom("till-1")), "a peer has this name");
    assert_refused(store.add_endpoint(Endpoint::local("till-1")), "a peer has this name");
    assert_refused(store.add_endpoint(Endpoint::peer("till-9")), "there is no peer");
    assert_refused(store.add_endpoint(Endpoint::peer("till-1").reply(true)), "no effect on a peer");
    assert_refused(Inbox::builder(store).source(Source::standard("till-1", SECRET)).start(), "name of a peer");
    assert_refused(store.remove_peer("erp", false, &actor), "there is no peer");
    assert_refused(till.store.forward_peer("hq", Some("hq"), &actor), "back to it");
    assert_refused(till.store.rekey_peer("hq", &invite(), &actor), "is a hub");
    for url in ["hq.example", "ftp://hq.example", "http://0.0.0.0:80", "https://ann:pw@hq.example"] {
        assert_refused(store.invite_peer(Endpoint::peer("till-2"), &Invite::to(url), &actor), "the hub's address");
    }
    assert_eq!(store.peers().unwrap().len(), 1);
}

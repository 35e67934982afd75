//! What real APIs ask for. A kind that cannot do it refuses the setting, so that none is ignored.

use sealpost::ops::Repair;
use sealpost::{Endpoint, Mail};

use crate::destinations::{Kind, NAME};
use crate::shop::{Shop, order};
use crate::support::{HOUR, Provider};

/// Returns whether the endpoint took the change. Only a webhook may.
fn set_or_refused(shop: &Shop, setting: &str, change: impl FnOnce(Endpoint) -> Endpoint) -> bool {
    let endpoint = change(shop.destination.endpoint());
    let is_webhook = endpoint.display_url().is_some_and(|url| url.starts_with("http")) && !endpoint.is_peer();
    match shop.store.add_endpoint(endpoint) {
        Ok(_) => assert!(is_webhook, "{setting} was taken"),
        Err(error) => assert!(!is_webhook && error.to_string().contains(setting), "{error}"),
    }
    is_webhook
}

pub fn answer_rules(kind: Kind) {
    let mut shop = Shop::with(kind);
    if set_or_refused(&shop, "retry_when", |it| it.retry_when("response.status == 200").retry([])) {
        shop.send([order(11)]);
        shop.pass(HOUR);
        assert_eq!(shop.states(), "pending");
    }
    if set_or_refused(&shop, "quarantine_when", |it| it.quarantine_when("response.status == 200")) {
        shop.pass_until("quarantined");
        shop.configure(|it| it);
        shop.repair(&shop.ids()[..1], Repair::retry());
        assert_eq!(shop.states(), "delivered");
    }
}

pub fn refresh_token(kind: Kind) {
    let (mut shop, provider) = (Shop::with(kind), Provider::start());
    if set_or_refused(&shop, "auth", |it| it.oauth2(provider.client())) {
        shop.send([order(11)]);
        shop.pass(HOUR);
        shop.send([order(12)]);
        assert_eq!((shop.numbers(), provider.used()), (vec![11, 12], vec!["r0".to_owned(), "r1".to_owned()]));
    }
}

/// Bad base64 quarantines its own delivery alone.
pub fn attachment(kind: Kind) {
    let mut shop = Shop::with(kind);
    let mail = Mail::new("shop@shop.test", "Receipt", "Thanks").to("desk@partner.test");
    let mail = mail.attach_base64("receipt.txt", "{{ 'cGFpZA==' if data.n == 11 else '%' }}");
    shop.add(Endpoint::mail(NAME, shop.destination.endpoint().display_url().unwrap(), mail));
    shop.send([order(21), order(11)]);
    assert_eq!(shop.states(), "quarantined delivered");
    assert!(shop.bodies()[0].contains("receipt.txt"), "{:?}", shop.bodies());
}

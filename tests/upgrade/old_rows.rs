//! Timers, corrections and messages that an earlier release stored in another way.

use std::time::Duration;

use sealpost::{Inbox, SampleRequest, Source, Store};
use serde_json::Value;

use crate::files::File;

/// Gives the fixture's delayed event a key.
const KEY_THE_TIMER: &str = "UPDATE sealpost_events SET key = 'remind' WHERE delay;
    INSERT INTO sealpost_keys (kind, scope, key, event_id, created_at)
    SELECT 'emit', '', key, id, created_at FROM sealpost_events WHERE delay";

#[test]
fn a_timer_that_waits_can_be_cancelled_and_fires_otherwise() {
    for cancels in [true, false] {
        for file in [File::format_1(), File::format_2()] {
            file.run(KEY_THE_TIMER);
            let mut shop = file.harness();
            assert_eq!(cancels && shop.store().write(|tx| tx.cancel("remind")).unwrap(), cancels);
            shop.advance(Duration::from_secs(3600)).unwrap();
            let sent = "SELECT count(*) FROM sealpost_outcomes WHERE endpoint = 'erp' AND state = 'delivered'
                        AND event_id IN (SELECT id FROM sealpost_outbox WHERE key = 'remind')";
            assert_eq!(file.number(sent), i64::from(!cancels));
        }
    }
}

#[test]
fn a_timer_that_format_1_has_tried_to_send_is_beyond_a_cancel() {
    for file in File::with_rows_of_format_1(|file| {
        file.run(KEY_THE_TIMER);
        file.run("UPDATE sealpost_deliveries SET attempts = 1 WHERE is_delayed AND endpoint = 2");
    }) {
        assert!(!Store::open(&file.path).unwrap().write(|tx| tx.cancel("remind")).unwrap());
    }
}

#[test]
fn a_corrections_retry_has_the_bytes_that_its_release_sent() {
    for (file, says_so) in [(File::format_1(), Value::Null), (File::format_2(), Value::Bool(true))] {
        let is_correction = "IN (SELECT position FROM sealpost_events WHERE corrects)";
        file.run(&format!(
            "UPDATE sealpost_deliveries SET state = 'pending', format = 'envelope', due_at = 1 WHERE event {is_correction}"
        ));
        let mut shop = file.harness();
        shop.advance(Duration::from_secs(3600)).unwrap();
        let id: String = crate::support::value(
            shop.store(),
            &format!("SELECT id FROM sealpost_events WHERE position {is_correction}"),
        );
        let retry = shop.transport("erp").attempts().into_iter().find(|attempt| attempt.id == id).unwrap();
        let envelope: Value = serde_json::from_slice(&retry.body).unwrap();
        assert_eq!((&envelope["id"], &envelope["correction"]), (&id.into(), &says_so));
    }
}

#[test]
fn a_woocommerce_message_whose_id_lacked_its_delivery_id_takes_effect_once() {
    // The start of the SHA-256 of "\norder.deleted\n" and the body.
    let old = r#"INSERT INTO sealpost_sources VALUES ('woo', 'woocommerce', 'arrival', '[]', 0, 0, 0, 0, NULL);
        INSERT INTO sealpost_messages (source, id, type, status, received_at)
        VALUES ('woo', '160788ac1a8641975c52c8e0ae5b3a48', 'order.deleted', 'done', 1800000000000);
        INSERT INTO sealpost_bodies (position, headers, body)
        VALUES (last_insert_rowid(), '{"x-wc-webhook-delivery-id":"1"}', '{"id":7}')"#;
    for file in File::with_rows_of_format_1(|file| file.run(old)) {
        let (mut shop, source) = (file.harness(), Source::woocommerce("woo", "secret"));
        shop.use_inbox(Inbox::builder(shop.store()).source(source.clone())).unwrap();
        let answers = ["1", "2"].map(|delivery| {
            let request = SampleRequest::new(&source, r#"{"id":7}"#).event_type("order.deleted").id(delivery);
            String::from_utf8(shop.receive(request).unwrap().into_body()).unwrap()
        });
        assert_eq!(answers, ["duplicate\n", "stored\n"]);
    }
}

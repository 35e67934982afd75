//! Events that format 2 forwarded, without their message's version or source.

use sealpost::ops::{Erasure, Repair};
use sealpost::rusqlite::params;
use sealpost::{Endpoint, Store};
use serde_json::json;

use crate::files::File;
use crate::support::{column, operator, selecting};

const JSON: &str = "application/json";

/// The rows that format 2 wrote for a message and its forwarded copy, which is not routed yet. `label` is the source
/// that the copy's headers name.
fn forward(file: &File, (source, label): (&str, &str), id: &str, version: u32, content_type: &str, body: &str) {
    let connection = file.connect();
    let message = "INSERT INTO sealpost_messages (source, id, type, version, status, received_at)
                   VALUES (?1, ?2, 'order.paid', ?3, 'done', 1798761600000)";
    connection.execute(message, (source, id, version)).unwrap();
    let labels = json!([["sealpost-source", label], ["sealpost-message-id", if label == source { id } else { "x" }]]);
    let event = "INSERT INTO sealpost_events
                     (position, id, type, correlation_id, created_at, target, content_type, headers, payload)
                 SELECT position, 'copy-' || ?1, 'order.paid', ?1, 1798761600000, 'app', ?2, ?3, ?4 FROM sealpost_next";
    connection.execute(event, params![id, content_type, labels.to_string(), body.as_bytes()]).unwrap();
}

fn envelope(version: u32) -> String {
    format!(r#"{{"id":"e","type":"order.paid","version":{version},"timestamp":"t","origin":"o","data":{{"n":"in"}}}}"#)
}

#[test]
fn each_gets_its_version_its_source_and_the_place_of_its_data() {
    let file = File::format_2();
    file.run("INSERT INTO sealpost_sources VALUES ('hq', 'peer', 'arrival', '[]', 0, 0, 0, 0, NULL)");
    forward(&file, ("shop", "shop"), "plain", 2, JSON, r#"{"n":"top","data":{"n":"below"}}"#);
    forward(&file, ("shop", "shop"), "form", 1, "application/x-www-form-urlencoded", "n=field");
    forward(&file, ("hq", "hq"), "event", 1, JSON, &envelope(3));
    forward(&file, ("hq", "stripe"), "relayed", 1, "text/plain", "{not json");

    let store = Store::open(&file.path).unwrap();
    let endpoint = Endpoint::custom("app").template("{{ version }} {{ data.n if data is mapping else data }}");
    let seen = ["plain", "form", "event", "relayed"]
        .map(|id| store.preview(&endpoint, &format!("copy-{id}")).unwrap().body.unwrap_or_default());
    assert_eq!(seen, ["2 top", "1 field", "3 in", "1 {not json"]);

    for (source, id) in [("shop", "plain"), ("hq", "relayed")] {
        store.erase(&Erasure::new().message(source, id).cancel_backlog(true), &operator()).unwrap();
    }
    let erased = "SELECT id FROM sealpost_outbox WHERE id GLOB 'copy-*' AND payload IS NULL ORDER BY id";
    assert_eq!(column::<String>(&store, erased), ["copy-plain", "copy-relayed"]);
}

#[test]
fn an_endpoint_that_read_an_envelope_as_its_data_gets_none_until_a_retry() {
    let file = File::format_2();
    file.run("INSERT INTO sealpost_sources VALUES ('hq', 'peer', 'arrival', '[]', 0, 0, 0, 0, NULL)");
    let settings = json!({ "types": [], "when": "data.id != 'x'", "template": "{{ data.id }}" });
    let add = "INSERT INTO sealpost_endpoints (name, settings, created_at) VALUES ('app', ?1, 0)";
    file.connect().execute(add, [settings.to_string()]).unwrap();
    forward(&file, ("hq", "hq"), "routed", 1, JSON, &envelope(1));
    file.run(
        "INSERT INTO sealpost_routed (position, id, type, origin, created_at, routed_at)
         SELECT position, id, type, 1, created_at, created_at FROM sealpost_events
         WHERE position > (SELECT routed FROM sealpost_state);
         UPDATE sealpost_state SET routed = (SELECT max(position) FROM sealpost_events);
         INSERT INTO sealpost_deliveries (event, endpoint, replay, state, flow, format, since, due_at)
         SELECT routed, number, 0, 'pending', 1, 'envelope', 0, 0 FROM sealpost_state, sealpost_endpoints
         WHERE name = 'app'",
    );
    forward(&file, ("hq", "hq"), "unrouted", 1, JSON, &envelope(1));
    forward(&file, ("hq", "stripe"), "webhook", 1, JSON, r#"{"id":"evt_1"}"#);

    let store = Store::open(&file.path).unwrap();
    let corrected = Endpoint::custom("app").types([""; 0]).when("data.n == 'in'").template("{{ correlation_id }}");
    store.add_endpoint(corrected).unwrap();
    let at_app = |what: &str| {
        let from = "sealpost_deliveries JOIN sealpost_endpoints ON number = endpoint WHERE name = 'app'";
        column::<String>(&store, &format!("SELECT {what} FROM {from} ORDER BY event"))
    };
    assert_eq!(at_app("iif(reason LIKE '%data.data.x%', 'told', state)"), ["told", "told", "pending"]);

    let ids = ["copy-routed", "copy-unrouted"].map(str::to_owned).into();
    store.repair(&selecting(ids), &Repair::retry(), &operator()).unwrap();
    assert_eq!(at_app("state"), ["pending"; 3]);
    assert_eq!(at_app("coalesce(envelopes_held_for, '')"), [""; 3]);
}

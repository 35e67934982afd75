//! The manual's recipes work as printed.

use std::collections::{BTreeMap, BTreeSet};

use sealpost::{SampleRequest, Source, Verifier};

use crate::support::SECRET;

#[test]
fn each_provider_has_a_recipe_that_verifies_its_own_request() {
    let pages = concat!(include_str!("../../docs/receiving.md"), include_str!("../../docs/providers.md"));
    let mut providers = BTreeSet::new();
    for block in pages.split("```toml\n").skip(1) {
        let mut config: toml::Table = block.split("```").next().unwrap().parse().unwrap();
        let tables: BTreeMap<String, toml::Table> = config.remove("sources").unwrap().try_into().unwrap();
        for (name, mut table) in tables {
            providers.insert(table["provider"].to_string());
            table["secret"] = SECRET.into();
            let source = table.try_into::<Source>().unwrap().named(name);
            let body = r#"{"id":1,"event_id":1,"receipt":1,"type":"t","event_type":"t","event":"t"}"#;
            let request = SampleRequest::new(&source, body).event_type("t").sign().unwrap();
            let message = Verifier::new(&source).unwrap().verify(&request).unwrap();
            assert_eq!((message.event_type(), message.flaw()), ("t", None), "{source:?}");
        }
    }
    assert_eq!(providers.len(), 9);
}

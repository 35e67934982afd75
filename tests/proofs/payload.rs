//! An order's payload, and the contract about it. Each thing that the checker looks for has a mark, which every body
//! format and template leaves as it is.

use sealpost::{Contract, OnBreach};
use serde_json::json;

use super::journal::{DeliveryId, Fact};

/// The type whose breaches are quarantined. Those of the others only raise an alert.
pub const STRICT_TYPE: &str = "order.paid";
const BREACH: &str = "unknown_amount";
const PERSONAL: &str = "ann_at_home";

/// Some break the contract, some have a personal field, and some span several pages.
pub fn of(number: u64) -> serde_json::Value {
    let mut payload = json!({
        "order": format!("no_{number}_"),
        "note": "x".repeat(if number % 7 == 3 { 9000 } else { 20 }),
        "total": if breaks_contract(number) { json!(BREACH) } else { json!(1) },
    });
    if number % 3 == 2 {
        payload["email"] = PERSONAL.into();
    }
    payload
}

pub fn breaks_contract(number: u64) -> bool {
    number % 13 == 5
}

pub fn contract(event_type: &str) -> Contract {
    let schema = json!({ "properties": { "total": { "type": "integer" }, "email": {} } });
    let on_breach = if event_type == STRICT_TYPE { OnBreach::Quarantine } else { OnBreach::Alert };
    Contract::new(event_type, "checkout").schema(1, schema).personal(["data.email"]).on_breach(on_breach)
}

/// Each gives JSON with the whole payload as its `data`. An odd one is text, and an even one a structure.
pub fn template(number: u64) -> serde_json::Value {
    let mark = format!("template_{number}_");
    if number % 2 == 1 {
        format!(r#"{{"by": "{mark}", "at": "{{{{ timestamp }}}}", "data": {{{{ data | tojson }}}}}}"#).into()
    } else {
        json!({ "by": mark, "at": "{{ timestamp }}", "data": "{{ data }}" })
    }
}

/// What a receiver sees in a body, if that is anything of note.
pub fn marks_in(leg: &DeliveryId, body: &[u8]) -> Option<Fact> {
    let text = String::from_utf8_lossy(body);
    let template = text.split_once("template_").map(|(_, rest)| rest.split('_').next().unwrap().parse().unwrap());
    let (breach, personal) = (text.contains(BREACH), text.contains(PERSONAL));
    (template.is_some() || breach || personal).then(|| Fact::Carried { leg: leg.clone(), template, breach, personal })
}

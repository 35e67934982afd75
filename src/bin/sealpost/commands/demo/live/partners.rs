//! How the shop's warehouse and its mail service answer.

use sealpost::http::{Response, StatusCode};
use serde_json::Value;

pub const NAMES: [&str; 2] = ["warehouse", "mail"];
pub const STOCK: [&str; 4] = ["MUG-BLUE", "TEA-GREEN", "POT-IRON", "TRAY-OAK"];

pub fn answer(partner: &str, body: &[u8], mail_is_down: bool) -> Response<Vec<u8>> {
    let event: Value = serde_json::from_slice(body).unwrap_or_default();
    let unknown = event["data"]["sku"].as_str().filter(|sku| !STOCK.contains(sku));
    let (status, text) = match (partner, unknown) {
        ("warehouse", Some(sku)) => {
            (StatusCode::UNPROCESSABLE_ENTITY, format!("unknown SKU {sku}; we stock {}", STOCK.join(", ")))
        }
        ("mail", _) if mail_is_down => (StatusCode::SERVICE_UNAVAILABLE, "down for maintenance".to_owned()),
        _ => (StatusCode::OK, String::new()),
    };
    let mut response = Response::new(text.into_bytes());
    *response.status_mut() = status;
    response
}

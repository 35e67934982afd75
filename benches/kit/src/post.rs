//! A signed POST with nothing to spare, for the contestants that bring no sender.

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

/// Thirty-two zero bytes.
pub const SECRET: &str = "whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";

fn signature(id: &str, timestamp: u64, body: &[u8]) -> Result<String> {
    let mac = Hmac::<Sha256>::new_from_slice(&[0; 32])?.chain_update(format!("{id}.{timestamp}.")).chain_update(body);
    Ok(format!("v1,{}", STANDARD.encode(mac.finalize().into_bytes())))
}

/// One connection. It sets no time-out, since with one ureq starts a thread for each request.
pub struct Poster {
    agent: ureq::Agent,
    url: ureq::http::Uri,
}

impl Poster {
    pub fn new(url: &str) -> Result<Self> {
        Ok(Self { agent: ureq::Agent::config_builder().proxy(None).build().into(), url: url.parse()? })
    }

    /// Fails unless the answer is a success.
    pub fn post(&self, id: impl ToString, body: &[u8]) -> Result<()> {
        let (id, timestamp) = (id.to_string(), crate::now_nanos() / 1_000_000_000);
        let request = (self.agent.post(&self.url).content_type("application/json"))
            .header("webhook-id", &id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", signature(&id, timestamp, body)?)
            .header("idempotency-key", &id);
        request.send(body)?.body_mut().read_to_vec()?;
        Ok(())
    }
}

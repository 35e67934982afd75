//! An OAuth2 provider that rotates its refresh tokens. It starts from `r0`, and issues `t1` with `r1`, and so on.

use std::sync::Arc;

use parking_lot::Mutex;
use sealpost::OAuth2;
use serde_json::json;

use super::{Answer, Received, Receiver};

pub struct Provider {
    pub server: Receiver,
    grant: Arc<Mutex<Grant>>,
}

#[derive(Default)]
struct Grant {
    issued: u32,
    /// The token before the latest, while that is still honoured.
    previous: Option<String>,
    has_grace: bool,
    loses_answers: bool,
}

fn token_in(request: &Received) -> String {
    request.text().split('&').find_map(|pair| pair.strip_prefix("refresh_token=")).unwrap_or_default().to_owned()
}

impl Provider {
    /// Each token works once.
    pub fn start() -> Self {
        let grant = Arc::new(Mutex::new(Grant::default()));
        let shared = Arc::clone(&grant);
        let server = Receiver::start(move |request| {
            let (mut grant, given) = (shared.lock(), token_in(request));
            if given != format!("r{}", grant.issued) && grant.previous.as_ref() != Some(&given) {
                return Answer::status(400).body(r#"{"error":"invalid_grant"}"#);
            }
            grant.previous = grant.has_grace.then_some(given);
            grant.issued += 1;
            let (access, refresh) = (format!("t{}", grant.issued), format!("r{}", grant.issued));
            let tokens = json!({ "access_token": access, "refresh_token": refresh, "expires_in": 1800 }).to_string();
            Answer::status(200).body(if grant.loses_answers { tokens[..20].to_owned() } else { tokens })
        });
        Self { server, grant }
    }

    /// A token then works until the one that followed it has been used, as at Xero for half an hour.
    pub fn with_grace() -> Self {
        let provider = Self::start();
        provider.grant.lock().has_grace = true;
        provider
    }

    pub fn lose_answers(&self, loses: bool) {
        self.grant.lock().loses_answers = loses;
    }

    pub fn client(&self) -> OAuth2 {
        OAuth2::new(self.server.url("/token"), "shop", "hunter2").refresh_token("r0")
    }

    /// The refresh token of each request.
    pub fn used(&self) -> Vec<String> {
        self.server.requests().iter().map(token_in).collect()
    }
}

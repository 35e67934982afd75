//! Finds endpoints that would send one event to one place under one idempotency key.

use std::collections::HashMap;

use super::url::Url;
use crate::outbox::endpoint::{Endpoint, Kind};
use crate::pattern;

/// Each such endpoint, after the first that it clashes with.
pub(crate) fn endpoints_sharing_keys(endpoints: &[Endpoint]) -> Vec<(&str, &str)> {
    let (mut by_place, mut pairs) = (HashMap::<_, Vec<&Endpoint>>::new(), Vec::new());
    for endpoint in endpoints {
        let Some(place) = key_scope(endpoint) else { continue };
        let earlier = by_place.entry(place).or_default();
        let clash = earlier.iter().find(|other| pattern::overlap(&other.settings.types, &endpoint.settings.types));
        pairs.extend(clash.map(|other| (other.name(), endpoint.name())));
        earlier.push(endpoint);
    }
    pairs
}

/// What remembers its keys, as far as the settings tell: an API's account.
fn key_scope(endpoint: &Endpoint) -> Option<(String, Option<u16>, String)> {
    let Kind::Http(http) = &endpoint.settings.kind else { return None };
    let url = Url::read("url", &http.server.url).ok().filter(|url| ["http", "https"].contains(&url.scheme.as_str()))?;
    let auth = http.server.auth.as_ref().filter(|_| !http.message.own_idempotency_key)?;
    let account = serde_json::to_string(auth).ok()?;
    let port = url.authority.port_u16().filter(|port| ![80, 443].contains(port));
    Some((url.host().to_ascii_lowercase(), port, account))
}

//! OAuth2 access tokens, by client credentials (RFC 6749, 4.4) or by a refresh token (6).

use std::time::{Duration, Instant};

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use super::client::{AttemptState, Client};
use super::grant::{Fate, RefreshToken};
use super::path;
use crate::clock::Clock;
use crate::outbox::credentials::Grant;
use crate::outbox::endpoint::{Endpoint, Route};
use crate::secret::StoredSecret;
use crate::text::excerpt;
use crate::transport::url::{Login, Url};
use crate::transport::{Stage, StageError, headers};
use crate::{Error, Result, Store};

pub(in crate::transport) struct TokenCache {
    client: Client,
    request: Request<SecretString>,
    timeout: Duration,
    clock: Clock,
    /// Held during a fetch, so that senders share one token.
    cached: Mutex<Option<CachedToken>>,
    refresh: Option<Mutex<RefreshToken>>,
}

struct CachedToken {
    header: HeaderValue,
    /// In elapsed time, which a change of the date does not move.
    renew_at: Duration,
}

pub(in crate::transport) struct AccessToken {
    /// `Bearer`, a space and the token.
    pub(in crate::transport) header: HeaderValue,
    /// Fetched for this very request, so another would fare no better.
    pub(super) is_new: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenResponse {
    access_token: Option<String>,
    refresh_token: Option<String>,
    /// Some providers send the number in quotes.
    expires_in: Value,
    error: Option<String>,
}

impl TokenCache {
    pub(in crate::transport) fn new(
        grant: &Grant,
        endpoint: &Endpoint,
        route: &Route,
        (clock, store): (&Clock, Option<&Store>),
    ) -> Result<Self> {
        let url = Url::read("auth.oauth2.token_url", &grant.token_url)?;
        let first = grant.refresh_token.as_ref().map(|token| resolve("refresh_token", token)).transpose()?;
        Ok(Self {
            client: Client::for_tokens(&url, route, &endpoint.settings)?,
            request: token_request(grant, &url)?,
            timeout: endpoint.settings.timeout(),
            clock: clock.clone(),
            cached: Mutex::new(None),
            refresh: first.map(|first| Mutex::new(RefreshToken::new(first, &endpoint.name, store))),
        })
    }

    pub(in crate::transport) fn get(&self, deadline: Instant) -> Result<AccessToken, StageError> {
        let mut cached = self.cached.try_lock_until(deadline).ok_or_else(|| Stage::Token.failed("timed out"))?;
        if let Some(token) = cached.as_ref().filter(|token| self.clock.elapsed() < token.renew_at) {
            return Ok(AccessToken { header: token.header.clone(), is_new: false });
        }
        let token = self.fetch(deadline)?;
        Ok(AccessToken { header: cached.insert(token).header.clone(), is_new: true })
    }

    /// Drops a refused token, unless another sender is already replacing it or has done so.
    pub(in crate::transport) fn forget(&self, refused: &AccessToken, deadline: Instant) {
        if let Some(mut cached) = self.cached.try_lock_until(deadline) {
            cached.take_if(|token| token.header == refused.header);
        }
    }

    pub(in crate::transport) fn close(&self) {
        self.client.close();
    }

    fn fetch(&self, deadline: Instant) -> Result<CachedToken, StageError> {
        let form = self.request.body().expose_secret();
        let Some(refresh) = &self.refresh else { return self.ask(form, deadline).1 };
        let spent = refresh.lock().spend(deadline, |token| {
            let mut form = form_urlencoded::Serializer::for_suffix(form.to_owned(), 0);
            // It gets a whole time-out of its own, since an answer that is given up on may hold the only valid token.
            self.ask(&form.append_pair("refresh_token", token.expose_secret()).finish(), Instant::now() + self.timeout)
        });
        spent.map_err(|error| Stage::Token.failed(error.one_line()))?
    }

    /// An error quotes only the provider's error code: the rest of an answer may hold a token.
    fn ask(&self, form: &str, deadline: Instant) -> (Fate, Result<CachedToken, StageError>) {
        let (asked_at, request) = (self.clock.elapsed(), self.request.clone().map(|_| form.as_bytes()));
        let answer = match self.client.send(&request, &mut AttemptState::until(deadline)) {
            Ok(answer) => answer,
            Err(it) => return (Fate::Unknown, Err(StageError { stage: Stage::Token, reason: it.to_string(), ..it })),
        };
        let issued: TokenResponse = serde_json::from_slice(answer.body()).unwrap_or_default();
        let next = issued.refresh_token.filter(|token| !token.is_empty()).map(SecretString::from);
        let Some(token) = issued.access_token.filter(|token| answer.status().is_success() && !token.is_empty()) else {
            let code = issued.error.map_or_else(|| "no access_token".to_owned(), |code| excerpt(code.as_bytes()));
            let (fate, way_out) = match code == "invalid_grant" && self.refresh.is_some() {
                true => (Fate::Refused, "sign in again, and give auth.oauth2 the new refresh_token"),
                false if answer.status().is_success() && next.is_some() => (Fate::Used(next), "check auth.oauth2"),
                false => (Fate::Unknown, "check auth.oauth2"),
            };
            let status = answer.status().as_u16();
            return (fate, Err(Stage::Token.failed(format!("the token URL answered {status} with {code}; {way_out}"))));
        };
        let seconds = issued.expires_in.as_u64().or_else(|| issued.expires_in.as_str()?.parse().ok());
        let lifetime = seconds.map_or(Duration::MAX, Duration::from_secs);
        // Renewed a tenth early, so that it does not expire on the way.
        let renew_at = asked_at.saturating_add(lifetime - lifetime / 10);
        let cached =
            headers::sensitive("the token", &format!("Bearer {token}")).map(|header| CachedToken { header, renew_at });
        (Fate::Used(next), cached.map_err(|error| Stage::Token.failed(error.one_line())))
    }
}

fn resolve(setting: &str, secret: &StoredSecret) -> Result<SecretString> {
    secret.0.resolve().map_err(|error| error.within(format!("auth.oauth2.{setting}")))
}

fn token_request(grant: &Grant, url: &Url) -> Result<Request<SecretString>> {
    let id = resolve("client_id", &grant.client_id)?;
    let secret = grant.client_secret.as_ref().map(|secret| resolve("client_secret", secret)).transpose()?;
    if secret.is_none() && grant.refresh_token.is_none() {
        return Err(Error::invalid("auth.oauth2 has no client_secret", "give one, or a refresh_token"));
    }
    let (id, secret) = (id.expose_secret(), secret.as_ref().map(ExposeSecret::expose_secret));
    let mut request = Request::new(());
    *request.method_mut() = Method::POST;
    *request.uri_mut() = path::fixed(url)?;
    let fields = request.headers_mut();
    fields.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    fields.insert(ACCEPT, HeaderValue::from_static("application/json"));

    let mut form = form_urlencoded::Serializer::new(String::new());
    form.append_pair("grant_type", if grant.refresh_token.is_some() { "refresh_token" } else { "client_credentials" });
    form.extend_pairs(grant.scope.iter().map(|scope| ("scope", scope)));
    form.extend_pairs(grant.audience.iter().map(|audience| ("audience", audience)));
    if let Some(secret) = secret.filter(|_| !grant.credentials_in_body) {
        // RFC 6749, 2.3.1 has both form-encoded before they are joined.
        let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().into();
        fields.insert(AUTHORIZATION, headers::basic_auth(&Login { user: encode(id), password: encode(secret) })?);
    } else {
        form.append_pair("client_id", id).extend_pairs(secret.map(|secret| ("client_secret", secret)));
    }
    Ok(request.map(|()| form.finish().into()))
}

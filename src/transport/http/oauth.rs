//! OAuth2 client credentials (RFC 6749, 4.4).

use std::time::{Duration, Instant};

use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method, Request};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use super::client::{AttemptState, Client, HttpResponse};
use super::path;
use crate::Result;
use crate::clock::Clock;
use crate::outbox::credentials::Grant;
use crate::text::excerpt;
use crate::transport::url::{Login, Url};
use crate::transport::{Stage, StageError, headers};

pub(super) struct TokenCache {
    client: Client,
    request: Request<SecretString>,
    clock: Clock,
    /// Held during a fetch, so that senders share one token.
    cached: Mutex<Option<CachedToken>>,
}

struct CachedToken {
    header: HeaderValue,
    /// In elapsed time, which a change of the date does not move.
    renew_at: Duration,
}

pub(super) struct AccessToken {
    pub(super) header: HeaderValue,
    /// Fetched for this very request, so another would fare no better.
    pub(super) is_new: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct TokenResponse {
    access_token: Option<String>,
    /// Some providers send the number in quotes.
    expires_in: Value,
    error: Option<String>,
}

impl TokenCache {
    pub(super) fn new(grant: &Grant, client_for: impl Fn(&Url) -> Result<Client>, clock: &Clock) -> Result<Self> {
        let url = Url::read("auth.oauth2.token_url", &grant.token_url)?;
        let client = client_for(&url)?;
        Ok(Self { client, request: token_request(grant, &url)?, clock: clock.clone(), cached: Mutex::new(None) })
    }

    pub(super) fn get(&self, deadline: Instant) -> Result<AccessToken, StageError> {
        let mut cached = self.cached.try_lock_until(deadline).ok_or_else(|| Stage::Token.failed("timed out"))?;
        if let Some(token) = cached.as_ref().filter(|token| self.clock.elapsed() < token.renew_at) {
            return Ok(AccessToken { header: token.header.clone(), is_new: false });
        }
        let token = self.fetch(deadline)?;
        Ok(AccessToken { header: cached.insert(token).header.clone(), is_new: true })
    }

    /// Drops a refused token, unless another sender is already replacing it or has done so.
    pub(super) fn forget(&self, refused: &AccessToken, deadline: Instant) {
        if let Some(mut cached) = self.cached.try_lock_until(deadline) {
            cached.take_if(|token| token.header == refused.header);
        }
    }

    pub(super) fn close(&self) {
        self.client.close();
    }

    fn fetch(&self, deadline: Instant) -> Result<CachedToken, StageError> {
        let asked_at = self.clock.elapsed();
        let request = self.request.clone().map(|_| self.request.body().expose_secret().as_bytes());
        let answer = self.client.send(&request, &mut AttemptState::until(deadline)).map_err(|failure| StageError {
            stage: Stage::Token,
            reason: failure.to_string(),
            ..failure
        })?;
        let (header, lifetime) = read_token(&answer).map_err(|why| Stage::Token.failed(why))?;
        // Renewed a tenth early, so that it does not expire on the way.
        Ok(CachedToken { header, renew_at: asked_at.saturating_add(lifetime - lifetime / 10) })
    }
}

fn token_request(grant: &Grant, url: &Url) -> Result<Request<SecretString>> {
    let id = grant.client_id.0.resolve().map_err(|error| error.within("auth.oauth2.client_id"))?;
    let secret = grant.client_secret.0.resolve().map_err(|error| error.within("auth.oauth2.client_secret"))?;
    let (id, secret) = (id.expose_secret(), secret.expose_secret());
    let mut request = Request::new(());
    *request.method_mut() = Method::POST;
    *request.uri_mut() = path::fixed(url)?;
    let fields = request.headers_mut();
    fields.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
    fields.insert(ACCEPT, HeaderValue::from_static("application/json"));

    let mut form = form_urlencoded::Serializer::new(String::new());
    form.append_pair("grant_type", "client_credentials");
    form.extend_pairs(grant.scope.iter().map(|scope| ("scope", scope)));
    form.extend_pairs(grant.audience.iter().map(|audience| ("audience", audience)));
    if grant.credentials_in_body {
        form.append_pair("client_id", id).append_pair("client_secret", secret);
    } else {
        // RFC 6749, 2.3.1 has both form-encoded before they are joined.
        let encode = |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().into();
        fields.insert(AUTHORIZATION, headers::basic_auth(&Login { user: encode(id), password: encode(secret) })?);
    }
    Ok(request.map(|()| form.finish().into()))
}

/// An error quotes only the provider's error code: the rest of an answer may hold a token.
fn read_token(answer: &HttpResponse) -> Result<(HeaderValue, Duration), String> {
    let issued: TokenResponse = serde_json::from_slice(answer.body()).unwrap_or_default();
    let Some(token) = issued.access_token.filter(|token| answer.status().is_success() && !token.is_empty()) else {
        let code = issued.error.map_or_else(|| "no access_token".to_owned(), |code| excerpt(code.as_bytes()));
        return Err(format!("the token URL answered {} with {code}; check auth.oauth2", answer.status().as_u16()));
    };
    let header = headers::sensitive("the token", &format!("Bearer {token}")).map_err(|error| error.one_line())?;
    let seconds = issued.expires_in.as_u64().or_else(|| issued.expires_in.as_str()?.parse().ok());
    Ok((header, seconds.map_or(Duration::MAX, Duration::from_secs)))
}

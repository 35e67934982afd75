//! Delivery over HTTP.

mod auth;
mod client;
mod connector;
mod grant;
#[cfg(feature = "link")]
pub(super) mod hub;
mod oauth;
mod path;
mod proxy;
mod request;
mod secrets;
mod signer;
mod socket;
mod tls;

use std::time::Instant;

use http::header::AUTHORIZATION;
use http::{Request, StatusCode};

use self::auth::Authorization;
use self::client::{AttemptState, Client, HttpResponse};
pub(super) use self::oauth::TokenCache;
pub(super) use self::path::UrlTemplate;
use self::request::RequestTemplate;
use self::secrets::Secrets;
use self::signer::Signer;
use super::built_in::BuiltInTransport;
use super::url::Url;
use super::{Answer, Delivery, Outcome, Stage, StageError};
use crate::clock::Clock;
use crate::outbox::endpoint::{Endpoint, HttpSettings, Route, Settings};
use crate::{Error, Result, Store};

pub(super) struct Http {
    template: RequestTemplate,
    signer: Option<Signer>,
    authorization: Authorization,
    client: Client,
    secrets: Secrets,
    settings: Settings,
}

impl Http {
    pub(super) fn new(
        endpoint: &Endpoint,
        own: &HttpSettings,
        url: &Url,
        clock: &Clock,
        store: Option<&Store>,
    ) -> Result<Self> {
        let (settings, server) = (&endpoint.settings, &own.server);
        let route = Route { tls: server.tls.clone(), proxy: own.proxy.clone(), guard: server.guard() };
        let client = Client::new(url, &route, settings)?;
        let authorization = Authorization::new(url, server.auth.as_ref(), |grant| {
            TokenCache::new(grant, endpoint, &route, (clock, store))
        })?;
        if server.tls.is_set() && url.scheme != "https" {
            return Err(Error::invalid("tls has no effect on a URL without https://", "remove the setting"));
        }
        let is_get = own.method.as_ref().is_some_and(|method| method.trim().eq_ignore_ascii_case("GET"));
        if settings.batch.is_some() && (url.rest.contains('{') || is_get) {
            let problem =
                if is_get { "method = \"GET\" is set beside batch" } else { "the URL has a field, and batch is set" };
            return Err(Error::invalid(problem, "it needs one event in each request, so remove one of the two"));
        }
        let template = RequestTemplate::new(url, &endpoint.name, own)?;
        Ok(Self {
            secrets: Secrets::new(url, &template.headers.extra),
            template,
            signer: Signer::new(&endpoint.name, &own.message, clock)?,
            authorization,
            client,
            settings: settings.clone(),
        })
    }

    /// Sends, and sends again at once if the refusal was for a revoked token or a wrong clock.
    fn send_signed(
        &self,
        request: &mut Request<&[u8]>,
        delivery: &Delivery,
        attempt: &mut AttemptState,
    ) -> Result<HttpResponse, StageError> {
        let Some(signer) = &self.signer else { return self.authorized(request, attempt) };
        signer.send(request, &delivery.id, &self.settings, |request| self.authorized(request, attempt))
    }

    fn authorized(&self, request: &mut Request<&[u8]>, attempt: &mut AttemptState) -> Result<HttpResponse, StageError> {
        let tokens = match &self.authorization {
            Authorization::None => return self.client.send(request, attempt),
            Authorization::Fixed(value) => {
                request.headers_mut().insert(AUTHORIZATION, value.clone());
                return self.client.send(request, attempt);
            }
            Authorization::TokenCache(tokens) => tokens,
        };
        let token = tokens.get(attempt.deadline)?;
        request.headers_mut().insert(AUTHORIZATION, token.header.clone());
        let answer = self.client.send(request, attempt)?;
        if answer.status() != StatusCode::UNAUTHORIZED {
            return Ok(answer);
        }
        tokens.forget(&token, attempt.deadline);
        // Under a rate limit the next attempt brings the new token: a deferred request could not tell that it is new.
        if token.is_new || self.settings.rate_limit.is_some() {
            return Ok(answer);
        }
        request.headers_mut().insert(AUTHORIZATION, tokens.get(attempt.deadline)?.header);
        self.client.send(request, attempt)
    }
}

impl BuiltInTransport for Http {
    fn try_send(&self, delivery: &Delivery) -> Result<Outcome, StageError> {
        let mut request = match self.template.request(delivery) {
            Ok(request) => request,
            Err(reason) => return Ok(Outcome::Rejected(reason)),
        };
        let mut attempt = AttemptState::until(Instant::now() + self.settings.timeout());
        let answer = self.send_signed(&mut request, delivery, &mut attempt);
        let is_whole = !attempt.is_cut_short;
        let answer = answer.map(|answer| {
            self.secrets.hide(answer, &request, |answer| Answer::of(&self.settings, answer, is_whole) != Answer::Yes)
        });
        let outcome = if is_whole { Outcome::Response } else { Outcome::CutShort };
        if !attempt.lost_an_answer {
            return answer.map(outcome);
        }
        // The request whose answer was lost may have been acted on, whatever became of the one after it.
        let then = match answer {
            Ok(answer) if self.settings.idempotency_window.is_none() => return Ok(outcome(answer)),
            Ok(answer) if Answer::of(&self.settings, &answer, is_whole) == Answer::Yes => return Ok(outcome(answer)),
            Ok(answer) => format!("status {}", answer.status().as_u16()),
            Err(failure) if failure.stage == Stage::Answer => return Err(failure),
            Err(failure) => failure.to_string(),
        };
        Err(Stage::Answer.failed(format!("the connection closed before an answer, and a second try met {then}")))
    }

    fn close(&self) {
        self.client.close();
        if let Authorization::TokenCache(tokens) = &self.authorization {
            tokens.close();
        }
    }
}

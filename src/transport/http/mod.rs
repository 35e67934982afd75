//! Delivery over HTTP.

mod auth;
mod client;
mod connector;
mod head;
mod oauth;
mod path;
mod proxy;
mod signer;
mod socket;

use std::time::Instant;

use http::header::AUTHORIZATION;
use http::{Request, Response, StatusCode};

use self::auth::Authorization;
use self::client::{Client, Exchange};
use self::head::Head;
pub(super) use self::path::Target;
use self::signer::Signer;
use super::url::Url;
use super::{Carrier, Delivery, Failure, Outcome, Stage, refuse_unused};
use crate::Result;
use crate::clock::Clock;
use crate::outbox::endpoint::{Endpoint, Settings};

type Answer = Response<Vec<u8>>;

pub(super) struct Http {
    head: Head,
    signer: Option<Signer>,
    authorization: Authorization,
    client: Client,
    settings: Settings,
}

impl Http {
    pub(super) fn new(endpoint: &Endpoint, url: &Url, clock: &Clock) -> Result<Self> {
        let settings = &endpoint.settings;
        let client = Client::new(url, settings)?;
        let authorization = Authorization::new(url, settings, clock)?;
        refuse_unused("an HTTP endpoint", &[("subject", settings.subject.is_some())])?;
        refuse_unused("a URL without https://", &[("tls", settings.tls.is_set() && url.scheme != "https")])?;
        Ok(Self {
            head: Head::new(url, settings)?,
            signer: Signer::new(endpoint, clock)?,
            authorization,
            client,
            settings: settings.clone(),
        })
    }

    /// Sends, and again at once for each refusal that we can mend: a revoked token, a wrong clock.
    fn attempt(
        &self,
        request: Request<&[u8]>,
        delivery: &Delivery,
        exchange: &mut Exchange,
    ) -> Result<Answer, Failure> {
        let Some(signer) = &self.signer else { return self.authorized(request, exchange) };
        signer.send(request, &delivery.id, &self.settings, |request| self.authorized(request, exchange))
    }

    fn authorized(&self, mut request: Request<&[u8]>, exchange: &mut Exchange) -> Result<Answer, Failure> {
        let tokens = match &self.authorization {
            Authorization::None => return self.client.send(request, exchange),
            Authorization::Fixed(value) => {
                request.headers_mut().insert(AUTHORIZATION, value.clone());
                return self.client.send(request, exchange);
            }
            Authorization::Tokens(tokens) => tokens,
        };
        let token = tokens.get(exchange.deadline)?;
        request.headers_mut().insert(AUTHORIZATION, token.header.clone());
        let answer = self.client.send(request.clone(), exchange)?;
        if answer.status() != StatusCode::UNAUTHORIZED {
            return Ok(answer);
        }
        tokens.forget(&token, exchange.deadline);
        if token.is_new {
            return Ok(answer);
        }
        request.headers_mut().insert(AUTHORIZATION, tokens.get(exchange.deadline)?.header);
        self.client.send(request, exchange)
    }
}

impl Carrier for Http {
    fn carry(&self, delivery: &Delivery) -> Result<Outcome, Failure> {
        let request = match self.head.request(delivery) {
            Ok(request) => request,
            Err(reason) => return Ok(Outcome::Rejected(reason)),
        };
        let mut exchange = Exchange::until(Instant::now() + self.settings.timeout.0);
        let answer = self.attempt(request, delivery, &mut exchange);
        if !exchange.lost_an_answer {
            return answer.map(Outcome::Response);
        }
        // The request whose answer was lost may have been acted on, whatever became of the one after it.
        let then = match answer {
            Ok(answer) if self.settings.idempotency_window.is_none() => return Ok(Outcome::Response(answer)),
            Ok(answer) if self.settings.is_success(answer.status().as_u16()) => return Ok(Outcome::Response(answer)),
            Ok(answer) => format!("status {}", answer.status().as_u16()),
            Err(failure) if failure.stage == Stage::Answer => return Err(failure),
            Err(failure) => failure.to_string(),
        };
        Err(Stage::Answer.failed(format!("the connection closed before an answer, and a second try met {then}")))
    }

    fn close(&self) {
        self.client.close();
        if let Authorization::Tokens(tokens) = &self.authorization {
            tokens.close();
        }
    }
}

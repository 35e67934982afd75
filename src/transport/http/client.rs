//! One request and its answer, on a new or a kept connection to one host.

use std::env;
use std::io::{ErrorKind, Read};
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Method, Request, Response};
use ureq::config::Config;
use ureq::{Agent, Body, ProxyProtocol, SendBody};

use super::connector::{self, HttpConnector, ResolveWhenDialing};
use super::proxy;
use super::socket::OUTPUT_BYTES;
use crate::duration::Period;
use crate::outbox::endpoint::{Route, Settings};
use crate::transport::dial::Dialer;
use crate::transport::dns::Host;
use crate::transport::idle::IdleConnections;
use crate::transport::pin::Pin;
use crate::transport::url::Url;
use crate::transport::{Deferral, Stage, StageError, tls};
use crate::{Result, limits};

/// A request that starts this soon after its attempt did uses the agent's time-out, which saves copying its config.
const SLACK: Duration = Duration::from_millis(5);

pub(super) type HttpResponse = Response<Vec<u8>>;

pub(super) struct Client {
    config: Config,
    connector: HttpConnector,
    idle: IdleConnections,
    /// Set if it keeps one connection for itself, and none among the process's idle ones.
    own: Option<Agent>,
    timeout: Duration,
    body_limit: usize,
    /// An attempt may make only one request, and leaves a second to the relay's schedule.
    is_rate_limited: bool,
    /// A kept connection may close just as a request leaves, which only a second request can make up for.
    keeps_connections: bool,
}

/// What the requests of one attempt share.
pub(super) struct AttemptState {
    pub(super) deadline: Instant,
    /// A request went out on a pooled connection, which closed without answering.
    pub(super) lost_an_answer: bool,
    /// The body of the last answer was over the limit, or broke off.
    pub(super) is_cut_short: bool,
    has_sent: bool,
}

impl AttemptState {
    pub(super) fn until(deadline: Instant) -> Self {
        Self { deadline, lost_an_answer: false, is_cut_short: false, has_sent: false }
    }
}

impl Client {
    pub(super) fn new(url: &Url, route: &Route, settings: &Settings) -> Result<Self> {
        let is_read = settings.keeps_replies() || settings.reads_answers();
        Ok(Self {
            keeps_connections: !settings.never_repeats(),
            is_rate_limited: settings.rate_limit.is_some(),
            body_limit: if is_read { limits::REPLY_BYTES } else { limits::RESPONSE_BYTES },
            ..Self::open(url, route, None, settings.timeout(), limits::SOCKET_IDLE)?
        })
    }

    /// Tokens are seldom asked for, and a request that met a dead connection would go twice with one refresh token.
    pub(super) fn for_tokens(url: &Url, route: &Route, settings: &Settings) -> Result<Self> {
        Ok(Self { keeps_connections: false, ..Self::open(url, route, None, settings.timeout(), limits::SOCKET_IDLE)? })
    }

    #[cfg(feature = "link")]
    pub(super) fn for_hub(url: &Url, pin: Option<Pin>, route: &Route) -> Result<Self> {
        let mut client = Self::open(url, route, pin, limits::link::CALL_TIME, limits::link::CONNECTION_IDLE)?;
        (client.own, client.body_limit) = (Some(client.new_agent()), limits::link::EXCHANGE_BYTES);
        Ok(client)
    }

    fn open(url: &Url, route: &Route, pin: Option<Pin>, timeout: Duration, idle: Duration) -> Result<Self> {
        let default_port = match url.scheme.as_str() {
            "http" => 80,
            "https" => 443,
            _ => {
                return Err(url.invalid("has an unknown scheme", "start it with https://, http://, smtp:// or nats://"));
            }
        };
        let host = url.checked_host(default_port, route.guard)?;
        let proxy = proxy::choose(url, route, |name| env::var(name).ok())?;
        let host = match &proxy {
            Some(proxy) => Host::new(proxy.host().trim_matches(['[', ']']), proxy.port(), route.guard),
            None => host,
        };
        let uses_tls = url.scheme == "https" || proxy.as_ref().is_some_and(|it| it.protocol() == ProxyProtocol::Https);
        let tls = uses_tls.then(|| tls::client_config(&route.tls, "tls.ca", pin)).transpose()?;
        let config = Agent::config_builder()
            .proxy(proxy)
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("sealpost/", env!("CARGO_PKG_VERSION")))
            // Another crate in the program may have switched on ureq's decompression.
            .accept_encoding("")
            .max_idle_connections(1)
            .max_idle_age(idle)
            .max_response_header_size(limits::RESPONSE_HEAD_BYTES)
            .input_buffer_size(limits::RESPONSE_HEAD_BYTES + 1)
            .output_buffer_size(OUTPUT_BYTES)
            .build();
        Ok(Self {
            config,
            connector: HttpConnector { dialer: Arc::new(Dialer::new(host)), tls },
            idle: IdleConnections::new(),
            own: None,
            timeout,
            keeps_connections: true,
            is_rate_limited: false,
            body_limit: limits::RESPONSE_BYTES,
        })
    }

    /// A pooled connection that turns out to be dead does not fail the attempt: the request goes again on a new one.
    pub(super) fn send(
        &self,
        request: &Request<&[u8]>,
        attempt: &mut AttemptState,
    ) -> Result<HttpResponse, StageError> {
        self.count_request(attempt)?;
        let kept = self.idle.take().unwrap_or_else(|| self.new_agent());
        let (mut result, dialed) = connector::with_dial_flag(|| self.run(kept, request.clone(), attempt));
        if !dialed && result.as_ref().is_err_and(is_closed_by_peer) {
            attempt.lost_an_answer = true;
            // A deferred request must not meet another dead connection.
            self.count_request(attempt).inspect_err(|_| self.idle.close())?;
            result = self.run(self.new_agent(), request.clone(), attempt);
        }
        result.map_err(|error| self.explain(error))
    }

    pub(super) fn close(&self) {
        self.idle.close();
        self.connector.dialer.close();
    }

    fn count_request(&self, attempt: &mut AttemptState) -> Result<(), StageError> {
        if std::mem::replace(&mut attempt.has_sent, true) && self.is_rate_limited {
            let failure = Stage::Answer.failed(Deferral::Resend.to_string());
            return Err(StageError { deferral: Some(Deferral::Resend), ..failure });
        }
        Ok(())
    }

    fn new_agent(&self) -> Agent {
        self.own
            .clone()
            .unwrap_or_else(|| Agent::with_parts(self.config.clone(), self.connector.clone(), ResolveWhenDialing))
    }

    fn run(
        &self,
        agent: Agent,
        request: Request<&[u8]>,
        attempt: &mut AttemptState,
    ) -> Result<HttpResponse, ureq::Error> {
        let left = attempt.deadline.saturating_duration_since(Instant::now());
        let request = if left + SLACK >= self.timeout {
            request
        } else {
            agent.configure_request(request).timeout_global(Some(left)).build()
        };
        let is_get = request.method() == Method::GET;
        let response = if is_get { agent.run(request.map(|_| SendBody::none())) } else { agent.run(request) };
        // The connection goes back to its agent once the body has been read.
        let response = self.read(response?, attempt);
        if self.own.is_none() && self.keeps_connections {
            self.idle.keep(agent);
        }
        Ok(response)
    }

    fn read(&self, response: Response<Body>, attempt: &mut AttemptState) -> HttpResponse {
        let (head, body) = response.into_parts();
        let mut bytes = Vec::new();
        let read = body.into_reader().take(self.body_limit as u64 + 1).read_to_end(&mut bytes);
        attempt.is_cut_short = read.is_err() || bytes.len() > self.body_limit;
        bytes.truncate(self.body_limit);
        Response::from_parts(head, bytes)
    }

    /// ureq's own messages are passed on only where they cannot quote the URL.
    fn explain(&self, error: ureq::Error) -> StageError {
        if let Some(failure) = connector::failure_in(&error) {
            return failure;
        }
        if let ureq::Error::Io(error) = &error
            && let Some(refusal) = tls::error_in(error).filter(|e| tls::refuses_client(e))
        {
            return Stage::Tls.failed(tls::explain(refusal));
        }
        Stage::Answer.failed(match &error {
            _ if is_closed_by_peer(&error) => "the connection closed before an answer".to_owned(),
            ureq::Error::Timeout(_) => format!("timed out: no answer within {}", Period(self.timeout)),
            ureq::Error::Io(error) => format!("the connection broke before an answer: {error}"),
            ureq::Error::LargeResponseHeader(_, limit) => format!("the answer's headers are over {limit} bytes"),
            ureq::Error::Protocol(error) => format!("the answer is not valid HTTP: {error}"),
            _ => "the answer could not be read".to_owned(),
        })
    }
}

fn is_closed_by_peer(error: &ureq::Error) -> bool {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};
    matches!(error, ureq::Error::Io(error)
        if matches!(error.kind(), UnexpectedEof | ConnectionReset | ConnectionAborted | BrokenPipe))
}
